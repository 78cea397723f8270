/* A ping-pong between buffers in CUDA device memory, which needs the driver and no toolkit.
 *
 *   mpirun -np 2 ./device_ping_pong      prints "name value ns", the time of one way
 *
 * Each rank takes the device of its own number, or the only one. The bytes are checked after each
 * size. A column is one double in each row of a matrix with 1024 columns. */
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST = 64 << 20, ROUNDS = 7, COLUMNS = 1024 };

static int rank;
static void *driver;
static int (*copy)(void *to, const void *from, size_t size), (*synchronize)(void);

static void expect(int holds, const char *what)
{
    if (!holds) {
        fprintf(stderr, "device_ping_pong: %s has failed\n", what);
        exit(1);
    }
}

static void *call(const char *name)
{
    void *function = dlsym(driver, name);
    expect(function != NULL, name);
    return function;
}

/* Some layers look for a context in MPI_Init. */
static void *open_device(void)
{
    driver = dlopen("libcuda.so.1", RTLD_LAZY);
    expect(driver != NULL, "loading libcuda.so.1");
    int (*init)(unsigned) = call("cuInit"), (*count_devices)(int *) = call("cuDeviceGetCount");
    int (*retain)(void **, int) = call("cuDevicePrimaryCtxRetain");
    int (*set_current)(void *) = call("cuCtxSetCurrent");
    int (*allocate)(void **, size_t) = call("cuMemAlloc_v2");
    copy = call("cuMemcpy");
    synchronize = call("cuCtxSynchronize");
    const char *local_rank = getenv("OMPI_COMM_WORLD_LOCAL_RANK");
    int devices, number = local_rank ? (int)strtol(local_rank, NULL, 10) : 0;
    void *context, *memory;
    expect(!init(0) && !count_devices(&devices) && devices && !retain(&context, number % devices) &&
               !set_current(context) && !allocate(&memory, MOST),
           "opening the device");
    return memory;
}

static double round_trips(void *memory, int count, MPI_Datatype type, long repeats)
{
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    for (long i = 0; i < 2 * repeats; i++)
        if (i % 2 == rank)
            MPI_Send(memory, count, type, !rank, 1, MPI_COMM_WORLD);
        else
            MPI_Recv(memory, count, type, !rank, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    double seconds = (MPI_Wtime() - start) / (double)(2 * repeats);
    MPI_Bcast(&seconds, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    return seconds;
}

static int compare(const void *one, const void *other)
{
    double first = *(const double *)one, second = *(const double *)other;
    return (first > second) - (first < second);
}

static void measure(const char *name, void *memory, int doubles, int stride)
{
    static double image[MOST / sizeof(double)];
    size_t span = (size_t)doubles * stride;
    for (size_t i = 0; i < span; i++)
        image[i] = rank ? -1 : (double)i;
    expect(!copy(memory, image, span * sizeof *image) && !synchronize(), "filling the buffer");
    MPI_Datatype type;
    MPI_Type_vector(doubles, 1, stride, MPI_DOUBLE, &type);
    MPI_Type_commit(&type);
    round_trips(memory, 1, type, 2);
    long repeats = 1 + (long)(0.01 / round_trips(memory, 1, type, 2));
    double times[ROUNDS];
    for (int i = 0; i < ROUNDS; i++)
        times[i] = round_trips(memory, 1, type, repeats);
    MPI_Type_free(&type);
    expect(!copy(image, memory, span * sizeof *image), "reading the buffer");
    for (size_t i = 0; i < span; i++)
        expect(image[i] == (rank && i % stride ? -1 : (double)i), "the check of the payload");
    qsort(times, ROUNDS, sizeof *times, compare);
    if (!rank)
        printf("%s %.0f ns\n", name, times[ROUNDS / 2] * 1e9);
}

int main(void)
{
    void *memory = open_device();
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    measure("8", memory, 1, 1);
    measure("4k", memory, 512, 1);
    measure("64k", memory, 8 << 10, 1);
    measure("256k", memory, 32 << 10, 1);
    measure("1m", memory, 128 << 10, 1);
    measure("4m", memory, 512 << 10, 1);
    measure("16m", memory, 2 << 20, 1);
    measure("64m", memory, 8 << 20, 1);
    measure("column-8k", memory, 1024, COLUMNS);
    return MPI_Finalize();
}
