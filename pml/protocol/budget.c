/* The receiver's side of the budget for unexpected data: it answers senders that ask for a window
 * or a buffer, at the time that flow_control.h finds right. */
#include "pml/engine/wait.h"
#include "pml/protocol/handlers.h"
#include "pml/protocol/packets.h"
#include "pml/protocol/parked.h"
#include "util/clock.h"

/* These are the states of the two pollers. */
typedef struct credit_request {
    tern_delay_t delay;
    tern_credit_header_t header;
} credit_request_t;

typedef struct buffer_request {
    tern_delay_t delay;
    tern_send_name_t name;
} buffer_request_t;

static tern_poll_sample_t sample_of(const tern_context_t *context,
                                    const tern_comm_peer_t *comm_peer)
{
    tern_unexpected_entry_t *oldest =
        tern_unexpected_oldest(&context->unexpected, comm_peer->keeps_internal_tags);
    return (tern_poll_sample_t){.time = tern_now(),
                                .is_away = tern_on_progress_thread(),
                                .used = (size_t)tern_stores_used(),
                                .head = oldest
                                            ? tern_reassembly_key(oldest->envelope.source,
                                                                  tern_message_of(oldest)->sequence)
                                            : 0};
}

static bool answer_credit_request(tern_worker_t *worker, void *data)
{
    credit_request_t *request = data;
    tern_credit_header_t header = request->header;
    tern_budget_t *budget = &worker->budget;
    tern_delay_t *delay = &request->delay;
    bool has_put_off = delay->has_begun;
    tern_credit_answer_t answer = {.is_granted = true, .widens_window = true};
    tern_context_t *context = tern_context_lock(header.context, header.epoch);
    tern_comm_peer_t *comm_peer = tern_comm_peer_named(context, header.epoch, header.source);
    if (comm_peer)
        answer = tern_budget_grant_window(budget, &comm_peer->backlog, delay,
                                          sample_of(context, comm_peer));
    tern_unlock(&context->lock);
    if (!answer.is_granted && has_put_off)
        return false;

    size_t widest = budget->bytes ? budget->bytes / 4 : TERN_GIB;
    header.flags = answer.is_over_budget ? TERN_CREDIT_OVER_BUDGET : 0;
    header.window = !answer.is_granted     ? TERN_NOT_GRANTED
                    : answer.widens_window ? tern_min(2 * (size_t)header.window, widest)
                                           : 0;
    tern_control_send_to(worker, tern_host_name_of_rank(header.job_rank), TERN_TAG_CREDIT_GRANT,
                         &header, sizeof header);
    return answer.is_granted;
}

void tern_on_credit_request(const tern_receive_descriptor_t *arrival)
{
    credit_request_t request = {0};
    tern_read_header(arrival, &request.header, sizeof request.header);
    tern_check_context(arrival, request.header.context);
    tern_poller_add(tern_worker_named(request.header.context, request.header.epoch),
                    answer_credit_request, &request, sizeof request);
}

typedef enum { UNDECIDED, NOT_NEEDED, GRANTED } decision_t;

static decision_t decide_on_buffer(tern_worker_t *worker, tern_context_t *context,
                                   buffer_request_t *request)
{
    const tern_send_name_t *name = &request->name;
    /* A message whose communicator has been freed is dropped, however it comes. */
    if (!tern_context_has(context, name->match.epoch))
        return tern_parked_cancel(&name->match) ? GRANTED : NOT_NEEDED;
    tern_message_t *message;
    if (!tern_message_find(context, name, &message))
        return UNDECIDED;
    if (!message)
        return NOT_NEEDED;
    const tern_rendezvous_t *rndv = &message->kept->rndv;
    const tern_rendezvous_header_t *header = &rndv->header.rendezvous;
    if (header->eager_size || !header->size || header->size > TERN_MEDIUM_MOST)
        tern_malformed(rndv->btl, "a buffer request for a message that was not deferred");

    const tern_comm_peer_t *comm_peer = tern_comm_peer_if_known(context, name->match.source);
    bool is_deadlock = name->match.flags & TERN_FLAG_BLOCKED &&
                       tern_is_blocked_by((opal_process_name_t){name->job, name->job_rank});
    if (!tern_budget_grant_buffer(&worker->budget, &comm_peer->backlog, &request->delay,
                                  sample_of(context, comm_peer), is_deadlock))
        return UNDECIDED;
    tern_message_expect_payload(context, message);
    return GRANTED;
}

static bool answer_buffer_request(tern_worker_t *worker, void *data)
{
    buffer_request_t *request = data;
    const tern_send_name_t *name = &request->name;
    tern_context_t *context = tern_context_lock(name->match.context, name->match.epoch);
    decision_t decision = decide_on_buffer(worker, context, request);
    tern_unlock(&context->lock);
    if (decision == GRANTED)
        tern_control_send_to(worker, (opal_process_name_t){name->job, name->job_rank},
                             TERN_TAG_BUFFER_GRANT, &name->send_id, sizeof name->send_id);
    return decision != UNDECIDED;
}

void tern_on_buffer_request(const tern_receive_descriptor_t *arrival)
{
    buffer_request_t request = {.name = tern_read_send_name(arrival)};
    const tern_match_header_t *match = &request.name.match;
    tern_poller_add(tern_worker_named(match->context, match->epoch), answer_buffer_request,
                    &request, sizeof request);
}
