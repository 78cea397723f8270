/* The lock between the application and the progress thread. test/engine/progress_lock.pml is its
 * model.
 *
 * The application sets `is_in_call` with a plain store, and then reads `is_taken`. The
 * thread sets `is_taken`, has the kernel put a fence into every running thread of the process, and
 * then reads `is_in_call`. So at least one of them sees the other, and only the thread pays for
 * that. The thread keeps the lock while it sleeps, until the application's next call takes it back.
 *
 * Where the host has threads, tern's other locks are real and this one excludes nobody. It then
 * only tells the thread to stand back. */
#pragma once

#include <pthread.h>

#include "common/threads.h"

typedef struct tern_progress_lock {
    _Alignas(TERN_CACHE_LINE) atomic_bool is_in_call;
    atomic_bool is_taken, is_running, is_wanted;
    atomic_bool is_exclusive; /* the host had no threads when the lock was taken */
    _Atomic pthread_t runner;
    tern_count_t wanted_since; /* when the application first came for the lock, or zero */
    pthread_mutex_t mutex;     /* the thread holds it unless it sleeps */
    /* It runs under the mutex, when the application has taken the lock back. */
    void (*on_return)(void);
} tern_progress_lock_t;

extern __attribute__((visibility("hidden"))) tern_progress_lock_t tern_progress_lock;

TERN_COLD void tern_progress_lock_take_back(void);

/* Calls nest, by way of the host. This returns true for the outermost. */
TERN_INLINE bool tern_call_begin(void)
{
    bool is_outermost = !atomic_load_explicit(&tern_progress_lock.is_in_call, memory_order_relaxed);
    if (TERN_LIKELY(is_outermost))
        atomic_store_explicit(&tern_progress_lock.is_in_call, true, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst);
    if (TERN_UNLIKELY(atomic_load_explicit(&tern_progress_lock.is_taken, memory_order_relaxed)))
        tern_progress_lock_take_back();
    return is_outermost;
}

TERN_INLINE void tern_call_end(const bool *is_outermost)
{
    if (TERN_LIKELY(*is_outermost))
        atomic_store_explicit(&tern_progress_lock.is_in_call, false, memory_order_release);
}

/* Every function through which the host enters tern begins with this declaration, which holds the
 * lock until the function returns. The progress thread must call none of them. */
#define TERN_CALL_SCOPE                                                                            \
    __attribute__((cleanup(tern_call_end), unused)) const bool call_scope = tern_call_begin()

/* With threads, `is_in_call` stays set, so that they do not fight for its line. No call is open. */
void tern_progress_lock_construct(void (*on_return)(void));

/* These two only keep the thread from running. They are for a tool's thread, which may come while
 * the application is in a call. */
void tern_progress_lock_pause(void);
void tern_progress_lock_resume(void);

/* It is true while the thread runs, which only that thread can see unless the host has threads. */
TERN_INLINE bool tern_progress_thread_is_running(void)
{
    return TERN_UNLIKELY(
        atomic_load_explicit(&tern_progress_lock.is_running, memory_order_relaxed));
}

TERN_INLINE bool tern_on_progress_thread(void)
{
    return tern_progress_thread_is_running() &&
           pthread_equal(tern_progress_lock.runner, pthread_self());
}

/* The rest is for the thread. */

/* Returns false if the kernel has no such fence. It may take some milliseconds. */
bool tern_progress_lock_register(void);

/* The mutex is held for these. The first returns false if the application is in a call. */
bool tern_progress_lock_take(void);
bool tern_progress_lock_is_wanted(void);
void tern_progress_lock_set_running(bool is_running);
