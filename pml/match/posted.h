/* Posted receives. All zeros is an empty queue.
 *
 * They stand in one list for as long as arrivals find their match near its head. Otherwise they all
 * move into buckets by pattern and key, where an arrival compares the heads of at most four, and
 * stay there until the queue is empty again. */
#pragma once

#include "pml/match/chain.h"

/* This limits the list, and so what one call has to move into buckets. */
enum { TERN_POSTED_LIST_LIMIT = 128 };

typedef struct tern_posted_entry {
    tern_link_t link; /* `next` is null while it is in no queue */
    tern_envelope_t wanted;
    uint64_t order;
} tern_posted_entry_t;

typedef struct tern_posted {
    void *list;
    size_t listed;
    tern_table_t buckets;
    size_t bucketed[TERN_PATTERNS];
    uint64_t next_order;
} tern_posted_t;

void tern_posted_add_to_buckets(tern_posted_t *queue, tern_posted_entry_t *entry);
tern_posted_entry_t *tern_posted_search(tern_posted_t *queue, tern_envelope_t message);

/* Returns false if the entry has already left the queue. */
bool tern_posted_remove(tern_posted_t *queue, tern_posted_entry_t *entry);

/* Visits the entries in no particular order. */
void tern_posted_visit(const tern_posted_t *queue,
                       void (*visit)(const tern_posted_entry_t *, void *), void *data);

void tern_posted_destruct(tern_posted_t *queue);

TERN_INLINE bool tern_posted_is_empty(const tern_posted_t *queue)
{
    return !queue->list && !queue->buckets.count;
}

TERN_INLINE void tern_posted_add(tern_posted_t *queue, tern_posted_entry_t *entry)
{
    if (queue->buckets.count || queue->listed == TERN_POSTED_LIST_LIMIT) {
        tern_posted_add_to_buckets(queue, entry);
        return;
    }
    tern_chain_append(&queue->list, &entry->link);
    queue->listed++;
}

TERN_INLINE tern_posted_entry_t *tern_posted_unlist(tern_posted_t *queue,
                                                    tern_posted_entry_t *entry)
{
    tern_chain_remove(&queue->list, &entry->link);
    queue->listed--;
    entry->link.next = NULL;
    return entry;
}

/* Looks at the head of the list alone, so null does not mean that nothing matches. */
TERN_INLINE tern_posted_entry_t *tern_posted_take_head(tern_posted_t *queue,
                                                       tern_envelope_t message)
{
    tern_posted_entry_t *oldest = queue->list;
    tern_step();
    return TERN_LIKELY(oldest && tern_envelope_matches(oldest->wanted, message))
               ? tern_posted_unlist(queue, oldest)
               : NULL;
}

/* It goes on where the head has not matched. */
TERN_INLINE tern_posted_entry_t *tern_posted_take_further_on(tern_posted_t *queue,
                                                             tern_envelope_t message)
{
    return tern_posted_is_empty(queue) ? NULL : tern_posted_search(queue, message);
}

/* Removes and returns the oldest receive that matches, or null. */
TERN_INLINE tern_posted_entry_t *tern_posted_take(tern_posted_t *queue, tern_envelope_t message)
{
    tern_posted_entry_t *taken = tern_posted_take_head(queue, message);
    return taken ? taken : tern_posted_take_further_on(queue, message);
}
