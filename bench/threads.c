/* Threads on rank 0 stream 8-byte messages to as many on rank 1. Prints the time for a message,
 * over all threads, as "one-communicator=THREADS ns" and "own-communicators=THREADS ns". */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_THREADS = 8, WINDOW = 64, WINDOWS = 2000 };

static int rank, threads;
static MPI_Comm comms[MOST_THREADS];

static void *stream(void *argument)
{
    MPI_Comm comm = *(MPI_Comm *)argument;
    int tag = (int)((MPI_Comm *)argument - comms);
    long values[WINDOW];
    MPI_Request requests[WINDOW];
    for (long window = 0; window < WINDOWS / threads; window++) {
        for (int k = 0; k < WINDOW; k++) {
            values[k] = rank ? -1 : window + k;
            if (rank == 0)
                MPI_Isend(&values[k], 1, MPI_LONG, 1, tag, comm, &requests[k]);
            else
                MPI_Irecv(&values[k], 1, MPI_LONG, 0, tag, comm, &requests[k]);
        }
        MPI_Waitall(WINDOW, requests, MPI_STATUSES_IGNORE);
        for (int k = 0; k < WINDOW; k++)
            if (values[k] != window + k)
                MPI_Abort(comm, 1);
        if (rank == 0)
            MPI_Recv(NULL, 0, MPI_BYTE, 1, tag, comm, MPI_STATUS_IGNORE);
        else
            MPI_Send(NULL, 0, MPI_BYTE, 0, tag, comm);
    }
    return NULL;
}

static void measure(const char *name)
{
    for (threads = 1; threads <= MOST_THREADS; threads *= 2) {
        pthread_t ids[MOST_THREADS];
        const int count = threads;
        MPI_Barrier(MPI_COMM_WORLD);
        double start = MPI_Wtime();
        for (int i = 0; i < count; i++)
            if (pthread_create(&ids[i], NULL, stream, &comms[i]))
                MPI_Abort(MPI_COMM_WORLD, 1);
        for (int i = 0; i < count; i++)
            pthread_join(ids[i], NULL);
        if (rank == 0)
            printf("%s=%d %.1f ns\n", name, count, (MPI_Wtime() - start) * 1e9 / WINDOWS / WINDOW);
    }
}

int main(void)
{
    int provided;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int i = 0; i < MOST_THREADS; i++)
        comms[i] = MPI_COMM_WORLD;
    measure("one-communicator");
    for (int i = 0; i < MOST_THREADS; i++)
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
    measure("own-communicators");
    for (int i = 0; i < MOST_THREADS; i++)
        MPI_Comm_free(&comms[i]);
    return MPI_Finalize();
}
