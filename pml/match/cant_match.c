/* Keeps early messages as ranges of consecutive sequence numbers. */
#include "pml/match/cant_match.h"

#include <search.h>

#include "util/memory.h"

typedef struct range {
    uint32_t first, last;
    tern_fifo_t items;
} range_t;

/* Ranges that overlap compare as equal, so that one number finds the range that holds it. */
static int compare(const void *left, const void *right)
{
    const range_t *a = left, *b = right;
    return ((int32_t)(a->first - b->last) > 0) - ((int32_t)(a->last - b->first) < 0);
}

static range_t *holding(const tern_cant_match_t *list, uint32_t sequence)
{
    range_t **node = tfind(&(range_t){.first = sequence, .last = sequence}, &list->ranges, compare);
    return node ? *node : NULL;
}

static tern_fifo_t dissolve(tern_cant_match_t *list, range_t *range)
{
    tern_fifo_t items = range->items;
    tdelete(range, &list->ranges, compare);
    free(range);
    return items;
}

static void join(tern_fifo_t *front, tern_fifo_t back)
{
    tern_fifo_item_t *second = back.first->next;
    tern_fifo_push(front, back.first);
    back.first->next = second;
    front->last = back.last;
}

bool tern_cant_match_add(tern_cant_match_t *list, uint32_t sequence, tern_fifo_item_t *item)
{
    if (holding(list, sequence))
        return false;
    range_t *before = holding(list, sequence - 1), *after = holding(list, sequence + 1);
    if (before) {
        uint32_t last = after ? after->last : sequence;
        tern_fifo_push(&before->items, item);
        if (after)
            join(&before->items, dissolve(list, after));
        before->last = last;
    } else if (after) {
        tern_fifo_push_front(&after->items, item);
        after->first = sequence;
    } else {
        range_t *range = tern_calloc(1, sizeof *range);
        range->first = range->last = sequence;
        tern_fifo_push(&range->items, item);
        tern_allocated(tsearch(range, &list->ranges, compare), sizeof *range);
    }
    return true;
}

tern_fifo_t tern_cant_match_take(tern_cant_match_t *list, uint32_t *next)
{
    range_t *range = holding(list, *next);
    if (!range)
        return (tern_fifo_t){0};
    *next = range->last + 1;
    return dissolve(list, range);
}

tern_fifo_t tern_cant_match_take_all(tern_cant_match_t *list)
{
    tern_fifo_t all = {0};
    while (list->ranges)
        join(&all, dissolve(list, *(range_t **)list->ranges));
    return all;
}

/* twalk passes nothing on, and the C library of RHEL 8 has no twalk_r. */
static _Thread_local struct visitor {
    void (*visit)(uint32_t first, uint32_t last, void *data);
    void *data;
} visitor;

static void visit_node(const void *node, VISIT when, int depth)
{
    (void)depth;
    const range_t *range = *(range_t *const *)node;
    if (when == postorder || when == leaf)
        visitor.visit(range->first, range->last, visitor.data);
}

void tern_cant_match_visit(const tern_cant_match_t *list,
                           void (*visit)(uint32_t first, uint32_t last, void *data), void *data)
{
    visitor = (struct visitor){visit, data};
    twalk(list->ranges, visit_node);
}
