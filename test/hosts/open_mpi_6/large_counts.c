/* The calls that end in _c, with counts above INT_MAX. Only the two ends of each buffer have memory
 * of their own and are checked: fresh gigabytes would take most of the time. */
#include <limits.h>
#include <sys/mman.h>
#include <unistd.h>

#include "test/support/pair.h"

/* The last END bytes lie on both sides of INT_MAX. */
enum { END = 1 << 20, FOLD = 4 << 20 };
static const MPI_Count COUNT = (MPI_Count)INT_MAX + END / 2;

static unsigned char *reserve(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    EXPECT(memory != MAP_FAILED, "%zu bytes", size);
    return memory;
}

/* All that lies between the ends is the same few pages, over and over. */
static unsigned char *fold(unsigned char *bytes, size_t size)
{
    int file = memfd_create("fold", 0);
    EXPECT(file >= 0 && ftruncate(file, FOLD) == 0, "a file in memory");
    for (size_t at = FOLD; at + FOLD + FOLD <= size; at += FOLD)
        EXPECT(mmap(bytes + at, FOLD, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED | MAP_POPULATE,
                    file, 0) != MAP_FAILED,
               "a fold at %zu", at);
    close(file);
    return bytes;
}

static unsigned char *blank(size_t size)
{
    return fold(reserve(size), size);
}

static MPI_Count next_in_ends(MPI_Count index)
{
    return index + 1 == END ? COUNT - END : index + 1;
}

static unsigned char *with_ends_filled(MPI_Count spacing)
{
    unsigned char *bytes = blank(COUNT * spacing);
    for (MPI_Count i = 0; i < COUNT; i = next_in_ends(i))
        bytes[i * spacing] = pattern_byte(1, i);
    return bytes;
}

static void expect_ends(const unsigned char *bytes, int factor)
{
    for (MPI_Count i = 0; i < COUNT; i = next_in_ends(i))
        EXPECT(bytes[i] == (unsigned char)(factor * pattern_byte(1, i)), "byte %lld", (long long)i);
    EXPECT(!bytes[COUNT], "nothing past the end");
}

static void pass(MPI_Datatype sent_type, MPI_Count spacing)
{
    if (rank == SENDER) {
        MPI_Send_c(with_ends_filled(spacing), COUNT, sent_type, RECEIVER, 0, WORLD);
        return;
    }
    unsigned char *bytes = blank(COUNT + 1);
    MPI_Status status;
    MPI_Count count;
    MPI_Recv_c(bytes, COUNT + 1, MPI_BYTE, SENDER, 0, WORLD, &status);
    MPI_Get_count_c(&status, MPI_BYTE, &count);
    EXPECT(count == COUNT, "%lld bytes", (long long)count);
    expect_ends(bytes, 1);
}

static void contiguous(void)
{
    pass(MPI_BYTE, 1);
}

static void strided(void)
{
    MPI_Datatype every_other;
    MPI_Type_create_resized_c(MPI_BYTE, 0, 2, &every_other);
    MPI_Type_commit(&every_other);
    pass(every_other, 2);
    MPI_Type_free(&every_other);
}

/* The window's unit is above INT_MAX too. This returns what lies at the displacement 1. */
static unsigned char *open_window(MPI_Win *win)
{
    const MPI_Aint unit = (MPI_Aint)INT_MAX + 1 + FOLD, size = unit + COUNT + 1;
    unsigned char *memory = reserve(size);
    fold(memory + unit, COUNT + 1);
    MPI_Win_create_c(memory, size, unit, MPI_INFO_NULL, WORLD, win);
    MPI_Win_fence(0, *win);
    return memory + unit;
}

static void put_and_get(void)
{
    MPI_Win win;
    unsigned char *target = open_window(&win), *result = blank(COUNT + 1);
    if (rank == SENDER)
        MPI_Put_c(with_ends_filled(1), COUNT, MPI_BYTE, RECEIVER, 1, COUNT, MPI_BYTE, win);
    MPI_Win_fence(0, win);
    if (rank == SENDER)
        MPI_Get_c(result, COUNT, MPI_BYTE, RECEIVER, 1, COUNT, MPI_BYTE, win);
    MPI_Win_fence(0, win);
    expect_ends(rank == SENDER ? result : target, 1);
    MPI_Win_free(&win);
}

/* Each rank is its own target, since commands for another would be copies in fresh memory. */
static void accumulate(void)
{
    MPI_Win win;
    unsigned char *target = open_window(&win), *source = with_ends_filled(1);
    unsigned char *result = blank(COUNT + 1);
    MPI_Accumulate_c(source, COUNT, MPI_UINT8_T, rank, 1, COUNT, MPI_UINT8_T, MPI_REPLACE, win);
    MPI_Get_accumulate_c(source, COUNT, MPI_UINT8_T, result, COUNT, MPI_UINT8_T, rank, 1, COUNT,
                         MPI_UINT8_T, MPI_BXOR, win);
    MPI_Win_fence(0, win);
    expect_ends(result, 1);
    expect_ends(target, 0);
    MPI_Win_free(&win);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"contiguous", contiguous},
                                        {"strided", strided},
                                        {"put_and_get", put_and_get},
                                        {"accumulate", accumulate},
                                        {0}};
    return run_cases(argc, argv, MPI_THREAD_SINGLE, cases);
}
