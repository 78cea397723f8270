/* Takes and releases a target's locks, in whichever way the window has. The calls may wait,
 * so the window is not locked. */
#pragma once

#include "osc/operation.h"

void tern_osc_lock_target(tern_osc_window_t *window, tern_osc_target_t *target, int lock_type);

/* A lock that is taken by command only holds later commands up. This returns when it is held. */
void tern_osc_confirm_lock(tern_osc_window_t *window, tern_osc_target_t *target);

/* The target has nothing outstanding, though it may still be dirty. The release is complete when it
 * has nothing outstanding again. */
void tern_osc_unlock_target(tern_osc_window_t *window, tern_osc_target_t *target);

/* These need a window with states. The first is for this rank's own, and does not wait. */
bool tern_osc_try_to_lock_accumulates(tern_osc_window_t *window, tern_osc_target_t *self);
void tern_osc_lock_accumulates(tern_osc_window_t *window, tern_osc_target_t *target);
void tern_osc_unlock_accumulates(tern_osc_window_t *window, tern_osc_target_t *target);
