/* Takes a target's locks with atomics or by command. */
#include "osc/locks.h"

#include "osc/messages.h"
#include "osc/rdma.h"
#include "osc/server.h"

/* A lock's word counts the shared holders in its low half. Addition and compare-and-swap are all
 * that a device offers. */
static const uint64_t exclusive = UINT64_C(1) << 32;

enum {
    LOCK = offsetof(tern_osc_state_t, lock),
    ACCUMULATE_LOCK = offsetof(tern_osc_state_t, accumulate_lock)
};

static _Atomic uint64_t *mapped_word(const tern_osc_window_t *window, int rank, size_t offset)
{
    return (_Atomic uint64_t *)((char *)tern_osc_mapped_state(window, rank) + offset);
}

static uint64_t add(tern_osc_window_t *window, tern_osc_target_t *target, size_t offset,
                    uint64_t addend)
{
    return window->state_kind == TERN_OSC_DEVICE_STATE
               ? tern_osc_rdma_update(window, target, offset, true, addend)
               : atomic_fetch_add(mapped_word(window, target->rank, offset), addend);
}

static bool try_exclusive(tern_osc_window_t *window, tern_osc_target_t *target, size_t offset)
{
    if (window->state_kind == TERN_OSC_DEVICE_STATE)
        return !tern_osc_rdma_update(window, target, offset, false, exclusive);
    _Atomic uint64_t *word = mapped_word(window, target->rank, offset);
    return !atomic_load(word) && atomic_compare_exchange_strong(word, &(uint64_t){0}, exclusive);
}

/* An attempt stays counted, and so is next once the exclusive holder has gone. */
static void take_shared(tern_osc_window_t *window, tern_osc_target_t *target)
{
    tern_waiter_t waiter = {0};
    for (uint64_t addend = 1; add(window, target, LOCK, addend) >= exclusive; addend = 0)
        tern_wait_turn(&waiter, NULL);
}

static void take_exclusive(tern_osc_window_t *window, tern_osc_target_t *target, size_t offset)
{
    for (tern_waiter_t waiter = {0}; !try_exclusive(window, target, offset);)
        tern_wait_turn(&waiter, NULL);
}

void tern_osc_confirm_lock(tern_osc_window_t *window, tern_osc_target_t *target)
{
    if (!target->may_lack_lock)
        return;
    tern_osc_finish_commands(window, target);
    target->may_lack_lock = false;
}

void tern_osc_lock_target(tern_osc_window_t *window, tern_osc_target_t *target, int lock_type)
{
    bool is_shared = lock_type == MPI_LOCK_SHARED;
    if (window->state_kind == TERN_OSC_NO_STATE) {
        tern_osc_lock(window);
        tern_osc_request_lock(window, target, is_shared);
        tern_osc_unlock(window);
        target->may_lack_lock = true;
        /* A rank's lock on itself also guards its loads and stores. */
        if (target->rank == window->rank)
            tern_osc_confirm_lock(window, target);
    } else if (is_shared) {
        take_shared(window, target);
    } else {
        take_exclusive(window, target, LOCK);
    }
    target->lock_type = lock_type;
}

void tern_osc_unlock_target(tern_osc_window_t *window, tern_osc_target_t *target)
{
    int lock_type = target->lock_type;
    target->lock_type = 0;
    if (window->state_kind != TERN_OSC_NO_STATE) {
        tern_osc_finish_commands(window, target);
        if (lock_type)
            add(window, target, LOCK, lock_type == MPI_LOCK_SHARED ? UINT64_MAX : -exclusive);
        return;
    }
    target->may_lack_lock = false;
    tern_osc_lock(window);
    if (lock_type)
        tern_osc_send_command(window, target, TERN_OSC_UNLOCK, target->is_dirty);
    else
        tern_osc_start_flush(window, target, true);
    tern_osc_unlock(window);
}

bool tern_osc_try_to_lock_accumulates(tern_osc_window_t *window, tern_osc_target_t *self)
{
    return try_exclusive(window, self, ACCUMULATE_LOCK);
}

void tern_osc_lock_accumulates(tern_osc_window_t *window, tern_osc_target_t *target)
{
    take_exclusive(window, target, ACCUMULATE_LOCK);
}

void tern_osc_unlock_accumulates(tern_osc_window_t *window, tern_osc_target_t *target)
{
    add(window, target, ACCUMULATE_LOCK, -exclusive);
}
