/* Cases of two ranks that steer the chaos BTL, or call the PML's own entries. */
#include "host/host.h"
#include "test/support/tallies.h"

enum { PLAIN = 1, WITHHELD = 2 };

static void withhold_on_rank_1(int packets)
{
    if (rank == 1) {
        steer("withhold_for", packets);
        steer("withhold_tag", WITHHELD);
    }
    MPI_Barrier(MPI_COMM_WORLD);
}

static void send_number(int number, int tag, MPI_Comm comm)
{
    MPI_Send(&number, 1, MPI_INT, 1, tag, comm);
}

static void expect_number(int expected, MPI_Comm comm)
{
    int number;
    MPI_Recv(&number, 1, MPI_INT, 0, MPI_ANY_TAG, comm, MPI_STATUS_IGNORE);
    EXPECT(number == expected, "%d in place of %d", number, expected);
}

/* The withheld one precedes the wrap of the sequence numbers, and the others cross it. */
static void overtaken(void)
{
    enum { MESSAGES = 200000, HELD = 500, LONG_EVERY = 997, LONG_COUNT = 3000 };
    int *numbers = allocate((MESSAGES + LONG_COUNT) * sizeof(int));
    MPI_Request *requests = allocate(MESSAGES * sizeof(MPI_Request));
    for (int i = 0; i < MESSAGES + LONG_COUNT; i++)
        numbers[i] = i;
    withhold_on_rank_1(70000);
    for (int i = 0; i < MESSAGES; i++) {
        int count = i % LONG_EVERY ? 1 : LONG_COUNT, got[LONG_COUNT];
        if (rank == 0) {
            MPI_Isend(&numbers[i], count, MPI_INT, 1, i == HELD ? WITHHELD : PLAIN, MPI_COMM_WORLD,
                      &requests[i]);
            continue;
        }
        MPI_Recv(got, count, MPI_INT, 0, MPI_ANY_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        EXPECT(!memcmp(got, &numbers[i], count * sizeof(int)), "%d in place of %d", got[0], i);
    }
    if (rank == 0)
        MPI_Waitall(MESSAGES, requests, MPI_STATUSES_IGNORE);
    free(numbers);
    free(requests);
}

/* Dumps while messages 1 to 1004 wait for message 0, and again when nothing waits. */
static void dump(void)
{
    enum { EARLY = 1004 };
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    counter_t early = counter_open("pml_tern_out_of_order");
    withhold_on_rank_1(INT_MAX);
    for (int i = 0; rank == 0 && i <= EARLY; i++)
        send_number(i, i ? PLAIN : WITHHELD, comm);
    if (rank == 1) {
        poll_until(early, EARLY);
        int found;
        MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &found, MPI_STATUS_IGNORE);
        EXPECT(!found, "a probe has seen a message ahead of its turn");
        mca_pml.pml_dump(comm, 1);
        steer("withhold_for", 0);
        for (int i = 0; i <= EARLY; i++)
            expect_number(i, comm);
        mca_pml.pml_dump(comm, 1);
    }
    MPI_Comm_free(&comm);
}

/* Open MPI synchronizes when it makes a communicator, so the PML is told of it anew by hand. */
static void before_communicator(void)
{
    enum { LONG_SIZE = 100000 };
    static char long_one[LONG_SIZE];
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    counter_t parked = counter_open("pml_tern_parked_packets");
    mca_pml.pml_del_comm(comm);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 1)
        poll_until(parked, 21);
    mca_pml.pml_add_comm(comm);
    for (int i = 0; i < 20; i++) {
        if (rank == 0)
            send_number(i, PLAIN, comm);
        else
            expect_number(i, comm);
    }
    if (rank == 0) {
        fill(long_one, LONG_SIZE, 1);
        MPI_Send(long_one, LONG_SIZE, MPI_BYTE, 1, PLAIN, comm);
    } else {
        MPI_Recv(long_one, LONG_SIZE, MPI_BYTE, 0, MPI_ANY_TAG, comm, MPI_STATUS_IGNORE);
        expect_filled(long_one, LONG_SIZE, 1);
    }
    MPI_Comm_free(&comm);
}

static void outlive_communicator(bool arrives_while_id_is_free)
{
    counter_t parked = counter_open("pml_tern_parked_packets");
    counter_t stale = counter_open("pml_tern_stale_packets");
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    uint32_t id = tern_host_context_id(comm);
    withhold_on_rank_1(INT_MAX);
    if (rank == 0)
        send_number(-1, WITHHELD, comm);
    MPI_Comm_free(&comm);
    if (rank == 1 && arrives_while_id_is_free) {
        steer("withhold_for", 0);
        poll_until(parked, 1);
    }
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    EXPECT(tern_host_context_id(comm) == id, "the id is used again");
    if (rank == 1) {
        steer("withhold_for", 0);
        poll_until(stale, 1);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        send_number(7, WITHHELD, comm);
    else
        expect_number(7, comm);
    MPI_Comm_free(&comm);
}

static void stale_while_id_is_free(void)
{
    outlive_communicator(true);
}

static void stale_after_id_is_reused(void)
{
    outlive_communicator(false);
}

/* The receiver's answer finds no resources. When they return, no packet comes to remind it. */
static void answer_without_resources(void)
{
    enum { SIZE = 1 << 20 };
    static char data[SIZE];
    if (rank == 0) {
        fill(data, SIZE, 2);
        MPI_Send(data, SIZE, MPI_BYTE, 1, PLAIN, MPI_COMM_WORLD);
        return;
    }
    MPI_Probe(0, PLAIN, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    counter_t retries = counter_open("pml_tern_retries");
    steer("scarcity", 100);
    MPI_Request request;
    MPI_Irecv(data, SIZE, MPI_BYTE, 0, PLAIN, MPI_COMM_WORLD, &request);
    poll_until(retries, 100);
    steer("scarcity", 0);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    expect_filled(data, SIZE, 2);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"open_tallies", open_tallies},
                                        {"overtaken", overtaken},
                                        {"dump", dump},
                                        {"before_communicator", before_communicator},
                                        {"stale_while_id_is_free", stale_while_id_is_free},
                                        {"stale_after_id_is_reused", stale_after_id_is_reused},
                                        {"answer_without_resources", answer_without_resources},
                                        {"print_tallies", print_tallies},
                                        {0}};
    return run_cases(argc, argv, MPI_THREAD_SINGLE, cases);
}
