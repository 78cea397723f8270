/* one_sided SECONDS: rank 0 accesses a window over rank 1's own memory. For each kind of access and
 * each way to synchronise, it prints the median time of a round, of which it runs for so long. */
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum { ORIGIN, TARGET };
enum { WINDOW = 4 << 20, COLUMNS = 4, MOST_ROUNDS = 2000 };

typedef enum { PUT, GET, ACCUMULATE, FETCH_AND_ADD, CALLS } call_t;
typedef enum { FENCE, POST_AND_START, LOCK, FLUSH, WAYS } way_t;

static const char *const call_names[] = {"put", "get", "accumulate", "fetch-and-add"};
static const char *const way_names[] = {"fence", "start", "lock", "flush"};

/* A round makes `count` calls, each for `length` doubles. In a column they lie apart. */
typedef struct shape {
    int count, length;
    bool is_column;
} shape_t;

static const shape_t shapes[] = {
    {.count = 1, .length = 1},       {.count = 1000, .length = 1},
    {.count = 1000, .length = 32},   {.count = 100, .length = 512},
    {.count = 100, .length = 4096},  {.count = 1, .length = 8192},
    {.count = 1, .length = 1 << 19}, {.count = 1, .length = 30000, .is_column = true},
};

static int rank;
static MPI_Win win;
static MPI_Group other;
static double *operands, *results;

static void make_calls(call_t call, shape_t shape, MPI_Datatype column)
{
    int length = shape.length, count = shape.is_column ? 1 : length;
    MPI_Datatype type = shape.is_column ? column : MPI_DOUBLE;
    for (MPI_Aint at = 0; at < (MPI_Aint)shape.count * length; at += length) {
        if (call == PUT)
            MPI_Put(operands + at, length, MPI_DOUBLE, TARGET, at, count, type, win);
        else if (call == GET)
            MPI_Get(results + at, length, MPI_DOUBLE, TARGET, at, count, type, win);
        else if (call == ACCUMULATE)
            MPI_Accumulate(operands + at, length, MPI_DOUBLE, TARGET, at, count, type, MPI_SUM,
                           win);
        else
            MPI_Fetch_and_op(operands + at, results + at, MPI_DOUBLE, TARGET, at, MPI_SUM, win);
    }
}

static void access_once(call_t call, shape_t shape, MPI_Datatype column, way_t way)
{
    if (way == POST_AND_START)
        MPI_Win_start(other, 0, win);
    else if (way == LOCK)
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, TARGET, 0, win);
    make_calls(call, shape, column);
    if (way == FENCE)
        MPI_Win_fence(0, win);
    else if (way == POST_AND_START)
        MPI_Win_complete(win);
    else if (way == LOCK)
        MPI_Win_unlock(TARGET, win);
    else
        MPI_Win_flush(TARGET, win);
}

/* A passive target waits in the barrier that follows the rounds. */
static void expose_once(way_t way)
{
    if (way == FENCE) {
        MPI_Win_fence(0, win);
    } else if (way == POST_AND_START) {
        MPI_Win_post(other, 0, win);
        MPI_Win_wait(win);
    }
}

static int compare(const void *one, const void *another)
{
    double first = *(const double *)one, second = *(const double *)another;
    return (first > second) - (first < second);
}

static double median_of(int rounds, call_t call, shape_t shape, MPI_Datatype column, way_t way)
{
    static double times[MOST_ROUNDS];
    if (way == FENCE)
        MPI_Win_fence(MPI_MODE_NOPRECEDE, win);
    else if (way == FLUSH && rank == ORIGIN)
        MPI_Win_lock_all(0, win);
    for (int round = 0; round < rounds; round++) {
        double start = MPI_Wtime();
        if (rank == ORIGIN)
            access_once(call, shape, column, way);
        else
            expose_once(way);
        times[round] = MPI_Wtime() - start;
    }
    if (way == FENCE)
        MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    else if (way == FLUSH && rank == ORIGIN)
        MPI_Win_unlock_all(win);
    MPI_Barrier(MPI_COMM_WORLD);
    qsort(times, rounds, sizeof *times, compare);
    return times[rounds / 2];
}

static void measure(call_t call, shape_t shape, double seconds)
{
    MPI_Datatype column;
    MPI_Type_vector(shape.length, 1, COLUMNS, MPI_DOUBLE, &column);
    MPI_Type_commit(&column);
    for (way_t way = 0; way < WAYS; way++) {
        double fit = seconds / median_of(2, call, shape, column, way);
        int rounds = fit < 3 ? 3 : fit < MOST_ROUNDS ? (int)fit : MOST_ROUNDS;
        MPI_Bcast(&rounds, 1, MPI_INT, ORIGIN, MPI_COMM_WORLD);
        double time = median_of(rounds, call, shape, column, way);
        if (rank == ORIGIN)
            printf("%s %d %zu %s %s %.2f us\n", call_names[call], shape.count,
                   shape.length * sizeof(double), shape.is_column ? "column" : "contiguous",
                   way_names[way], time * 1e6);
    }
    MPI_Type_free(&column);
}

static double *ones(void)
{
    double *values = malloc(WINDOW);
    if (!values)
        abort();
    for (size_t i = 0; i < WINDOW / sizeof *values; i++)
        values[i] = 1;
    return values;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    double seconds = argc > 1 ? strtod(argv[1], NULL) : 0.01, *memory = ones();
    operands = ones();
    results = ones();
    MPI_Group world;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 1, &(int){1 - rank}, &other);
    MPI_Win_create(memory, WINDOW, sizeof *memory, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    /* A layer may cycle through many buffers, and pages each in at its first use. */
    median_of(MOST_ROUNDS, PUT, shapes[1], MPI_DATATYPE_NULL, LOCK);
    for (call_t call = 0; call < CALLS; call++)
        for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++)
            if (call != FETCH_AND_ADD || shapes[i].length == 1)
                measure(call, shapes[i], seconds);
    MPI_Win_free(&win);
    free(memory);
    return MPI_Finalize();
}
