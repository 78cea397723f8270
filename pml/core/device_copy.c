/* Turns a layout's blocks into copies.
 *
 * Small blocks are packed by reading them together with their gaps. They are never unpacked in that
 * way, because a kernel or another receive may be writing to the gaps. */
#include "pml/core/device_copy.h"

#include "common/help.h"
#include "pml/core/buffer.h"
#include "pml/core/settings.h"
#include "util/memory.h"

enum {
    /* About so many bytes cross the bus in the time of one call, and of one row of a 2D copy. */
    BYTES_PER_CALL = 64 << 10,
    BYTES_PER_ROW = 256,
    MOST_LISTED = 4096,
    MOST_FIELDS = 16, /* of a record whose array is unpacked field by field */
    FEW_BLOCKS = 4,   /* a series of no more may be fields of such a record */
};

/* The listed blocks lie in one allocation. */
typedef struct copy {
    const tern_device_buffer_t *buffer;
    bool packs;
    tern_host_stream_t *stream;
    char *allocation;
    size_t allocation_size, listed;
} copy_t;

static tern_device_blocks_t *list;
static char *scratch;
static size_t scratch_size;

void tern_device_copy_open(char *memory, size_t size)
{
    list = tern_calloc(MOST_LISTED, sizeof *list);
    scratch = memory;
    scratch_size = size;
}

void tern_device_check(int result, const tern_device_buffer_t *buffer, const char *action)
{
    if (result == OPAL_SUCCESS)
        return;
    char device[16] = "unknown";
    if (buffer->known.device >= 0)
        snprintf(device, sizeof device, "%d", buffer->known.device);
    tern_fatal("device-failed", tern_host_rank(tern_host_self()), tern_host_name(tern_host_self()),
               action, (const void *)buffer->known.address, device, tern_accelerator,
               opal_strerror(result));
}

/* Splits so many blocks off the front. */
static tern_device_blocks_t cut(tern_device_blocks_t *blocks, size_t count)
{
    tern_device_blocks_t front = *blocks;
    front.count = count;
    blocks->place = tern_displace(blocks->place, (ptrdiff_t)count * blocks->stride);
    blocks->packed += count * blocks->packed_stride;
    blocks->count -= count;
    return front;
}

static void copy_block(const copy_t *copy, tern_device_blocks_t block, tern_host_stream_t *stream)
{
    tern_count_add(&tern_counters.device_copies, 1);
    tern_device_check(
        tern_host_device_copy(copy->buffer->known.device, &block, copy->packs, stream),
        copy->buffer, copy->packs ? "copy from a buffer" : "copy to a buffer");
}

static bool try_2d(const copy_t *copy, const tern_device_blocks_t *blocks)
{
    bool is_copied =
        blocks->count > 1 && tern_host_device_copy_2d(blocks, copy->packs, copy->stream);
    tern_count_add(&tern_counters.device_copies, is_copied);
    return is_copied;
}

static void copy_blocks(const copy_t *copy, tern_device_blocks_t blocks)
{
    if (!try_2d(copy, &blocks))
        while (blocks.count)
            copy_block(copy, cut(&blocks, 1), copy->stream);
}

static size_t distance_of(const tern_device_blocks_t *blocks)
{
    return (size_t)labs(blocks->stride);
}

static char *lowest_byte(const tern_device_blocks_t *blocks)
{
    return tern_displace(blocks->place,
                         blocks->stride < 0 ? (ptrdiff_t)(blocks->count - 1) * blocks->stride : 0);
}

static char *end_of(const tern_device_blocks_t *blocks)
{
    return lowest_byte(blocks) + (blocks->count - 1) * distance_of(blocks) + blocks->size;
}

static int compare_places(const void *one, const void *other)
{
    const char *first = lowest_byte(one), *second = lowest_byte(other);
    return (first > second) - (first < second);
}

/* Packs the blocks that lie near the first of the sorted ones. Returns the number of entries. */
static size_t pack_span(const copy_t *copy, const tern_device_blocks_t *sorted, size_t count)
{
    char *start = lowest_byte(sorted), *end = end_of(sorted);
    size_t taken = 1;
    for (; taken < count && lowest_byte(&sorted[taken]) - end <= BYTES_PER_CALL &&
           (size_t)(end_of(&sorted[taken]) - start) <= scratch_size;
         taken++)
        end = end_of(&sorted[taken]) > end ? end_of(&sorted[taken]) : end;
    if (taken == 1 && sorted->count == 1) {
        copy_block(copy, *sorted, copy->stream);
        return taken;
    }
    copy_block(copy, (tern_device_blocks_t){start, scratch, (size_t)(end - start), .count = 1},
               NULL);
    for (const tern_device_blocks_t *each = sorted; each < sorted + taken; each++)
        tern_strided_pack(scratch + (each->place - start), each->stride, each->size, each->count,
                          each->packed);
    return taken;
}

/* Counts the records at the front of the list, if each has so many fields. */
static size_t count_records(const tern_device_blocks_t *blocks, size_t count, size_t fields)
{
    size_t i = fields;
    while (i < count && blocks[i].size == blocks[i - fields].size &&
           blocks[i].place - blocks[i - fields].place == blocks[fields].place - blocks->place)
        i++;
    return i / fields;
}

/* Unpacks the first of these single blocks, and all that form an array of records with it. Returns
 * how many that were. */
