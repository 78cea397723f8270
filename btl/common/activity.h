/* Keeps the `is_active` of a tern_btl_wait_t, for a BTL whose poll finds all its work. */
#pragma once

#include "common/threads.h"

/* An answer from another node mostly comes within so many polls. */
enum { TERN_POLLS_UNTIL_QUIET = 256 };

/* Threads may lose each other's changes to it, which only makes a poll come early or late. */
typedef struct tern_activity {
    atomic_bool is_active;
    atomic_uint empty_polls;
} tern_activity_t;

/* The BTL calls this for whatever it sends. Busy threads mostly leave the line shared. */
TERN_INLINE void tern_activity_note(tern_activity_t *activity)
{
    if (atomic_load_explicit(&activity->empty_polls, memory_order_relaxed))
        atomic_store_explicit(&activity->empty_polls, 0, memory_order_relaxed);
    if (!atomic_load_explicit(&activity->is_active, memory_order_relaxed))
        atomic_store_explicit(&activity->is_active, true, memory_order_relaxed);
}

/* Returns `events`, which a poll has found. */
TERN_INLINE int tern_activity_after_poll(tern_activity_t *activity, int events)
{
    if (events) {
        tern_activity_note(activity);
    } else if (atomic_load_explicit(&activity->is_active, memory_order_relaxed)) {
        unsigned polls = atomic_load_explicit(&activity->empty_polls, memory_order_relaxed) + 1;
        atomic_store_explicit(&activity->empty_polls, polls, memory_order_relaxed);
        if (polls >= TERN_POLLS_UNTIL_QUIET)
            atomic_store_explicit(&activity->is_active, false, memory_order_relaxed);
    }
    return events;
}
