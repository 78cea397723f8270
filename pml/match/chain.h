/* Envelopes, and the first-in-first-out buckets in which both matching queues keep them. */
#pragma once

#include "util/table.h"

/* Other negative tags are Open MPI's own, and TERN_ANY_TAG does not match them. */
enum { TERN_ANY_SOURCE = -1, TERN_ANY_TAG = -1 };

typedef struct tern_envelope {
    int32_t source;
    int32_t tag;
} tern_envelope_t;

typedef enum {
    TERN_PATTERN_EXACT,
    TERN_PATTERN_ANY_SOURCE,
    TERN_PATTERN_ANY_TAG,
    TERN_PATTERN_ANY,
    TERN_PATTERNS
} tern_pattern_t;

/* A queue looks through so many entries before it turns to hashing. */
enum { TERN_WALK_LIMIT = 8 };

/* They are joined in a register. A load of both halves from two fresh stores would have to wait
 * until all earlier stores are in the cache. */
TERN_INLINE tern_envelope_t tern_envelope_of(int32_t source, int32_t tag)
{
    union {
        tern_envelope_t envelope;
        uint64_t word;
    } both = {{source, tag}};
    __asm__("" : "+r"(both.word));
    return both.envelope;
}

TERN_INLINE tern_pattern_t tern_pattern_of(tern_envelope_t wanted)
{
    return (wanted.source == TERN_ANY_SOURCE) | (wanted.tag == TERN_ANY_TAG) << 1;
}

TERN_INLINE bool tern_pattern_admits(tern_pattern_t pattern, tern_envelope_t message)
{
    return message.tag >= 0 || !(pattern & TERN_PATTERN_ANY_TAG);
}

TERN_INLINE bool tern_envelope_matches(tern_envelope_t wanted, tern_envelope_t message)
{
    return (wanted.tag == message.tag || (wanted.tag == TERN_ANY_TAG && message.tag >= 0)) &&
           (wanted.source == message.source || wanted.source == TERN_ANY_SOURCE);
}

/* Returns the key of the receives with this pattern that would match the envelope. */
TERN_INLINE uint64_t tern_key_of(tern_envelope_t envelope, tern_pattern_t pattern)
{
    uint32_t source = pattern & TERN_PATTERN_ANY_SOURCE ? TERN_ANY_SOURCE : envelope.source;
    uint32_t tag = pattern & TERN_PATTERN_ANY_TAG ? TERN_ANY_TAG : envelope.tag;
    return (uint64_t)source << 32 | tag;
}

/* A chain is a circle of links, known by its oldest. It is held as a void pointer, so that it can
 * be a table's value. */
typedef struct tern_link {
    struct tern_link *next;
    struct tern_link *previous;
} tern_link_t;

TERN_INLINE void tern_chain_append(void **chain, tern_link_t *link)
{
    tern_link_t *oldest = *chain;
    if (!oldest) {
        *chain = link->next = link->previous = link;
        return;
    }
    link->next = oldest;
    link->previous = oldest->previous;
    oldest->previous->next = link;
    oldest->previous = link;
}

TERN_INLINE void tern_chain_remove(void **chain, tern_link_t *link)
{
    if (link->next == link) {
        *chain = NULL;
        return;
    }
    link->previous->next = link->next;
    link->next->previous = link->previous;
    if (*chain == link)
        *chain = link->next;
}

/* Returns null after the newest. */
TERN_INLINE tern_link_t *tern_chain_next(const void *chain, const tern_link_t *link)
{
    return link->next == chain ? NULL : link->next;
}

TERN_INLINE void tern_bucket_append(tern_table_t *buckets, uint64_t key, tern_link_t *link)
{
    tern_chain_append(&tern_table_claim(buckets, key)->value, link);
}

TERN_INLINE void tern_bucket_remove(tern_table_t *buckets, tern_slot_t *bucket, tern_link_t *link)
{
    tern_chain_remove(&bucket->value, link);
    if (!bucket->value)
        tern_table_remove(buckets, bucket);
}
