/* device_failures CALL: gives MPI device memory in a way that ends the job, and prints its address.
 */
#include "test/device/buffers.h"

static void one_sided(const char *call, char *memory)
{
    static long exposed, host;
    MPI_Win window;
    if (strcmp(call, "attach") == 0) {
        MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &window);
        MPI_Win_attach(window, memory, 8);
        return;
    }
    MPI_Win_create(strcmp(call, "create") == 0 ? (void *)memory : &exposed, 8, 1, MPI_INFO_NULL,
                   WORLD, &window);
    MPI_Win_fence(0, window);
    if (strcmp(call, "put") == 0)
        MPI_Put(memory, 1, MPI_LONG, 0, 0, 1, MPI_LONG, window);
    else if (strcmp(call, "get") == 0)
        MPI_Get(memory, 1, MPI_LONG, 0, 0, 1, MPI_LONG, window);
    else if (strcmp(call, "compare") == 0)
        MPI_Compare_and_swap(&host, memory, &host, MPI_LONG, 0, 0, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    static char host[2 * MIB];
    char *memory = device_alloc(MIB + 8);
    printf("buffer %p\n", (void *)memory);
    fflush(stdout);
    /* The buffer is too short for these two, unless the driver is what fails. */
    int size = getenv("DRIVER_FAILS") ? MIB : 2 * MIB;
    bool sends = strcmp(argv[1], "send") == 0;
    if (sends || strcmp(argv[1], "receive") == 0)
        MPI_Sendrecv(sends ? memory : host, size, MPI_BYTE, 0, 1, sends ? host : memory, size,
                     MPI_BYTE, 0, 1, WORLD, MPI_STATUS_IGNORE);
    else
        one_sided(argv[1], memory);
    return MPI_Finalize();
}
