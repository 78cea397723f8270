/* Searches the unexpected messages, and builds their indexes. */
#include "pml/match/unexpected.h"

TERN_INLINE void index_by(tern_unexpected_t *queue, tern_unexpected_entry_t *entry,
                          tern_pattern_t pattern)
{
    tern_bucket_append(&queue->buckets, tern_key_of(entry->envelope, pattern),
                       &entry->links[pattern]);
}

void tern_unexpected_index(tern_unexpected_t *queue, tern_unexpected_entry_t *entry)
{
    for (unsigned rest = tern_lane_of(queue, entry->envelope)->indexed; rest; rest &= rest - 1)
        index_by(queue, entry, __builtin_ctz(rest));
}

void tern_unexpected_unindex(tern_unexpected_t *queue, tern_unexpected_entry_t *entry)
{
    tern_lane_t *lane = tern_lane_of(queue, entry->envelope);
    for (unsigned rest = lane->indexed; rest; rest &= rest - 1) {
        tern_pattern_t pattern = __builtin_ctz(rest);
        tern_slot_t *slot =
            tern_table_probe(&queue->buckets, tern_key_of(entry->envelope, pattern));
        tern_bucket_remove(&queue->buckets, slot, &entry->links[pattern]);
    }
    tern_unexpected_trim(queue, lane);
}

static void build_index(tern_unexpected_t *queue, tern_lane_t *lane, tern_pattern_t pattern)
{
    for (tern_link_t *link = lane->arrivals; link; link = tern_chain_next(lane->arrivals, link))
        index_by(queue, tern_unexpected_entry_of(link, TERN_PATTERN_ANY), pattern);
    lane->indexed |= 1U << pattern;
}

tern_unexpected_entry_t *tern_unexpected_search(tern_unexpected_t *queue, tern_envelope_t wanted)
{
    tern_lane_t *lane = tern_lane_of(queue, wanted);
    tern_pattern_t pattern = tern_pattern_of(wanted);
    if (!(lane->indexed & 1U << pattern)) {
        /* TERN_PATTERN_ANY always ends here, at the first entry. */
        tern_link_t *link = lane->arrivals;
        for (unsigned i = 0; i < TERN_WALK_LIMIT; i++) {
            tern_step();
            tern_unexpected_entry_t *entry = tern_unexpected_entry_of(link, TERN_PATTERN_ANY);
            if (tern_envelope_matches(wanted, entry->envelope))
                return entry;
            link = tern_chain_next(lane->arrivals, link);
            if (!link)
                return NULL;
        }
        build_index(queue, lane, pattern);
    }
    tern_link_t *oldest = tern_table_probe(&queue->buckets, tern_key_of(wanted, pattern))->value;
    return oldest ? tern_unexpected_entry_of(oldest, pattern) : NULL;
}

tern_unexpected_entry_t *tern_unexpected_any(const tern_unexpected_t *queue)
{
    return tern_unexpected_oldest(queue, !queue->lanes[0].arrivals);
}

void tern_unexpected_visit(const tern_unexpected_t *queue,
                           void (*visit)(const tern_unexpected_entry_t *, void *), void *data)
{
    for (size_t i = 0; i < TERN_COUNT_OF(queue->lanes); i++) {
        void *chain = queue->lanes[i].arrivals;
        for (tern_link_t *link = chain; link; link = tern_chain_next(chain, link))
            visit(tern_unexpected_entry_of(link, TERN_PATTERN_ANY), data);
    }
}

void tern_unexpected_destruct(tern_unexpected_t *queue)
{
    tern_table_destruct(&queue->buckets);
    *queue = (tern_unexpected_t){0};
}
