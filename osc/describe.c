/* Tells the hang report what a window waits for. It reads that off the window's epochs, so that no
 * call has to keep a note. */
#include "osc/describe.h"

#include "osc/window.h"

static tern_window_wait_t wait_for(const tern_osc_window_t *window, const tern_osc_target_t *target)
{
    if (target->gate == TERN_OSC_OPENING)
        return window->epoch == TERN_OSC_START_EPOCH ? TERN_WINDOW_UNPOSTED : TERN_WINDOW_LOCKING;
    if (!tern_count_get(&target->outstanding))
        return TERN_WINDOW_IDLE;
    /* An unlock that waits has already forgotten whether its lock has been granted. */
    bool is_unlocking = window->epoch >= TERN_OSC_LOCK_EPOCH && !target->lock_type &&
                        window->state_kind == TERN_OSC_NO_STATE;
    return target->may_lack_lock || is_unlocking ? TERN_WINDOW_LOCKING : TERN_WINDOW_ACCESSING;
}

void tern_osc_describe(const ompi_win_t *win, tern_window_state_t *state)
{
    const tern_osc_window_t *window = tern_osc_window_of(win);
    state->target = TERN_ANY_SOURCE;
    if (tern_count_get(&window->missing_completes))
        state->wait = TERN_WINDOW_EXPOSED;
    for (int rank = 0; rank < ompi_comm_size(window->comm); rank++) {
        const tern_osc_target_t *target = window->targets[rank];
        if (!target)
            continue;
        tern_window_wait_t wait = wait_for(window, target);
        if (wait > state->wait) {
            state->wait = wait;
            state->target = rank;
        }
        if (target->lock_type && wait != TERN_WINDOW_LOCKING && state->lock_count < TERN_MOST_LOCKS)
            state->locks[state->lock_count++] =
                (tern_window_lock_t){.target = rank, .is_granted = !target->may_lack_lock};
    }
}
