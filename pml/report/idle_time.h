/* Measures for how long this rank has polled with no progress. */
#pragma once

#include "pml/engine/worker.h"
#include "util/clock.h"

/* A rank that has not looked for so long was computing. */
#define TERN_ABSENCE TERN_SECOND

typedef struct tern_idle_time {
    int64_t nanoseconds;
    int64_t message_progress, poll_progress; /* as they were at the last look */
    /* A stall query's own packets show in the polls, but are no progress. Some come before the
     * query, to connect, so the idle time that mere polling has ended is kept for a moment. */
    int64_t last_query, ended, ended_at;
} tern_idle_time_t;

/* Tells whether a message has moved since the last look. */
static inline bool tern_idle_time_is_over(const tern_idle_time_t *idle)
{
    return tern_progress_watch(&tern_engine.message_progress) != idle->message_progress;
}

/* `gap` has passed since the last look. Returns whether the rank has made progress in it. */
static inline bool tern_idle_time_update(tern_idle_time_t *idle, int64_t time, int64_t gap)
{
    int64_t messages = tern_progress_watch(&tern_engine.message_progress);
    int64_t polls = tern_progress_watch(&tern_engine.poll_progress);
    /* To wait in MPI_Init for a rank that is slow to start is no stall. */
    bool has_moved = messages != idle->message_progress || tern_host_is_starting();
    bool was_active = polls != idle->poll_progress && time - idle->last_query > TERN_ABSENCE;
    idle->message_progress = messages;
    idle->poll_progress = polls;
    if (has_moved || time - idle->ended_at > TERN_ABSENCE)
        idle->ended = 0;
    if (!has_moved && !was_active) {
        idle->nanoseconds += (int64_t)tern_min(gap, TERN_ABSENCE);
        return false;
    }
    if (!has_moved && idle->nanoseconds > idle->ended) {
        idle->ended = idle->nanoseconds;
        idle->ended_at = time;
    }
    idle->nanoseconds = 0;
    return true;
}
