/* Stands for the library of another MPI, and says of itself what OTHER_MPI holds. */
#include <stdio.h>
#include <stdlib.h>

__attribute__((visibility("default"))) int MPI_Get_library_version(char *version, int *length)
{
    *length = snprintf(version, 256, "%s", getenv("OTHER_MPI"));
    return 0;
}
