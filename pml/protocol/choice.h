/* Chooses among copy, get and split for a peer on the same node.
 *
 * No threshold is right. Two overlapped copies win where the data has just been written, or where
 * the kernel is slow to pin pages. One copy wins when the lines are clean, or when both sides are
 * busy. So the sender has a tuner for each class of sizes, with and without receives under way.
 *
 * What is measured is each side's time in moving the bytes, and not the time that passes, which is
 * mostly that of a late partner or of other messages. The receiver reports its part in a packet. */
#pragma once

#include "pml/engine/completion.h"
#include "util/clock.h"

/* These are the tuners' variants. A medium message has the first two. */
typedef enum { TERN_BY_COPY, TERN_BY_GET, TERN_BY_SPLIT } tern_protocol_variant_t;

/* A receive of more bytes counts as long. */
enum { TERN_LONG_RECEIVE_ABOVE = 4096 };

static inline uint16_t tern_flag_of(tern_protocol_variant_t variant)
{
    return TERN_FLAG_WANTS_COPY << variant;
}

/* Notes a receive that the application has started, and will wait for later. */
TERN_INLINE void tern_choice_note_receive(const tern_request_t *receive)
{
    tern_count_set(&receive->worker->last_receive_size, (int64_t)receive->buffer.size);
}

typedef struct tern_protocol_choice {
    tern_protocol_variant_t variant;
    bool leads;
    uint32_t number; /* these two are set if the message is timed */
    tern_count_t *stopwatch;
} tern_protocol_choice_t;

/* The send is contiguous and has more than `tuned_above` bytes, and the peer could get it. */
tern_protocol_choice_t tern_choose_protocol(const tern_request_t *send, tern_peer_t *peer);

/* Makes the choice for such a send if it is an untimed copy. Otherwise it returns false. */
bool tern_choose_plain_copy(tern_context_t *context, tern_peer_t *peer, size_t size);

/* Takes note of a message whose flags have TERN_FLAG_LEADS. */
void tern_choice_note_lead(tern_peer_t *peer, size_t size, uint16_t flags);

/* Sends the time of a timed receive that has all its bytes. It is not for a handler. */
void tern_timing_report(const tern_request_t *receive);

/* The receive has not gone as its sender chose, so its time would mislead. */
static inline void tern_timing_discard(tern_request_t *receive)
{
    tern_count_set(&receive->transfer.nanoseconds, INT64_MIN / 2);
}

/* These two go around the moving of a transfer's bytes. */
TERN_INLINE int64_t tern_stopwatch_start(const tern_request_t *request)
{
    return TERN_UNLIKELY(request && request->transfer.stopwatch) ? tern_now() : 0;
}

TERN_INLINE void tern_stopwatch_stop(const tern_request_t *request, int64_t start)
{
    if (TERN_UNLIKELY(start))
        tern_count_add(request->transfer.stopwatch, tern_now() - start);
}
