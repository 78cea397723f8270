/* What Open MPI builds on the PML and the BTLs: collectives, MPI-IO and one-sided calls. */
#include "test/support/pair.h"

enum { MOST = 100003 };
static int mine[MOST], got[MOST];

/* Rank r holds i + r at index i. */
static void set_mine(void)
{
    for (int i = 0; i < MOST; i++)
        mine[i] = i + rank;
}

static void expect_of_rank(const int *values, int count, int owner)
{
    for (int i = 0; i < count; i++)
        EXPECT(values[i] == i + owner, "%d at %d of %d from %d", values[i], i, count, owner);
}

static void expect_sums(int count)
{
    for (int i = 0; i < count; i++)
        EXPECT(got[i] == i * ranks + ranks * (ranks - 1) / 2, "sum %d of %d", i, count);
}

static void collectives(void)
{
    set_mine();
    for (int count = 1; count <= MOST; count *= 10) {
        int *all = zeroed(sizeof *all * count * ranks), root = count % ranks;
        MPI_Request requests[2];
        MPI_Allreduce(mine, got, count, MPI_INT, MPI_SUM, WORLD);
        expect_sums(count);
        MPI_Allgather(mine, count, MPI_INT, all, count, MPI_INT, WORLD);
        for (int i = 0; i < ranks; i++)
            expect_of_rank(all + (size_t)i * count, count, i);
        MPI_Alltoall(MPI_IN_PLACE, 0, MPI_INT, all, count, MPI_INT, WORLD);
        for (int i = 0; i < ranks; i++)
            expect_of_rank(all + (size_t)i * count, count, rank);
        memset(got, 0, sizeof got);
        MPI_Ibcast(all, count, MPI_INT, root, WORLD, &requests[0]);
        MPI_Ireduce(mine, got, count, MPI_INT, MPI_SUM, root, WORLD, &requests[1]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        expect_of_rank(all, count, root);
        expect_sums(rank == root ? count : 0);
        free(all);
    }
}

static void file(void)
{
    set_mine();
    MPI_File file;
    MPI_Offset block = sizeof mine;
    int next = (rank + 1) % ranks;
    EXPECT(!MPI_File_open(WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file),
           "a file");
    MPI_File_write_at_all(file, rank * block, mine, MOST, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_sync(file);
    MPI_Barrier(WORLD);
    MPI_File_sync(file);
    MPI_File_read_at_all(file, next * block, got, MOST, MPI_INT, MPI_STATUS_IGNORE);
    expect_of_rank(got, MOST, next);
    MPI_File_close(&file);
}

/* `base` is where the next rank's memory starts in the window. */
static void use_window(MPI_Win window, MPI_Aint base, const int *memory)
{
    int next = (rank + 1) % ranks, old;
    MPI_Win_fence(0, window);
    MPI_Put(mine, MOST, MPI_INT, next, base, MOST, MPI_INT, window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    expect_of_rank(memory, MOST, (rank + ranks - 1) % ranks);
    MPI_Barrier(WORLD);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, window);
    MPI_Accumulate(mine, MOST, MPI_INT, next, base, MOST, MPI_INT, MPI_SUM, window);
    MPI_Win_flush(next, window);
    MPI_Fetch_and_op(&(int){5}, &old, MPI_INT, next, base, MPI_SUM, window);
    MPI_Win_flush(next, window);
    EXPECT(old == 2 * rank, "fetched %d", old);
    MPI_Compare_and_swap(&(int){2 * rank}, &(int){2 * rank + 5}, &old, MPI_INT, next, base, window);
    MPI_Win_flush(next, window);
    EXPECT(old == 2 * rank + 5, "swapped %d", old);
    MPI_Get(got, MOST, MPI_INT, next, base, MOST, MPI_INT, window);
    MPI_Win_unlock(next, window);
    for (int i = 0; i < MOST; i++)
        EXPECT(got[i] == 2 * mine[i], "%d at %d", got[i], i);
    MPI_Barrier(WORLD);
}

static void one_sided(void)
{
    set_mine();
    static int created[MOST], attached[MOST];
    int *allocated;
    MPI_Win window;
    MPI_Win_create(created, sizeof created, 1, MPI_INFO_NULL, WORLD, &window);
    use_window(window, 0, created);
    MPI_Win_free(&window);
    MPI_Win_allocate(sizeof mine, 1, MPI_INFO_NULL, WORLD, &allocated, &window);
    use_window(window, 0, allocated);
    MPI_Win_free(&window);
    MPI_Aint base;
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &window);
    MPI_Win_attach(window, attached, sizeof attached);
    MPI_Get_address(attached, &base);
    MPI_Sendrecv_replace(&base, 1, MPI_AINT, (rank + ranks - 1) % ranks, 0, (rank + 1) % ranks, 0,
                         WORLD, MPI_STATUS_IGNORE);
    use_window(window, base, attached);
    MPI_Win_detach(window, attached);
    MPI_Win_free(&window);
}

static void unsigned_maximum(void)
{
    unsigned value = 1, high = 0x80000000, old;
    MPI_Win window;
    MPI_Win_create(&value, sizeof value, 1, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_lock_all(0, window);
    MPI_Fetch_and_op(&high, &old, MPI_UNSIGNED, (rank + 1) % ranks, 0, MPI_MAX, window);
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
    EXPECT(old == 1 && value == high, "%#x, and before it %#x", value, old);
}

static void odd_address(void)
{
    _Alignas(64) char memory[128] = {0};
    enum { PLACE = 61 };
    int64_t first = 5, second = 7, before_sum, before_swap, last;
    int target = (rank + 1) % ranks;
    MPI_Win window;
    MPI_Win_create(memory, sizeof memory, 1, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_lock_all(0, window);
    MPI_Fetch_and_op(&first, &before_sum, MPI_INT64_T, target, PLACE, MPI_SUM, window);
    MPI_Win_flush(target, window);
    MPI_Compare_and_swap(&second, &first, &before_swap, MPI_INT64_T, target, PLACE, window);
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
    memcpy(&last, memory + PLACE, sizeof last);
    EXPECT(before_sum == 0 && before_swap == first && last == second, "%ld, %ld and %ld",
           before_sum, before_swap, last);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {
        {"collectives", collectives}, {"file", file},
        {"one_sided", one_sided},     {"unsigned_maximum", unsigned_maximum},
        {"odd_address", odd_address}, {0}};
    return run_cases(argc, argv, MPI_THREAD_SINGLE, cases);
}
