/* The hang report, made from the answers of many ranks. Plain C. */
#pragma once

#include "pml/report/rank_state.h"

enum { TERN_MOST_SOURCES = 2 * TERN_MOST_FRAMES, TERN_MOST_FINDINGS = 6 };

typedef struct tern_hang_rank {
    const tern_rank_state_t *state;
    struct tern_hang_rank *awaited; /* or null */
    /* This is where its waiting leads: to a rank that awaits none, or to the lowest of a cycle. */
    struct tern_hang_rank *root;
    size_t depth;
    const tern_source_t *sources[TERN_MOST_SOURCES]; /* with inlined functions */
} tern_hang_rank_t;

typedef struct tern_finding {
    const char *kind;
    char *text;
    size_t suspect_count;
    int32_t *suspects;
} tern_finding_t;

typedef struct tern_hang {
    size_t count;
    tern_hang_rank_t *ranks;
    size_t finding_count, omitted_findings;
    tern_finding_t findings[TERN_MOST_FINDINGS];
    bool is_certain; /* the waiting does not lead only to ranks that get on */
    tern_symbols_t symbols;
} tern_hang_t;

/* These are in conclusion.c. The states are in order of rank, and outlive the report. */
void tern_hang_construct(tern_hang_t *hang, const tern_rank_state_t *const *states, size_t count);
void tern_hang_destruct(tern_hang_t *hang);

/* The conclusion comes first, then the line about the occasion, and then the ranks. */
void tern_hang_write(FILE *stream, const tern_hang_t *hang, const char *occasion);

/* Adds members to the open object. */
void tern_hang_write_json(tern_json_t *json, const tern_hang_t *hang);

/* Writes the ranks as tern_write_ranks does. */
void tern_hang_write_ranks(FILE *stream, const tern_hang_rank_t *const *ranks, size_t count);

static inline const tern_source_t *tern_innermost_source(const tern_hang_rank_t *rank)
{
    return rank->depth ? rank->sources[0] : NULL;
}

/* Tells whether they are in the same state and call, as far as so many frames show. */
bool tern_hang_ranks_are_alike(const tern_hang_rank_t *a, const tern_hang_rank_t *b, size_t depth);
