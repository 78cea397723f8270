/* Every rank sends one long message to every other, and checks what it gets. */
#include <mpi.h>
#include <string.h>

int main(int argc, char **argv)
{
    static char message[1 << 17];
    int rank, ranks, wrong = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    for (int step = 1; step < ranks; step++) {
        int source = (rank + ranks - step) % ranks;
        memset(message, rank, sizeof message);
        MPI_Sendrecv_replace(message, sizeof message, MPI_BYTE, (rank + step) % ranks, 0, source, 0,
                             MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        wrong |= message[sizeof message - 1] != (char)source;
    }
    MPI_Finalize();
    return wrong;
}
