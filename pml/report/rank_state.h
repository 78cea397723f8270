/* What a rank answers when it is asked about a hang. Plain C. docs/protocol.md has its layout. */
#pragma once

#include "pml/report/frames.h"

enum {
    TERN_NOBODY = -1,
    TERN_MOST_LINES = 24,
    TERN_LINE_SIZE = 320,
    TERN_NAME_SIZE = 96,
    TERN_MOST_LOCKS = 16,
    /* The ranks of such a block share one report. A larger one would need too many connections. */
    TERN_QUERY_BLOCK = 512,
};

typedef enum {
    TERN_SILENT,
    TERN_MOVING,
    TERN_STALLED,
    TERN_OUTSIDE,
    TERN_FINALIZING,
    TERN_STATUSES
} tern_rank_status_t;

typedef struct tern_window_lock {
    uint64_t window; /* the same on all of its ranks, and zero for none */
    int32_t target;  /* in the job */
    uint32_t is_granted;
} tern_window_lock_t;

typedef struct tern_rank_state {
    int32_t rank, awaited; /* in the job */
    uint32_t status;
    int32_t process;
    int64_t idle_time;
    uint64_t line_count;
    char host[TERN_NAME_SIZE];
    char window[TERN_NAME_SIZE]; /* of the wanted lock */
    tern_window_lock_t wanted_lock, locks[TERN_MOST_LOCKS];
    /* This names the communicator of a blocking collective, and is zero outside of one. A rank that
     * would take any member's message there has a bit for each member in its block. */
    uint64_t collective;
    uint8_t members[TERN_QUERY_BLOCK / 8];
    /* It goes on from "waits for", if the awaited rank has sent a near match. */
    char mismatch[TERN_LINE_SIZE];
    char lines[TERN_MOST_LINES][TERN_LINE_SIZE]; /* the first goes on from "Rank N" */
    tern_stack_t stack;
} tern_rank_state_t;

_Static_assert(sizeof(tern_rank_state_t) == 13224, "wire format");
