/* Packs and unpacks the datatypes that are not contiguous, and the buffers in device memory. */
#include "pml/core/buffer.h"

#include "pml/core/progress_lock.h"
#include "pml/core/staging.h"
#include "util/memory.h"
#include "util/table.h"

typedef struct early_piece {
    size_t size;
    char data[];
} early_piece_t;

/* This is the layout of one message whose type has no plan. A cursor cannot seek, so pieces that
 * come early are kept, by offset, until it gets there. So are those that the progress thread gets
 * for a device. */
typedef struct walk {
    tern_layout_t super;
    ompi_datatype_t *datatype;
    tern_lock_t lock;
    size_t position;
    tern_table_t early;
    tern_cursor_t cursor;
    tern_device_buffer_t device;
} walk_t;

static walk_t *walk_new(size_t count, ompi_datatype_t *datatype)
{
    walk_t *walk = tern_malloc(sizeof *walk);
    walk->super = (tern_layout_t){0};
    OBJ_RETAIN(datatype);
    walk->datatype = datatype;
    atomic_init(&walk->lock.held, false);
    walk->position = 0;
    walk->early = (tern_table_t){0};
    tern_cursor_construct(&walk->cursor, datatype, count);
    return walk;
}

tern_layout_t *tern_layout_new(size_t count, ompi_datatype_t *datatype)
{
    tern_layout_t *planned = tern_plans_acquire(datatype, count);
    return TERN_LIKELY(planned) ? planned : &walk_new(count, datatype)->super;
}

void tern_buffer_construct_on_device(tern_buffer_t *buffer, const void *address, size_t count,
                                     ompi_datatype_t *datatype, const tern_device_address_t *found)
{
    walk_t *walk = walk_new(count, datatype);
    walk->device = (tern_device_buffer_t){*found, (char *)address, &walk->cursor,
                                          .is_contiguous = tern_is_contiguous(datatype, count)};
    walk->super.device = &walk->device;
    *buffer = (tern_buffer_t){(char *)address, count * datatype->super.size, &walk->super};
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
    else if (buffer->layout->device)
        tern_staging_pack(buffer->layout->device, to, size);
    else
        walk_on(buffer, to, size, true);
}

static void unpack_next(const tern_buffer_t *buffer, const void *from, size_t size)
{
    ((walk_t *)buffer->layout)->position += size;
    if (buffer->layout->device)
        tern_staging_unpack(buffer->layout->device, from, size);
    else
        walk_on(buffer, (char *)from, size, false);
}

static void keep_early_piece(walk_t *walk, size_t offset, const void *from, size_t size)
{
    early_piece_t *piece = tern_malloc(sizeof *piece + size);
    piece->size = size;
    memcpy(piece->data, from, size);
    tern_table_claim(&walk->early, offset)->value = piece;
    if (walk->super.device)
        tern_count_add(&tern_staging_backlog, (int64_t)size);
}

static void unpack_due_pieces(const tern_buffer_t *buffer)
{
    walk_t *walk = (walk_t *)buffer->layout;
    for (tern_slot_t *slot; (slot = tern_table_find(&walk->early, walk->position));) {
        early_piece_t *piece = slot->value;
        tern_table_remove(&walk->early, slot);
        unpack_next(buffer, piece->data, piece->size);
        if (walk->super.device)
            tern_count_add(&tern_staging_backlog, -(int64_t)piece->size);
        free(piece);
    }
}

void tern_layout_unpack(const tern_buffer_t *buffer, size_t offset, const void *from, size_t size)
{
    if (buffer->layout->plan) {
        tern_plan_unpack(buffer->layout->plan, buffer->base, offset, from, size);
        return;
    }
    walk_t *walk = (walk_t *)buffer->layout;
    bool may_copy = !walk->super.device || !tern_on_progress_thread();
    tern_lock(&walk->lock);
    if (may_copy && offset == walk->position)
        unpack_next(buffer, from, size);
    else
        keep_early_piece(walk, offset, from, size);
    if (may_copy)
        unpack_due_pieces(buffer);
    tern_unlock(&walk->lock);
}

bool tern_buffer_flush(const tern_buffer_t *buffer, bool may_wait)
{
    walk_t *walk = (walk_t *)buffer->layout;
    unpack_due_pieces(buffer);
    return !walk->position || tern_staging_flush(&walk->device, may_wait);
}
