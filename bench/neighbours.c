/* The time of 8 bytes between ranks 0 and 1, in each way of waiting for them. Any further ranks
 * exchange a message with both, and are then idle. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "distance.h"

#define WORLD MPI_COMM_WORLD
enum { ROUNDS = 15, LAPS = 20000, NAP_US = 50000 };

static int rank, size;
static double word;

static void in_recv(void)
{
    MPI_Recv(&word, 1, MPI_DOUBLE, !rank, 0, WORLD, MPI_STATUS_IGNORE);
}

static void from_any_source(void)
{
    MPI_Recv(&word, 1, MPI_DOUBLE, MPI_ANY_SOURCE, 0, WORLD, MPI_STATUS_IGNORE);
}

static void in_wait(void)
{
    MPI_Request request;
    MPI_Irecv(&word, 1, MPI_DOUBLE, !rank, 0, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void in_test(void)
{
    MPI_Request request;
    MPI_Irecv(&word, 1, MPI_DOUBLE, !rank, 0, WORLD, &request);
    for (int is_done = 0; !is_done;)
        MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
}

static void report(const char *name, void (*receive)(void))
{
    for (int round = 0; round < ROUNDS; round++) {
        double before = distance_ns(rank), start = MPI_Wtime();
        for (int lap = 0; lap < LAPS; lap++) {
            if (rank)
                receive();
            MPI_Send(&word, 1, MPI_DOUBLE, !rank, 0, WORLD);
            if (!rank)
                receive();
        }
        print_round(rank, name, (MPI_Wtime() - start) / LAPS / 2 * 1e9, before);
    }
}

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    for (int other = 0; other < size; other++)
        if ((other < 2) != (rank < 2))
            MPI_Sendrecv_replace(&word, 1, MPI_DOUBLE, other, 1, other, 1, WORLD,
                                 MPI_STATUS_IGNORE);
    MPI_Comm pair;
    MPI_Comm_split(WORLD, rank < 2, 0, &pair);
    if (rank < 2) {
        share_line(pair);
        report("recv", in_recv);
        report("any-source", from_any_source);
        report("wait", in_wait);
        report("test", in_test);
    }
    for (int other = 2; rank == 0 && other < size; other++)
        MPI_Send(NULL, 0, MPI_BYTE, other, 2, WORLD);
    if (rank >= 2) {
        /* Nodes that are made of namespaces share their cores, which an idle rank must not take. */
        MPI_Request end;
        MPI_Irecv(NULL, 0, MPI_BYTE, 0, 2, WORLD, &end);
        for (int is_done = 0; !is_done; usleep(NAP_US))
            MPI_Test(&end, &is_done, MPI_STATUS_IGNORE);
    }
    MPI_Comm_free(&pair);
    return MPI_Finalize();
}
