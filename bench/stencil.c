/* The halo exchange of a stencil whose work is off the CPU, as on a GPU. The ranks form a ring, and
 * a sleep stands for the kernel that updates the interior. With STENCIL_ON_CPU set, the ranks spend
 * that time on their cores instead, and there is nothing to hide the exchange behind.
 *
 * Each argument is FACE_KIB:WORK_US. It prints the median time of a step in three forms: with no
 * exchange, with the exchange after the work, and with the exchange around it. */
#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <time.h>

#define WORLD MPI_COMM_WORLD
enum { FACES = 2, WORDS_PER_LINE = 8, ROUNDS = 4, STEPS = 40 };
enum {
    WARM_UP = 20000000
}; /* nanoseconds of steps that are not timed, after each change of form */
typedef enum { ALONE, SERIAL, OVERLAPPED, FORMS } form_t;

typedef struct grid {
    int words; /* of a face */
    long work; /* nanoseconds */
    int64_t *faces[FACES], *halos[FACES];
    int64_t step;
} grid_t;

static int rank, ranks;
static bool is_on_cpu;

static void start_exchange(const grid_t *grid, MPI_Request requests[2 * FACES])
{
    const int neighbours[FACES] = {(rank + ranks - 1) % ranks, (rank + 1) % ranks};
    for (int side = 0; side < FACES; side++)
        MPI_Irecv(grid->halos[side], grid->words, MPI_INT64_T, neighbours[side], !side, WORLD,
                  &requests[side]);
    for (int side = 0; side < FACES; side++)
        MPI_Isend(grid->faces[side], grid->words, MPI_INT64_T, neighbours[side], side, WORLD,
                  &requests[FACES + side]);
}

/* Time that another thread takes from the core does not count as work. */
static void compute(double seconds)
{
    for (double last = MPI_Wtime(); seconds > 0;) {
        double now = MPI_Wtime();
        seconds -= now - last < 1e-6 ? now - last : 0;
        last = now;
    }
}

/* The faces are written and the halos read in every form, so that only the exchange differs. */
static void take_step(grid_t *grid, form_t form)
{
    MPI_Request requests[2 * FACES];
    int64_t step = ++grid->step, wrong = 0;
    for (int side = 0; side < FACES; side++)
        for (int i = 0; i < grid->words; i += WORDS_PER_LINE)
            grid->faces[side][i] = step;
    if (form == OVERLAPPED)
        start_exchange(grid, requests);
    if (is_on_cpu)
        compute(1e-9 * (double)grid->work);
    else
        nanosleep(&(struct timespec){grid->work / 1000000000, grid->work % 1000000000}, NULL);
    if (form == SERIAL)
        start_exchange(grid, requests);
    if (form != ALONE)
        MPI_Waitall(2 * FACES, requests, MPI_STATUSES_IGNORE);
    const volatile int64_t *halos[FACES] = {grid->halos[0], grid->halos[1]};
    for (int side = 0; side < FACES; side++)
        for (int i = 0; i < grid->words; i += WORDS_PER_LINE)
            wrong |= halos[side][i] ^ step;
    if (wrong && form != ALONE) {
        fprintf(stderr, "stencil: a halo is wrong\n");
        MPI_Abort(WORLD, 1);
    }
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* A sample is the mean of two steps, since the ranks may take turns in being late. */
static void measure(const char *name, grid_t *grid)
{
    enum { SAMPLES = ROUNDS * STEPS / 2 };
    static double times[FORMS][SAMPLES];
    for (int round = 0; round < ROUNDS; round++) {
        for (form_t form = 0; form < FORMS; form++) {
            MPI_Barrier(WORLD);
            for (long warm_up = 0; warm_up < WARM_UP; warm_up += grid->work)
                take_step(grid, form);
            for (int i = 0; i < STEPS / 2; i++) {
                double start = MPI_Wtime();
                take_step(grid, form);
                take_step(grid, form);
                times[form][round * STEPS / 2 + i] = (MPI_Wtime() - start) / 2;
            }
        }
    }
    double medians[FORMS];
    for (form_t form = 0; form < FORMS; form++) {
        qsort(times[form], SAMPLES, sizeof(double), ascending);
        medians[form] = 1e6 * times[form][SAMPLES / 2];
    }
    MPI_Allreduce(MPI_IN_PLACE, medians, FORMS, MPI_DOUBLE, MPI_MAX, WORLD);
    if (rank == 0)
        printf("step %s %.1f %.1f %.1f\n", name, medians[ALONE], medians[SERIAL],
               medians[OVERLAPPED]);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    is_on_cpu = getenv("STENCIL_ON_CPU");
    prctl(PR_SET_TIMERSLACK, 1);
    for (int i = 1; i < argc; i++) {
        char *rest;
        long kib = strtol(argv[i], &rest, 10);
        long work = *rest == ':' ? strtol(rest + 1, NULL, 10) : 0;
        if (kib < 1 || kib > 1 << 20 || work < 1 || work > 1000000) {
            fprintf(stderr, "stencil: %s is not FACE_KIB:WORK_US, such as 512:2000\n", argv[i]);
            MPI_Abort(WORLD, 2);
        }
        grid_t grid = {.words = (int)(kib * 1024 / 8), .work = 1000 * work};
        int64_t *memory = calloc((size_t)2 * FACES * grid.words, sizeof *memory);
        for (int side = 0; side < FACES; side++) {
            grid.faces[side] = memory + (size_t)side * grid.words;
            grid.halos[side] = memory + (size_t)(FACES + side) * grid.words;
        }
        measure(argv[i], &grid);
        free(memory);
    }
    return MPI_Finalize();
}
