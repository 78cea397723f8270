/* Chooses a message's protocol, sends its first packets and follows the receiver's answer. */
#include "pml/protocol/sender.h"

#include "pml/engine/wait.h"
#include "pml/protocol/batch.h"
#include "pml/protocol/choice.h"
#include "pml/protocol/credit.h"
#include "pml/protocol/deferred.h"
#include "pml/protocol/fragments.h"
#include "pml/protocol/handlers.h"
#include "pml/protocol/rdma.h"
#include "pml/protocol/transfer.h"

typedef struct plan {
    size_t eager_size;
    bool wants_answer;
    bool offers_get, offers_put;
    bool is_tuned;
    tern_protocol_choice_t choice;
} plan_t;

/* It takes as much as the peer's runt_budget has left, and at most half: the rest is to be read. */
static size_t take_runt(tern_peer_t *peer, size_t message_size)
{
    int64_t wanted = (int64_t)tern_min(peer->runt_size, message_size / 2);
    if (!wanted)
        return 0;
    int64_t over = tern_count_add(&peer->runt_bytes, wanted) - (int64_t)tern_settings.runt_budget;
    int64_t refused = over <= 0 ? 0 : over < wanted ? over : wanted;
    tern_count_add(&peer->runt_bytes, -refused);
    return (size_t)(wanted - refused);
}

static bool can_offer_get(const tern_request_t *request, const tern_peer_t *peer)
{
    const tern_rail_t *rail = &peer->rails[0];
    return !request->buffer.layout && rail->can_get && tern_rail_is_zero_copy(rail);
}

/* A medium message is planned as a copy, and drops its payload later if it is to be got. */
static plan_t tuned_plan_for(const tern_request_t *request, tern_peer_t *peer, bool synchronous)
{
    size_t size = request->buffer.size;
    plan_t plan = {.is_tuned = true, .choice = tern_choose_protocol(request, peer)};
    tern_count_add(&tern_counters.chosen[plan.choice.variant], 1);
    tern_count_add(&tern_counters.chosen_bytes[plan.choice.variant], (int64_t)size);
    if (tern_peer_sends_unasked(peer, size)) {
        plan.eager_size = size;
        plan.wants_answer = synchronous;
        return plan;
    }
    plan.wants_answer = true;
    plan.offers_put = peer->rails[0].can_put;
    /* The application may be computing by the time that the receiver wants the message. */
    plan.offers_get = plan.choice.variant != TERN_BY_COPY || request->handle;
    plan.eager_size = plan.offers_get
                          ? take_runt(peer, size)
                          : tern_min(peer->tuning.eager_limit, peer->tuning.fragment_size);
    return plan;
}

static plan_t plan_for(const tern_request_t *request, tern_peer_t *peer, bool synchronous,
                       bool is_buffered)
{
    const tern_buffer_t *buffer = &request->buffer;
    const tern_btl_attributes_t *tuning = &peer->tuning;
    bool is_unasked = tern_peer_sends_unasked(peer, buffer->size);
    if (buffer->size > peer->tuned_above && !(is_buffered && is_unasked) &&
        can_offer_get(request, peer))
        return tuned_plan_for(request, peer, synchronous);
    if (is_unasked)
        return (plan_t){.eager_size = buffer->size, .wants_answer = synchronous};

    plan_t plan = {.wants_answer = true};
    /* A layout with no plan is packed from front to back, by one operation. */
    if (buffer->layout) {
        plan.eager_size =
            buffer->layout->plan ? tern_min(tuning->eager_limit, tuning->fragment_size) : 0;
        return plan;
    }
    const tern_rail_t *rail = &peer->rails[0];
    if (buffer->size >= tuning->zero_copy_from && tern_rail_is_zero_copy(rail)) {
        bool prefers_put = rail->can_put && tuning->put_from && buffer->size >= tuning->put_from;
        plan.offers_get = rail->can_get && !prefers_put;
        plan.offers_put = rail->can_put;
    }
    /* The first packet gives the receiver something to copy while its answer travels. */
    plan.eager_size = plan.offers_get ? take_runt(peer, buffer->size)
                                      : tern_min(tuning->eager_limit, tuning->fragment_size);
    /* It is copied once more than what is put. A nonblocking send has other work to hide the wait.
     */
    size_t ahead_of_put = request->handle ? TERN_KIB : tuning->rndv_eager_limit;
    if (plan.offers_put && !plan.offers_get && ahead_of_put)
        plan.eager_size = tern_min(plan.eager_size, ahead_of_put);
    return plan;
}

