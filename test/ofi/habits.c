/* What programs do that a provider for hardware may not bear. Ranks wait for files, in the working
 * folder, to stay outside MPI. */
#include <sys/mman.h>

#include "test/support/tallies.h"

enum { ROW = 16, LONG = 1 << 20 };

/* Both have met, and have their first credit. */
static void greet(MPI_Comm comm)
{
    MPI_Sendrecv(NULL, 0, MPI_BYTE, 1 - rank, 0, NULL, 0, MPI_BYTE, 1 - rank, 0, comm,
                 MPI_STATUS_IGNORE);
}

static void receive_numbers(MPI_Comm comm, int count)
{
    for (int i = 0, number; i < count; i++) {
        MPI_Recv(&number, 1, MPI_INT, 0, 1, comm, MPI_STATUS_IGNORE);
        EXPECT(number == i, "%d in place of %d", number, i);
    }
}

static void send_numbers(MPI_Comm comm, int count)
{
    for (int i = 0; i < count; i++)
        MPI_Send(&i, 1, MPI_INT, 1, 1, comm);
}

/* Rank 1 makes no call from before rank 0 begins until it says "sent". */
static void begin_absence(void)
{
    if (rank == 1) {
        make_file("absent");
        await_file("sent");
        return;
    }
    for (int found; access("absent", F_OK);)
        MPI_Iprobe(0, 0, MPI_COMM_SELF, &found, MPI_STATUS_IGNORE);
}

static void row_to_absent_receiver(void)
{
    greet(MPI_COMM_WORLD);
    begin_absence();
    if (rank == 1) {
        receive_numbers(MPI_COMM_WORLD, ROW);
        return;
    }
    send_numbers(MPI_COMM_WORLD, ROW);
    make_file("sent");
}

static void row_from_absent_sender(void)
{
    greet(MPI_COMM_WORLD);
    if (rank == 1) {
        receive_numbers(MPI_COMM_WORLD, ROW);
        make_file("received");
        return;
    }
    send_numbers(MPI_COMM_WORLD, ROW);
    await_file("received");
}

/* Sends that have no request all get the same handle. */
static void without_requests(void)
{
    MPI_Datatype strided;
    MPI_Type_vector(2, 1, 2, MPI_INT, &strided);
    MPI_Type_commit(&strided);
    greet(MPI_COMM_WORLD);
    int numbers[] = {1, 2, 3};
    MPI_Request requests[2];
    if (rank == 0) {
        MPI_Isend(numbers, 1, MPI_INT, 1, 1, MPI_COMM_WORLD, &requests[0]);
        MPI_Isend(numbers, 1, strided, 1, 1, MPI_COMM_WORLD, &requests[1]);
        EXPECT(requests[0] == requests[1], "a short send has a request");
    } else {
        memset(numbers, 0, sizeof numbers);
        MPI_Irecv(numbers, 1, MPI_INT, 0, 1, MPI_COMM_WORLD, &requests[0]);
        MPI_Irecv(numbers + 1, 2, MPI_INT, 0, 1, MPI_COMM_WORLD, &requests[1]);
    }
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    EXPECT(numbers[0] == 1 && numbers[1] == 2 - rank && numbers[2] == 3, "other numbers");
    MPI_Type_free(&strided);
}

/* No burst is long enough to use up its peer's share of the operations. */
static void short_bursts(void)
{
    MPI_Request requests[ROW];
    int numbers[ROW];
    for (int round = 0; round < 50; round++) {
        greet(MPI_COMM_WORLD);
        if (rank == 1) {
            receive_numbers(MPI_COMM_WORLD, ROW);
            continue;
        }
        for (int i = 0; i < ROW; i++) {
            numbers[i] = i;
            MPI_Isend(&numbers[i], 1, MPI_INT, 1, 1, MPI_COMM_WORLD, &requests[i]);
        }
        MPI_Waitall(ROW, requests, MPI_STATUSES_IGNORE);
    }
}

/* Each communicator has credit of its own, so two ranks make as many packets as many senders. */
static void incast(void)
{
    enum { COMMS = 40, EACH = 150 };
    MPI_Comm comms[COMMS];
    for (int i = 0; i < COMMS; i++) {
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
        greet(comms[i]);
    }
    begin_absence();
    for (int i = 0; i < COMMS; i++)
        (rank ? receive_numbers : send_numbers)(comms[i], EACH);
    if (rank == 0)
        make_file("sent");
}

static void compute_after_isend(void)
{
    char *buffer = allocate(LONG);
    MPI_Request request;
    greet(MPI_COMM_WORLD);
    if (rank == 0) {
        fill(buffer, LONG, 1);
        MPI_Isend(buffer, LONG, MPI_BYTE, 1, 1, MPI_COMM_WORLD, &request);
        sleep(2);
    } else {
        MPI_Irecv(buffer, LONG, MPI_BYTE, 0, 1, MPI_COMM_WORLD, &request);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    expect_filled(buffer, LONG, 1);
    free(buffer);
}

/* Full and short packets mix, so that receive buffers end with any number of bytes left. */
static void ragged(void)
{
    int sizes[200];
    for (int round = 0; round < 10; round++) {
        for (int i = 0; i < COUNT_OF(sizes); i++)
            sizes[i] = 30000 + (round * COUNT_OF(sizes) + i) * 7919 % 30011;
        transfer(0, sizes, COUNT_OF(sizes), true);
    }
}

static void same_buffer(void)
{
    char *buffer = mmap(NULL, LONG, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    EXPECT(buffer != MAP_FAILED, "no memory");
    for (int round = 0; round < 30; round++) {
        pass_filled(0, 1, 1, buffer, LONG, round);
        expect_filled(buffer, LONG, round);
    }
    munmap(buffer, LONG);
}

/* Only rank 0 sends, except for what making the window and the last barrier take. */
static void put_to_strangers(void)
{
    enum { SIZE = 100000 };
    char *base = allocate(SIZE), *data = allocate(SIZE);
    MPI_Win window;
    MPI_Win_create(base, SIZE, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    fill(data, SIZE, 1);
    MPI_Win_lock_all(MPI_MODE_NOCHECK, window);
    for (int target = 1; rank == 0 && target < ranks; target++)
        MPI_Put(data, SIZE, MPI_BYTE, target, 0, SIZE, MPI_BYTE, window);
    MPI_Win_unlock_all(window);
    MPI_Barrier(MPI_COMM_WORLD);
    expect_filled(rank ? base : data, SIZE, 1);
    MPI_Win_free(&window);
    free(base);
    free(data);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"open_tallies", open_tallies},
                                        {"row_to_absent_receiver", row_to_absent_receiver},
                                        {"row_from_absent_sender", row_from_absent_sender},
                                        {"without_requests", without_requests},
                                        {"short_bursts", short_bursts},
                                        {"incast", incast},
                                        {"compute_after_isend", compute_after_isend},
                                        {"ragged", ragged},
                                        {"same_buffer", same_buffer},
                                        {"put_to_strangers", put_to_strangers},
                                        {"print_tallies", print_tallies},
                                        {0}};
    return run_cases(argc, argv, MPI_THREAD_SINGLE, cases);
}
