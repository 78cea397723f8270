/* When the sends of rank 0 leave: in how many system calls, and without a further MPI call. */
#include "test/tcp/counted.h"

enum { BURST = 64, ROUNDS = 50 };

/* The receiver is outside MPI while the sends complete, and the sender while they arrive. */
static void hand_over(int count, int size)
{
    if (rank == 0) {
        for (int i = 0; i < count; i++)
            send_filled(1, size, i);
        make_file("sent");
        await_file("received");
    } else {
        await_file("sent");
        for (int i = 0; i < count; i++)
            receive_filled(0, size, i);
        make_file("received");
    }
}

static void one_send(void)
{
    hand_over(1, 8);
}

static void blocking_sends(void)
{
    hand_over(BURST, 200);
}

static void receive_burst(void)
{
    for (int i = 0; i < BURST; i++)
        receive_filled(0, 200, i);
}

static void send_burst(void)
{
    MPI_Request requests[BURST];
    char buffers[BURST][200];
    for (int i = 0; i < BURST; i++)
        fill(buffers[i], sizeof *buffers, i);
    for (int i = 0; i < BURST; i++)
        MPI_Isend(buffers[i], sizeof *buffers, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &requests[i]);
    MPI_Waitall(BURST, requests, MPI_STATUSES_IGNORE);
}

static void completed_burst(void)
{
    if (rank == 0) {
        send_burst();
        await_file("received");
    } else {
        receive_burst();
        make_file("received");
    }
}

/* Rank 0 sends until a send stays incomplete, and says how many have completed. */
static void more_than_the_socket_takes(void)
{
    enum { MOST = 2000, SIZE = 1000 };
    int completed = 0;
    if (rank == 1) {
        completed = (int)await_number("completed");
        for (int i = 0; i <= completed; i++) {
            if (i == completed)
                make_file("received");
            receive_filled(0, SIZE, i);
        }
    } else {
        char buffer[SIZE];
        MPI_Request request;
        for (int done = 0;; completed++) {
            fill(buffer, SIZE, completed);
            MPI_Isend(buffer, SIZE, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request);
            double deadline = MPI_Wtime() + 0.2;
            do
                MPI_Test(&request, &done, MPI_STATUS_IGNORE);
            while (!done && MPI_Wtime() < deadline);
            if (!done || completed == MOST)
                break;
        }
        publish("completed", completed);
        await_file("received");
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    print_sum("completed_bytes", rank ? 0 : completed * SIZE);
}

/* On a busy machine a burst is interrupted now and then, and holding pauses after that. */
static void bursts(void)
{
    int frugal = 0;
    for (int round = 0; round < ROUNDS; round++) {
        usleep(10000);
        unsigned long long before = counted(WRITES);
        (rank ? receive_burst : send_burst)();
        (rank ? send_filled : receive_filled)(1 - rank, 8, round);
        frugal += rank == 0 && counted(WRITES) - before <= BURST / 8;
    }
    print_sum("bursts_in_few_writes", frugal);
}

enum { WAIT, WAITALL, WAITANY, WAITSOME, TEST, TESTALL, TESTANY, TESTSOME, COMPLETIONS };

static void complete(int way, MPI_Request *request)
{
    int done, index;
    if (way == WAIT)
        MPI_Wait(request, MPI_STATUS_IGNORE);
    else if (way == WAITALL)
        MPI_Waitall(1, request, MPI_STATUSES_IGNORE);
    else if (way == WAITANY)
        MPI_Waitany(1, request, &index, MPI_STATUS_IGNORE);
    else if (way == WAITSOME)
        MPI_Waitsome(1, request, &done, &index, MPI_STATUSES_IGNORE);
    else if (way == TEST)
        MPI_Test(request, &done, MPI_STATUS_IGNORE);
    else if (way == TESTALL)
        MPI_Testall(1, request, &done, MPI_STATUSES_IGNORE);
    else if (way == TESTANY)
        MPI_Testany(1, request, &index, &done, MPI_STATUS_IGNORE);
    else
        MPI_Testsome(1, request, &done, &index, MPI_STATUSES_IGNORE);
    EXPECT(*request == MPI_REQUEST_NULL, "a short send is complete at once");
}

/* After a burst a lone send is held, as if it began another. Tells whether the call wrote it. */
static bool is_written_by(int way)
{
    char buffer[8];
    fill(buffer, sizeof buffer, way);
    MPI_Request request;
    unsigned long long held = counted(HELD), writes = counted(WRITES);
    MPI_Isend(buffer, sizeof buffer, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request);
    complete(way, &request);
    return counted(WRITES) > writes && counted(HELD) > held;
}

/* Each call is tried several times, since holding pauses after an interruption. */
static void burst_ended_by_a_wait(void)
{
    int ways = 0;
    for (int way = 0; way < COMPLETIONS; way++) {
        int is_shown = false;
        for (int round = 0; round < ROUNDS && !is_shown; round++) {
            usleep(10000);
            (rank ? receive_burst : send_burst)();
            (rank ? send_filled : receive_filled)(1 - rank, 8, round);
            if (rank == 0)
                is_shown = is_written_by(way);
            else
                receive_filled(0, 8, way);
            MPI_Bcast(&is_shown, 1, MPI_INT, 0, MPI_COMM_WORLD);
        }
        ways += rank == 0 && is_shown;
    }
    print_sum("calls_that_write", ways);
}

static void ping_pong(void)
{
    unsigned long long writes = counted(WRITES), held = counted(HELD);
    for (int i = 0; i < 1000; i++)
        (i % 2 == rank ? send_filled : receive_filled)(1 - rank, 8, i);
    writes = counted(WRITES) - writes;
    held = counted(HELD) - held;
    print_sum("lone_writes", writes);
    print_sum("lone_held", held);
}

/* Sends that have computing between them are no burst, although nothing is received. */
static void spaced_sends(void)
{
    unsigned long long held = counted(HELD);
    for (int i = 0; i < ROUNDS; i++) {
        usleep(5000);
        (rank ? receive_filled : send_filled)(1 - rank, 8, i);
    }
    print_sum("lone_held", counted(HELD) - held);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"contact", contact},
                                        {"one_send", one_send},
                                        {"blocking_sends", blocking_sends},
                                        {"completed_burst", completed_burst},
                                        {"more_than_the_socket_takes", more_than_the_socket_takes},
                                        {"bursts", bursts},
                                        {"burst_ended_by_a_wait", burst_ended_by_a_wait},
                                        {"ping_pong", ping_pong},
                                        {"spaced_sends", spaced_sends},
                                        {0}};
    (void)argc;
    return run_counted(argv, MPI_THREAD_SINGLE, cases);
}
