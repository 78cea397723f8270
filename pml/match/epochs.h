/* The epoch tells a communicator from the earlier ones that had its id.
 *
 * Every member has taken part in every earlier communicator with the same id and members, so all
 * count them alike without a word being sent. That holds only if no two groups are taken for one,
 * so they are told apart by 111 bits. */
#pragma once

#include "util/digest.h"
#include "util/table.h"

/* All zeros is an empty one. */
typedef struct tern_epochs {
    tern_table_t counts;
} tern_epochs_t;

uint16_t tern_epochs_next(tern_epochs_t *epochs, tern_digest_t members, uint32_t id);

static inline void tern_epochs_destruct(tern_epochs_t *epochs)
{
    tern_table_destruct(&epochs->counts);
}
