/* Notices that this rank does not get on, and says why: after pml_tern_stall seconds, when another
 * rank asks, and when tern-info does.
 *
 * It works within the rank's own calls to MPI, since another thread could not read the queues of a
 * job that takes no locks. */
#pragma once

#include "pml/engine/wait.h"

void tern_stall_open(void);
void tern_stall_close(void);

extern atomic_bool tern_stall_has_packets;
void tern_stall_look(const tern_waiter_t *waiter);

/* For each turn of the host's progress. The waiter is null in a call that only polls. */
TERN_INLINE void tern_stall_tick(const tern_waiter_t *waiter, unsigned *ticks)
{
    if (TERN_UNLIKELY(++*ticks % 8 == 0 ||
                      atomic_load_explicit(&tern_stall_has_packets, memory_order_relaxed)))
        tern_stall_look(waiter);
}
