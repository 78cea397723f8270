/* Epochs: the calls that open and close them, and that complete the accesses within. */
#pragma once

#include "osc/operation.h"

void tern_osc_sync_install(ompi_osc_base_module_t *module);

/* MPI_Win_lock_all and MPI_Win_start leave it to the first access to wait for its target. Returns
 * false if no epoch admits an access to this one. */
bool tern_osc_open_slowly(tern_osc_window_t *window, tern_osc_target_t *target);

static inline bool tern_osc_open(tern_osc_window_t *window, tern_osc_target_t *target)
{
    return atomic_load_explicit(&target->gate, memory_order_acquire) == TERN_OSC_OPEN ||
           window->epoch == TERN_OSC_FENCE_EPOCH || tern_osc_open_slowly(window, target);
}

static inline bool tern_osc_is_passive(const tern_osc_window_t *window)
{
    return window->epoch >= TERN_OSC_LOCK_EPOCH;
}

/* Completes this rank's accesses, and returns when all ranks have done so. */
int tern_osc_complete_all_ranks(tern_osc_window_t *window);
