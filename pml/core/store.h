/* The memory for a worker's unexpected buffers. */
#pragma once

#include "common/threads.h"
#include "pml/match/reassembly.h"
#include "pml/match/slabs.h"

typedef struct tern_store {
    _Alignas(TERN_CACHE_LINE) tern_lock_t lock;
    tern_count_t used, peak; /* bytes */
    tern_slabs_t slabs;
    tern_assembly_pool_t assemblies;
} tern_store_t;

static inline void *tern_store_alloc(tern_store_t *store, size_t size)
{
    tern_lock(&store->lock);
    void *block = tern_slabs_alloc(&store->slabs, size);
    int64_t used = tern_count_add_alone(&store->used, (int64_t)size);
    if (used > tern_count_get(&store->peak))
        tern_count_set(&store->peak, used);
    tern_unlock(&store->lock);
    return block;
}

static inline void tern_store_release(tern_store_t *store, void *block, size_t size)
{
    tern_lock(&store->lock);
    tern_slabs_release(&store->slabs, block, size);
    tern_count_add_alone(&store->used, -(int64_t)size);
    tern_unlock(&store->lock);
}
