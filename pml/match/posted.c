/* Searches the posted receives beyond the first, and moves them into buckets. */
#include "pml/match/posted.h"

TERN_INLINE uint64_t key_of(const tern_posted_entry_t *entry)
{
    return tern_key_of(entry->wanted, TERN_PATTERN_EXACT);
}

TERN_INLINE void bucket(tern_posted_t *queue, tern_posted_entry_t *entry)
{
    entry->order = queue->next_order++;
    queue->bucketed[tern_pattern_of(entry->wanted)]++;
    tern_bucket_append(&queue->buckets, key_of(entry), &entry->link);
}

TERN_INLINE void unbucket(tern_posted_t *queue, tern_slot_t *slot, tern_posted_entry_t *entry)
{
    tern_bucket_remove(&queue->buckets, slot, &entry->link);
    tern_table_trim(&queue->buckets);
    queue->bucketed[tern_pattern_of(entry->wanted)]--;
    entry->link.next = NULL;
}

static void move_list_to_buckets(tern_posted_t *queue)
{
    tern_link_t *next = queue->list;
    for (; queue->listed; queue->listed--) {
        tern_posted_entry_t *entry = (tern_posted_entry_t *)next;
        next = next->next;
        bucket(queue, entry);
    }
    queue->list = NULL;
}

void tern_posted_add_to_buckets(tern_posted_t *queue, tern_posted_entry_t *entry)
{
    if (queue->list)
        move_list_to_buckets(queue);
    bucket(queue, entry);
}

static tern_posted_entry_t *take_from_buckets(tern_posted_t *queue, tern_envelope_t message)
{
    tern_slot_t *best_slot = NULL;
    tern_posted_entry_t *best = NULL;
    for (tern_pattern_t pattern = 0; pattern < TERN_PATTERNS; pattern++) {
        if (!queue->bucketed[pattern] || !tern_pattern_admits(pattern, message))
            continue;
        tern_slot_t *slot = tern_table_probe(&queue->buckets, tern_key_of(message, pattern));
        tern_posted_entry_t *head = slot->value;
        if (head && (!best || head->order < best->order)) {
            best = head;
            best_slot = slot;
        }
    }
    if (best)
        unbucket(queue, best_slot, best);
    return best;
}

tern_posted_entry_t *tern_posted_search(tern_posted_t *queue, tern_envelope_t message)
{
    if (queue->list) {
        tern_link_t *link = queue->list;
        for (size_t i = 0; i < tern_min(queue->listed, TERN_WALK_LIMIT); i++, link = link->next) {
            tern_step();
            tern_posted_entry_t *entry = (tern_posted_entry_t *)link;
            if (tern_envelope_matches(entry->wanted, message))
                return tern_posted_unlist(queue, entry);
        }
        if (queue->listed <= TERN_WALK_LIMIT)
            return NULL;
        move_list_to_buckets(queue);
    }
    return take_from_buckets(queue, message);
}

bool tern_posted_remove(tern_posted_t *queue, tern_posted_entry_t *entry)
{
    if (!entry->link.next)
        return false;
    if (queue->list)
        tern_posted_unlist(queue, entry);
    else
        unbucket(queue, tern_table_probe(&queue->buckets, key_of(entry)), entry);
    return true;
}

static void visit_chain(void *chain, void (*visit)(const tern_posted_entry_t *, void *), void *data)
{
    for (tern_link_t *link = chain; link; link = tern_chain_next(chain, link))
        visit((tern_posted_entry_t *)link, data);
}

void tern_posted_visit(const tern_posted_t *queue,
                       void (*visit)(const tern_posted_entry_t *, void *), void *data)
{
    visit_chain(queue->list, visit, data);
    for (size_t at = 0; at < queue->buckets.capacity; at++)
        visit_chain(queue->buckets.slots[at].value, visit, data);
}

void tern_posted_destruct(tern_posted_t *queue)
{
    tern_table_destruct(&queue->buckets);
    *queue = (tern_posted_t){0};
}
