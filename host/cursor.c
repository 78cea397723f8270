/* Reads the host's description of a datatype. */
#include "host/cursor.h"

#include "util/memory.h"

static size_t most_nested_loops(const opal_datatype_t *type)
{
#if OMPI_MAJOR_VERSION >= 6
    return type->stack_depth;
#else
    return type->loops;
#endif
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
    size_t places = most_nested_loops(type) + 1;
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
