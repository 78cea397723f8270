/* One-sided calls: layouts, mutual exclusion, atomicity, order, progress and errors. */
#include <pthread.h>
#include <unistd.h>

#include "test/mpi/one_sided.h"
#include "test/mpi/type_maps.h"

static void for_each_window(size_t size, void (*run)(const window_t *window, epoch_t epoch))
{
    for (flavor_t flavor = 0; flavor < FLAVORS; flavor++) {
        window_t window = window_open(flavor, size);
        for (epoch_t epoch = 0; epoch < EPOCHS; epoch++) {
            memset(window.memory, 0, size);
            run(&window, epoch);
            MPI_Barrier(WORLD);
        }
        window_close(&window);
    }
}

enum { LONGEST = 150001 };

static void put_and_get_bytes(const window_t *window, epoch_t epoch)
{
    static const int sizes[] = {4, 1500, LONGEST};
    unsigned char *from = filled(LONGEST, rank), *got = zeroed((size_t)ranks * LONGEST);
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        for (int gets = 0; gets < 2; gets++) {
            epoch_open(epoch, window);
            for (int peer = 0; peer < ranks; peer++) {
                MPI_Aint at = window->bases[peer] + (MPI_Aint)rank * LONGEST;
                if (gets)
                    MPI_Get(got + (size_t)peer * LONGEST, sizes[i], MPI_BYTE, peer, at, sizes[i],
                            MPI_BYTE, window->handle);
                else
                    MPI_Put(from, sizes[i], MPI_BYTE, peer, at, sizes[i], MPI_BYTE, window->handle);
            }
            epoch_close(epoch, window);
            for (int peer = 0; peer < ranks; peer++) {
                const unsigned char *slot = (gets ? got : window->memory) + (size_t)peer * LONGEST;
                expect_filled(slot, sizes[i], gets ? rank : peer);
                expect_zeros(slot + sizes[i], LONGEST - sizes[i]);
            }
        }
    }
    free(from);
    free(got);
}

static void all_to_all(void)
{
    for_each_window((size_t)ranks * LONGEST, put_and_get_bytes);
}

enum { LAYOUT_ROOM = 1 << 18 };

static long *element_of(const void *memory, const type_map_t *map, size_t index)
{
    return (long *)((char *)memory + type_map_place(map, index));
}

/* Puts, adds the same again while fetching, and gets, with another layout on each side. */
static void move_layouts(const window_t *window, epoch_t epoch)
{
    static uint64_t seed;
    int next = (rank + 1 + (int)(seed / 2 % 2)) % ranks;
    type_map_t near = type_map_random(MPI_LONG, 8, seed++),
               far = type_map_random(MPI_LONG, 8, seed++);
    size_t both = near.count * far.count, span = far.count * near.extent + near.count * far.extent;
    size_t count = LAYOUT_ROOM / span / (seed % 3 ? 1 : 50) * both;
    int near_count = (int)(count / near.count), far_count = (int)(count / far.count);
    char *source = zeroed(LAYOUT_ROOM), *fetched = zeroed(LAYOUT_ROOM), *got = zeroed(LAYOUT_ROOM);
    for (size_t i = 0; i < count; i++)
        *element_of(source, &near, i) = (long)i + 1;
    for (int step = 0; step < 3; step++) {
        MPI_Aint at = window->bases[next];
        epoch_open(epoch, window);
        if (step == 0)
            MPI_Put(source, near_count, near.type, next, at, far_count, far.type, window->handle);
        else if (step == 1)
            MPI_Get_accumulate(source, near_count, near.type, fetched, far_count, far.type, next,
                               at, far_count, far.type, MPI_SUM, window->handle);
        else
            MPI_Get(got, near_count, near.type, next, at, far_count, far.type, window->handle);
        epoch_close(epoch, window);
    }
    MPI_Barrier(WORLD);
    for (size_t i = 0; i < count; i++) {
        long *places[] = {element_of(fetched, &far, i), element_of(got, &near, i),
                          element_of(window->memory, &far, i)};
        for (int k = 0; k < COUNT_OF(places); k++) {
            EXPECT(*places[k] == (k ? 2 : 1) * ((long)i + 1), "%ld at %zu of buffer %d, seed %d",
                   *places[k], i, k, (int)seed);
            *places[k] = 0;
        }
    }
    expect_zeros((unsigned char *)fetched, LAYOUT_ROOM);
    expect_zeros((unsigned char *)got, LAYOUT_ROOM);
    expect_zeros(window->memory, LAYOUT_ROOM);
    free(source);
    free(fetched);
    free(got);
    type_map_free(&near);
    type_map_free(&far);
}

