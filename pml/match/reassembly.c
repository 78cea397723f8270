/* Adds and removes the entries of the reassembly map. */
#include "pml/match/reassembly.h"

#include "util/memory.h"

tern_assembly_t *tern_reassembly_begin(tern_reassembly_t *map, tern_assembly_pool_t *pool,
                                       uint64_t key, size_t missing)
{
    tern_assembly_t *assembly = pool->free;
    bool pooled = assembly || pool->made < pool->capacity;
    if (assembly) {
        pool->free = assembly->next_free;
    } else {
        assembly = tern_malloc(sizeof *assembly);
        pool->made += pooled;
    }
    *assembly = (tern_assembly_t){.missing = missing, .pooled = pooled};
    tern_table_claim(&map->entries, key)->value = assembly;
    return assembly;
}

static void release(tern_assembly_pool_t *pool, tern_assembly_t *assembly)
{
    if (assembly->pooled) {
        assembly->next_free = pool->free;
        pool->free = assembly;
    } else {
        free(assembly);
    }
}

bool tern_reassembly_count(tern_reassembly_t *map, tern_assembly_pool_t *pool, uint64_t key,
                           size_t size)
{
    tern_slot_t *slot = tern_table_probe(&map->entries, key);
    tern_assembly_t *assembly = slot->value;
    assembly->missing -= size;
    if (assembly->missing)
        return false;
    tern_table_remove(&map->entries, slot);
    tern_table_trim(&map->entries);
    release(pool, assembly);
    return true;
}

void tern_reassembly_destruct(tern_reassembly_t *map, tern_assembly_pool_t *pool)
{
    for (size_t at = 0; at < map->entries.capacity; at++)
        if (map->entries.slots[at].value)
            release(pool, map->entries.slots[at].value);
    tern_table_destruct(&map->entries);
}

void tern_assembly_pool_destruct(tern_assembly_pool_t *pool)
{
    while (pool->free) {
        tern_assembly_t *assembly = pool->free;
        pool->free = assembly->next_free;
        free(assembly);
    }
    pool->made = 0;
}
