/* A pool of equal items. Their memory stays theirs until the pool is destructed. */
#pragma once

#include "common/threads.h"

/* While an item is free, its first word belongs to the pool. */
typedef struct tern_pool {
    tern_lock_t lock;
    void *free;
    void *chunks;
    size_t item_size;
    void (*construct)(void *item, struct tern_pool *pool); /* once for each item, or null */
} tern_pool_t;

TERN_COLD void tern_pool_grow(tern_pool_t *pool);

/* Frees all items, in use or not. The pool can be used again. */
void tern_pool_destruct(tern_pool_t *pool);

TERN_INLINE void *tern_pool_alloc(tern_pool_t *pool)
{
    tern_lock(&pool->lock);
    if (TERN_UNLIKELY(!pool->free))
        tern_pool_grow(pool);
    void **item = pool->free;
    pool->free = *item;
    tern_unlock(&pool->lock);
    return item;
}

TERN_INLINE void tern_pool_release(tern_pool_t *pool, void *item)
{
    tern_lock(&pool->lock);
    *(void **)item = pool->free;
    pool->free = item;
    tern_unlock(&pool->lock);
}
