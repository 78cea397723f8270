/* What it costs rank 0 to wait for rank 1, on the same machine: its share of a core while it is
 * blocked for three seconds, and the delay of a message that comes after a silence. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
enum { BLOCKED_SECONDS = 3, WAKINGS = 41, SILENCE_US = 20000 };

static int rank;

static double seconds(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static void in_recv(void)
{
    if (rank)
        MPI_Send(NULL, 0, MPI_BYTE, 0, 0, WORLD);
    else
        MPI_Recv(NULL, 0, MPI_BYTE, 1, 0, WORLD, MPI_STATUS_IGNORE);
}

static void in_wait(void)
{
    MPI_Request request;
    if (rank)
        MPI_Isend(NULL, 0, MPI_BYTE, 0, 0, WORLD, &request);
    else
        MPI_Irecv(NULL, 0, MPI_BYTE, 1, 0, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void in_barrier(void)
{
    MPI_Barrier(WORLD);
}

static void report_share(const char *name, void (*meet)(void))
{
    MPI_Barrier(WORLD);
    double start = seconds(CLOCK_PROCESS_CPUTIME_ID);
    sleep(rank ? BLOCKED_SECONDS : 0);
    meet();
    if (rank == 0)
        printf("%s %.2f %%\n", name,
               (seconds(CLOCK_PROCESS_CPUTIME_ID) - start) * 100 / BLOCKED_SECONDS);
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void report_waking(void)
{
    double delays[WAKINGS];
    for (int i = 0; i < WAKINGS; i++) {
        usleep(rank ? SILENCE_US : 0);
        double sent = seconds(CLOCK_MONOTONIC);
        if (rank)
            MPI_Send(&sent, 1, MPI_DOUBLE, 0, 0, WORLD);
        else
            MPI_Recv(&sent, 1, MPI_DOUBLE, 1, 0, WORLD, MPI_STATUS_IGNORE);
        delays[i] = seconds(CLOCK_MONOTONIC) - sent;
    }
    qsort(delays, WAKINGS, sizeof *delays, ascending);
    if (rank == 0)
        printf("after-20-ms-of-silence %.2f µs\n", delays[WAKINGS / 2] * 1e6);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    report_share("blocked-in-recv", in_recv);
    report_share("blocked-in-wait", in_wait);
    report_share("blocked-in-barrier", in_barrier);
    report_waking();
    return MPI_Finalize();
}
