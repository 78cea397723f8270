/* Whether bulk data should go from cache to cache, or be streamed to memory.
 *
 * Between cores that share no cache, passing a line back and forth takes several times as
 * long as going through memory. A virtual machine hides which cores those are,
 * and moves them. So it is measured: in a probe the sender uses the other way for one packet, both
 * sides time that one and the next, and the receiver compares the sums. Its own times would not do,
 * since most of the difference is in the sender's stores. */
#pragma once

#include "util/base.h"

enum {
    TERN_STREAM_FROM = 1024, /* bytes; shorter packets have no part in any of this */
    TERN_PROBE_EVERY = 127,  /* packets; a prime, so as to meet every piece of a repeated message */
    TERN_PERCENT_TO_CHANGE = 90,
    TERN_PROBES_TO_CHANGE = 3,
};

/* This is the receiver's preference for one sender. All zeros prefers the caches. */
typedef struct tern_stream_tuner {
    bool prefers_streaming;
    uint8_t votes;     /* probes in a row that spoke against it */
    uint64_t costs[2]; /* cached and streamed; zero until the present probe has that one */
} tern_stream_tuner_t;

/* Takes the time that both sides spent on a packet. Returns whether the preference has changed. */
static inline bool tern_stream_tuner_record(tern_stream_tuner_t *tuner, bool streamed,
                                            uint64_t nanoseconds, size_t size)
{
    tuner->costs[streamed] = nanoseconds * TERN_MIB / size + 1;
    if (!tuner->costs[!streamed])
        return false;
    uint64_t present = tuner->costs[tuner->prefers_streaming];
    uint64_t other = tuner->costs[!tuner->prefers_streaming];
    tuner->costs[false] = tuner->costs[true] = 0;
    tuner->votes = 100 * other < TERN_PERCENT_TO_CHANGE * present ? tuner->votes + 1 : 0;
    if (tuner->votes < TERN_PROBES_TO_CHANGE)
        return false;
    tuner->votes = 0;
    tuner->prefers_streaming = !tuner->prefers_streaming;
    return true;
}
