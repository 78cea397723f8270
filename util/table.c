/* Resizes and frees hash tables. */
#include "util/table.h"

#include "util/memory.h"

void tern_table_grow(tern_table_t *table)
{
    tern_table_t old = *table;
    table->capacity = tern_max(64, 2 * old.capacity);
    table->shift = 64 - tern_log2(table->capacity);
    table->slots = tern_calloc(table->capacity, sizeof *table->slots);
    for (size_t at = 0; at < old.capacity; at++)
        if (old.slots[at].value)
            *tern_table_probe(table, old.slots[at].key) = old.slots[at];
    free(old.slots);
}

void tern_table_destruct(tern_table_t *table)
{
    free(table->slots);
    *table = (tern_table_t){0};
}