static void set_rendezvous(tern_first_packets_t *first, plan_t plan)
{
    tern_request_t *request = first->super.request;
    tern_rail_t *rail = &request->transfer.peer->rails[0];
    tern_get_header_t *header = &first->header;
    header->rendezvous.match.flags =
        request->transfer.flags | (plan.offers_put ? TERN_FLAG_CAN_PUT : 0);
    header->rendezvous.size = request->buffer.size;
    if (plan.wants_answer && !request->transfer.id)
        tern_transfer_assign_id(request);
    header->rendezvous.send_id = request->transfer.id;
    header->rendezvous.match.number = request->transfer.number;
    header->rendezvous.eager_size = plan.eager_size;
    bool has_region = plan.offers_get && tern_transfer_expose(request, rail, &header->region);
    first->super.super.step = tern_packets_step;
    tern_packets_set(
        &first->super, rail, has_region ? TERN_TAG_GET_REQUEST : TERN_TAG_RENDEZVOUS, header,
        sizeof header->rendezvous + (has_region ? tern_region_size(&header->region) : 0), 0,
        plan.eager_size);
    if (has_region && plan.eager_size)
        tern_count_add(&tern_counters.runts, 1);
}

/* A medium message gets the terms of a long one, so that its receiver can fetch it alone. */
void tern_sender_drop_payload(tern_first_packets_t *first)
{
    tern_request_t *request = first->super.request;
    tern_transfer_t *transfer = &request->transfer;
    if (!transfer->id)
        tern_transfer_retain(request);
    bool is_tuned = transfer->flags & TERN_FLAGS_WANTS;
    if (!transfer->id || (is_tuned && transfer->eager_size == transfer->size))
        set_rendezvous(first, (plan_t){.wants_answer = true,
                                       .offers_get = can_offer_get(request, transfer->peer),
                                       .offers_put = is_tuned && transfer->peer->rails[0].can_put});
    tern_count_set(&transfer->awaited, (int64_t)transfer->size);
    transfer->eager_size = first->header.rendezvous.eager_size = 0;
    first->super.end = 0;
}

void tern_sender_count(const tern_first_packets_t *first)
{
    tern_transfer_t *transfer = &first->super.request->transfer;
    /* Its terms are final. Another thread may read them once the peer has answered, and
     * ThreadSanitizer does not see the peer's process. */
    tern_note_handover(&transfer->id);
    tern_peer_count(transfer->peer,
                    first->super.next.tag == TERN_TAG_MATCH ? TERN_SENT_EAGER
                    : transfer->id                          ? TERN_SENT_RENDEZVOUS
                                                            : TERN_SENT_MEDIUM,
                    transfer->size);
}

tern_send_name_t tern_sender_name(const tern_request_t *request)
{
    opal_process_name_t self = tern_host_self()->proc_name;
    tern_send_name_t name = {.match = tern_context_of(request->super.req_mpi_object.comm)->header,
                             .send_id = request->transfer.id,
                             .job = self.jobid,
                             .job_rank = self.vpid};
    name.match.tag = request->posted.wanted.tag;
    name.match.sequence = request->transfer.sequence;
    return name;
}

