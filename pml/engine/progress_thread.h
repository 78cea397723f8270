/* Moves messages while the application is outside MPI.
 *
 * The thread polls as a wait does, but leaves to the application whatever touches the host's
 * objects or a stock BTL: see tern_leave_to_application. */
#pragma once

#include "pml/engine/operation.h"

/* The job runs without the thread if that is off or cannot be made. It does nothing until it is
 * enabled. */
void tern_progress_thread_start(void);
void tern_progress_thread_enable(void);

/* The caller is in a TERN_CALL_SCOPE. There need be no thread. */
void tern_progress_thread_stop(void);

void tern_progress_thread_look_soon(void);

/* The application has started something that it will not wait for in this call. */
TERN_INLINE void tern_progress_thread_note_start(void)
{
    if (TERN_UNLIKELY(atomic_load_explicit(&tern_engine.may_look_early, memory_order_relaxed)))
        tern_progress_thread_look_soon();
}
