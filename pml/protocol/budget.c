/* The receiver's side of the budget for unexpected data: it answers senders that ask for a window
 * or a buffer, at the time that flow_control.h finds right. */
#include "common/help.h"
#include "pml/engine/operation.h"
#include "pml/engine/wait.h"
#include "pml/protocol/handlers.h"
#include "pml/protocol/parked.h"
#include "util/clock.h"

/* Only vigils use it, and one thread at a time runs those. */
static tern_budget_t budget;

void tern_budget_open(void)
{
    budget = (tern_budget_t){.bytes = tern_settings.unexpected_budget, .raises = budget.raises};
}

static tern_poll_sample_t sample_of(const tern_context_t *context,
                                    const tern_comm_peer_t *comm_peer)
{
    tern_unexpected_entry_t *oldest =
        tern_unexpected_oldest(&context->unexpected, comm_peer->keeps_internal_tags);
    return (tern_poll_sample_t){.time = tern_now(),
                                .used = (size_t)tern_stores_used(),
                                .head = oldest
                                            ? tern_reassembly_key(oldest->envelope.source,
                                                                  tern_message_of(oldest)->sequence)
                                            : 0};
}

static bool answer_credit_request(tern_task_t *vigil)
{
    tern_credit_header_t header = vigil->header.credit_request.header;
    tern_delay_t *delay = &vigil->header.credit_request.delay;
    bool has_put_off = delay->has_begun;
    tern_credit_answer_t answer = {.is_granted = true, .widens_window = true};
    tern_context_t *context = tern_context_lock(header.context, header.epoch);
    tern_comm_peer_t *comm_peer = tern_comm_peer_named(context, header.epoch, header.source);
    if (comm_peer)
        answer = tern_budget_grant_window(&budget, &comm_peer->backlog, delay,
                                          sample_of(context, comm_peer));
    tern_unlock(&context->lock);
    if (!answer.is_granted && has_put_off)
        return false;

    tern_count_set(&tern_counters.budget_raises, (int64_t)budget.raises);
    size_t widest = budget.bytes ? budget.bytes / 4 : TERN_GIB;
    header.flags = answer.is_over_budget ? TERN_CREDIT_OVER_BUDGET : 0;
    header.window = !answer.is_granted     ? TERN_NOT_GRANTED
                    : answer.widens_window ? tern_min(2 * (size_t)header.window, widest)
                                           : 0;
    tern_control_send_to(tern_host_self()->proc_name.jobid, header.job_rank, TERN_TAG_CREDIT_GRANT,
                         &header, sizeof header);
    return answer.is_granted;
}

void tern_on_credit_request(const tern_receive_descriptor_t *arrival)
{
    tern_credit_header_t header;
    tern_read_header(arrival, &header, sizeof header);
    tern_check_context(arrival, header.context);
    tern_task_t *vigil = tern_task_new(NULL);
    vigil->header.credit_request.header = header;
    vigil->header.credit_request.delay = (tern_delay_t){0};
    tern_vigil_keep(vigil, answer_credit_request);
}

typedef enum { UNDECIDED, NOT_NEEDED, GRANTED } decision_t;

static decision_t decide_on_buffer(tern_context_t *context, const tern_send_name_t *name,
                                   tern_delay_t *delay)
{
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
    if (!tern_budget_grant_buffer(&budget, &comm_peer->backlog, delay,
                                  sample_of(context, comm_peer), is_deadlock))
        return UNDECIDED;
    tern_count_set(&tern_counters.budget_raises, (int64_t)budget.raises);
    tern_message_expect_payload(context, message);
    return GRANTED;
}

static bool answer_buffer_request(tern_task_t *vigil)
{
    const tern_send_name_t *name = &vigil->header.buffer_request.name;
    tern_context_t *context = tern_context_lock(name->match.context, name->match.epoch);
    decision_t decision = decide_on_buffer(context, name, &vigil->header.buffer_request.delay);
    tern_unlock(&context->lock);
    if (decision == GRANTED)
        tern_control_send_to(name->job, name->job_rank, TERN_TAG_BUFFER_GRANT, &name->send_id,
                             sizeof name->send_id);
    return decision != UNDECIDED;
}

void tern_on_buffer_request(const tern_receive_descriptor_t *arrival)
{
    tern_send_name_t name = tern_read_send_name(arrival);
    tern_task_t *vigil = tern_task_new(NULL);
    vigil->header.buffer_request.name = name;
    vigil->header.buffer_request.delay = (tern_delay_t){0};
    tern_vigil_keep(vigil, answer_buffer_request);
}

typedef struct culprit {
    tern_context_t *context;
    uint64_t kept;
    tern_envelope_t envelope;
} culprit_t;

static void compare_senders(tern_context_t *context, void *data)
{
    culprit_t *culprit = data;
    for (int rank = 0; rank < (int)context->size; rank++) {
        const tern_comm_peer_t *comm_peer = tern_comm_peer_if_known(context, rank);
        uint64_t kept = comm_peer ? tern_backlog_length(&comm_peer->backlog) : 0;
        if (kept > culprit->kept)
            *culprit = (culprit_t){context, kept, {.source = rank}};
    }
}

static void note_tag(const tern_unexpected_entry_t *entry, void *data)
{
    culprit_t *culprit = data;
    if (entry->envelope.source == culprit->envelope.source)
        culprit->envelope = entry->envelope;
}

/* It takes no lock, since this thread may hold any, and allocates nothing. */
void tern_budget_explain(void)
{
    culprit_t culprit = {0};
    tern_contexts_visit_unlocked(compare_senders, &culprit);
    if (!culprit.kept)
        return;
    tern_unexpected_visit(&culprit.context->unexpected, note_tag, &culprit);
    fprintf(stderr,
            "tern: messages that rank %d has not received yet take %zu MiB there. Most of them, "
            "%zu, are from rank %d of %s, the latest with tag %d.\n",
            tern_host_rank(tern_host_self()), (size_t)tern_stores_used() / TERN_MIB,
            (size_t)culprit.kept, culprit.envelope.source, tern_comm_name(culprit.context->comm),
            culprit.envelope.tag);
}
