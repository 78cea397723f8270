/* Times a bare cache line between two ranks. A hypervisor moves virtual cores closer together and
 * further apart from second to second, and only rounds at one distance are fit to be compared. */
#pragma once

#include <mpi.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/shm.h>

static _Atomic long *shared_line;

/* It does nothing unless there are two ranks and P2P_DISTANCE is set. The line is in no MPI window,
 * since an open one may change how a layer sends. */
static inline void share_line(MPI_Comm comm)
{
    int rank, size;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    if (size != 2 || !getenv("P2P_DISTANCE"))
        return;
    /* Each line would wake the launcher, which takes a core from the next round. */
    static char output[1 << 16];
    setvbuf(stdout, output, _IOFBF, sizeof output);
    int id = rank ? 0 : shmget(IPC_PRIVATE, 64, 0600);
    MPI_Bcast(&id, 1, MPI_INT, 0, comm);
    shared_line = shmat(id, NULL, 0);
    if ((intptr_t)shared_line == -1) {
        perror("shmat");
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    MPI_Barrier(comm);
    shmctl(id, IPC_RMID, NULL);
}

/* It is the least of a few tries, since one may be interrupted. */
static inline double distance_ns(int rank)
{
    enum { TRIES = 4, CROSSINGS = 400 };
    static long crossed;
    double least = 0;
    for (int try = 0; shared_line && try < TRIES; try++) {
        double start = MPI_Wtime();
        for (long end = crossed + CROSSINGS; crossed < end; crossed += 2) {
            while (atomic_load_explicit(shared_line, memory_order_acquire) != crossed + rank)
                continue;
            atomic_store_explicit(shared_line, crossed + rank + 1, memory_order_release);
        }
        double time = (MPI_Wtime() - start) / CROSSINGS * 1e9;
        least = !try || time < least ? time : least;
    }
    return least;
}

/* Prints "round name ns before after", with the distances around the round. */
static inline void print_round(int rank, const char *name, double nanoseconds, double before)
{
    double after = distance_ns(rank);
    if (shared_line && rank == 0)
        printf("round %s %.1f %.1f %.1f\n", name, nanoseconds, before, after);
}
