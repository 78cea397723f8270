/* Aborts as soon as it can. */
#include <stddef.h>

#include <mpi.h>

int main(void)
{
    MPI_Init(NULL, NULL);
    return MPI_Abort(MPI_COMM_WORLD, 3);
}
