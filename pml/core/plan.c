/* Packs and unpacks by a plan, in loops that are specialised for the size of a block. */
#include "pml/core/plan.h"

#include "util/copy.h"

/* This is in bytes. Packed data comes from or goes to another core, and a loop of short copies
 * hides that from the processor's own prefetcher. */
enum { READ_AHEAD = 2048 };

/* Records with fields of different sizes are moved field by field, so many bytes at a time. */
enum { TILE = 2048, LEAST_TURNS_IN_TILE = 8 };

/* These blocks have one size. They lie evenly spaced unless there is a list. */
typedef struct series {
    char *place, *packed;
    ptrdiff_t stride;
    size_t packed_stride, count;
    const tern_plan_block_t *list;
    size_t more_turns; /* of the list, `stride` apart */
} series_t;

/* A constant width turns a block of that size into one move, and one of up to twice that into two.
 */
TERN_INLINE void move(char *place, char *packed, size_t size, size_t width, bool packs)
{
    char *to = packs ? packed : place;
    const char *from = packs ? place : packed;
    if (!width)
        tern_copy(to, from, size);
    else if (__builtin_constant_p(size))
        memcpy(to, from, size);
    else
        tern_copy_ends(to, from, size, width);
}

TERN_INLINE void move_each(series_t series, size_t size, size_t width, bool is_listed, bool packs)
{
    char *place = series.place, *packed = series.packed;
    do {
#pragma GCC unroll 2
        for (size_t i = 0; i < series.count; i++) {
            __builtin_prefetch(tern_displace(packed, READ_AHEAD));
            move(is_listed ? tern_displace(place, series.list[i].offset) : place, packed, size,
                 width, packs);
            place = tern_displace(place, is_listed ? 0 : series.stride);
            packed += is_listed ? size : series.packed_stride;
        }
        place = tern_displace(place, series.stride);
    } while (is_listed && series.more_turns--);
}

TERN_INLINE void move_by_size(series_t series, size_t size, bool is_listed, bool packs)
{
    if (size == 8)
        move_each(series, 8, 8, is_listed, packs);
    else if (size == 4)
        move_each(series, 4, 4, is_listed, packs);
    else if (size == 16)
        move_each(series, 16, 16, is_listed, packs);
    else if (size == 32)
        move_each(series, 32, 32, is_listed, packs);
    else if (size == 1)
        move_each(series, 1, 1, is_listed, packs);
    else if (size < 4)
        move_each(series, size, 2, is_listed, packs);
    else if (size < 8)
        move_each(series, size, 4, is_listed, packs);
    else if (size < 16)
        move_each(series, size, 8, is_listed, packs);
    else if (size < 32)
        move_each(series, size, 16, is_listed, packs);
    else if (size <= 64)
        move_each(series, size, 32, is_listed, packs);
    else
        move_each(series, size, 0, is_listed, packs);
}

static void move_series(const series_t *series, size_t size, bool packs)
{
    if (series->list && packs)
        move_by_size(*series, size, true, true);
    else if (series->list)
        move_by_size(*series, size, true, false);
    else if (packs)
        move_by_size(*series, size, false, true);
    else
        move_by_size(*series, size, false, false);
}

void tern_strided_pack(const void *first, ptrdiff_t stride, size_t size, size_t count, void *to)
{
    move_series(&(series_t){(char *)first, to, stride, size, .count = count}, size, true);
}

void tern_strided_unpack(void *first, ptrdiff_t stride, size_t size, size_t count, const void *from)
{
    move_series(&(series_t){first, (char *)from, stride, size, .count = count}, size, false);
}

static size_t start_of(const tern_plan_block_t *list, size_t index)
{
    return index ? list[index - 1].end : 0;
}

