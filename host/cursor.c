/* Reads the host's description of a datatype. */
#include "host/cursor.h"

#include "util/memory.h"

size_t tern_host_entry_count(const ompi_datatype_t *datatype)
{
    return datatype->super.flags & OPAL_DATATYPE_FLAG_CONTIGUOUS ? 1
                                                                 : datatype->super.opt_desc.used;
}

tern_entry_t tern_host_entry(const ompi_datatype_t *datatype, size_t index)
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

void tern_cursor_construct(tern_cursor_t *cursor, const ompi_datatype_t *datatype, size_t count)
{
    const opal_datatype_t *type = &datatype->super;
    cursor->rest = (tern_blocks_t){0};
    cursor->within = 0;
    cursor->next = cursor->first = type->opt_desc.desc;
    cursor->end = cursor->first + type->opt_desc.used;
    cursor->origin = 0;
    cursor->extent = type->ub - type->lb;
    /* The first place stands for no loop. */
    size_t places = (size_t)type->loops + 1;
    cursor->innermost = cursor->loops = places <= TERN_COUNT_OF(cursor->few_loops)
                                            ? cursor->few_loops
                                            : tern_malloc(places * sizeof(tern_loop_t));
    if (!(type->flags & OPAL_DATATYPE_FLAG_CONTIGUOUS))
        return;
    /* Elements of one block each are all one entry. */
    cursor->rest = cursor->extent == (ptrdiff_t)type->size
                       ? (tern_blocks_t){type->true_lb, 0, count * type->size, 1}
                       : (tern_blocks_t){type->true_lb, cursor->extent, type->size, count};
}

void tern_cursor_destruct(tern_cursor_t *cursor)
{
    if (cursor->loops != cursor->few_loops)
        free(cursor->loops);
}