static void note_choice(tern_request_t *request, tern_protocol_choice_t choice)
{
    tern_transfer_t *transfer = &request->transfer;
    transfer->flags = tern_flag_of(choice.variant) | (choice.stopwatch ? TERN_FLAG_TIMED : 0) |
                      (choice.leads ? TERN_FLAG_LEADS : 0);
    transfer->number = choice.number;
    transfer->stopwatch = choice.stopwatch;
}

/* A nonblocking medium send that cannot leave now would wait for this rank's next call. Its
 * envelope lets the receiver fetch it alone. The peer is locked. */
static bool goes_as_envelope(const tern_comm_peer_t *comm_peer, const tern_request_t *request,
                             plan_t plan)
{
    return plan.choice.variant != TERN_BY_COPY ||
           (request->handle && !(tern_credit_covers(comm_peer, plan.eager_size) &&
                                 tern_peer_has_room(request->transfer.peer, plan.eager_size)));
}

bool tern_sender_inject_tuned(tern_context_t *context, tern_comm_peer_t *comm_peer, int tag,
                              const void *payload, size_t size)
{
    tern_peer_t *peer = tern_peer_behind(comm_peer);
    if (size > peer->tuning.eager_limit || size <= peer->tuned_above || !peer->inject_below ||
        atomic_load_explicit(&comm_peer->is_over_budget, memory_order_relaxed))
        return false;
    bool has_choice = peer->rails[0].can_get && tern_rail_is_zero_copy(peer->rails);
    if (has_choice && !tern_choose_plain_copy(context, peer, size))
        return false;
    tern_lock(peer->lock);
    bool sent = tern_peer_has_room(peer, size) &&
                tern_sender_inject_locked(context, comm_peer, peer, tag, payload, size);
    tern_unlock(peer->lock);
    if (sent && has_choice) {
        tern_count_add(&tern_counters.chosen[TERN_BY_COPY], 1);
        tern_count_add(&tern_counters.chosen_bytes[TERN_BY_COPY], (int64_t)size);
    }
    return sent;
}

bool tern_sender_inject_short(tern_context_t *context, tern_comm_peer_t *comm_peer, int tag,
                              const void *payload, size_t size, bool is_blocking)
{
    tern_peer_t *peer = tern_peer_behind(comm_peer);
    tern_lock(peer->lock);
    bool sent = !tern_count_get(&peer->backlog) &&
                (is_blocking || tern_batch_lets_pass(peer, size)) &&
                tern_sender_inject_locked(context, comm_peer, peer, tag, payload, size);
    tern_unlock(peer->lock);
    return sent;
}

