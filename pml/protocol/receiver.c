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
static void request_range(tern_request_t *receive, tern_ack_header_t range, tern_rail_t *rail)
{
    tern_put_header_t put;
    put.range = range;
    if (rail && rail->can_put && tern_transfer_expose(receive, rail, &put.region)) {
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
    request_range(receive, range, rail);
    tern_operation_queue(&tern_rdma_new(receive, rail, front, region)->super, TERN_QUEUE_BULK);
}

/* Copying and splitting are faster than a get, but only if the sender is there to do its part. So
 * this reads alone until it is, and shares out what is left then. */
static tern_step_t read_until_sender_waits(tern_operation_t *operation)
{
    const tern_rdma_t *whole = (tern_rdma_t *)operation;
    tern_request_t *receive = whole->request;
    tern_rail_t *rail = whole->rail;
    tern_ack_header_t range = whole->range;
    const tern_region_t *region = &whole->region;
    while (range.length && !rail->transport->peer_state.is_waiting(rail->endpoint)) {
        tern_ack_header_t piece = cut_bytes(&range, tern_min(range.length, READ_ALONE));
        tern_operation_start(&tern_rdma_new(receive, rail, piece, region)->super);
    }
    if (range.length >= 2 * (size_t)STRIPE_UNIT &&
        receive->transfer.size >= receive->transfer.peer->tuning.zero_copy_from)
        split(receive, range, rail, region);
    else if (range.length)
        request_range(receive, range, NULL);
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

    if (can_get && peer->shows_waiting && rail == peer->rails) {
        if (!rail->transport->peer_state.is_waiting(rail->endpoint)) {
            tern_operation_t *whole = &tern_rdma_new(receive, rail, range, region)->super;
            whole->step = read_until_sender_waits;
            whole->complete = on_shared_out;
            tern_operation_queue(whole, TERN_QUEUE_BULK);
            return;
        }
        can_get = receive->transfer.size >= peer->tuning.zero_copy_from;
    }

    if (can_put && peer->rail_count > 1 && range.length >= peer->rail_count * LEAST_STRIPE) {
        for (size_t i = 0; i < peer->rail_count; i++)
            request_range(receive, cut(&range, peer->rail_count - i), &peer->rails[i]);
    } else if (can_get && can_put && range.length >= 2 * (size_t)STRIPE_UNIT &&
               receive->transfer.size >= peer->tuning.split_from) {
        split(receive, range, rail, region);
    } else if (can_get) {
        tern_operation_queue(&tern_rdma_new(receive, rail, range, region)->super, TERN_QUEUE_BULK);
    } else {
        request_range(receive, range, can_put ? rail : NULL);
    }
}

typedef struct answer {
    tern_request_t *receive;
    tern_rendezvous_t rndv;
} answer_t;

static void send_answer(void *data)
{
    answer_t *answer = data;
    tern_request_t *receive = answer->receive;
    const tern_rendezvous_t *rndv = &answer->rndv;
    const tern_rendezvous_header_t *header = &rndv->header.rendezvous;
    receive->transfer.peer = tern_peer_behind(
        tern_comm_peer_of(receive->super.req_mpi_object.comm, header->match.source));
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
    if (!rndv->header.rendezvous.send_id)
        return;
    answer_t *answer = TERN_WORKER_ALLOC(receive->worker, answer);
    answer->receive = receive;
    memcpy(&answer->rndv, rndv, tern_rendezvous_size(rndv));
    tern_transfer_retain(receive);
    tern_defer(receive->worker, send_answer, answer);
}

void tern_on_fragment(const tern_receive_descriptor_t *arrival)
{
    tern_fragment_header_t header;
    tern_segment_t payload = tern_read_header(arrival, &header, sizeof header);
    tern_request_t *receive =
        tern_transfer_find(arrival, header.receive_id, false, header.offset, payload.size);
    const tern_buffer_t *buffer = &receive->buffer;
    if (tern_transfer_overflows_cache(receive) && !buffer->layout &&
        receive->transfer.size <= buffer->size) {
        tern_copy_streaming(buffer->base + header.offset, payload.data, payload.size);
        tern_transfer_account(receive, arrival->btl, payload.size);
    } else {
        tern_receiver_take(receive, arrival->btl, header.offset, payload);
    }
}
