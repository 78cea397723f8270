/* The memory of waiting messages. */
#include <sys/mman.h>
#include <unistd.h>

#include "pml/match/slabs.h"
#include "test/support/unit.h"

TEST(every_size_has_a_class_that_wastes_little)
{
    tern_slabs_t slabs = {0};
    for (size_t size = 0; size <= TERN_SLAB_LARGEST; size += size < 1024 ? 1 : 7) {
        char *first = tern_slabs_alloc(&slabs, size), *second = tern_slabs_alloc(&slabs, size);
        assert_int_equal(((uintptr_t)first | (uintptr_t)second) % 16, 0);
        assert_in_range(second - first, tern_max(size, 1), size + tern_max(16, size / 4));
        tern_slabs_release(&slabs, first, size);
        tern_slabs_release(&slabs, second, size);
    }
    tern_slabs_destruct(&slabs);
    assert_int_equal(slabs.mapped, 0);
}

TEST(live_blocks_never_overlap)
{
    enum { SLOTS = 2000, OPERATIONS = 40000 };
    static struct {
        char *data;
        size_t size;
    } blocks[SLOTS];
    tern_slabs_t slabs = {0};
    for (size_t i = 0; i < OPERATIONS + SLOTS; i++) {
        size_t at = i < OPERATIONS ? random_below(SLOTS) : i - OPERATIONS, size = blocks[at].size;
        char *data = blocks[at].data;
        if (data) {
            assert_true(data[0] == (char)at && memcmp(data, data + 1, size - 1) == 0);
            tern_slabs_release(&slabs, data, size);
            blocks[at].data = NULL;
        } else if (i < OPERATIONS) {
            size = random_below(20) ? 1 + random_below((size_t)2 << random_below(16))
                                    : TERN_SLAB_LARGEST - 1 + random_below(3);
            blocks[at].data = memset(tern_slabs_alloc(&slabs, size), (int)at, size);
            blocks[at].size = size;
        }
    }
    tern_slabs_destruct(&slabs);
    assert_int_equal(slabs.mapped, 0);
}

static bool is_mapped(char *address)
{
    unsigned char resident;
    return mincore(address - (uintptr_t)address % getpagesize(), 1, &resident) == 0;
}

TEST(a_burst_is_given_back_to_the_system)
{
    enum { COUNT = 64 << 10, SIZE = 1024 };
    static char *blocks[COUNT];
    tern_slabs_t slabs = {0};
    uint32_t *order = shuffled(COUNT);
    for (size_t i = 0; i < COUNT; i++)
        blocks[i] = tern_slabs_alloc(&slabs, SIZE);
    size_t peak = slabs.mapped;
    assert_in_range(peak, 64 * TERN_MIB, 66 * TERN_MIB);

    /* Holes in full slabs are filled before more is mapped. */
    for (size_t i = 0; i < COUNT / 2; i++)
        tern_slabs_release(&slabs, blocks[order[i]], SIZE);
    for (size_t i = 0; i < COUNT / 2; i++)
        blocks[order[i]] = tern_slabs_alloc(&slabs, SIZE);
    assert_in_range(slabs.mapped, 0, peak);

    for (size_t i = 0; i < COUNT; i++)
        tern_slabs_release(&slabs, blocks[order[i]], SIZE);
    size_t still_mapped = 0;
    for (size_t i = 0; i < COUNT; i++)
        still_mapped += is_mapped(blocks[i]) ? SIZE : 0;
    assert_in_range(slabs.mapped, still_mapped, peak / 8);
    tern_slabs_destruct(&slabs);
    assert_int_equal(slabs.mapped, 0);
    free(order);
}

RUN_CASES(CASE(every_size_has_a_class_that_wastes_little), CASE(live_blocks_never_overlap),
          CASE(a_burst_is_given_back_to_the_system))
