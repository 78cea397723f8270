/* Sends and receives 8 bytes in functions that callgrind can count: see bench/instructions.
 * A message is always there before it is waited for, so that no idle turn is counted. */
#include <mpi.h>
#include <sched.h>
#include <stdatomic.h>

enum { WARM_UP = 1000, ROUNDS = 1000 };

static double value;

static void blocking(int peer)
{
    MPI_Recv(&value, 1, MPI_DOUBLE, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Send(&value, 1, MPI_DOUBLE, peer, 0, MPI_COMM_WORLD);
}

static void nonblocking(int peer)
{
    MPI_Request request;
    MPI_Irecv(&value, 1, MPI_DOUBLE, peer, 0, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Isend(&value, 1, MPI_DOUBLE, peer, 0, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static __attribute__((noinline)) void counted(void (*volatile exchange)(int), int peer)
{
    exchange(peer);
}

int main(int count, char **words)
{
    int rank;
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    void (*exchange)(int) = count > 1 && words[1][0] == 'n' ? nonblocking : blocking;

    atomic_int *turn;
    MPI_Win window;
    MPI_Win_allocate_shared(rank ? 0 : sizeof *turn, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &turn,
                            &window);
    MPI_Win_shared_query(window, 0, &(MPI_Aint){0}, &(int){0}, &turn);
    atomic_store(turn, 1);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank) {
        MPI_Send(&value, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD);
        atomic_store(turn, 0);
    }
    for (int round = -WARM_UP; round < ROUNDS; round++) {
        while (atomic_load(turn) != rank)
            sched_yield();
        if (round < 0)
            exchange(!rank);
        else
            counted(exchange, !rank);
        atomic_store(turn, !rank);
    }
    if (!rank)
        MPI_Recv(&value, 1, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Win_free(&window);
    return MPI_Finalize();
}
