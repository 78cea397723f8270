/* Answers a matched rendezvous request with a get, a put, a copy or a split. */
#include "pml/protocol/receiver.h"

#include "pml/engine/peers.h"
#include "pml/protocol/handlers.h"
#include "pml/protocol/packets.h"
#include "pml/protocol/rdma.h"

/* A message is divided at multiples of this, and only into parts that are worth an operation. */
enum { STRIPE_UNIT = 4096, LEAST_STRIPE = 64 << 10 };

/* So many bytes are read between two looks for an absent sender. */
enum { READ_ALONE = 512 << 10 };

/* The wait for a sender is a nanosecond for so many bytes, which is less than a get would take. */
enum { BYTES_PER_WAIT = 16, LONGEST_WAIT = 20000, MOST_SKIPPED = 127 };

/* More bytes than this, arriving at once, outgrow a core's share of any cache. */
enum { MOST_CACHED = 8 << 20 };

bool tern_receiver_take_unexpected(tern_context_t *context, tern_request_t *request,
                                   tern_envelope_t wanted)
{
    tern_unexpected_entry_t *entry = tern_unexpected_take(&context->unexpected, wanted);
    if (!entry)
        return false;
    tern_message_count_taken(context, tern_message_of(entry));
    tern_receiver_take_message(context, request, tern_message_of(entry));
    return true;
}

void tern_receiver_open(tern_request_t *receive, const tern_rendezvous_t *rndv)
{
    const tern_rendezvous_header_t *header = &rndv->header.rendezvous;
    tern_receiver_set_status(receive, (tern_envelope_t){header->match.source, header->match.tag},
                             header->size);
    tern_transfer_open(receive, header->size, header->eager_size, header->size);
    tern_transfer_t *transfer = &receive->transfer;
    transfer->number = header->match.number;
    transfer->flags = header->match.flags;
    if (transfer->flags & TERN_FLAG_TIMED)
        transfer->stopwatch = &transfer->nanoseconds;
}

/* Leaves with the BTL the fin that the sender then need not send. */
static uint32_t take_cookie(tern_request_t *receive, tern_ack_header_t range,
                            const tern_rail_t *rail)
{
    if (!rail->transport->notified_write.expect)
        return 0;
    tern_fin_header_t fin = {.id = range.receive_id, .length = range.length};
    uint32_t *cookie = &receive->transfer.cookies[rail - receive->transfer.peer->rails];
    *cookie =
        rail->transport->notified_write.expect(rail->endpoint, TERN_TAG_FIN, &fin, sizeof fin);
    return *cookie;
}

/* Asks the sender to put the range over this rail or, without one, to copy it. */
static void request_range(tern_request_t *receive, tern_ack_header_t range, tern_rail_t *rail,
                          bool is_stripe)
{
    tern_put_header_t put;
    put.range = range;
    if (rail && rail->can_put && tern_transfer_register(receive, rail, is_stripe ? &range : NULL)) {
        tern_transfer_describe(receive, rail, &put.region);
        put.region.cookie = take_cookie(receive, range, rail);
        tern_operation_start(tern_control_new(receive, rail, TERN_TAG_PUT, &put,
                                              sizeof range + tern_region_size(&put.region)));
    } else {
        tern_operation_start(tern_control_new(receive, receive->transfer.peer->rails, TERN_TAG_ACK,
                                              &range, sizeof range));
    }
}

static tern_ack_header_t cut_bytes(tern_ack_header_t *range, size_t length)
{
    tern_ack_header_t front = *range;
    front.length = length;
    range->offset += length;
    range->length -= length;
    return front;
}

/* Takes one of `parts` equal parts off the front of the range. */
static tern_ack_header_t cut(tern_ack_header_t *range, size_t parts)
{
    return cut_bytes(range,
                     parts > 1 ? range->length / parts / STRIPE_UNIT * STRIPE_UNIT : range->length);
}

/* Both sides move half. */
static void split(tern_request_t *receive, tern_ack_header_t range, tern_rail_t *rail,
                  const tern_region_t *region)
{
    tern_ack_header_t front = cut(&range, 2);
    request_range(receive, range, rail, false);
    tern_operation_queue(&tern_rdma_new(receive, rail, front, region)->super, TERN_QUEUE_BULK);
}

/* The word has the first of the awaited numbers in its upper half, and their count in the lower. */
static bool is_awaited_by_sender(const tern_transfer_t *transfer)
{
    if (transfer->flags & TERN_FLAG_BLOCKED)
        return true;
    uint64_t sends = atomic_load_explicit(&transfer->peer->wait_state->sends, memory_order_relaxed);
    return transfer->number - (uint32_t)(sends >> 32) < (uint32_t)sends;
}

