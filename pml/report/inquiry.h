/* A rank that reports a hang asks the others what they wait for. One thread at a time calls these.
 */
#pragma once

#include "pml/report/situation.h"

/* The ranks of such a block share one report. A larger one would need too many connections. */
enum { TERN_INQUIRY_BLOCK = 512 };

/* It asks the whole block, or only those that are waited for. A rank counts as stalled after
 * `threshold` nanoseconds. */
void tern_inquiry_begin(const tern_situation_t *own, bool of_block, int64_t threshold);
void tern_inquiry_take(const tern_inquiry_header_t *answer);

/* All have answered, or the rest will not. */
bool tern_inquiry_is_over(void);

/* Writes the findings, unless the stream is null. */
void tern_inquiry_end(FILE *stream);

void tern_inquiry_answer(const tern_inquiry_header_t *question, const tern_situation_t *own);
