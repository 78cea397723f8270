/* For many ranks on one node: start-up, an all-to-all of 1 KiB a pair, and memory after it. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define WORLD MPI_COMM_WORLD
enum { WORDS = 128, EXCHANGES = 20 };

static int rank, size;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static double over_ranks(double value, MPI_Op operation)
{
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, operation, WORLD);
    return value;
}

static double all_to_all_seconds(void)
{
    long count = (long)size * WORDS, *out = calloc(2 * count, sizeof *out), *in = out + count;
    MPI_Barrier(WORLD);
    double start = now();
    for (long round = 0; round < EXCHANGES; round++) {
        for (long i = 0; i < count; i++)
            out[i] = round + rank;
        MPI_Alltoall(out, WORDS, MPI_LONG, in, WORDS, MPI_LONG, WORLD);
        for (long i = 0; i < count; i++)
            if (in[i] != round + i / WORDS)
                MPI_Abort(WORLD, 1);
    }
    free(out);
    return over_ranks(now() - start, MPI_MAX) / EXCHANGES;
}

/* Shared pages are divided among those that use them, and page tables count too. */
static double kib_in(const char *path, const char *label)
{
    double kib = 0;
    FILE *file = fopen(path, "r");
    for (char line[256]; file && fgets(line, sizeof line, file);)
        if (strncmp(line, label, strlen(label)) == 0)
            kib = strtod(line + strlen(label), NULL);
    if (!file || fclose(file))
        MPI_Abort(WORLD, 1);
    return kib;
}

int main(void)
{
    double start = now();
    MPI_Init(NULL, NULL);
    MPI_Barrier(WORLD);
    double ready = now();
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    double start_up = over_ranks(ready, MPI_MAX) - over_ranks(start, MPI_MIN);
    double exchange = all_to_all_seconds();
    double kib = kib_in("/proc/self/smaps_rollup", "Pss:") + kib_in("/proc/self/status", "VmPTE:");
    kib = over_ranks(kib, MPI_SUM) / size;
    if (rank == 0)
        printf("start-up=%d %.3f s\nall-to-all=%d %.3f ms\nmemory-of-a-rank=%d %.3f MiB\n", size,
               start_up, size, exchange * 1e3, size, kib / 1024);
    return MPI_Finalize();
}
