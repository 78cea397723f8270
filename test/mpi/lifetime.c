/* Sends straight after MPI_Init, and leaves the freed and buffered sends to MPI_Finalize. */
#include <unistd.h>

#include "test/support/pair.h"

int main(void)
{
    static unsigned char data[SOME_SIZES_MOST], space[2 * SOME_SIZES_MOST];
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    exchange_some_sizes(WORLD);
    MPI_Barrier(WORLD); /* or its wildcards could take what follows */
    MPI_Buffer_attach(space, sizeof space);
    if (rank == SENDER)
        fill(data, sizeof data, 1);
    else
        usleep(100000);
    for (int i = 0; i < 2 * COUNT_OF(SOME_SIZES); i++) {
        int size = SOME_SIZES[i / 2];
        MPI_Request request;
        if (rank == SENDER) {
            (i % 2 ? MPI_Ibsend : MPI_Isend)(data, size, MPI_BYTE, RECEIVER, 0, WORLD, &request);
            MPI_Request_free(&request);
        } else if (rank == RECEIVER) {
            memset(data, 0, size);
            MPI_Recv(data, size, MPI_BYTE, SENDER, 0, WORLD, MPI_STATUS_IGNORE);
            expect_filled(data, size, 1);
        }
    }
    return MPI_Finalize();
}
