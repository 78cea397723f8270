/* Messages that no receive has matched yet. All zeros is an empty queue.
 *
 * They stand in order of arrival, in one lane for the application's tags and one for Open MPI's. A
 * search that does not end near the head of its lane builds an index for its pattern, which is kept
 * until the lane is empty. So a message enters each index at most once. */
#pragma once

#include "pml/match/chain.h"

typedef struct tern_unexpected_entry {
    tern_envelope_t envelope;
    tern_link_t links[TERN_PATTERNS]; /* that of TERN_PATTERN_ANY is the order of arrival */
} tern_unexpected_entry_t;

typedef struct tern_lane {
    void *arrivals;
    unsigned indexed; /* a bit for each pattern */
} tern_lane_t;

typedef struct tern_unexpected {
    tern_lane_t lanes[2];
    tern_table_t buckets;
} tern_unexpected_t;

tern_unexpected_entry_t *tern_unexpected_search(tern_unexpected_t *queue, tern_envelope_t wanted);
void tern_unexpected_index(tern_unexpected_t *queue, tern_unexpected_entry_t *entry);
void tern_unexpected_unindex(tern_unexpected_t *queue, tern_unexpected_entry_t *entry);

/* Returns some entry, or null if the queue is empty. */
tern_unexpected_entry_t *tern_unexpected_any(const tern_unexpected_t *queue);

/* Visits each lane in order of arrival. */
void tern_unexpected_visit(const tern_unexpected_t *queue,
                           void (*visit)(const tern_unexpected_entry_t *, void *), void *data);

void tern_unexpected_destruct(tern_unexpected_t *queue);

TERN_INLINE tern_lane_t *tern_lane_of(tern_unexpected_t *queue, tern_envelope_t envelope)
{
    return &queue->lanes[envelope.tag < TERN_ANY_TAG];
}

TERN_INLINE tern_unexpected_entry_t *tern_unexpected_entry_of(tern_link_t *link,
                                                              tern_pattern_t pattern)
{
    return TERN_CONTAINER_OF(link - pattern, tern_unexpected_entry_t, links);
}

/* Returns the oldest in the lane for Open MPI's tags or the application's, or null. */
static inline tern_unexpected_entry_t *tern_unexpected_oldest(const tern_unexpected_t *queue,
                                                              bool is_internal)
{
    tern_link_t *link = queue->lanes[is_internal].arrivals;
    return link ? tern_unexpected_entry_of(link, TERN_PATTERN_ANY) : NULL;
}

TERN_INLINE void tern_unexpected_add(tern_unexpected_t *queue, tern_unexpected_entry_t *entry)
{
    tern_lane_t *lane = tern_lane_of(queue, entry->envelope);
    tern_chain_append(&lane->arrivals, &entry->links[TERN_PATTERN_ANY]);
    if (lane->indexed)
        tern_unexpected_index(queue, entry);
}

TERN_INLINE bool tern_unexpected_may_match(tern_unexpected_t *queue, tern_envelope_t wanted)
{
    return tern_lane_of(queue, wanted)->arrivals;
}

/* Returns the oldest message that matches, or null. It stays in the queue. */
TERN_INLINE tern_unexpected_entry_t *tern_unexpected_find(tern_unexpected_t *queue,
                                                          tern_envelope_t wanted)
{
    return tern_unexpected_may_match(queue, wanted) ? tern_unexpected_search(queue, wanted) : NULL;
}

TERN_INLINE void tern_unexpected_remove(tern_unexpected_t *queue, tern_unexpected_entry_t *entry)
{
    tern_lane_t *lane = tern_lane_of(queue, entry->envelope);
    tern_chain_remove(&lane->arrivals, &entry->links[TERN_PATTERN_ANY]);
    if (lane->indexed)
        tern_unexpected_unindex(queue, entry);
}

TERN_INLINE void tern_unexpected_trim(tern_unexpected_t *queue, tern_lane_t *lane)
{
    if (lane->arrivals)
        return;
    lane->indexed = 0;
    tern_table_trim(&queue->buckets);
}

/* Finds and removes, with one look into the index if the lane has only this pattern's. The caller
 * has asked tern_unexpected_may_match. */
TERN_INLINE tern_unexpected_entry_t *tern_unexpected_take(tern_unexpected_t *queue,
                                                          tern_envelope_t wanted)
{
    tern_lane_t *lane = tern_lane_of(queue, wanted);
    tern_pattern_t pattern = tern_pattern_of(wanted);
    if (lane->indexed != 1U << pattern) {
        tern_unexpected_entry_t *entry = tern_unexpected_search(queue, wanted);
        if (entry)
            tern_unexpected_remove(queue, entry);
        return entry;
    }
    tern_slot_t *bucket = tern_table_probe(&queue->buckets, tern_key_of(wanted, pattern));
    if (!bucket->value)
        return NULL;
    tern_unexpected_entry_t *entry = tern_unexpected_entry_of(bucket->value, pattern);
    tern_bucket_remove(&queue->buckets, bucket, bucket->value);
    tern_chain_remove(&lane->arrivals, &entry->links[TERN_PATTERN_ANY]);
    tern_unexpected_trim(queue, lane);
    return entry;
}
