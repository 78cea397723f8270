/* Packs and unpacks the datatypes that are not contiguous. */
#include "pml/core/buffer.h"

#include "util/memory.h"
#include "util/table.h"

typedef struct early_piece {
    size_t size;
    char data[];
} early_piece_t;

/* This is the layout of one message whose type has no plan. A cursor cannot seek, so pieces that
 * come early are kept, by offset, until it gets there. */
typedef struct walk {
    tern_layout_t super;
    ompi_datatype_t *datatype;
    tern_lock_t lock;
    size_t position;
    tern_table_t early;
    tern_cursor_t cursor;
} walk_t;

tern_layout_t *tern_layout_new(size_t count, ompi_datatype_t *datatype)
{
    tern_layout_t *planned = tern_plans_acquire(datatype, count);
    if (TERN_LIKELY(planned))
        return planned;
    walk_t *walk = tern_malloc(sizeof *walk);
    walk->super.plan = NULL;
    OBJ_RETAIN(datatype);
    walk->datatype = datatype;
    atomic_init(&walk->lock.held, false);
    walk->position = 0;
    walk->early = (tern_table_t){0};
    tern_cursor_construct(&walk->cursor, datatype, count);
    return &walk->super;
}

void tern_layout_release(tern_layout_t *layout)
{
    if (layout->plan) {
        tern_plans_release(layout);
        return;
    }
    walk_t *walk = (walk_t *)layout;
    tern_cursor_destruct(&walk->cursor);
    tern_finish_accesses();
    OBJ_RELEASE(walk->datatype);
    tern_table_destruct(&walk->early);
    free(walk);
}

void tern_blocks_pack(const void *base, tern_blocks_t blocks, void *to)
{
    char *first = tern_displace(base, blocks.offset);
    if (blocks.count == 1)
        tern_copy(to, first, blocks.size);
    else
        tern_strided_pack(first, blocks.stride, blocks.size, blocks.count, to);
}

void tern_blocks_unpack(void *base, tern_blocks_t blocks, const void *from)
{
    char *first = tern_displace(base, blocks.offset);
    if (blocks.count == 1)
        tern_copy(first, from, blocks.size);
    else
        tern_strided_unpack(first, blocks.stride, blocks.size, blocks.count, from);
}

TERN_INLINE void walk_on(const tern_buffer_t *buffer, char *packed, size_t size, bool packs)
{
    tern_cursor_copy(&((walk_t *)buffer->layout)->cursor, buffer->base, packed, size, packs);
}

void tern_layout_pack(const tern_buffer_t *buffer, size_t offset, void *to, size_t size)
{
    if (buffer->layout->plan)
        tern_plan_pack(buffer->layout->plan, buffer->base, offset, to, size);
    else
        walk_on(buffer, to, size, true);
}

static void unpack_next(const tern_buffer_t *buffer, const void *from, size_t size)
{
    ((walk_t *)buffer->layout)->position += size;
    walk_on(buffer, (char *)from, size, false);
}

static void keep_early_piece(walk_t *walk, size_t offset, const void *from, size_t size)
{
    early_piece_t *piece = tern_malloc(sizeof *piece + size);
    piece->size = size;
    memcpy(piece->data, from, size);
    tern_table_claim(&walk->early, offset)->value = piece;
}

void tern_layout_unpack(const tern_buffer_t *buffer, size_t offset, const void *from, size_t size)
{
    if (buffer->layout->plan) {
        tern_plan_unpack(buffer->layout->plan, buffer->base, offset, from, size);
        return;
    }
    walk_t *walk = (walk_t *)buffer->layout;
    tern_lock(&walk->lock);
    if (offset == walk->position)
        unpack_next(buffer, from, size);
    else
        keep_early_piece(walk, offset, from, size);
    for (tern_slot_t *slot; (slot = tern_table_find(&walk->early, walk->position));) {
        early_piece_t *piece = slot->value;
        tern_table_remove(&walk->early, slot);
        unpack_next(buffer, piece->data, piece->size);
        free(piece);
    }
    tern_unlock(&walk->lock);
}