/* A sender's wait often follows its nonblocking sends within microseconds. Where it has not, ever
 * more messages go by before this is tried again. */
static bool sender_comes_soon(const tern_transfer_t *transfer)
{
    tern_peer_t *peer = transfer->peer;
    if (tern_on_progress_thread() || tern_peer_is_away(peer))
        return false;
    if (opal_progress_yield_when_idle || tern_count_get(&peer->waits_to_skip) > 0) {
        tern_count_add(&peer->waits_to_skip, -1);
        return false;
    }
    int64_t end = tern_now() + (int64_t)tern_min(transfer->size / BYTES_PER_WAIT, LONGEST_WAIT);
    while (!is_awaited_by_sender(transfer)) {
        tern_pause();
        if (tern_now() < end)
            continue;
        int64_t absences = (int64_t)tern_min(2 * tern_count_get(&peer->absences) + 1, MOST_SKIPPED);
        tern_count_set(&peer->absences, absences);
        tern_count_set(&peer->waits_to_skip, absences / 2);
        return false;
    }
    tern_count_set(&peer->absences, 0);
    return true;
}

/* The sender has been told where the receive lies, so it can finish its part alone. That is all of
 * it while the application computes, whose core the progress thread would take. */
static void share_out(tern_request_t *receive, tern_ack_header_t range, tern_rail_t *rail,
                      const tern_region_t *region)
{
    if (receive->transfer.flags & TERN_FLAG_WANTS_SPLIT &&
        range.length >= 2 * (size_t)STRIPE_UNIT && !tern_on_progress_thread())
        split(receive, range, rail, region);
    else if (range.length)
        request_range(receive, range, rail, false);
}

/* A copy or a split needs the sender to be there until the end. So this reads alone until the
 * sender waits for this very message, and shares out what is left then. */
static tern_step_t read_until_sender_waits(tern_operation_t *operation)
{
    const tern_rdma_t *whole = (tern_rdma_t *)operation;
    tern_request_t *receive = whole->request;
    tern_ack_header_t range = whole->range;
    if (!is_awaited_by_sender(&receive->transfer) &&
        !tern_peer_can_copy_unnoticed(operation->peer) && !sender_comes_soon(&receive->transfer)) {
        tern_timing_discard(receive);
        do {
            tern_ack_header_t piece = cut_bytes(&range, tern_min(range.length, READ_ALONE));
            tern_operation_start(
                &tern_rdma_new(receive, whole->rail, piece, &whole->region)->super);
        } while (range.length && !is_awaited_by_sender(&receive->transfer));
    }
    share_out(receive, range, whole->rail, &whole->region);
    return TERN_STEP_DONE;
}

static void on_shared_out(tern_operation_t *whole, int status)
{
    (void)status;
    tern_request_t *receive = ((tern_rdma_t *)whole)->request;
    tern_worker_free(receive->worker, whole);
    tern_transfer_release(receive);
}

static void choose_protocol(tern_request_t *receive, const tern_rendezvous_t *rndv,
                            tern_ack_header_t range)
{
    tern_peer_t *peer = receive->transfer.peer;
    tern_rail_t *rail = tern_peer_rail(peer, rndv->btl);
    const tern_region_t *region = &rndv->header.region;
    /* A message that does not fit is copied whole, and its end dropped on arrival. */
    bool in_place = rail && range.length && !receive->buffer.layout &&
                    receive->transfer.size <= receive->buffer.size;
    bool can_get = in_place && rndv->readable && rail->can_get && tern_rail_is_zero_copy(rail);
    bool can_put = in_place && rndv->header.rendezvous.match.flags & TERN_FLAG_CAN_PUT;

    /* This rank's own settings come before the sender's choice. */
    unsigned wants = peer->tuned_above != SIZE_MAX && rail == peer->rails
                         ? receive->transfer.flags & TERN_FLAGS_WANTS
                         : 0;
    if (!wants || (rndv->readable && !can_get))
        tern_timing_discard(receive);
    if (wants && receive->transfer.flags & TERN_FLAG_LEADS)
        tern_choice_note_lead(peer, receive->transfer.size, receive->transfer.flags);
    if (wants && can_get) {
        tern_operation_t *whole = &tern_rdma_new(receive, rail, range, region)->super;
        /* Where ranks share cores, asking for a medium message costs two more turns on them. */
        bool is_quicker_alone =
            opal_progress_yield_when_idle && tern_peer_sends_unasked(peer, receive->transfer.size);
        if (can_put &&
            (tern_on_progress_thread() || (wants != TERN_FLAG_WANTS_GET && !is_quicker_alone))) {
            whole->step = read_until_sender_waits;
            whole->complete = on_shared_out;
        }
        tern_operation_queue(whole, TERN_QUEUE_BULK);
        return;
    }

    if (can_put && peer->rail_count > 1 && range.length >= peer->rail_count * LEAST_STRIPE) {
        for (size_t i = 0; i < peer->rail_count; i++)
            request_range(receive, cut(&range, peer->rail_count - i), &peer->rails[i], true);
    } else if (can_get && can_put && range.length >= 2 * (size_t)STRIPE_UNIT &&
               receive->transfer.size >= peer->tuning.split_from) {
        split(receive, range, rail, region);
    } else if (can_get) {
        tern_operation_queue(&tern_rdma_new(receive, rail, range, region)->super, TERN_QUEUE_BULK);
    } else {
        request_range(receive, range, can_put ? rail : NULL, false);
    }
}