static void layouts(void)
{
    for (long round = 0; round < number_in("LAYOUT_ROUNDS", 2); round++)
        for_each_window(LAYOUT_ROOM, move_layouts);
}

/* The pairs have a gap inside, and are too many for one command. */
static void find_maxima(const window_t *window, epoch_t epoch)
{
    enum { COUNT = 3000 };
    static struct pair {
        short value;
        int index;
    } own[COUNT];
    for (int i = 0; i < COUNT; i++)
        own[i] = (struct pair){(short)(1 + (i + rank) % ranks), rank};
    epoch_open(epoch, window);
    MPI_Accumulate(own, COUNT, MPI_SHORT_INT, 0, window->bases[0], COUNT, MPI_SHORT_INT, MPI_MAXLOC,
                   window->handle);
    epoch_close(epoch, window);
    const struct pair *best = (struct pair *)window->memory;
    for (int i = 0; !rank && i < COUNT; i++)
        EXPECT(best[i].value == ranks && best[i].index == ranks - 1 - i % ranks, "pair %d", i);
}

static void many_pairs(void)
{
    for_each_window(3000 * sizeof(int[2]), find_maxima);
}

enum { ROUNDS = 40, WIDTH = 3 };

typedef struct adder {
    const window_t *window;
    long fetched[ROUNDS];
} adder_t;

/* Single elements and arrays may take different ways, and must exclude each other all the same. */
static void *add_to_rank_0(void *data)
{
    static const long ones[WIDTH] = {1, 1, 1};
    adder_t *adder = data;
    const window_t *window = adder->window;
    for (int i = 0; i < ROUNDS; i++) {
        MPI_Fetch_and_op(ones, &adder->fetched[i], MPI_LONG, 0, window->bases[0], MPI_SUM,
                         window->handle);
        MPI_Accumulate(ones, WIDTH, MPI_LONG, 0, window->bases[0], WIDTH, MPI_LONG, MPI_SUM,
                       window->handle);
    }
    return NULL;
}

static void add_at_once(const window_t *window, epoch_t epoch)
{
    enum { MOST_THREADS = 3 };
    int count = getenv("THREADS") ? MOST_THREADS : 1;
    adder_t adders[MOST_THREADS];
    pthread_t threads[MOST_THREADS];
    epoch_open(epoch, window);
    for (int i = 0; i < count; i++)
        adders[i].window = window;
    for (int i = 1; i < count; i++)
        pthread_create(&threads[i], NULL, add_to_rank_0, &adders[i]);
    add_to_rank_0(&adders[0]);
    for (int i = 1; i < count; i++)
        pthread_join(threads[i], NULL);
    epoch_close(epoch, window);
    /* A thread's accumulates take effect in their order. */
    for (int i = 0; i < count; i++)
        for (int k = 1; k < ROUNDS; k++)
            EXPECT(adders[i].fetched[k] >= adders[i].fetched[k - 1] + 2, "round %d", k);
    const long *sums = (long *)window->memory, each = (long)ranks * count * ROUNDS;
    EXPECT(rank || (sums[0] == 2 * each && sums[WIDTH - 1] == each), "%ld and %ld for %ld", sums[0],
           sums[WIDTH - 1], each);
}

