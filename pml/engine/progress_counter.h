/* A counter that changes if something has happened since it was last watched. It is odd while it is
 * watched, so that busy threads only read it. */
#pragma once

#include "common/threads.h"

typedef struct tern_progress_counter {
    _Alignas(TERN_CACHE_LINE) tern_count_t count;
} tern_progress_counter_t;

TERN_INLINE void tern_progress_count(tern_progress_counter_t *counter)
{
    if (TERN_UNLIKELY(tern_count_get(&counter->count) & 1))
        tern_count_add(&counter->count, 1);
}

static inline int64_t tern_progress_watch(tern_progress_counter_t *counter)
{
    int64_t count = tern_count_get(&counter->count);
    return count & 1 ? count : tern_count_add(&counter->count, 1);
}
