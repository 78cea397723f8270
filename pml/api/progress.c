/* What the host calls in opal_progress, and the BTLs for each packet. */
#include "pml/api/calls.h"
#include "pml/api/persistent.h"
#include "pml/protocol/deferred.h"
#include "pml/protocol/handlers.h"
#include "pml/report/profile.h"
#include "pml/report/stall.h"

const tern_callback_table_t tern_callbacks = {
    .contract = TERN_CALLBACKS_CONTRACT,
    .match = tern_on_match,
    .rendezvous = tern_on_rendezvous,
    .get_request = tern_on_get_request,
    .ack = tern_on_ack,
    .fragment = tern_on_fragment,
    .put = tern_on_put,
    .fin = tern_on_fin,
    .batch = tern_on_batch,
    .credit_request = tern_on_credit_request,
    .credit_grant = tern_on_credit_grant,
    .cancel = tern_on_cancel,
    .cancelled = tern_on_cancelled,
    .stall_query = tern_on_stall_query,
    .buffer_request = tern_on_buffer_request,
    .buffer_grant = tern_on_buffer_grant,
    .timing = tern_on_timing,
};

static void want(const ompi_request_t *handle, const tern_waiter_t *waiter)
{
    tern_request_t *request = handle ? tern_request_behind(handle) : NULL;
    if (request)
        tern_deferred_want(request, tern_waiter_is_blocked(waiter));
}

/* With no waiter the host polls for a call that tern does not see, which may be after any send. */
static TERN_COLD void want_deferred_sends(tern_waiter_t *waiter)
{
    if (!waiter) {
        tern_deferred_want_all();
    } else if (waiter->deferrals_seen != tern_count_get(&tern_engine.deferrals)) {
        waiter->deferrals_seen = tern_count_get(&tern_engine.deferrals);
        want(waiter->request, waiter);
        for (size_t i = 0; i < waiter->count; i++)
            want(waiter->requests[i], waiter);
    }
}

int tern_progress(void)
{
    TERN_TIMED_SCOPE(NULL, 0);
    if (TERN_UNLIKELY(is_timed))
        tern_profile_note_poll();
    tern_thread_t *thread = tern_this_thread();
    tern_waiter_t *waiter = thread->waiter;
    if (waiter)
        waiter->own_request = waiter->request ? tern_request_behind(waiter->request) : NULL;
    if (TERN_UNLIKELY(tern_count_get(&tern_engine.unwanted_sends)))
        want_deferred_sends(waiter);
    /* The host would yield if it did not hear of the events just before its turn. */
    int events = tern_poll_for_host(thread) + thread->events;
    thread->events = 0;
    tern_stall_look(waiter, &thread->ticks);
    return events;
}
