/* Signs of life: counts that change when something has happened since they were last looked at.
 * One is odd while it is watched, so that busy threads only read it. */
#pragma once

#include "common/threads.h"

typedef struct tern_progress_counter {
    _Alignas(TERN_CACHE_LINE) tern_count_t count;
} tern_progress_counter_t;

/* A poll has found something, in whichever thread or nested call. */
extern tern_progress_counter_t tern_poll_progress;

/* A message, or a part of one, has left, arrived or been taken from a queue. Injected sends apart.
 */
extern tern_progress_counter_t tern_message_progress;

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
