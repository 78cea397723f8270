/* An intrusive first-in-first-out queue. All zeros is an empty one. */
#pragma once

#include <stddef.h>

typedef struct tern_fifo_item {
    struct tern_fifo_item *next;
} tern_fifo_item_t;

typedef struct tern_fifo {
    tern_fifo_item_t *first;
    tern_fifo_item_t *last; /* meaningful only while there is a first */
} tern_fifo_t;

static inline void tern_fifo_push(tern_fifo_t *fifo, tern_fifo_item_t *item)
{
    item->next = NULL;
    *(fifo->first ? &fifo->last->next : &fifo->first) = item;
    fifo->last = item;
}

static inline void tern_fifo_push_front(tern_fifo_t *fifo, tern_fifo_item_t *item)
{
    if (!fifo->first)
        fifo->last = item;
    item->next = fifo->first;
    fifo->first = item;
}

/* Returns the item, for structures that have it as their first member, or null. */
static inline void *tern_fifo_pop(tern_fifo_t *fifo)
{
    tern_fifo_item_t *item = fifo->first;
    if (item)
        fifo->first = item->next;
    return item;
}

static inline tern_fifo_t tern_fifo_take_all(tern_fifo_t *fifo)
{
    tern_fifo_t all = *fifo;
    fifo->first = NULL;
    return all;
}