static size_t unpack_records(const copy_t *copy, const tern_device_blocks_t *blocks, size_t count)
{
    size_t fields = 1, records = 1;
    for (size_t tried = 1; tried <= tern_min(MOST_FIELDS, count / 2); tried++) {
        size_t found = count_records(blocks, count, tried);
        fields = found > records ? tried : fields;
        records = tern_max(found, records);
    }
    for (size_t i = 0; i < fields; i++) {
        tern_device_blocks_t field = blocks[i];
        if (records > 1) {
            field.count = records;
            field.stride = blocks[fields].place - blocks->place;
            field.packed_stride = (size_t)(blocks[fields].packed - blocks->packed);
        }
        copy_blocks(copy, field);
    }
    return fields * records;
}

static void copy_listed(copy_t *copy)
{
    if (copy->packs)
        qsort(list, copy->listed, sizeof *list, compare_places);
    for (size_t done = 0; done < copy->listed;)
        done += (copy->packs ? pack_span : unpack_records)(copy, list + done, copy->listed - done);
    copy->listed = 0;
}

static void add_to_list(copy_t *copy, tern_device_blocks_t blocks)
{
    if (copy->listed == MOST_LISTED)
        copy_listed(copy);
    list[copy->listed++] = blocks;
}

static void pack(copy_t *copy, tern_device_blocks_t blocks)
{
    size_t distance = distance_of(&blocks);
    if (blocks.size > tern_min(BYTES_PER_CALL, scratch_size) / 2) {
        copy_blocks(copy, blocks);
        return;
    }
    if (blocks.count > FEW_BLOCKS && distance > blocks.size + BYTES_PER_ROW &&
        try_2d(copy, &blocks))
        return;
    size_t most =
        distance > BYTES_PER_CALL ? 1 : (scratch_size - blocks.size) / (distance + !distance) + 1;
    while (blocks.count)
        add_to_list(copy, cut(&blocks, tern_min(blocks.count, most)));
}

/* The rows of a 2D copy cannot run backwards, so the packed blocks change their order. */
static void reverse(tern_device_blocks_t *blocks)
{
    char *first = blocks->packed, *last = first + (blocks->count - 1) * blocks->size;
    for (; first < last; first += blocks->size, last -= blocks->size) {
        for (size_t i = 0; i < blocks->size; i++) {
            char byte = first[i];
            first[i] = last[i];
            last[i] = byte;
        }
    }
    blocks->place = lowest_byte(blocks);
    blocks->stride = -blocks->stride;
}

/* The list has single blocks, whose packed bytes follow each other. */
static void unpack(copy_t *copy, tern_device_blocks_t blocks)
{
    if (blocks.count > FEW_BLOCKS) {
        copy_listed(copy);
        if (blocks.stride < 0)
            reverse(&blocks);
        copy_blocks(copy, blocks);
        return;
    }
    while (blocks.count)
        add_to_list(copy, cut(&blocks, 1));
}

/* Counts the blocks, from the first on, that lie in the present allocation. */
static size_t count_inside(const copy_t *copy, const tern_device_blocks_t *blocks)
{
    size_t before = (uintptr_t)blocks->place - (uintptr_t)copy->allocation;
    if (before > copy->allocation_size || blocks->size > copy->allocation_size - before)
        return 0;
    size_t room = blocks->stride < 0 ? before : copy->allocation_size - before - blocks->size;
    return blocks->stride ? tern_min(room / distance_of(blocks) + 1, blocks->count) : blocks->count;
}

/* A layout may reach into several allocations, and into host memory. */
static void copy_by_allocation(copy_t *copy, tern_device_blocks_t blocks)
{
    while (blocks.count) {
        tern_device_address_t found;
        if (!count_inside(copy, &blocks)) {
            copy_listed(copy);
            if (!tern_is_device_address(blocks.place, &found)) {
                tern_device_blocks_t block = cut(&blocks, 1);
                memcpy(copy->packs ? block.packed : block.place,
                       copy->packs ? block.place : block.packed, block.size);
                continue;
            }
            if (tern_host_device_range(found.device, blocks.place, &copy->allocation,
                                       &copy->allocation_size) != OPAL_SUCCESS)
                copy->allocation_size = 0;
        }
        size_t inside = count_inside(copy, &blocks);
        if (inside)
            (copy->packs ? pack : unpack)(copy, cut(&blocks, inside));
        else
            copy_block(copy, cut(&blocks, 1), copy->stream);
    }
}

// NOLINTNEXTLINE(readability-non-const-parameter): packing writes to it
void tern_device_copy(tern_device_buffer_t *buffer, char *packed, size_t size, bool packs,
                      tern_host_stream_t *stream)
{
    tern_count_add(packs ? &tern_counters.staged_from_device : &tern_counters.staged_to_device,
                   (int64_t)size);
    copy_t copy = {buffer, packs, .stream = stream};
    for (size_t done = 0; done < size;) {
        tern_blocks_t next = tern_cursor_take(buffer->cursor, size - done);
        tern_device_blocks_t blocks = {tern_displace(buffer->base, next.offset),
                                       packed + done,
                                       next.size,
                                       next.count,
                                       next.stride,
                                       next.size};
        if (buffer->is_contiguous)
            copy_blocks(&copy, blocks);
        else
            copy_by_allocation(&copy, blocks);
        done += next.size * next.count;
    }
    copy_listed(&copy);
}
