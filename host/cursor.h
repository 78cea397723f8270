/* Walks a datatype's memory in the order in which it is packed.
 *
 * It reads the host's description of the type, and leaves the host's convertor alone. That of Open
 * MPI 5.0.7 misplaces blocks whose stride is no multiple of their element's size. */
#pragma once

#include "host/host.h"

#include "opal/datatype/opal_datatype_internal.h"

/* These are `count` blocks of `size` bytes, `stride` apart. */
typedef struct tern_blocks {
    ptrdiff_t offset;
    ptrdiff_t stride;
    size_t size;
    size_t count;
} tern_blocks_t;

/* This is one entry of a datatype's description. A loop has no size, and its `stride` and `count`
 * are those of its turns. Its body is the entries after it, up to and without `end`. */
typedef struct tern_entry {
    tern_blocks_t blocks;
    bool is_loop;
    size_t end, next;
} tern_entry_t;

static inline size_t tern_host_entry_count(const ompi_datatype_t *datatype)
{
    const opal_datatype_t *type = &datatype->super;
    return type->flags & OPAL_DATATYPE_FLAG_CONTIGUOUS ? 1 : type->opt_desc.used;
}

TERN_INLINE tern_entry_t tern_host_entry(const ompi_datatype_t *datatype, size_t index)
{
    const opal_datatype_t *type = &datatype->super;
    if (type->flags & OPAL_DATATYPE_FLAG_CONTIGUOUS)
        return (tern_entry_t){{type->true_lb, 0, type->size, 1}, .next = 1};
    const dt_elem_desc_t *entry = &type->opt_desc.desc[index];
    const ddt_elem_desc_t *data = &entry->elem;
    if (!(data->common.flags & OPAL_DATATYPE_FLAG_DATA))
        return (tern_entry_t){{.stride = entry->loop.extent, .count = entry->loop.loops},
                              .is_loop = true,
                              .end = index + entry->loop.items,
                              .next = index + entry->loop.items + 1};
    size_t size = data->blocklen * opal_datatype_basicDatatypes[data->common.type]->size;
    return (tern_entry_t){{data->disp, data->extent, size, data->count}, .next = index + 1};
}

typedef struct tern_loop {
    const dt_elem_desc_t *start;
    size_t turns_left;
} tern_loop_t;

/* It points into itself, and so cannot be copied. */
typedef struct tern_cursor {
    tern_blocks_t rest; /* of the entry that was read last */
    size_t within;      /* bytes of its first block that have been taken */
    const dt_elem_desc_t *next, *first, *end;
    ptrdiff_t origin, extent;
    tern_loop_t *loops, *innermost;
    tern_loop_t few_loops[9];
} tern_cursor_t;

/* The datatype must outlive the cursor. */
void tern_cursor_construct(tern_cursor_t *cursor, const ompi_datatype_t *datatype, size_t count);
void tern_cursor_destruct(tern_cursor_t *cursor);

/* Passes the start or the end of a loop. */
TERN_INLINE void tern_cursor_turn(tern_cursor_t *cursor, const dt_elem_desc_t *entry)
{
    if (entry->elem.common.type == OPAL_DATATYPE_LOOP) {
        if (entry->loop.loops)
            *++cursor->innermost = (tern_loop_t){entry, entry->loop.loops};
        else
            cursor->next += entry->loop.items;
        return;
    }
    const dt_elem_desc_t *start = cursor->innermost->start;
    if (--cursor->innermost->turns_left) {
        cursor->origin += start->loop.extent;
        cursor->next = start + 1;
    } else {
        cursor->origin -= (ptrdiff_t)(start->loop.loops - 1) * start->loop.extent;
        cursor->innermost--;
    }
}

TERN_INLINE tern_blocks_t tern_cursor_read(tern_cursor_t *cursor)
{
    for (;;) {
        if (cursor->next == cursor->end) {
            cursor->next = cursor->first;
            cursor->origin += cursor->extent;
        }
        const dt_elem_desc_t *entry = cursor->next++;
        const ddt_elem_desc_t *data = &entry->elem;
        if (!(data->common.flags & OPAL_DATATYPE_FLAG_DATA))
            tern_cursor_turn(cursor, entry);
        else if (TERN_LIKELY(data->count && data->blocklen))
            return (tern_blocks_t){cursor->origin + data->disp, data->extent,
                                   data->blocklen *
                                       opal_datatype_basicDatatypes[data->common.type]->size,
                                   data->count};
    }
}

/* Returns the next blocks, of at least one byte and at most `most` together. The caller knows that
 * so many are left. */
TERN_INLINE tern_blocks_t tern_cursor_take(tern_cursor_t *cursor, size_t most)
{
    tern_blocks_t *rest = &cursor->rest;
    if (!rest->count) {
        tern_blocks_t whole = tern_cursor_read(cursor);
        if (TERN_LIKELY(whole.size * whole.count <= most))
            return whole;
        *rest = whole;
    }
    tern_blocks_t taken = *rest;
    if (cursor->within || most < rest->size) {
        taken.offset += (ptrdiff_t)cursor->within;
        taken.size = tern_min(most, rest->size - cursor->within);
        taken.count = 1;
        cursor->within += taken.size;
        if (cursor->within < rest->size)
            return taken;
        cursor->within = 0;
    } else if (rest->size * rest->count > most) {
        taken.count = most / rest->size;
    }
    rest->offset += (ptrdiff_t)taken.count * rest->stride;
    rest->count -= taken.count;
    return taken;
}