typedef struct answer {
    tern_request_t *receive;
    tern_rendezvous_t rndv;
} answer_t;

/* Between neighbours that both compute, a copy only takes the same time sooner, and with more
 * switches. A sender that begins to wait wakes the thread. */
static bool can_be_postponed(const tern_transfer_t *transfer)
{
    return tern_on_progress_thread() && tern_engine.takes_core && transfer->peer->wait_state &&
           transfer->size > transfer->eager_size && !is_awaited_by_sender(transfer);
}

static void send_answer(void *data)
{
    answer_t *answer = data;
    tern_request_t *receive = answer->receive;
    const tern_rendezvous_t *rndv = &answer->rndv;
    const tern_rendezvous_header_t *header = &rndv->header.rendezvous;
    ompi_communicator_t *comm = receive->super.req_mpi_object.comm;
    if (!tern_comm_peer_is_callable(comm, header->match.source)) {
        tern_leave_to_application(receive->worker, send_answer, answer);
        return;
    }
    receive->transfer.peer = tern_peer_behind(tern_comm_peer_of(comm, header->match.source));
    if (can_be_postponed(&receive->transfer) && !tern_request_is_of_window(receive)) {
        tern_postpone(receive->worker, send_answer, answer);
        return;
    }
    tern_ack_header_t range = {.send_id = header->send_id,
                               .offset = header->eager_size,
                               .length = header->size - header->eager_size};
    if (range.length)
        range.receive_id = tern_transfer_assign_id(receive);
    choose_protocol(receive, rndv, range);
    tern_worker_free(receive->worker, answer);
    tern_transfer_release(receive);
}

void tern_receiver_answer(tern_request_t *receive, const tern_rendezvous_t *rndv)
{
    const tern_rendezvous_header_t *header = &rndv->header.rendezvous;
    if (!header->send_id)
        return;
    /* A synchronous send wants only an ack, which can be queued at once for a known peer. */
    const tern_context_t *context = tern_context_of(receive->super.req_mpi_object.comm);
    tern_peer_t *peer = tern_peer_behind(tern_comm_peer_if_known(context, header->match.source));
    if (peer && header->eager_size == header->size) {
        tern_ack_header_t ack = {.send_id = header->send_id, .offset = header->size};
        receive->transfer.peer = peer;
        tern_operation_queue(tern_control_new(receive, peer->rails, TERN_TAG_ACK, &ack, sizeof ack),
                             TERN_QUEUE_ORDERED);
        return;
    }
    answer_t *answer = TERN_WORKER_ALLOC(receive->worker, answer);
    answer->receive = receive;
    memcpy(&answer->rndv, rndv, tern_rendezvous_size(rndv));
    tern_transfer_retain(receive);
    tern_defer(receive->worker, send_answer, answer);
}

void tern_receiver_take(tern_request_t *receive, const mca_btl_base_module_t *btl, size_t offset,
                        tern_segment_t payload)
{
    const tern_buffer_t *buffer = &receive->buffer;
    int64_t started = payload.size ? tern_stopwatch_start(receive) : 0;
    if (payload.size > TERN_LANDING_ABOVE && !buffer->layout &&
        receive->transfer.size <= buffer->size)
        tern_land(receive->worker, buffer->base + offset, payload,
                  tern_count_get(&receive->worker->inflow_peak) > MOST_CACHED);
    else
        tern_buffer_unpack(buffer, offset, payload.data, payload.size);
    tern_stopwatch_stop(receive, started);
    tern_count_progress_bytes(payload.size);
    tern_transfer_account(receive, btl, payload.size);
}
