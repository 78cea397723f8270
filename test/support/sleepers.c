/* Cases in which a rank stays outside MPI until another wakes it with a signal. */
#include <signal.h>
#include <unistd.h>

#include "test/support/tallies.h"

static volatile sig_atomic_t wakings;
static int pids[3];

static void on_waking(int signal_number)
{
    (void)signal_number;
    wakings = 1;
}

static void exchange_pids(void)
{
    EXPECT(ranks <= COUNT_OF(pids), "%d ranks", ranks);
    signal(SIGUSR1, on_waking);
    int own = getpid();
    MPI_Allgather(&own, 1, MPI_INT, pids, 1, MPI_INT, MPI_COMM_WORLD);
}

static void sleep_until_woken(void)
{
    while (!wakings)
        usleep(200);
    wakings = 0;
}

/* Rank 1 takes a long message from rank 0 while its flood to rank 2 is stuck. */
static void flooded_sleeper(void)
{
    enum { FLOOD = 2000, PIECE = 1500, SIZE = 3 << 20 };
    static char pieces[FLOOD][PIECE], data[SIZE];
    static MPI_Request requests[FLOOD + 1];
    exchange_pids();
    if (rank == 0) {
        fill(data, SIZE, 3);
        MPI_Send(data, SIZE, MPI_BYTE, 1, 1, MPI_COMM_WORLD);
    } else if (rank == 1) {
        counter_t retries = counter_open("pml_tern_retries");
        for (int i = 0; i < FLOOD; i++) {
            fill(pieces[i], PIECE, i);
            MPI_Isend(pieces[i], PIECE, MPI_BYTE, 2, 1, MPI_COMM_WORLD, &requests[i]);
        }
        MPI_Probe(0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Irecv(data, SIZE, MPI_BYTE, 0, 1, MPI_COMM_WORLD, &requests[FLOOD]);
        poll_until(retries, counter_read(retries) + 10);
        kill(pids[2], SIGUSR1);
        MPI_Waitall(FLOOD + 1, requests, MPI_STATUSES_IGNORE);
        expect_filled(data, SIZE, 3);
        kill(pids[2], SIGUSR1);
    } else {
        sleep_until_woken();
        for (int i = 0; i < FLOOD; i++) {
            MPI_Recv(data, PIECE, MPI_BYTE, 1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            expect_filled(data, PIECE, i);
        }
        sleep_until_woken(); /* the closing barrier would be further traffic */
    }
}

/* The longer bursts overfill the receiver's memory, so the last sends have had to wait. */
static void sleeping_sender(void)
{
    static const struct {
        int size, count;
    } bursts[] = {{0, 1}, {8, 1}, {8, 20000}, {8192, 600}, {65536, 80}, {65537, 1}, {20 << 20, 1}};
    exchange_pids();
    for (int i = 0; i < COUNT_OF(bursts); i++) {
        int size = bursts[i].size;
        char *data = allocate(size);
        for (int k = 0; k < bursts[i].count; k++) {
            if (rank == 0) {
                fill(data, size, k);
                MPI_Send(data, size, MPI_BYTE, 1, 1, MPI_COMM_WORLD);
                memset(data, 0, size);
            } else {
                MPI_Recv(data, size, MPI_BYTE, 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
                expect_filled(data, size, k);
            }
        }
        if (rank == 0)
            sleep_until_woken();
        else
            kill(pids[0], SIGUSR1);
        free(data);
    }
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"open_tallies", open_tallies},
                                        {"flooded_sleeper", flooded_sleeper},
                                        {"sleeping_sender", sleeping_sender},
                                        {"print_tallies", print_tallies},
                                        {0}};
    return run_cases(argc, argv, MPI_THREAD_SINGLE, cases);
}
