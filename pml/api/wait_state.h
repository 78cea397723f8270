/* Shows the ranks of this node what this one is blocked for, so that they know what it will do.
 *
 * A receiver asks for a copy only of a message that its sender is waiting for, and a sender has a
 * medium message got only by a receiver that is waiting. With threads, the latest wait is shown. */
#pragma once

#include "pml/api/conclude.h"
#include "pml/protocol/choice.h"

uint64_t tern_show_awaited_sends_slowly(size_t count, ompi_request_t *const *requests);

/* These two go around a wait that ends only when all these requests are complete. */
TERN_INLINE uint64_t tern_show_awaited_sends(size_t count, ompi_request_t *const *requests)
{
    return TERN_UNLIKELY(tern_count_get(&tern_engine.unanswered_sends) |
                         tern_count_get(&tern_engine.collective_requests))
               ? tern_show_awaited_sends_slowly(count, requests)
               : 0;
}

TERN_INLINE void tern_hide_awaited_sends(uint64_t shown)
{
    if (TERN_UNLIKELY(shown))
        atomic_compare_exchange_strong(&tern_transports.wait_state->sends, &shown, 0);
}

/* These two go around the wait for one request, which may be null. */
TERN_INLINE bool tern_show_long_receive(const tern_request_t *request)
{
    bool is_shown = request && request->buffer.size > TERN_LONG_RECEIVE_ABOVE &&
                    !request->is_send && tern_transports.wait_state;
    if (is_shown)
        atomic_store_explicit(&tern_transports.wait_state->has_long_receive, true,
                              memory_order_relaxed);
    return is_shown;
}

TERN_INLINE void tern_hide_long_receive(bool is_shown)
{
    if (is_shown)
        atomic_store_explicit(&tern_transports.wait_state->has_long_receive, false,
                              memory_order_relaxed);
}
