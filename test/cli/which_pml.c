/* Each rank says which PML it has loaded, after a message has gone through it. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>

int main(int argc, char **argv)
{
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Sendrecv_replace(&rank, 1, MPI_INT, (rank + 1) % ranks, 0, MPI_ANY_SOURCE, 0,
                         MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    FILE *maps = fopen("/proc/self/maps", "r");
    int is_tern = 0;
    for (char line[4096]; fgets(line, sizeof line, maps);)
        is_tern |= strstr(line, "mca_pml_tern") != NULL;
    fclose(maps);
    puts(is_tern ? "runs on tern" : "runs on another PML");
    MPI_Finalize();
    return 0;
}
