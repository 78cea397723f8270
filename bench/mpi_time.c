/* Preloaded into an application, this prints the seconds that each rank spends in MPI's calls for
 * communication, as "mpi_time SECONDS". It serves one thread.
 *
 * Open MPI's Fortran bindings call the profiling names, so it takes the place of both. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <stdio.h>
#include <time.h>

static double seconds;
static int depth;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

/* Every argument of these calls is an integer or a pointer, and the callee ignores the spare ones.
 */
#define PARAMETERS                                                                                 \
    long a, long b, long c, long d, long e, long f, long g, long h, long i, long j, long k, long l
#define ARGUMENTS a, b, c, d, e, f, g, h, i, j, k, l

static int timed(int (**call)(PARAMETERS), const char *name, PARAMETERS)
{
    if (!*call)
        *(void **)call = dlsym(RTLD_NEXT, name);
    double start = depth++ ? 0 : now();
    int result = (*call)(ARGUMENTS);
    if (!--depth)
        seconds += now() - start;
    return result;
}

#define TIMED(name)                                                                                \
    int PMPI_##name(PARAMETERS);                                                                   \
    int PMPI_##name(PARAMETERS)                                                                    \
    {                                                                                              \
        static int (*call)(PARAMETERS);                                                            \
        return timed(&call, "PMPI_" #name, ARGUMENTS);                                             \
    }                                                                                              \
    int MPI_##name(PARAMETERS) __attribute__((alias("PMPI_" #name)))

TIMED(Send);
TIMED(Ssend);
TIMED(Bsend);
TIMED(Rsend);
TIMED(Isend);
TIMED(Issend);
TIMED(Recv);
TIMED(Irecv);
TIMED(Sendrecv);
TIMED(Sendrecv_replace);
TIMED(Probe);
TIMED(Iprobe);
TIMED(Start);
TIMED(Startall);
TIMED(Wait);
TIMED(Waitall);
TIMED(Waitany);
TIMED(Waitsome);
TIMED(Test);
TIMED(Testall);
TIMED(Testany);
TIMED(Testsome);
TIMED(Barrier);
TIMED(Bcast);
TIMED(Reduce);
TIMED(Allreduce);
TIMED(Iallreduce);
TIMED(Reduce_scatter);
TIMED(Scan);
TIMED(Gather);
TIMED(Gatherv);
TIMED(Scatter);
TIMED(Scatterv);
TIMED(Allgather);
TIMED(Allgatherv);
TIMED(Alltoall);
TIMED(Alltoallv);
TIMED(Alltoallw);

__attribute__((destructor)) static void print_time(void)
{
    if (seconds > 0)
        dprintf(2, "mpi_time %.4f\n", seconds);
}
