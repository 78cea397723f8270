/* Throttles a sender that has no credit, and asks its receiver for more. */
#include "pml/protocol/credit.h"

#include "pml/protocol/deferred.h"
#include "pml/protocol/handlers.h"
#include "util/clock.h"

static const size_t least_window = 32 * TERN_KIB;

/* All members of the communicator together stay within the receiver's budget. */
static uint32_t first_window(const tern_context_t *context)
{
    size_t budget = tern_settings.unexpected_budget;
    return tern_min(tern_max(budget / 2 / context->size, least_window), budget / 8 + 1);
}

/* A rank cannot wait for itself, and one of another job may be gone when the answer comes. */
static bool is_exempt(const tern_peer_t *peer)
{
    const opal_proc_t *self = tern_host_self(), *other = &peer->proc->super;
    return !tern_settings.unexpected_budget || other == self ||
           other->proc_name.jobid != self->proc_name.jobid;
}

static void request_credit(tern_comm_peer_t *comm_peer, const tern_first_packets_t *first)
{
    const tern_match_header_t *match = &first->header.rendezvous.match;
    tern_credit_header_t header = {.context = match->context,
                                   .epoch = match->epoch,
                                   .source = match->source,
                                   .destination = first->super.request->posted.wanted.source,
                                   .job_rank = tern_host_self()->proc_name.vpid,
                                   .window = comm_peer->window};
    atomic_store(&comm_peer->granted, TERN_NOT_GRANTED);
    tern_control_send(tern_peer_behind(comm_peer), TERN_TAG_CREDIT_REQUEST, &header, sizeof header);
}

/* Opens the next window, which begins with this message. */
static bool renew(tern_comm_peer_t *comm_peer, const tern_first_packets_t *first)
{
    uint32_t granted = atomic_load(&comm_peer->granted);
    if (granted == TERN_NOT_GRANTED)
        return false;
    bool is_first = !comm_peer->window;
    const tern_context_t *context =
        tern_context_of(first->super.request->super.req_mpi_object.comm);
    comm_peer->window = tern_max(granted, first_window(context));
    comm_peer->credit = comm_peer->window - tern_charge_for(first->super.end);
    if (!is_first)
        request_credit(comm_peer, first);
    return true;
}

/* The credit stays negative while anything is throttled, which keeps later sends from overtaking.
 */
static bool may_leave(tern_comm_peer_t *comm_peer, tern_first_packets_t *first)
{
    /* An envelope needs no credit, since its send's own request bounds their number. Only a grant
     * can tell that the receiver has room again, so one is always asked for. */
    if (atomic_load(&comm_peer->is_over_budget) && tern_defer_send(first)) {
        tern_count_add(&tern_counters.deferred_sends, 1);
        if (comm_peer->credit < 0)
            renew(comm_peer, first);
        else if (atomic_load(&comm_peer->granted) != TERN_NOT_GRANTED)
            request_credit(comm_peer, first);
        return true;
    }
    /* Nor does it here, where it has been sent so that the receiver can do without this rank. */
    if (!first->super.end && first->super.request->transfer.flags & TERN_FLAGS_WANTS)
        return true;
    if (comm_peer->credit >= 0)
        comm_peer->credit -= tern_charge_for(first->super.end);
    return comm_peer->credit >= 0 || renew(comm_peer, first);
}

/* Ends when the last throttled message has been queued, after which the comm_peer may be freed. */
static bool resume_throttled(tern_worker_t *worker, void *state)
{
    (void)worker;
    tern_comm_peer_t *comm_peer = *(tern_comm_peer_t **)state;
    if (atomic_load(&comm_peer->granted) == TERN_NOT_GRANTED &&
        !atomic_load(&comm_peer->is_over_budget))
        return false;
    tern_peer_t *peer = tern_peer_behind(comm_peer);
    if (!tern_peer_is_callable(peer))
        return false;
    tern_fifo_t going = {0};
    tern_lock(peer->lock);
    for (tern_first_packets_t *first;
         (first = (tern_first_packets_t *)comm_peer->throttled.first);) {
        if (!may_leave(comm_peer, first))
            break;
        tern_sender_count(first);
        tern_fifo_push(&going, tern_fifo_pop(&comm_peer->throttled));
        tern_count_add_alone(&comm_peer->throttled_count, -1);
    }
    bool is_over = !comm_peer->throttled.first;
    if (is_over)
        tern_count_add(&tern_counters.throttled_time, tern_now() - comm_peer->throttled_since);
    for (tern_first_packets_t *first; (first = tern_fifo_pop(&going));) {
        tern_count_add(&peer->backlog, 1);
        tern_operation_queue(&first->super.super, TERN_QUEUE_ORDERED);
    }
    tern_unlock(peer->lock);
    return is_over;
}

bool tern_credit_covers(const tern_comm_peer_t *comm_peer, size_t eager_size)
{
    return comm_peer->credit >= tern_charge_for(eager_size) ||
           atomic_load(&comm_peer->granted) != TERN_NOT_GRANTED;
}

bool tern_credit_admits(tern_comm_peer_t *comm_peer, tern_first_packets_t *first)
{
    int64_t left = comm_peer->credit - tern_charge_for(first->super.end);
    if (TERN_LIKELY(left >= 0 &&
                    !atomic_load_explicit(&comm_peer->is_over_budget, memory_order_relaxed))) {
        comm_peer->credit = left;
        return true;
    }
    if (is_exempt(first->super.super.peer)) {
        comm_peer->credit = INT64_MAX;
        return true;
    }
    if (!comm_peer->throttled.first) {
        if (may_leave(comm_peer, first))
            return true;
        comm_peer->throttled_since = tern_now();
        tern_poller_add(first->super.request->worker, resume_throttled, &comm_peer,
                        sizeof comm_peer);
    }
    tern_fifo_push(&comm_peer->throttled, &first->super.super.link);
    tern_count_add_alone(&comm_peer->throttled_count, 1);
    return false;
}

static void take_answer(tern_comm_peer_t *comm_peer, const tern_credit_header_t *header)
{
    const tern_peer_t *peer = tern_peer_behind(comm_peer);
    bool is_over = header->flags & TERN_CREDIT_OVER_BUDGET;
    atomic_store(&comm_peer->is_over_budget, is_over);
    tern_count_set(
        &comm_peer->inject_below,
        (int64_t)tern_min(peer->inject_below, is_over ? peer->deferred_above + 1 : SIZE_MAX));
    if (header->window != TERN_NOT_GRANTED)
        atomic_store(&comm_peer->granted, header->window);
}

void tern_on_credit_grant(const tern_receive_descriptor_t *arrival)
{
    tern_credit_header_t header;
    tern_read_header(arrival, &header, sizeof header);
    tern_check_context(arrival, header.context);
    tern_context_t *context = tern_context_lock(header.context, header.epoch);
    tern_comm_peer_t *comm_peer = tern_comm_peer_named(context, header.epoch, header.destination);
    if (comm_peer && tern_peer_behind(comm_peer))
        take_answer(comm_peer, &header);
    tern_unlock(&context->lock);
}
