/* Bursts of short one-sided calls, and strided ones: their results, order and number of packets. */
#include <sys/stat.h>
#include <unistd.h>

#include "test/mpi/one_sided.h"

enum { BURST = 1000, ROWS = 30000, COLUMNS = 4, MOST_PACKETS = 50 };

static long values[ROWS], results[ROWS][2];

/* The places of a burst are in no order, so that no two of its calls are like one. */
static MPI_Aint scattered(int index)
{
    return index * 7919 % BURST;
}

static MPI_Aint place(const window_t *window, MPI_Aint index)
{
    return window->bases[RECEIVER] + index * (MPI_Aint)sizeof(long);
}

static void short_puts(const window_t *window)
{
    for (int i = 0; i < BURST; i++)
        MPI_Put(&values[i], 1, MPI_LONG, RECEIVER, place(window, scattered(i)), 1, MPI_LONG,
                window->handle);
}

static void short_accumulates(const window_t *window)
{
    for (int i = 0; i < BURST; i++)
        MPI_Accumulate(&values[i], 1, MPI_LONG, RECEIVER, place(window, scattered(i)), 1, MPI_LONG,
                       MPI_SUM, window->handle);
}

static void short_fetches(const window_t *window)
{
    for (int i = 0; i < BURST; i++)
        MPI_Fetch_and_op(&values[i], results[i], MPI_LONG, RECEIVER, place(window, scattered(i)),
                         MPI_SUM, window->handle);
}

static void short_gets(const window_t *window)
{
    for (int i = 0; i < BURST; i++)
        MPI_Get(results[i], 1, MPI_LONG, RECEIVER, place(window, scattered(i)), 1, MPI_LONG,
                window->handle);
}

/* The gets are for places that the puts leave alone. */
static void requests(const window_t *window)
{
    static MPI_Request all[2][BURST];
    for (int i = 0; i < BURST; i++) {
        MPI_Rput(&values[i], 1, MPI_LONG, RECEIVER, place(window, BURST + i), 1, MPI_LONG,
                 window->handle, &all[0][i]);
        MPI_Rget(results[i], 1, MPI_LONG, RECEIVER, place(window, scattered(i)), 1, MPI_LONG,
                 window->handle, &all[1][i]);
    }
    MPI_Waitall(2 * BURST, *all, MPI_STATUSES_IGNORE);
}

static MPI_Datatype spaced(int count, int stride)
{
    MPI_Datatype type;
    MPI_Type_vector(count, 1, stride, MPI_LONG, &type);
    MPI_Type_commit(&type);
    return type;
}

static void column_put(const window_t *window)
{
    MPI_Datatype column = spaced(ROWS, COLUMNS);
    MPI_Put(values, ROWS, MPI_LONG, RECEIVER, place(window, 1), 1, column, window->handle);
    MPI_Type_free(&column);
}

static void column_get(const window_t *window)
{
    MPI_Datatype column = spaced(ROWS, COLUMNS), every_other = spaced(ROWS, 2);
    MPI_Get(results, 1, every_other, RECEIVER, place(window, 1), 1, column, window->handle);
    MPI_Type_free(&column);
    MPI_Type_free(&every_other);
}

/* Each step builds on those before. Its first results are `factor` times the values. */
static const struct step {
    const char *name;
    void (*run)(const window_t *window);
    int result_count, factor;
} steps[] = {
    {"puts", short_puts, 0, 0},           {"accumulates", short_accumulates, 0, 0},
    {"fetches", short_fetches, BURST, 2}, {"gets", short_gets, BURST, 3},
    {"requests", requests, BURST, 3},     {"a column's put", column_put, 0, 0},
    {"its get", column_get, ROWS, 1},
};

/* The flush leaves the step without the company of a request for the lock. */
static void run_step(const struct step *step, const window_t *window, epoch_t epoch)
{
    memset(results, 0, sizeof results);
    epoch_open(epoch, window);
    if (rank == SENDER && epoch >= LOCK_EACH) {
        MPI_Get(&results[0][1], 1, MPI_LONG, RECEIVER, place(window, ROWS * COLUMNS - 1), 1,
                MPI_LONG, window->handle);
        MPI_Win_flush(RECEIVER, window->handle);
    }
    if (rank == SENDER)
        step->run(window);
    epoch_close(epoch, window);
    for (int i = 0; rank == SENDER && i < step->result_count; i++)
        EXPECT(results[i][0] == step->factor * values[i] && !results[i][1], "%s: %ld at %d",
               step->name, results[i][0], i);
}

