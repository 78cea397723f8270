/* When a receiver lets a sender go on, although messages that it has not received take memory.
 *
 * Within the budget it always does. Above it, the application may be a slow receiver, whose senders
 * should wait, or may want something that stands behind the flood. What tells the two apart is
 * whether it takes any of that sender's messages while it polls. Other traffic says nothing. */
#pragma once

#include "util/base.h"

/* Times are in nanoseconds. */
enum {
    TERN_LONGEST_POLL = 1000000, /* of a longer gap between two polls, the rest was computing */
    TERN_LEAST_TIMEOUT = 20000000,
    TERN_QUEUED_TIMEOUT = 1000000000, /* while the messages ahead of the sender's are being taken */
    /* The timeout grows with the bytes in use, so that a long wait has a bounded effect. */
    TERN_TIMEOUT_PER_BYTE = 2,
    TERN_LONG_TIMEOUT_PER_BYTE = 128,
    TERN_KEEP_FACTOR = 100, /* a raised limit lasts so many times its timeout */
};

typedef struct tern_limit {
    size_t bytes; /* zero unless it has been raised */
    int64_t raised_at;
} tern_limit_t;

/* A receiver has one. Set `bytes`, and leave the rest zero. */
typedef struct tern_budget {
    size_t bytes;
    tern_limit_t for_short, for_long;
    int64_t last_poll, polled; /* the latter counts only time spent polling */
    _Atomic int64_t raises;    /* any thread may read it */
} tern_budget_t;

/* This is what a receiver knows of one sender's unexpected messages. All zeros is a new one. */
typedef struct tern_backlog {
    uint64_t kept, taken;
    uint64_t kept_at_request;
    uint64_t awaited_at; /* one more than `taken` when the sender was last found to be waited for */
} tern_backlog_t;

static inline uint64_t tern_backlog_length(const tern_backlog_t *backlog)
{
    return backlog->kept - backlog->taken;
}

/* This is the history of a request that has not been granted yet. All zeros is a new one. */
typedef struct tern_delay {
    bool has_begun;
    uint64_t taken, head;
    int64_t taken_at, head_moved_at;
} tern_delay_t;

/* This is what the receiver sees at one poll. */
typedef struct tern_poll_sample {
    int64_t time;
    size_t used;   /* bytes, by all senders */
    uint64_t head; /* identifies the oldest message of the queue that the sender's have joined */
    bool is_away;  /* the poll is not the application's, which may only be slow to receive */
} tern_poll_sample_t;

typedef struct tern_credit_answer {
    bool is_granted;
    bool is_over_budget; /* the sender is to send only the envelopes of its long messages */
    bool widens_window;
} tern_credit_answer_t;

/* The caller repeats each of these two at every poll until the request is granted. */

/* Answers a request for the next window. */
tern_credit_answer_t tern_budget_grant_window(tern_budget_t *budget, tern_backlog_t *backlog,
                                              tern_delay_t *delay, tern_poll_sample_t sample);

/* Answers a request to buffer a long message. A correct program never needs that, so the limit
 * rises slowly unless the two ranks are known to be blocked by each other. */
bool tern_budget_grant_buffer(tern_budget_t *budget, const tern_backlog_t *backlog,
                              tern_delay_t *delay, tern_poll_sample_t sample, bool is_deadlock);
