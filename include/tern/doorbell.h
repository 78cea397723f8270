/* A word on which waiting threads sleep, and which any thread or process may ring.
 *
 * It is odd while somebody may be asleep. A sleeper arms it, looks for work once more, then sleeps
 * on the value that it armed. A ringer publishes its work and then reads the word, without the
 * fence that would cost every send a stall. So a ringer can miss a sleeper that arms while the
 * work is still in the ringer's store buffer: the first sleep after arming must be short. */
#pragma once

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

typedef struct tern_doorbell {
    _Atomic uint32_t word;
} tern_doorbell_t;

static inline uint32_t tern_doorbell_arm(tern_doorbell_t *bell)
{
    return atomic_fetch_or(&bell->word, 1) | 1;
}

/* Spares the ringers a system call. Whoever sleeps goes on doing so. */
static inline void tern_doorbell_disarm(tern_doorbell_t *bell, uint32_t armed)
{
    atomic_compare_exchange_strong(&bell->word, &armed, armed + 1);
}

/* Returns true if it has slept the whole time. A ringer that was late may cut a sleep short. */
static inline bool tern_doorbell_sleep(tern_doorbell_t *bell, uint32_t armed, long nanoseconds)
{
    struct timespec limit = {.tv_nsec = nanoseconds};
    return syscall(SYS_futex, &bell->word, FUTEX_WAIT, armed, &limit, NULL, 0) &&
           errno == ETIMEDOUT;
}

__attribute__((noinline, cold, unused)) static void tern_doorbell_wake(tern_doorbell_t *bell,
                                                                       uint32_t armed)
{
    if (atomic_compare_exchange_strong(&bell->word, &armed, armed + 1))
        syscall(SYS_futex, &bell->word, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

static inline void tern_doorbell_ring(tern_doorbell_t *bell)
{
    uint32_t word = atomic_load_explicit(&bell->word, memory_order_relaxed);
    if (word & 1)
        tern_doorbell_wake(bell, word);
}