/* If PACKETS names a transport's counter, each step has to take few of them. */
static void bursts(void)
{
    counter_list_t packets = counter_list_open("PACKETS");
    for (int i = 0; i < ROWS; i++)
        values[i] = i + 1;
    for (flavor_t flavor = 0; flavor < FLAVORS; flavor++) {
        window_t window = window_open(flavor, sizeof(long[ROWS][COLUMNS]));
        for (epoch_t epoch = 0; epoch < EPOCHS; epoch++) {
            for (const struct step *step = steps; step < steps + COUNT_OF(steps); step++) {
                if (step->run == requests && epoch < LOCK_EACH)
                    continue;
                unsigned long long before = packets.count ? counter_read(*packets.counters) : 0;
                run_step(step, &window, epoch);
                unsigned long long taken =
                    packets.count ? counter_read(*packets.counters) - before : 0;
                EXPECT(taken <= MOST_PACKETS, "%s: %llu packets, flavor %d, epoch %d", step->name,
                       taken, flavor, epoch);
            }
        }
        window_close(&window);
    }
}

/* Long accumulates take another way than short ones, and these are more than one batch holds. */
static void order(void)
{
    enum { LONG = 100000, STEP = 9973 };
    static long ones[LONG], fetched[LONG], probes[LONG / STEP + 1];
    static const long seven = 7;
    for (int i = 0; i < LONG; i++)
        ones[i] = 1;
    for (flavor_t flavor = 0; flavor < FLAVORS; flavor++) {
        window_t window = window_open(flavor, sizeof ones);
        MPI_Win win = window.handle;
        MPI_Aint all = place(&window, 0);
        for (epoch_t epoch = 0; epoch < EPOCHS; epoch++) {
            epoch_open(epoch, &window);
            if (rank == SENDER) {
                MPI_Accumulate(ones, LONG, MPI_LONG, RECEIVER, all, LONG, MPI_LONG, MPI_REPLACE,
                               win);
                for (int i = 0; i < LONG; i += STEP)
                    MPI_Fetch_and_op(&seven, &probes[i / STEP], MPI_LONG, RECEIVER,
                                     place(&window, i), MPI_REPLACE, win);
                MPI_Accumulate(ones, LONG, MPI_LONG, RECEIVER, all, LONG, MPI_LONG, MPI_SUM, win);
                MPI_Get_accumulate(ones, LONG, MPI_LONG, fetched, LONG, MPI_LONG, RECEIVER, all,
                                   LONG, MPI_LONG, MPI_SUM, win);
            }
            epoch_close(epoch, &window);
            for (int i = 0; (rank == SENDER || rank == RECEIVER) && i < LONG; i++) {
                long got = rank == SENDER ? fetched[i] + 1 : ((long *)window.memory)[i];
                EXPECT(got == (i % STEP ? 3 : 9) && (rank != SENDER || probes[i / STEP] == 1),
                       "%ld at %d, flavor %d, epoch %d", got, i, flavor, epoch);
            }
            MPI_Barrier(WORLD);
        }
        window_close(&window);
    }
}

/* The target makes no MPI call after its epoch, until the origin has the reply. */
static void target_leaves(void)
{
    window_t window = window_open(DYNAMIC, sizeof(long[ROWS][COLUMNS]));
    epoch_open(POST_AND_START, &window);
    if (rank == SENDER)
        column_get(&window);
    epoch_close(POST_AND_START, &window);
    if (rank == SENDER)
        EXPECT(!mkdir("complete", 0700), "a folder");
    for (int naps = 0; access("complete", F_OK); naps++) {
        EXPECT(naps < 20000, "the origin's epoch has not ended");
        usleep(1000);
    }
    window_close(&window);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {
        {"bursts", bursts}, {"order", order}, {"target_leaves", target_leaves}, {0}};
    return run_cases(argc, argv, thread_level(), cases);
}
