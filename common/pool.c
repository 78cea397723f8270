/* Grows and frees pools. */
#include "common/pool.h"

#include "util/memory.h"

static const size_t chunk_size = 16 * TERN_KIB;

void tern_pool_grow(tern_pool_t *pool)
{
    size_t stride = tern_round_up(pool->item_size, TERN_CACHE_LINE);
    size_t count = tern_max(1, chunk_size / stride);
    char *chunk = tern_calloc_lines(TERN_CACHE_LINE + count * stride);
    *(void **)chunk = pool->chunks;
    pool->chunks = chunk;
    while (count--) {
        void *item = chunk + TERN_CACHE_LINE + count * stride;
        if (pool->construct)
            pool->construct(item, pool);
        *(void **)item = pool->free;
        pool->free = item;
    }
}

void tern_pool_destruct(tern_pool_t *pool)
{
    while (pool->chunks) {
        void **chunk = pool->chunks;
        pool->chunks = *chunk;
        free(chunk);
    }
    pool->free = NULL;
}
