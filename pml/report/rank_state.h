/* What a rank waits for, in words. Plain C, except for the call that finds it out. */
#pragma once

#include <stdio.h>

#include "pml/core/wire.h"
#include "util/base.h"

enum { TERN_MOST_LINES = 24, TERN_NOBODY = -1 };

typedef enum { TERN_SILENT, TERN_MOVING, TERN_STALLED } tern_rank_status_t;

typedef struct tern_rank_state {
    int32_t rank, awaited; /* in the job */
    tern_rank_status_t state;
    size_t line_count;
    char lines[TERN_MOST_LINES][TERN_LINE_SIZE]; /* the first goes on from "Rank N" */
} tern_rank_state_t;

struct tern_waiter;

/* Describes this rank. The caller holds no lock. The waiter is null in a call that only polls. */
void tern_rank_state_describe(tern_rank_state_t *rank_state, const struct tern_waiter *waiter);

/* Names the cycles, and gives ranks that wait alike one entry. `all` is in order of rank. */
void tern_rank_states_write(FILE *stream, tern_rank_state_t *const *all, size_t count);

/* Replaces what a terminal would take for a command. */
static inline void tern_make_printable(char *text)
{
    for (; *text; text++)
        if ((unsigned char)*text < ' ' || *text == '\x7f')
            *text = '?';
}