/* Returns the index of the block that has this byte of a turn, or their number for its end. */
static size_t block_at(const tern_plan_run_t *run, const tern_plan_block_t *list, size_t byte)
{
    if (!byte || byte == run->turn_size)
        return byte ? run->block_count : 0;
    if (run->block_size)
        return byte / run->block_size;
    size_t low = 0, high = run->block_count - 1;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (list[middle].end > byte)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* Moves the bytes of one turn from `first` up to `end`. */
TERN_INLINE void move_within_turn(const tern_plan_t *plan, const tern_plan_run_t *run, char *turn,
                                  size_t first, size_t end, char *packed, bool packs)
{
    if (run->block_count == 1) {
        move(tern_displace(turn, (ptrdiff_t)first), packed, end - first, 0, packs);
        return;
    }
    const tern_plan_block_t *list = plan->blocks + run->first_block;
    size_t index = block_at(run, list, first), last = block_at(run, list, end), at = first;
    if (first > start_of(list, index)) {
        at = tern_min(list[index].end, end);
        ptrdiff_t within = (ptrdiff_t)(first - start_of(list, index));
        move(tern_displace(turn, list[index++].offset + within), packed, at - first, 0, packs);
    }
    if (run->block_size && index < last) {
        move_series(&(series_t){turn, packed + (at - first), 0, run->block_size, last - index,
                                .list = list + index},
                    run->block_size, packs);
        at = list[last - 1].end;
    }
    for (; !run->block_size && index < last; at = list[index++].end) {
        __builtin_prefetch(tern_displace(packed + (at - first), READ_AHEAD));
        move(tern_displace(turn, list[index].offset), packed + (at - first), list[index].end - at,
             0, packs);
    }
    if (at < end)
        move(tern_displace(turn, list[last].offset), packed + (at - first), end - at, 0, packs);
}

/* Each field is a series of its own. */
static void move_fields(const tern_plan_t *plan, const tern_plan_run_t *run, series_t turns,
                        bool packs)
{
    const tern_plan_block_t *list = plan->blocks + run->first_block;
    size_t most = TILE / run->turn_size;
    for (size_t done = 0; done < turns.count; done += most) {
        for (size_t i = 0; i < run->block_count; i++) {
            series_t field = {
                tern_displace(turns.place, (ptrdiff_t)done * turns.stride + list[i].offset),
                turns.packed + done * run->turn_size + start_of(list, i), turns.stride,
                run->turn_size, .count = tern_min(most, turns.count - done)};
            move_series(&field, list[i].end - start_of(list, i), packs);
        }
    }
}

TERN_INLINE void move_turns(const tern_plan_t *plan, const tern_plan_run_t *run, series_t turns,
                            bool packs)
{
    if (run->block_count == 1) {
        move_series(&turns, run->turn_size, packs);
    } else if (run->turn_size * LEAST_TURNS_IN_TILE <= TILE && turns.count >= LEAST_TURNS_IN_TILE &&
               (!run->block_size || run->block_count < LEAST_TURNS_IN_TILE)) {
        move_fields(plan, run, turns, packs);
    } else if (run->block_size) {
        turns.more_turns = turns.count - 1;
        turns.count = run->block_count;
        turns.list = plan->blocks + run->first_block;
        move_series(&turns, run->block_size, packs);
    } else {
        for (size_t i = 0; i < turns.count; i++)
            move_within_turn(plan, run, tern_displace(turns.place, (ptrdiff_t)i * turns.stride), 0,
                             run->turn_size, turns.packed + i * run->turn_size, packs);
    }
}

static const tern_plan_run_t *run_at(const tern_plan_t *plan, size_t byte)
{
    size_t low = 0, high = byte ? plan->run_count : 1;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        if (plan->runs[middle].start <= byte)
            low = middle;
        else
            high = middle;
    }
    return plan->runs + low;
}

TERN_INLINE void move_stream(const tern_plan_t *plan, const void *address, size_t offset,
                             char *packed, size_t size, bool packs)
{
    char *element = tern_displace(address, (ptrdiff_t)(offset / plan->size) * plan->extent);
    offset %= plan->size;
    const tern_plan_run_t *run = run_at(plan, offset);
    size_t turn = (offset - run->start) / run->turn_size;
    size_t within = (offset - run->start) % run->turn_size;
    while (size) {
        char *place = tern_displace(element, run->offset + (ptrdiff_t)turn * run->stride);
        size_t count = 1, moved;
        if (within || size < run->turn_size) {
            moved = tern_min(size, run->turn_size - within);
            move_within_turn(plan, run, place, within, within + moved, packed, packs);
            within = 0;
        } else {
            count = run->count - turn;
            if (count * run->turn_size > size)
                count = size / run->turn_size;
            moved = count * run->turn_size;
            move_turns(plan, run,
                       (series_t){place, packed, run->stride, run->turn_size, .count = count},
                       packs);
        }
        packed += moved;
        size -= moved;
        turn += count;
        if (turn < run->count)
            continue;
        turn = 0;
        if (++run == plan->runs + plan->run_count) {
            run = plan->runs;
            element = tern_displace(element, plan->extent);
        }
    }
}

void tern_plan_pack(const tern_plan_t *plan, const void *address, size_t offset, void *to,
                    size_t size)
{
    move_stream(plan, address, offset, to, size, true);
}

void tern_plan_unpack(const tern_plan_t *plan, void *address, size_t offset, const void *from,
                      size_t size)
{
    move_stream(plan, address, offset, (char *)from, size, false);
}
