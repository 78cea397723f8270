/* A circular space of cache lines that many senders claim and one receiver releases. Positions
 * count lines and never wrap. */
#pragma once

#include <stdatomic.h>

#include "util/base.h"

/* This is two lines, because CPUs fetch lines in pairs. */
enum { TERN_APART = 2 * TERN_CACHE_LINE };

enum { TERN_REWIND_LINES = 32 };

typedef struct tern_space {
    _Alignas(TERN_APART) _Atomic uint64_t claimed;
    _Alignas(TERN_APART) _Atomic uint64_t released;
} tern_space_t;

/* This is a sender's view. It reads the receiver's line only when `limit` no longer suffices. */
typedef struct tern_claimant {
    tern_space_t *space;
    uint64_t capacity;
    uint64_t limit;
} tern_claimant_t;

TERN_INLINE bool tern_space_reaches(tern_claimant_t *claimant, uint64_t end)
{
    if (TERN_LIKELY(end <= claimant->limit))
        return true;
    /* With the acquire, the receiver's reads of the released lines come before the writes here. */
    claimant->limit =
        atomic_load_explicit(&claimant->space->released, memory_order_acquire) + claimant->capacity;
    return end <= claimant->limit;
}

TERN_INLINE bool tern_space_has_room(tern_claimant_t *claimant, size_t lines)
{
    return tern_space_reaches(
        claimant, atomic_load_explicit(&claimant->space->claimed, memory_order_relaxed) + lines);
}

TERN_INLINE bool tern_space_claim(tern_claimant_t *claimant, size_t lines, uint64_t *position)
{
    _Atomic uint64_t *claimed = &claimant->space->claimed;
    *position = atomic_load_explicit(claimed, memory_order_relaxed);
    do {
        if (!tern_space_reaches(claimant, *position + lines))
            return false;
    } while (!atomic_compare_exchange_weak_explicit(claimed, position, *position + lines,
                                                    memory_order_relaxed, memory_order_relaxed));
    return true;
}

TERN_INLINE void tern_space_release_to(tern_space_t *space, uint64_t position)
{
    atomic_store_explicit(&space->released, position, memory_order_release);
}

/* If the receiver has read up to `*position` and no more is claimed, it takes the rest of the lap
 * for itself. So light traffic stays on the first pages, where senders that take turns would each
 * fault on every page of the space. The capacity is a power of two. */
static inline bool tern_space_rewind(tern_space_t *space, uint64_t capacity, uint64_t *position)
{
    uint64_t claimed = *position, next_lap = (claimed | (capacity - 1)) + 1;
    if ((claimed & (capacity - 1)) < TERN_REWIND_LINES ||
        !atomic_compare_exchange_strong_explicit(&space->claimed, &claimed, next_lap,
                                                 memory_order_relaxed, memory_order_relaxed))
        return false;
    tern_space_release_to(space, *position = next_lap);
    return true;
}

/* This is the receiver's view of a space whose claims come back in any order. */
typedef struct tern_releaser {
    tern_space_t *space;
    uint64_t capacity; /* a power of two */
    uint64_t position;
    uint16_t *early; /* for each line, the length of a returned claim that begins there */
    size_t early_count;
} tern_releaser_t;

/* `first` is the claim's position modulo the capacity. */
TERN_INLINE void tern_space_release(tern_releaser_t *releaser, uint32_t first, uint16_t lines)
{
    uint64_t mask = releaser->capacity - 1;
    if (first != (releaser->position & mask)) {
        releaser->early[first] = lines;
        releaser->early_count++;
        return;
    }
    releaser->position += lines;
    while (releaser->early_count && (lines = releaser->early[releaser->position & mask])) {
        releaser->early[releaser->position & mask] = 0;
        releaser->early_count--;
        releaser->position += lines;
    }
    tern_space_release_to(releaser->space, releaser->position);
}
