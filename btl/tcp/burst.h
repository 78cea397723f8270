/* Decides which packets wait for those that follow them. It is plain C, and reads no clock.
 *
 * A write costs microseconds whatever its length, so a burst is cheapest in one. But nobody says
 * where a burst ends. So a packet is held only if the peer's recent bursts were longer than the
 * present one is yet, and holding pauses whenever it has kept a packet waiting. */
#pragma once

#include <stdatomic.h>

#include "util/base.h"

enum {
    /* These are in nanoseconds. */
    TERN_TCP_LONGEST_GAP = 5000,    /* between two sends of a burst: about what a write costs */
    TERN_TCP_LATE_AFTER = 20000,    /* from the last send of a burst until it is written */
    TERN_TCP_LONGEST_HOLD = 500000, /* if the application makes no further call */

    TERN_TCP_PAUSE_FACTOR = 100, /* so lateness takes at most 1% of the time */
    TERN_TCP_STREAM_FROM = 8,    /* packets, after which a burst is expected to go on */
    TERN_TCP_REMEMBERED = 4,     /* bursts */
};

/* A process's bursts. Threads may race on them, which only spoils a guess. */
typedef struct tern_tcp_bursts {
    _Atomic uint64_t number; /* of the present one */
    _Atomic int64_t last_send, paused_until;
} tern_tcp_bursts_t;

/* One peer's part in them. */
typedef struct tern_tcp_burst {
    uint64_t number;
    uint32_t length;
    uint32_t earlier[TERN_TCP_REMEMBERED];
} tern_tcp_burst_t;

static inline uint64_t tern_tcp_burst_number(const tern_tcp_bursts_t *bursts)
{
    return atomic_load_explicit(&bursts->number, memory_order_relaxed);
}

/* A poll ends a burst, as do a wait, a test and a gap. */
static inline void tern_tcp_burst_end(tern_tcp_bursts_t *bursts)
{
    atomic_store_explicit(&bursts->number, tern_tcp_burst_number(bursts) + 1, memory_order_relaxed);
}

/* It gets the time at the end of each send, so that a write does not count as a gap. */
static inline void tern_tcp_burst_note_send(tern_tcp_bursts_t *bursts, int64_t time)
{
    atomic_store_explicit(&bursts->last_send, time, memory_order_relaxed);
}

static inline int64_t tern_tcp_burst_gap(const tern_tcp_bursts_t *bursts, int64_t time)
{
    return time - atomic_load_explicit(&bursts->last_send, memory_order_relaxed);
}

static inline size_t tern_tcp_burst_longest(const tern_tcp_burst_t *burst)
{
    size_t longest = 0;
    for (size_t i = 0; i < TERN_TCP_REMEMBERED; i++)
        longest = tern_max(longest, burst->earlier[i]);
    return longest;
}

/* Counts a packet and returns true if it is the first since a poll, to a peer that has lately had
 * only such. That needs no clock. */
static inline bool tern_tcp_burst_is_lone(const tern_tcp_bursts_t *bursts, tern_tcp_burst_t *burst)
{
    if (burst->number == tern_tcp_burst_number(bursts) || burst->length != 1 ||
        tern_tcp_burst_longest(burst) > 1)
        return false;
    burst->number = tern_tcp_burst_number(bursts);
    return true;
}

/* Counts a packet, and tells whether more are expected behind it. */
static inline bool tern_tcp_burst_goes_on(tern_tcp_bursts_t *bursts, tern_tcp_burst_t *burst,
                                          int64_t time)
{
    if (tern_tcp_burst_gap(bursts, time) > TERN_TCP_LONGEST_GAP)
        tern_tcp_burst_end(bursts);
    if (burst->number != tern_tcp_burst_number(bursts)) {
        for (size_t i = TERN_TCP_REMEMBERED - 1; i > 0; i--)
            burst->earlier[i] = burst->earlier[i - 1];
        burst->earlier[0] = burst->length;
        burst->length = 0;
        burst->number = tern_tcp_burst_number(bursts);
    }
    size_t length = ++burst->length, expected = tern_tcp_burst_longest(burst);
    return time >= atomic_load_explicit(&bursts->paused_until, memory_order_relaxed) &&
           (length < expected || length > tern_max(expected, TERN_TCP_STREAM_FROM));
}

/* It is told when held packets are written, with the gap since the last send. */
static inline void tern_tcp_burst_judge(tern_tcp_bursts_t *bursts, int64_t time, int64_t gap)
{
    if (gap > TERN_TCP_LATE_AFTER)
        atomic_store_explicit(&bursts->paused_until,
                              time + TERN_TCP_PAUSE_FACTOR *
                                         (int64_t)tern_min(gap, TERN_TCP_LONGEST_HOLD),
                              memory_order_relaxed);
}
