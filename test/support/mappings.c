/* Prints what a rank has mapped. It does without the harness, because MPI_T_init_thread loads all
 * of Open MPI's components, and libfabric with them. */
#include <mpi.h>
#include <stdio.h>

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Barrier(MPI_COMM_WORLD);
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    FILE *maps = rank == 0 ? fopen("/proc/self/maps", "r") : NULL;
    if (maps) {
        for (char line[512]; fgets(line, sizeof line, maps);)
            fputs(line, stdout);
        fclose(maps);
    }
    return MPI_Finalize();
}