void tern_sender_start(tern_request_t *request, tern_comm_peer_t *comm_peer, bool synchronous,
                       void (*free_copy)(void *copy))
{
    tern_context_t *context = tern_context_of(request->super.req_mpi_object.comm);
    int tag = request->posted.wanted.tag;
    tern_peer_t *peer = tern_peer_behind(comm_peer);
    size_t size = request->buffer.size;
    request->super.req_status.MPI_SOURCE = context->header.source;
    request->super.req_status.MPI_TAG = tag;
    request->super.req_status._ucount = size;

    /* An answer that asks for no bytes counts as one. The operation inherits the first reference.
     */
    plan_t plan = plan_for(request, peer, synchronous, free_copy);
    tern_transfer_open(request, size, plan.eager_size,
                       plan.wants_answer ? tern_max(size - plan.eager_size, 1) : 0);
    request->transfer.peer = peer;
    request->transfer.free_copy = free_copy;
    request->transfer.runt_size = plan.offers_get ? plan.eager_size : 0;
    if (plan.is_tuned)
        note_choice(request, plan.choice);
    if (!request->handle && (plan.is_tuned || plan.eager_size < size))
        request->transfer.flags |= TERN_FLAG_BLOCKED;

    tern_first_packets_t *first = TERN_WORKER_ALLOC(request->worker, first);
    tern_operation_t *operation = &first->super.super;
    tern_match_header_t *match = &first->header.rendezvous.match;
    *match = context->header;
    match->tag = tag;
    tern_packets_construct(&first->super, peer, request);
    bool is_eager = size <= peer->tuning.eager_limit && !synchronous && !plan.choice.stopwatch;
    if (is_eager)
        tern_packets_set(&first->super, peer->rails, TERN_TAG_MATCH, match, sizeof *match, 0, size);
    else
        set_rendezvous(first, plan);
    if (is_eager && size < peer->coalesce_limit)
        operation->step = tern_batch_step;

    tern_lock(peer->lock);
    request->transfer.sequence = match->sequence = comm_peer->next_to_send++;
    if (plan.is_tuned && plan.eager_size == size && goes_as_envelope(comm_peer, request, plan))
        tern_defer_send(first);
    if (TERN_UNLIKELY(!tern_credit_admits(comm_peer, first))) {
        tern_unlock(peer->lock);
        tern_poll(); /* the grant may be there already */
        return;
    }
    tern_sender_count(first);
    /* A delayed send leaves at the application's next call, which must therefore be one of tern's.
     */
    bool may_wait_elsewhere = tern_on_progress_thread() || tern_host_has_windows_or_files();
    bool is_delayed =
        request->handle && !free_copy && !may_wait_elsewhere && tern_batch_delays(&first->super);
    /* It could not be injected. Outside the lock, other threads' sends would overtake it. */
    bool keeps_place = tern_threaded() && is_eager && !request->buffer.layout;
    bool starts_now = tern_count_add(&peer->backlog, 1) == 1 && !is_delayed && !keeps_place;
    if (!starts_now)
        tern_operation_queue(operation, TERN_QUEUE_ORDERED);
    tern_unlock(peer->lock);
    if (starts_now)
        tern_operation_start(operation);
    /* Gets the backlog moving, or the answer to a message that this rank has sent itself. */
    if (!is_delayed)
        tern_engine_run();
    /* A network learns only in a poll that it has room again. */
    if (may_wait_elsewhere && tern_count_get(&peer->backlog))
        tern_poll();
}

static tern_request_t *find_sender(const tern_receive_descriptor_t *arrival,
                                   const tern_ack_header_t *range)
{
    tern_request_t *request =
        tern_transfer_find(arrival, range->send_id, true, range->offset, range->length);
    const tern_transfer_t *transfer = &request->transfer;
    bool is_all = range->length == transfer->size - transfer->eager_size;
    if (!is_all && (request->buffer.layout || !range->length))
        tern_malformed(arrival->btl, "a range that its sender did not offer");
    return request;
}

void tern_on_ack(const tern_receive_descriptor_t *arrival)
{
    tern_ack_header_t range;
    tern_read_header(arrival, &range, sizeof range);
    tern_request_t *request = find_sender(arrival, &range);
    if (range.length)
        tern_fragments_send(request, range, NULL);
    tern_transfer_account(request, arrival->btl, tern_max(range.length, 1));
}

void tern_on_put(const tern_receive_descriptor_t *arrival)
{
    tern_put_header_t put;
    tern_read_header_with_region(arrival, &put, &put.region);
    tern_request_t *request = find_sender(arrival, &put.range);
    if (request->buffer.layout || !put.range.length)
        tern_malformed(arrival->btl, "a put that its sender did not offer");
    tern_peer_t *peer = request->transfer.peer;
    tern_rail_t *rail = tern_peer_rail(peer, arrival->btl);
    if (request->transfer.flags & TERN_FLAG_WANTS_COPY && rail == peer->rails &&
        (!tern_peer_is_away(peer) || tern_peer_can_copy_unnoticed(peer)))
        tern_fragments_send(request, put.range, &put.region);
    else
        tern_operation_queue(&tern_rdma_new(request, rail, put.range, &put.region)->super,
                             TERN_QUEUE_BULK);
    tern_transfer_account(request, arrival->btl, put.range.length);
}
