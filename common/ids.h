/* Ids that stand for pointers on the wire. None is zero, and none is given out twice. */
#pragma once

#include "common/threads.h"
#include "util/table.h"

typedef struct tern_ids {
    tern_lock_t lock;
    uint64_t last;
    tern_table_t objects;
} tern_ids_t;

static inline uint64_t tern_ids_add(tern_ids_t *ids, void *object)
{
    tern_lock(&ids->lock);
    uint64_t id = ++ids->last;
    tern_table_claim(&ids->objects, id)->value = object;
    tern_unlock(&ids->lock);
    return id;
}

/* Returns null for an id that is not in use. */
static inline void *tern_ids_find(tern_ids_t *ids, uint64_t id)
{
    tern_lock(&ids->lock);
    tern_slot_t *slot = tern_table_find(&ids->objects, id);
    void *object = slot ? slot->value : NULL;
    tern_unlock(&ids->lock);
    return object;
}

static inline void tern_ids_remove(tern_ids_t *ids, uint64_t id)
{
    tern_lock(&ids->lock);
    tern_table_remove(&ids->objects, tern_table_probe(&ids->objects, id));
    tern_table_trim(&ids->objects);
    tern_unlock(&ids->lock);
}
