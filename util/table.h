/* A hash table from 64-bit keys to non-null pointers. All zeros is an empty one. */
#pragma once

#include "util/base.h"

/* The unit tests count the steps of matching through this hook. */
#ifdef TERN_COUNT_STEPS
extern uint64_t tern_steps;
#endif
TERN_INLINE void tern_step(void)
{
#ifdef TERN_COUNT_STEPS
    tern_steps++;
#endif
}

typedef struct tern_slot {
    uint64_t key;
    void *value; /* null in a free slot */
} tern_slot_t;

/* It uses open addressing with linear probing, at most half full. */
typedef struct tern_table {
    tern_slot_t *slots;
    size_t capacity;
    size_t count;
    unsigned shift;
} tern_table_t;

TERN_COLD void tern_table_grow(tern_table_t *table);
void tern_table_destruct(tern_table_t *table);

/* Gives back the memory of a large table that has become empty. */
TERN_INLINE void tern_table_trim(tern_table_t *table)
{
    if (TERN_UNLIKELY(table->capacity * sizeof(tern_slot_t) > TERN_MIB) && !table->count)
        tern_table_destruct(table);
}

/* It has two rounds, since one multiplication leaves some arithmetic progressions clustered. */
TERN_INLINE uint64_t tern_hash(uint64_t key)
{
    const uint64_t golden = 0x9e3779b97f4a7c15;
    key *= golden;
    return (key ^ key >> 32) * golden;
}

/* Returns the key's slot, or the free one where it would go. The table has slots. */
TERN_INLINE tern_slot_t *tern_table_probe(const tern_table_t *table, uint64_t key)
{
    for (size_t at = tern_hash(key) >> table->shift;; at = (at + 1) & (table->capacity - 1)) {
        tern_step();
        tern_slot_t *slot = &table->slots[at];
        if (!slot->value || slot->key == key)
            return slot;
    }
}

/* A slot is valid until the next claim or removal. */
TERN_INLINE tern_slot_t *tern_table_find(const tern_table_t *table, uint64_t key)
{
    if (!table->count)
        return NULL;
    tern_slot_t *slot = tern_table_probe(table, key);
    return slot->value ? slot : NULL;
}

/* Finds or adds the key. A new slot has a null value, which the caller must replace. */
TERN_INLINE tern_slot_t *tern_table_claim(tern_table_t *table, uint64_t key)
{
    /* A small table can afford to be sparse, which saves the branches of collisions. */
    if (TERN_UNLIKELY(table->count >= table->capacity / (table->capacity < 1024 ? 8 : 2)))
        tern_table_grow(table);
    tern_slot_t *slot = tern_table_probe(table, key);
    slot->key = key;
    table->count += !slot->value;
    return slot;
}

/* Closes the gap by moving later slots back, so that no tombstones pile up. */
TERN_INLINE void tern_table_remove(tern_table_t *table, tern_slot_t *slot)
{
    tern_slot_t *slots = table->slots;
    size_t mask = table->capacity - 1, gap = (size_t)(slot - slots);
    for (size_t at = (gap + 1) & mask; slots[at].value; at = (at + 1) & mask) {
        tern_step();
        size_t home = tern_hash(slots[at].key) >> table->shift;
        if (((at - home) & mask) >= ((at - gap) & mask)) {
            slots[gap] = slots[at];
            gap = at;
        }
    }
    slots[gap].value = NULL;
    table->count--;
}
