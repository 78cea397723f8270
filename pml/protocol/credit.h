/* The sender's side of the budget for unexpected data.
 *
 * A sender has a window of bytes for each partner. When it has used one up, it asks for leave to go
 * on, and may use one more meanwhile. After that its messages are held until the answer comes. */
#pragma once

#include "pml/protocol/task.h"

/* What a message that waits costs its receiver, roughly. */
TERN_INLINE int64_t tern_charge_for(size_t eager_size)
{
    return (int64_t)eager_size + 128;
}

bool tern_credit_renew_or_hold(tern_partner_t *partner, tern_task_t *task);

/* False if the task is held, and will enter the peer's lane later. The peer is locked. */
TERN_INLINE bool tern_credit_admits(tern_partner_t *partner, tern_task_t *task)
{
    partner->credit -= tern_charge_for(task->end);
    return TERN_LIKELY(partner->credit >= 0) || tern_credit_renew_or_hold(partner, task);
}
