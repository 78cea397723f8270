/* The lock that the PML and a BTL share for one endpoint, and each uses within itself. */
#pragma once

#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>

typedef struct tern_lock {
    atomic_bool held;
} tern_lock_t;

static inline bool tern_lock_try(tern_lock_t *lock)
{
    return !atomic_exchange_explicit(&lock->held, true, memory_order_acquire);
}

/* Yields after a short spin, because the holder may be waiting for this very core. */
__attribute__((noinline, cold, unused)) static void tern_lock_contend(tern_lock_t *lock)
{
    do {
        for (unsigned spins = 0; atomic_load_explicit(&lock->held, memory_order_relaxed); spins++)
            if (spins > 1000)
                sched_yield();
    } while (!tern_lock_try(lock));
}

static inline void tern_lock_acquire(tern_lock_t *lock)
{
    if (!tern_lock_try(lock))
        tern_lock_contend(lock);
}

static inline void tern_lock_release(tern_lock_t *lock)
{
    atomic_store_explicit(&lock->held, false, memory_order_release);
}
