/* Packs and unpacks the datatypes that are not contiguous. */
#include "pml/core/buffer.h"

#include "common/threads.h"
#include "util/memory.h"
#include "util/table.h"

/* This is in bytes. Packed data comes from or goes to another core, and a loop of short copies
 * hides that from the processor's own prefetcher. */
enum { READ_AHEAD = 1024 };

typedef struct early_piece {
    size_t size;
    char data[];
} early_piece_t;

/* Any byte of evenly spaced blocks is found by arithmetic. Other layouts are walked in order. */
typedef struct tern_layout {
    char *address;
    ompi_datatype_t *datatype; /* null for blocks */
    union {
        struct {
            tern_blocks_t blocks;
            ptrdiff_t extent;
        };
        struct {
            /* A cursor cannot seek, so pieces that come early are kept, by offset, until it gets
             * there. */
            tern_lock_t lock;
            size_t position;
            tern_table_t early;
            tern_cursor_t cursor;
        };
    };
} tern_layout_t;

tern_layout_t *tern_layout_new(const void *address, size_t count, ompi_datatype_t *datatype)
{
    tern_layout_t *layout = tern_malloc(sizeof *layout);
    tern_blocks_t blocks;
    if (tern_host_blocks_of(datatype, &blocks)) {
        layout->address = tern_displace(address, blocks.offset);
        layout->datatype = NULL;
        layout->extent = datatype->super.ub - datatype->super.lb;
        if (blocks.count == 1) {
            blocks.count = count;
            blocks.stride = layout->extent;
        }
        layout->blocks = blocks;
        return layout;
    }
    OBJ_RETAIN(datatype);
    layout->datatype = datatype;
    atomic_init(&layout->lock.held, false);
    layout->position = 0;
    layout->early = (tern_table_t){0};
    layout->address = (char *)address;
    tern_cursor_construct(&layout->cursor, datatype, count);
    return layout;
}

void tern_layout_release(tern_layout_t *layout)
{
    if (layout->datatype) {
        tern_cursor_destruct(&layout->cursor);
        OBJ_RELEASE(layout->datatype);
        tern_table_destruct(&layout->early);
    }
    free(layout);
}

TERN_INLINE void move(char *block, char *packed, size_t size, bool packing)
{
    tern_copy(packing ? packed : block, packing ? block : packed, size);
}

TERN_INLINE void move_run(char *block, ptrdiff_t stride, char *packed, size_t size, size_t count,
                          bool packing)
{
    for (size_t i = 0; i < count; i++) {
        char *in_place = block + (ptrdiff_t)i * stride, *in_stream = packed + i * size;
        __builtin_prefetch(tern_displace(in_stream, READ_AHEAD));
        if (__builtin_constant_p(size))
            memcpy(packing ? in_stream : in_place, packing ? in_place : in_stream, size);
        else
            move(in_place, in_stream, size, packing);
    }
}

/* A constant size turns each block into a load and a store. */
TERN_INLINE void move_whole_blocks(char *block, ptrdiff_t stride, char *packed, size_t size,
                                   size_t count, bool packing)
{
    if (size == 4)
        move_run(block, stride, packed, 4, count, packing);
    else if (size == 8)
        move_run(block, stride, packed, 8, count, packing);
    else if (size == 16)
        move_run(block, stride, packed, 16, count, packing);
    else if (size == 32)
        move_run(block, stride, packed, 32, count, packing);
    else
        move_run(block, stride, packed, size, count, packing);
}

TERN_INLINE void move_blocks(const tern_layout_t *layout, size_t offset, char *packed, size_t size,
                             bool packing)
{
    const tern_blocks_t blocks = layout->blocks;
    size_t within = offset % blocks.size, index = offset / blocks.size % blocks.count;
    size_t element = offset / blocks.size / blocks.count;
    while (size) {
        char *block = layout->address + (ptrdiff_t)element * layout->extent +
                      (ptrdiff_t)index * blocks.stride;
        size_t count = 1, moved;
        if (within || size < blocks.size) {
            moved = tern_min(size, blocks.size - within);
            move(block + within, packed, moved, packing);
            within = 0;
        } else {
            count = tern_min(size / blocks.size, blocks.count - index);
            moved = count * blocks.size;
            move_whole_blocks(block, blocks.stride, packed, blocks.size, count, packing);
        }
        packed += moved;
        size -= moved;
        index += count;
        if (index == blocks.count) {
            index = 0;
            element++;
        }
    }
}

void tern_blocks_pack(const void *base, tern_blocks_t blocks, void *to)
{
    move_whole_blocks(tern_displace(base, blocks.offset), blocks.stride, to, blocks.size,
                      blocks.count, true);
}

void tern_blocks_unpack(void *base, tern_blocks_t blocks, const void *from)
{
    move_whole_blocks(tern_displace(base, blocks.offset), blocks.stride, (char *)from, blocks.size,
                      blocks.count, false);
}

TERN_INLINE void move_on(tern_layout_t *layout, char *packed, size_t size, bool packing)
{
    while (size) {
        tern_blocks_t blocks = tern_cursor_take(&layout->cursor, size);
        char *first = tern_displace(layout->address, blocks.offset);
        if (blocks.count == 1)
            move(first, packed, blocks.size, packing);
        else
            move_whole_blocks(first, blocks.stride, packed, blocks.size, blocks.count, packing);
        packed += blocks.size * blocks.count;
        size -= blocks.size * blocks.count;
    }
}

void tern_layout_pack(tern_layout_t *layout, size_t offset, void *to, size_t size)
{
    if (layout->datatype)
        move_on(layout, to, size, true);
    else
        move_blocks(layout, offset, to, size, true);
}

static void unpack_next(tern_layout_t *layout, const void *from, size_t size)
{
    layout->position += size;
    move_on(layout, (char *)from, size, false);
}

static void keep_early_piece(tern_layout_t *layout, size_t offset, const void *from, size_t size)
{
    early_piece_t *piece = tern_malloc(sizeof *piece + size);
    piece->size = size;
    memcpy(piece->data, from, size);
    tern_table_claim(&layout->early, offset)->value = piece;
}

void tern_layout_unpack(tern_layout_t *layout, size_t offset, const void *from, size_t size)
{
    if (!layout->datatype) {
        move_blocks(layout, offset, (char *)from, size, false);
        return;
    }
    tern_lock(&layout->lock);
    if (offset == layout->position)
        unpack_next(layout, from, size);
    else
        keep_early_piece(layout, offset, from, size);
    for (tern_slot_t *slot; (slot = tern_table_find(&layout->early, layout->position));) {
        early_piece_t *piece = slot->value;
        tern_table_remove(&layout->early, slot);
        unpack_next(layout, piece->data, piece->size);
        free(piece);
    }
    tern_unlock(&layout->lock);
}
