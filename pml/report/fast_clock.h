/* The monotonic clock, at less than half of its price. Between readings of that clock, which are at
 * most a fraction of a millisecond apart, it goes by the processor's counter. So a counter that
 * changes its pace or differs between cores can put it off by no more than that. */
#pragma once

#include "util/base.h"
#include "util/clock.h"

enum { TERN_MOST_EXTRAPOLATED = 200000 }; /* nanoseconds */

/* All zeros is a clock that has not been read. */
typedef struct tern_fast_clock {
    int64_t time, latest;
    uint64_t ticks, valid_ticks;
    double tick_time;
} tern_fast_clock_t;

/* Unlike the C library's reading of it, this does not wait for the instructions before. */
TERN_INLINE uint64_t tern_ticks(void)
{
    uint64_t ticks = 0;
#if defined(__x86_64__)
    ticks = __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
#endif
    return ticks;
}

static TERN_COLD int64_t tern_fast_clock_set(tern_fast_clock_t *clock)
{
    int64_t time = tern_now(), passed = time - clock->time;
    uint64_t ticks = tern_ticks();
    if (passed < TERN_MOST_EXTRAPOLATED / 2)
        return time;
    bool has_pace = clock->time && ticks > clock->ticks;
    clock->tick_time = has_pace ? (double)passed / (double)(ticks - clock->ticks) : 0;
    clock->valid_ticks = has_pace ? (uint64_t)(TERN_MOST_EXTRAPOLATED / clock->tick_time) : 0;
    clock->ticks = ticks;
    return clock->time = time;
}

/* It never goes back. */
TERN_INLINE int64_t tern_fast_clock_read(tern_fast_clock_t *clock)
{
    uint64_t ticks = tern_ticks() - clock->ticks;
    int64_t time = TERN_LIKELY(ticks < clock->valid_ticks)
                       ? clock->time + (int64_t)((double)(int64_t)ticks * clock->tick_time)
                       : tern_fast_clock_set(clock);
    return clock->latest = time > clock->latest ? time : clock->latest;
}
