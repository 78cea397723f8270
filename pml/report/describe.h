/* Finds out what this rank waits for. */
#pragma once

#include "pml/report/awaited.h"

/* Fills in what is awaited, the locks and the lines. The caller holds no lock. The waiter is null
 * where the host polls for a call that tern does not see. */
void tern_rank_state_describe(tern_rank_state_t *rank_state, const tern_waiter_t *waiter);

/* Of several windows, the one with the later kind is taken to be the one that holds the rank up. */
typedef enum {
    TERN_WINDOW_IDLE,
    TERN_WINDOW_EXPOSED,
    TERN_WINDOW_UNPOSTED,
    TERN_WINDOW_ACCESSING,
    TERN_WINDOW_LOCKING
} tern_window_wait_t;

/* The targets are ranks of the window. */
typedef struct tern_window_state {
    tern_window_wait_t wait;
    int target;
    size_t lock_count;
    tern_window_lock_t locks[TERN_MOST_LOCKS];
} tern_window_state_t;

/* osc/tern sets this. The state is zeroed before the call. */
extern void (*tern_describe_window)(const ompi_win_t *win, tern_window_state_t *state);
