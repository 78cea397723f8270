/* Maps slabs, divides them into items and unmaps them. */
#include "pml/match/slabs.h"

#include <sanitizer/asan_interface.h>
#include <sys/mman.h>

#include "pml/match/chain.h"
#include "util/memory.h"

enum {
    SLAB_SIZE = 256 << 10,
    SPARE_LIMIT = 8,
    FINE_STEP = 16, /* up to FINE_LIMIT; above it there are four classes to a doubling */
    FINE_LIMIT = 256,
};

/* It stands at the start of its memory, which is aligned to its size. */
typedef struct slab {
    tern_link_t link;
    void *free;
    char *fresh; /* from here on, blocks have never been used, and their pages not touched */
    uint32_t block_size;
    uint32_t size_class;
    uint32_t used;
    uint32_t capacity;
} slab_t;

static unsigned class_of(size_t size, uint32_t *block_size)
{
    size_t last = tern_max(size, 1) - 1;
    if (size <= FINE_LIMIT) {
        *block_size = (last / FINE_STEP + 1) * FINE_STEP;
        return last / FINE_STEP;
    }
    unsigned step_log = tern_log2(last) - 2;
    *block_size = ((last >> step_log) + 1) << step_log;
    return FINE_LIMIT / FINE_STEP + 4 * (step_log + 2 - tern_log2(FINE_LIMIT)) +
           (last >> step_log) - 4;
}

static slab_t *map_slab(void)
{
    const size_t span = 2 * (size_t)SLAB_SIZE;
    char *area = mmap(NULL, span, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (area == MAP_FAILED)
        tern_out_of_memory(SLAB_SIZE);
    /* Keeping the upper part lets the kernel merge neighbours, and so stay below its map limit. */
    size_t before = SLAB_SIZE - (uintptr_t)area % SLAB_SIZE;
    munmap(area, before);
    if (before < SLAB_SIZE)
        munmap(area + before + SLAB_SIZE, SLAB_SIZE - before);
    return (slab_t *)(area + before);
}

static void unmap_slab(tern_slabs_t *slabs, slab_t *slab)
{
    ASAN_UNPOISON_MEMORY_REGION(slab, SLAB_SIZE);
    munmap(slab, SLAB_SIZE);
    slabs->mapped -= SLAB_SIZE;
}

static TERN_COLD slab_t *open_slab(tern_slabs_t *slabs, unsigned size_class, uint32_t block_size)
{
    slab_t *slab = slabs->spare;
    if (slab) {
        tern_chain_remove(&slabs->spare, &slab->link);
        slabs->spare_count--;
    } else {
        slab = map_slab();
        slabs->mapped += SLAB_SIZE;
    }
    *slab = (slab_t){.fresh = (char *)slab + TERN_CACHE_LINE,
                     .block_size = block_size,
                     .size_class = size_class,
                     .capacity = (SLAB_SIZE - TERN_CACHE_LINE) / block_size};
    ASAN_POISON_MEMORY_REGION(slab->fresh, SLAB_SIZE - TERN_CACHE_LINE);
    tern_chain_append(&slabs->with_room[size_class], &slab->link);
    return slab;
}

static void close_slab(tern_slabs_t *slabs, slab_t *slab)
{
    tern_chain_remove(&slabs->with_room[slab->size_class], &slab->link);
    if (slabs->spare_count == SPARE_LIMIT) {
        unmap_slab(slabs, slab);
        return;
    }
    /* Last in, first out: the slab that is still in the cache is the next to be used. */
    tern_chain_append(&slabs->spare, &slab->link);
    slabs->spare = slab;
    slabs->spare_count++;
}

void *tern_slabs_alloc(tern_slabs_t *slabs, size_t size)
{
    if (size > TERN_SLAB_LARGEST)
        return tern_malloc(size);
    uint32_t block_size;
    unsigned size_class = class_of(size, &block_size);
    slab_t *slab = slabs->with_room[size_class];
    if (!slab)
        slab = open_slab(slabs, size_class, block_size);
    void *block = slab->free ? slab->free : slab->fresh;
    ASAN_UNPOISON_MEMORY_REGION(block, tern_max(size, sizeof(void *)));
    if (slab->free)
        slab->free = *(void **)block;
    else
        slab->fresh += block_size;
    if (++slab->used == slab->capacity)
        tern_chain_remove(&slabs->with_room[size_class], &slab->link);
    return block;
}

void tern_slabs_release(tern_slabs_t *slabs, void *block, size_t size)
{
    if (size > TERN_SLAB_LARGEST) {
        free(block);
        return;
    }
    slab_t *slab = (slab_t *)((char *)block - (uintptr_t)block % SLAB_SIZE);
    *(void **)block = slab->free;
    slab->free = block;
    ASAN_POISON_MEMORY_REGION(block, slab->block_size);
    if (slab->used-- == slab->capacity)
        tern_chain_append(&slabs->with_room[slab->size_class], &slab->link);
    if (!slab->used)
        close_slab(slabs, slab);
}

void tern_slabs_destruct(tern_slabs_t *slabs)
{
    for (; slabs->spare; slabs->spare_count--) {
        slab_t *slab = slabs->spare;
        tern_chain_remove(&slabs->spare, &slab->link);
        unmap_slab(slabs, slab);
    }
}
