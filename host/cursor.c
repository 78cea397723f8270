/* Reads the host's description of a datatype. */
#include "host/cursor.h"

#include "util/memory.h"

bool tern_host_blocks_of(const ompi_datatype_t *datatype, tern_blocks_t *blocks)
{
    const opal_datatype_t *type = &datatype->super;
    if (type->flags & OPAL_DATATYPE_FLAG_CONTIGUOUS) {
        *blocks = (tern_blocks_t){.offset = type->true_lb, .size = type->size, .count = 1};
        return true;
    }
    if (type->opt_desc.used != 1)
        return false;
    const ddt_elem_desc_t *element = &type->opt_desc.desc[0].elem;
    if (!(element->common.flags & OPAL_DATATYPE_FLAG_DATA))
        return false;
    *blocks = (tern_blocks_t){.offset = element->disp,
                              .stride = element->extent,
                              .size = element->blocklen *
                                      opal_datatype_basicDatatypes[element->common.type]->size,
                              .count = element->count};
    return blocks->size * blocks->count == type->size;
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
