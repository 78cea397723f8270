/* The messages of one sender that arrived before their turn. All zeros is an empty list.
 *
 * Consecutive sequence numbers form a range, and the ranges stand in order in a search tree. The
 * numbers wrap; those in one list lie within 2^31 of each other. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "util/fifo.h"

typedef struct tern_cant_match {
    void *ranges;
} tern_cant_match_t;

/* Returns false if the list already has this number. */
bool tern_cant_match_add(tern_cant_match_t *list, uint32_t sequence, tern_fifo_item_t *item);

/* Removes the range that begins at `*next`, and moves `*next` past it. Returns its items in order:
 * none if there is no such range. */
tern_fifo_t tern_cant_match_take(tern_cant_match_t *list, uint32_t *next);

/* Empties the list and returns all its items. */
tern_fifo_t tern_cant_match_take_all(tern_cant_match_t *list);

/* Visits the ranges in order. */
void tern_cant_match_visit(const tern_cant_match_t *list,
                           void (*visit)(uint32_t first, uint32_t last, void *data), void *data);
