/* A rank that reports a hang asks the others what they wait for. One thread at a time calls these.
 */
#pragma once

#include "pml/core/wire.h"
#include "pml/report/record.h"

typedef struct tern_reply {
    tern_rank_state_t state;
    tern_rank_record_t record; /* zeros unless the question has an end */
} tern_reply_t;

/* Sends the question to this rank's block, and later to the ranks that those wait for. It takes
 * over `own`. A rank that has not answered within `patience` nanoseconds counts as silent. */
void tern_query_begin(tern_query_header_t question, tern_reply_t *own, int64_t patience);
void tern_query_take(const tern_query_header_t *piece);

/* All have answered, or the rest will not. */
bool tern_query_is_over(void);

/* Returns the replies in order of rank, in an array for the caller to free. They last until
 * tern_query_end. */
tern_reply_t **tern_query_replies(size_t *count);
void tern_query_end(void);

/* Tells a rank that the job is about to be ended. */
void tern_query_announce_end(int32_t rank);

void tern_query_reply(const tern_query_header_t *question, const tern_reply_t *own);
