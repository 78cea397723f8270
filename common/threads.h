/* Locks and counts that cost a single-threaded job one branch. */
#pragma once

#include "host/host.h"
#include "tern/lock.h"

TERN_INLINE bool tern_threaded(void)
{
    return TERN_UNLIKELY(opal_using_threads());
}

TERN_INLINE void tern_lock(tern_lock_t *lock)
{
    if (tern_threaded())
        tern_lock_acquire(lock);
}

/* It is a plain store, which is cheaper than asking whether it is needed. */
TERN_INLINE void tern_unlock(tern_lock_t *lock)
{
    tern_lock_release(lock);
}

/* Keeps out other threads and this thread's own nested calls. Ends with tern_unlock. */
TERN_INLINE bool tern_enter(tern_lock_t *lock)
{
    if (atomic_load_explicit(&lock->held, memory_order_relaxed))
        return false;
    if (tern_threaded())
        return tern_lock_try(lock);
    atomic_store_explicit(&lock->held, true, memory_order_relaxed);
    return true;
}

/* The host hands objects between threads with fences, which ThreadSanitizer has to be told of. */
#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#define tern_note_handover __tsan_release
#define tern_note_takeover __tsan_acquire
#else
#define tern_note_handover (void)
#define tern_note_takeover (void)
#endif

/* This goes before an OBJ_RELEASE, whose decrement orders nothing on Arm. Without it, this thread's
 * last accesses to the object could take effect after another thread has freed it. */
TERN_INLINE void tern_finish_accesses(void)
{
    if (tern_threaded())
        atomic_thread_fence(memory_order_release);
}

typedef _Atomic int64_t tern_count_t;

TERN_INLINE int64_t tern_count_get(const tern_count_t *count)
{
    return atomic_load_explicit(count, memory_order_relaxed);
}

TERN_INLINE void tern_count_set(tern_count_t *count, int64_t value)
{
    atomic_store_explicit(count, value, memory_order_relaxed);
}

/* This is for a count that one thread at a time changes and any thread reads. */
TERN_INLINE int64_t tern_count_add_alone(tern_count_t *count, int64_t amount)
{
    int64_t sum = tern_count_get(count) + amount;
    tern_count_set(count, sum);
    return sum;
}

/* Returns the sum. */
TERN_INLINE int64_t tern_count_add(tern_count_t *count, int64_t amount)
{
    if (tern_threaded())
        return atomic_fetch_add_explicit(count, amount, memory_order_acq_rel) + amount;
    return tern_count_add_alone(count, amount);
}

/* Drops a reference, and returns whether it was the last. The last needs no atomic to know it. */
TERN_INLINE bool tern_count_release(tern_count_t *references)
{
    return atomic_load_explicit(references, memory_order_acquire) == 1 ||
           !tern_count_add(references, -1);
}
