/* What a rank loses while it computes for ten seconds with no traffic: with nothing started, or
 * with receives that nothing matches. It prints two shares of that time, in percent: the processor
 * time of the process's other threads, and the gaps in its own, whatever their cause. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

enum { SECONDS = 10, POSTED = 100, SIZE = 100000 };

static double seconds(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static double time_of_other_threads(void)
{
    return seconds(CLOCK_PROCESS_CPUTIME_ID) - seconds(CLOCK_THREAD_CPUTIME_ID);
}

int main(int argc, char **argv)
{
    static char buffers[POSTED][SIZE];
    MPI_Request requests[POSTED];
    int rank, posted = argc > 1 && !strcmp(argv[1], "posted") ? POSTED : 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; i < posted; i++)
        MPI_Irecv(buffers[i], SIZE, MPI_BYTE, MPI_ANY_SOURCE, i, MPI_COMM_WORLD, &requests[i]);

    double others = time_of_other_threads(), gaps = 0, last = seconds(CLOCK_MONOTONIC);
    for (double end = last + SECONDS; last < end;) {
        double now = seconds(CLOCK_MONOTONIC);
        gaps += now - last > 1e-6 ? now - last : 0;
        last = now;
    }
    others = time_of_other_threads() - others;
    if (rank == 0)
        printf("lost %.4f %.4f\n", 100 * others / SECONDS, 100 * gaps / SECONDS);

    for (int i = 0; i < posted; i++)
        MPI_Cancel(&requests[i]);
    MPI_Waitall(posted, requests, MPI_STATUSES_IGNORE);
    return MPI_Finalize();
}
