/* The target's side of commands, and the lock under which a window's callbacks do their work. */
#pragma once

#include "osc/window.h"

void tern_osc_server_start(tern_osc_window_t *window);

/* Its receive retains the window until it has ended. */
void tern_osc_server_stop(tern_osc_window_t *window);

/* This is for the application's calls. A callback may run beneath one, so the lock is real even
 * without threads. */
static inline void tern_osc_lock(tern_osc_window_t *window)
{
    if (!tern_enter(&window->lock))
        tern_lock_acquire(&window->lock);
}

/* Also does the work of the callbacks that have found the window locked. */
void tern_osc_unlock(tern_osc_window_t *window);

/* Has all batches sent then. */
void tern_osc_send_at_next_poll(tern_osc_window_t *window);
