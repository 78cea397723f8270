/* Bursts of short messages from rank 0 to rank 1, which a network may coalesce. */
#include "test/support/tallies.h"

enum { BURST = 2000, MOST_INTS = 9, COMMUNICATORS = 3 };

/* Only their order tells the messages of a communicator apart. Every fifth is sent from every
 * other int, and every seventh is received so. */
static void mixed_burst(void)
{
    static int data[BURST][2 * MOST_INTS];
    static MPI_Request requests[BURST];
    static MPI_Status statuses[BURST];
    MPI_Comm comms[COMMUNICATORS];
    for (int i = 0; i < COMMUNICATORS; i++)
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
    MPI_Datatype spaced;
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced);
    MPI_Type_commit(&spaced);
    for (int i = 0; i < BURST && rank == 0; i++)
        for (int k = 0; k < MOST_INTS; k++)
            data[i][i % 5 ? k : 2 * k] = 1 + i * MOST_INTS + k;
    for (int i = 0; i < BURST; i++) {
        MPI_Comm comm = comms[i % COMMUNICATORS];
        if (rank == 0)
            MPI_Isend(data[i], i % (MOST_INTS + 1), i % 5 ? MPI_INT : spaced, 1, i, comm,
                      &requests[i]);
        else
            MPI_Irecv(data[i], MOST_INTS, i % 7 ? MPI_INT : spaced, 0, MPI_ANY_TAG, comm,
                      &requests[i]);
    }
    MPI_Waitall(BURST, requests, statuses);
    for (int i = 0; i < BURST && rank == 1; i++) {
        int expected[2 * MOST_INTS] = {0};
        for (int k = 0; k < i % (MOST_INTS + 1); k++)
            expected[i % 7 ? k : 2 * k] = 1 + i * MOST_INTS + k;
        EXPECT(statuses[i].MPI_TAG == i, "tag %d in place of %d", statuses[i].MPI_TAG, i);
        EXPECT(!memcmp(data[i], expected, sizeof expected), "message %d", i);
    }
    MPI_Type_free(&spaced);
    for (int i = 0; i < COMMUNICATORS; i++)
        MPI_Comm_free(&comms[i]);
}

/* After its wait the sender makes no MPI call until the receiver has everything. */
static void burst_then_silence(int count)
{
    static int numbers[BURST];
    static MPI_Request requests[BURST];
    char file[32];
    snprintf(file, sizeof file, "received-%d", count);
    for (int i = 0; i < count; i++) {
        numbers[i] = rank ? -1 : i;
        if (rank == 0)
            MPI_Isend(&numbers[i], 1, MPI_INT, 1, 1, MPI_COMM_WORLD, &requests[i]);
        else
            MPI_Irecv(&numbers[i], 1, MPI_INT, 0, 1, MPI_COMM_WORLD, &requests[i]);
    }
    for (int i = 0; i < count; i++) {
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
        EXPECT(numbers[i] == i, "number %d of %d", i, count);
    }
    (rank ? make_file : await_file)(file);
}

static void silent_sender(void)
{
    static const int counts[] = {1, 2, 8, 9, 10, 11, 64, 300, BURST};
    for (int i = 0; i < COUNT_OF(counts); i++)
        burst_then_silence(counts[i]);
}

typedef enum {
    FREE_REQUESTS,
    START_ALL,
    WAIT_FOR_FIRST,
    TEST_FIRST,
    WAIT_FOR_ANY,
    TEST_SOME,
    PROBE_FOR_ARRIVED,
    RECEIVE_ARRIVED,
    SEND_TO_ITSELF,
    POLL_WINDOW,
    QUICK_CALLS
} quick_call_t;
enum { SHORT_BURST = 26, ARRIVED_TAG = 2 };

static void make_quick_call(quick_call_t call, MPI_Request *sends)
{
    int flag, indices[SHORT_BURST];
    if (call == START_ALL)
        MPI_Startall(SHORT_BURST, sends);
    else if (call == WAIT_FOR_FIRST)
        MPI_Wait(sends, MPI_STATUS_IGNORE);
    else if (call == TEST_FIRST)
        MPI_Test(sends, &flag, MPI_STATUS_IGNORE);
    else if (call == WAIT_FOR_ANY)
        MPI_Waitany(SHORT_BURST, sends, indices, MPI_STATUS_IGNORE);
    else if (call == TEST_SOME)
        MPI_Testsome(SHORT_BURST, sends, &flag, indices, MPI_STATUSES_IGNORE);
    else if (call == PROBE_FOR_ARRIVED)
        MPI_Iprobe(1, ARRIVED_TAG, MPI_COMM_WORLD, &flag, MPI_STATUS_IGNORE);
    else if (call == RECEIVE_ARRIVED)
        MPI_Recv(NULL, 0, MPI_BYTE, 1, ARRIVED_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    else if (call == SEND_TO_ITSELF)
        MPI_Sendrecv(NULL, 0, MPI_BYTE, 0, 0, NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_SELF,
                     MPI_STATUS_IGNORE);
}

/* The call returns at once, and is the sender's last until the receiver has everything. */
static void burst_then_quick_call(quick_call_t call, const char *file)
{
    static const char data[64];
    MPI_Request sends[SHORT_BURST];
    MPI_Probe(1, ARRIVED_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < SHORT_BURST; i++) {
        (call == START_ALL ? MPI_Send_init : MPI_Isend)(data, sizeof data, MPI_BYTE, 1, 1,
                                                        MPI_COMM_WORLD, &sends[i]);
        if (call == FREE_REQUESTS)
            MPI_Request_free(&sends[i]);
    }
    make_quick_call(call, sends);
    await_file(file);
    if (call != RECEIVE_ARRIVED)
        make_quick_call(RECEIVE_ARRIVED, NULL);
    MPI_Waitall(SHORT_BURST, sends, MPI_STATUSES_IGNORE);
    for (int i = 0; call == START_ALL && i < SHORT_BURST; i++)
        MPI_Request_free(&sends[i]);
}

/* tern sees nothing of a rank that polls a shared window, so the window's existence has to do. */
static void quick_calls(void)
{
    for (quick_call_t call = 0; call < QUICK_CALLS; call++) {
        char file[32], data[64];
        snprintf(file, sizeof file, "received-after-call-%d", call);
        MPI_Win window;
        if (call == POLL_WINDOW)
            MPI_Win_allocate_shared(1, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &(void *){0}, &window);
        MPI_Barrier(MPI_COMM_WORLD);
        if (rank == 0) {
            burst_then_quick_call(call, file);
        } else {
            MPI_Send(NULL, 0, MPI_BYTE, 0, ARRIVED_TAG, MPI_COMM_WORLD);
            for (int i = 0; i < SHORT_BURST; i++)
                MPI_Recv(data, sizeof data, MPI_BYTE, 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            make_file(file);
        }
        if (call == POLL_WINDOW)
            MPI_Win_free(&window);
    }
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {
        {"open_tallies", open_tallies},   {"mixed_burst", mixed_burst},
        {"silent_sender", silent_sender}, {"quick_calls", quick_calls},
        {"print_tallies", print_tallies}, {0}};
    return run_cases(argc, argv, MPI_THREAD_SINGLE, cases);
}
