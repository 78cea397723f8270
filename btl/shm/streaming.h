/* Whether bulk data should go from cache to cache, or be streamed to memory.
 *
 * Between cores that share no cache, passing a line back and forth takes several times as
 * long as going through memory. A virtual machine hides which cores those are,
 * and moves them. So the receiver measures: now and then the sender uses the other way, and the
 * receiver compares that packet with the next. */
#pragma once

#include <string.h>

#include "common/base.h"

#ifdef __x86_64__
#include <emmintrin.h>
#define TERN_CAN_STREAM true
#else
#define TERN_CAN_STREAM false
#endif

enum {
    TERN_STREAM_FROM = 2048, /* bytes; shorter packets have no part in any of this */
    TERN_TRIAL_EVERY = 64,   /* packets */
    TERN_TRIALS_TO_CHANGE = 3,
};

/* `to` begins a cache line. */
static inline void tern_copy_streaming(char *to, const char *from, size_t size)
{
#ifdef __x86_64__
    size_t whole = size / TERN_CACHE_LINE * TERN_CACHE_LINE;
#pragma GCC unroll 4
    for (size_t at = 0; at < whole; at += sizeof(__m128i))
        _mm_stream_si128((__m128i *)(to + at), _mm_loadu_si128((const __m128i *)(from + at)));
    memcpy(to + whole, from + whole, size - whole);
    /* A release store does not order these. */
    _mm_sfence();
#else
    memcpy(to, from, size);
#endif
}

/* The receiver's opinion of one sender. All zeros prefers the caches. */
typedef struct tern_stream_judge {
    bool prefers_streaming;
    uint8_t doubts;      /* trials in a row that spoke against it */
    uint64_t trial_cost; /* zero unless a trial awaits its comparison */
} tern_stream_judge_t;

TERN_INLINE bool tern_judge_wants_time(const tern_stream_judge_t *judge, bool streamed)
{
    return judge->trial_cost || streamed != judge->prefers_streaming;
}

/* Returns whether the preference has changed. */
static inline bool tern_judge_record(tern_stream_judge_t *judge, bool streamed,
                                     uint64_t nanoseconds, size_t size)
{
    uint64_t cost = nanoseconds * TERN_MIB / size + 1, trial = judge->trial_cost;
    if (streamed != judge->prefers_streaming) {
        judge->trial_cost = cost;
        return false;
    }
    judge->trial_cost = 0;
    /* A draw goes to streaming, since the sender has to take each cached line back over the same
     * distance. In between the two marks, the preference stays. */
    uint64_t percent = streamed ? 100 * trial / cost : 100 * cost / trial;
    bool against = streamed ? percent < 75 : percent > 92;
    judge->doubts = against ? judge->doubts + 1 : 0;
    bool changes = judge->doubts == TERN_TRIALS_TO_CHANGE;
    if (changes)
        judge->doubts = 0;
    judge->prefers_streaming ^= changes;
    return changes;
}
