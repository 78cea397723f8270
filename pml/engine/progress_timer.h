/* Decides when the progress thread looks whether the application has left MPI. It is plain C, and
 * reads no clock.
 *
 * Nothing tells whether a nonblocking call will be followed by its wait or by a long computation,
 * and each look takes some microseconds from the rank. So the thread looks at every tick, which is
 * rare, and soon after a nonblocking call only as often as such early looks have paid. */
#pragma once

#include "util/base.h"

enum {
    /* These are in nanoseconds. */
    TERN_FIRST_LOOK = 30000, /* after a nonblocking call, so that the rest of its burst is over */
    TERN_TICK = 10000000,
    TERN_LONGEST_TICK = 10 * TERN_TICK,
    TERN_LOOK_PRICE = 1000000, /* an absence earns one early look for so much of its time */
    TERN_MOST_CREDIT = 16 * TERN_LOOK_PRICE,
    TERN_OVERLAP_CREDIT = 6 * TERN_LOOK_PRICE,
};

typedef struct tern_progress_timer {
    int64_t tick;
    int64_t credit;
    int64_t delay; /* of the early look that is pending, or zero */
} tern_progress_timer_t;

static inline void tern_progress_timer_earn(tern_progress_timer_t *timer, int64_t credit)
{
    timer->credit = (int64_t)tern_min(timer->credit + credit, TERN_MOST_CREDIT);
}

static inline bool tern_progress_timer_can_pay(const tern_progress_timer_t *timer)
{
    return timer->credit >= TERN_LOOK_PRICE;
}

/* Returns the time until the next look, after a nonblocking call or a look that has found the
 * application in a call. Early looks come ever later, and only while there is credit. */
static inline int64_t tern_progress_timer_next(tern_progress_timer_t *timer, bool is_early)
{
    int64_t delay = timer->delay ? 2 * timer->delay : TERN_FIRST_LOOK;
    is_early = is_early && tern_progress_timer_can_pay(timer) && delay < timer->tick;
    timer->credit -= is_early ? TERN_LOOK_PRICE : 0;
    timer->delay = is_early ? delay : 0;
    return is_early ? delay : timer->tick;
}

/* Each tick allows one early look, by which a program that begins to overlap is found out. */
static inline void tern_progress_timer_tick(tern_progress_timer_t *timer)
{
    timer->credit = (int64_t)tern_max(timer->credit, TERN_LOOK_PRICE);
}

/* Returns how long the thread sleeps when it has found nothing for so long. With `must_poll`,
 * nothing would wake it for what it is waiting for. */
static inline int64_t tern_progress_timer_sleep(const tern_progress_timer_t *timer,
                                                int64_t idle_time, bool must_poll)
{
    return must_poll ? (int64_t)tern_min(tern_max(idle_time / 2, TERN_FIRST_LOOK), timer->tick)
                     : (int64_t)tern_max(tern_min(idle_time, TERN_LONGEST_TICK), timer->tick);
}
