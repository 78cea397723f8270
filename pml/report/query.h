/* A rank that reports a hang asks the others what they wait for. One thread at a time calls these.
 */
#pragma once

#include "pml/report/rank_state.h"

/* The ranks of such a block share one report. A larger one would need too many connections. */
enum { TERN_QUERY_BLOCK = 512 };

/* It asks the whole block, or only those that are waited for. A rank counts as stalled after
 * `threshold` nanoseconds. */
void tern_query_begin(const tern_rank_state_t *own, bool of_block, int64_t threshold);
void tern_query_take(const tern_query_header_t *answer);

/* All have answered, or the rest will not. */
bool tern_query_is_over(void);

/* Writes the findings, unless the stream is null. */
void tern_query_end(FILE *stream);

void tern_query_reply(const tern_query_header_t *question, const tern_rank_state_t *own);