static void atomicity(void)
{
    for_each_window(WIDTH * sizeof(long), add_at_once);
}

/* Writers keep two numbers equal, and readers see whether they are. */
static void exclusion(void)
{
    for (flavor_t flavor = 0; flavor < FLAVORS; flavor++) {
        window_t window = window_open(flavor, 2 * sizeof(long));
        MPI_Win win = window.handle;
        int last = ranks - 1;
        MPI_Aint at = window.bases[last];
        for (int i = 0; i < 3 * ROUNDS; i++) {
            long pair[2];
            if (i % 3 == 2)
                MPI_Win_lock_all(0, win);
            else
                MPI_Win_lock(i % 3 ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, last, 0, win);
            MPI_Get(pair, 2, MPI_LONG, last, at, 2, MPI_LONG, win);
            MPI_Win_flush_local(last, win);
            EXPECT(pair[0] == pair[1], "%ld and %ld", pair[0], pair[1]);
            for (int k = 0; i % 3 == 0 && k < 2; k++) {
                pair[k]++;
                MPI_Put(&pair[k], 1, MPI_LONG, last, at + k * (MPI_Aint)sizeof(long), 1, MPI_LONG,
                        win);
                if (!k)
                    MPI_Win_flush_all(win);
            }
            if (i % 3 == 2)
                MPI_Win_unlock_all(win);
            else
                MPI_Win_unlock(last, win);
        }
        MPI_Barrier(WORLD);
        EXPECT(rank != last || *(long *)window.memory == (long)ranks * ROUNDS, "%ld increments",
               *(long *)window.memory);
        window_close(&window);
    }
}

/* The target makes no MPI call until the last of the origin's accesses has landed. */
static void absent_target(void)
{
    for (flavor_t flavor = 0; flavor < FLAVORS; flavor++) {
        window_t window = window_open(flavor, sizeof(double[3]));
        const volatile double *values = (double *)window.memory;
        for (int i = 0; rank == SENDER && i < 2; i++) {
            MPI_Aint at = window.bases[RECEIVER];
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, RECEIVER, 0, window.handle);
            if (i)
                MPI_Put(&(double){1}, 1, MPI_DOUBLE, RECEIVER, at + (MPI_Aint)sizeof(double[2]), 1,
                        MPI_DOUBLE, window.handle);
            else
                MPI_Accumulate((double[]){2, 3}, 2, MPI_DOUBLE, RECEIVER, at, 2, MPI_DOUBLE,
                               MPI_SUM, window.handle);
            MPI_Win_unlock(RECEIVER, window.handle);
        }
        for (int naps = 0; rank == RECEIVER && values[2] == 0; naps++) {
            EXPECT(naps < 20000, "nothing has come into a window of flavor %d", flavor);
            usleep(1000);
        }
        EXPECT(rank != RECEIVER || (values[0] == 2 && values[1] == 3), "the sums");
        window_close(&window);
    }
}

