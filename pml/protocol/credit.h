/* The sender's side of the budget for unexpected data.
 *
 * A sender has a window of bytes for each communicator and receiver. When it has used one up, it
 * asks for leave to go on, and may use one more meanwhile. After that its messages are held until
 * the answer comes, except those that can be deferred: see deferred.h. */
#pragma once

#include "pml/engine/operation.h"

/* What a message that waits costs its receiver, roughly. */
TERN_INLINE int64_t tern_charge_for(size_t eager_size)
{
    return (int64_t)eager_size + 128;
}

bool tern_credit_admits_slowly(tern_comm_peer_t *comm_peer, tern_task_t *task);

/* False if the task is held, and will enter the peer's lane later. The peer is locked. */
TERN_INLINE bool tern_credit_admits(tern_comm_peer_t *comm_peer, tern_task_t *task)
{
    int64_t left = comm_peer->credit - tern_charge_for(task->end);
    if (TERN_UNLIKELY(left < 0 ||
                      atomic_load_explicit(&comm_peer->is_over_budget, memory_order_relaxed)))
        return tern_credit_admits_slowly(comm_peer, task);
    comm_peer->credit = left;
    return true;
}
