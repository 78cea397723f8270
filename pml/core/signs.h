/* Signs of life: counts that change when something has happened since they were last looked at.
 * One is odd while it is watched, so that busy threads only read it. */
#pragma once

#include "common/threads.h"

typedef struct tern_sign {
    _Alignas(TERN_CACHE_LINE) tern_count_t count;
} tern_sign_t;

/* A poll has found something, in whichever thread or nested call. */
extern tern_sign_t tern_activity;

/* A message, or a part of one, has left, arrived or been taken from a queue. Direct sends apart. */
extern tern_sign_t tern_motion;

TERN_INLINE void tern_sign_give(tern_sign_t *sign)
{
    if (TERN_UNLIKELY(tern_count_get(&sign->count) & 1))
        tern_count_add(&sign->count, 1);
}

static inline int64_t tern_sign_watch(tern_sign_t *sign)
{
    int64_t count = tern_count_get(&sign->count);
    return count & 1 ? count : tern_count_add(&sign->count, 1);
}
