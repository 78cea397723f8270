/* The application's memory, seen as the stream of bytes that its datatype packs to. */
#pragma once

#include "host/cursor.h"
#include "pml/core/memtype.h"
#include "pml/core/plans.h"
#include "util/copy.h"

typedef struct tern_buffer {
    char *base; /* the first byte or, with a layout, the address that the application gave */
    size_t size;
    tern_layout_t *layout; /* null if the bytes lie together in host memory */
} tern_buffer_t;

TERN_INLINE bool tern_is_contiguous(const ompi_datatype_t *datatype, size_t count)
{
    unsigned flags = datatype->super.flags;
    return TERN_LIKELY(flags & OPAL_DATATYPE_FLAG_NO_GAPS) ||
           (count == 1 && flags & OPAL_DATATYPE_FLAG_CONTIGUOUS) || !count || !datatype->super.size;
}

void tern_blocks_pack(const void *base, tern_blocks_t blocks, void *to);
void tern_blocks_unpack(void *base, tern_blocks_t blocks, const void *from);

/* Packs or unpacks the cursor's next bytes. */
TERN_INLINE void tern_cursor_copy(tern_cursor_t *cursor, char *base, char *packed, size_t size,
                                  bool packs)
{
    while (size) {
        tern_blocks_t blocks = tern_cursor_take(cursor, size);
        if (packs)
            tern_blocks_pack(base, blocks, packed);
        else
            tern_blocks_unpack(base, blocks, packed);
        packed += blocks.size * blocks.count;
        size -= blocks.size * blocks.count;
    }
}

tern_layout_t *tern_layout_new(size_t count, ompi_datatype_t *datatype);
void tern_layout_release(tern_layout_t *layout);
void tern_layout_pack(const tern_buffer_t *buffer, size_t offset, void *to, size_t size);
void tern_layout_unpack(const tern_buffer_t *buffer, size_t offset, const void *from, size_t size);

/* The datatype may be freed afterwards. */
TERN_INLINE void tern_buffer_construct(tern_buffer_t *buffer, const void *address, size_t count,
                                       ompi_datatype_t *datatype)
{
    buffer->base = tern_displace(address, datatype->super.true_lb);
    buffer->size = count * datatype->super.size;
    buffer->layout = NULL;
    if (TERN_UNLIKELY(!tern_is_contiguous(datatype, count))) {
        buffer->base = (char *)address;
        buffer->layout = tern_layout_new(count, datatype);
    }
}

/* The progress thread may unpack such a buffer, but neither pack nor flush it. */
void tern_buffer_construct_on_device(tern_buffer_t *buffer, const void *address, size_t count,
                                     ompi_datatype_t *datatype, const tern_device_address_t *found);

TERN_INLINE bool tern_buffer_is_on_device(const tern_buffer_t *buffer)
{
    return buffer->layout && buffer->layout->device;
}

/* Returns true once all that has been unpacked is on the device. With `may_wait`, a short
 * message is copied at once, which is quicker than by an event. */
bool tern_buffer_flush(const tern_buffer_t *buffer, bool may_wait);

TERN_INLINE void tern_buffer_destruct(tern_buffer_t *buffer)
{
    if (TERN_UNLIKELY(buffer->layout))
        tern_layout_release(buffer->layout);
    buffer->layout = NULL;
}

/* With a layout that has no plan, each call must go on where the last one ended. */
TERN_INLINE void tern_buffer_pack(const tern_buffer_t *buffer, size_t offset, void *to, size_t size)
{
    if (!buffer->layout)
        tern_copy(to, tern_displace(buffer->base, (ptrdiff_t)offset), size);
    else if (size)
        tern_layout_pack(buffer, offset, to, size);
}

/* Takes the pieces in any order and from any thread, and drops what lies past the buffer's end. */
TERN_INLINE void tern_buffer_unpack(const tern_buffer_t *buffer, size_t offset, const void *from,
                                    size_t size)
{
    if (TERN_UNLIKELY(offset >= buffer->size))
        return;
    size = tern_min(size, buffer->size - offset);
    if (TERN_LIKELY(!buffer->layout))
        tern_copy(buffer->base + offset, from, size);
    else if (size)
        tern_layout_unpack(buffer, offset, from, size);
}

/* These two move all of a buffer, or its first `size` bytes, at once. */
TERN_INLINE void tern_pack(const void *address, size_t count, ompi_datatype_t *datatype, void *to)
{
    tern_buffer_t buffer;
    tern_buffer_construct(&buffer, address, count, datatype);
    tern_buffer_pack(&buffer, 0, to, buffer.size);
    tern_buffer_destruct(&buffer);
}

TERN_INLINE void tern_unpack(void *address, size_t count, ompi_datatype_t *datatype,
                             const void *from, size_t size)
{
    tern_buffer_t buffer;
    tern_buffer_construct(&buffer, address, count, datatype);
    tern_buffer_unpack(&buffer, 0, from, size);
    tern_buffer_destruct(&buffer);
}