static void errors(void)
{
    int next = (rank + 1) % ranks;
    long values[2] = {0};
    window_t window = window_open(CREATED, sizeof values), dynamic = window_open(DYNAMIC, 8);
    MPI_Win win = window.handle;
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Win_set_errhandler(dynamic.handle, MPI_ERRORS_RETURN);
    const struct {
        int got, wanted;
    } outside[] = {{MPI_Put(values, 1, MPI_LONG, next, 0, 1, MPI_LONG, win), MPI_ERR_RMA_SYNC},
                   {MPI_Win_unlock(next, win), MPI_ERR_RMA_SYNC},
                   {MPI_Win_flush(next, win), MPI_ERR_RMA_SYNC},
                   {MPI_Win_complete(win), MPI_ERR_RMA_SYNC},
                   {MPI_Win_wait(win), MPI_ERR_RMA_SYNC},
                   {MPI_Win_attach(win, values, 8), MPI_ERR_RMA_FLAVOR},
                   {MPI_Win_attach(dynamic.handle, dynamic.memory + 4, 2), MPI_ERR_RMA_ATTACH},
                   {MPI_Win_detach(dynamic.handle, values), MPI_ERR_RMA_RANGE}};
    for (int i = 0; i < COUNT_OF(outside); i++)
        EXPECT(error_class(outside[i].got) == outside[i].wanted, "%d: %d", i, outside[i].got);

    MPI_Win_lock_all(0, win);
    MPI_Win_lock_all(0, dynamic.handle);
    const struct {
        int got, wanted;
    } inside[] = {
        {MPI_Get(values, 2, MPI_LONG, next, 1, 2, MPI_LONG, win), MPI_ERR_RMA_RANGE},
        {MPI_Put(values, 2, MPI_LONG, next, 0, 1, MPI_LONG, win), MPI_ERR_TRUNCATE},
        {MPI_Put(values, 2, MPI_LONG, rank, dynamic.bases[rank], 2, MPI_LONG, dynamic.handle),
         MPI_ERR_RMA_RANGE},
        {MPI_Win_lock(MPI_LOCK_SHARED, next, 0, win), MPI_ERR_RMA_SYNC},
        {MPI_Win_fence(0, win), MPI_ERR_RMA_SYNC}};
    for (int i = 0; i < COUNT_OF(inside); i++)
        EXPECT(error_class(inside[i].got) == inside[i].wanted, "%d: %d", i, inside[i].got);
    MPI_Win_unlock_all(dynamic.handle);
    MPI_Win_unlock_all(win);
    window_close(&window);
    window_close(&dynamic);
}

/* One access spans more regions than a rank's state lists. */
static void many_regions(void)
{
    enum { REGIONS = 100 };
    static int memory[REGIONS][2], numbers[REGIONS];
    window_t window = window_open(DYNAMIC, 1);
    int next = (rank + 1) % ranks;
    for (int i = 0; i < REGIONS; i++) {
        numbers[i] = i + 1;
        MPI_Win_attach(window.handle, memory[i], sizeof(int));
    }
    MPI_Get_address(memory, &window.bases[rank]);
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_AINT, window.bases, 1, MPI_AINT, WORLD);
    MPI_Datatype column;
    MPI_Type_vector(REGIONS, 1, 2, MPI_INT, &column);
    MPI_Type_commit(&column);
    epoch_open(LOCK_ALL, &window);
    MPI_Put(numbers, REGIONS, MPI_INT, next, window.bases[next], 1, column, window.handle);
    MPI_Type_free(&column);
    epoch_close(LOCK_ALL, &window);
    for (int i = 0; i < REGIONS; i++) {
        EXPECT(memory[i][0] == i + 1 && !memory[i][1], "region %d", i);
        MPI_Win_detach(window.handle, memory[i]);
    }
    window_close(&window);
}

/* This one ends the job. */
static void unattached(void)
{
    window_t window = window_open(DYNAMIC, 8);
    epoch_open(FENCE, &window);
    if (rank == SENDER)
        MPI_Put(&(long){1}, 1, MPI_LONG, RECEIVER, window.bases[RECEIVER] + 4, 1, MPI_LONG,
                window.handle);
    epoch_close(FENCE, &window);
}

/* The program is at fault, but it finishes under ob1. */
static void never_freed(void)
{
    static window_t windows[FLAVORS];
    for (flavor_t flavor = 0; flavor < FLAVORS; flavor++) {
        windows[flavor] = window_open(flavor, (size_t)ranks * LONGEST);
        put_and_get_bytes(&windows[flavor], FENCE);
    }
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"all_to_all", all_to_all},
                                        {"layouts", layouts},
                                        {"many_pairs", many_pairs},
                                        {"atomicity", atomicity},
                                        {"exclusion", exclusion},
                                        {"absent_target", absent_target},
                                        {"errors", errors},
                                        {"many_regions", many_regions},
                                        {"unattached", unattached},
                                        {"never_freed", never_freed},
                                        {0}};
    return run_cases(argc, argv, thread_level(), cases);
}
