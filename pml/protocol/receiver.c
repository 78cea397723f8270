#include "pml/protocol/receiver.h"

#include "pml/engine/operation.h"
#include "pml/protocol/handlers.h"

/* A message is divided at multiples of this, and only into parts that are worth an operation. */
enum { STRIPE_UNIT = 4096, LEAST_STRIPE = 64 << 10 };

/* Bytes between two looks for an absent sender. */
enum { READ_ALONE = 512 << 10 };

void tern_receiver_open(tern_request_t *receive, const tern_rendezvous_t *rndv)
{
    const tern_rendezvous_header_t *header = &rndv->header.rendezvous;
    tern_receiver_set_status(receive, (tern_envelope_t){header->match.source, header->match.tag},
                             header->size);
    tern_transfer_open(receive, header->size, header->eager_size, header->size);
}

static tern_task_t *task_for(tern_request_t *receive, tern_ack_header_t range)
{
    tern_task_t *task = tern_task_new(receive);
    tern_transfer_retain(receive);
    task->header.put.range = range;
    return task;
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
    tern_task_t *task = task_for(receive, range);
    tern_put_header_t *header = &task->header.put;
    if (rail && rail->can_put && tern_transfer_expose(receive, rail, &header->region)) {
        header->region.cookie = take_cookie(receive, range, rail);
        tern_task_set_packets(task, rail, TERN_TAG_PUT,
                              sizeof header->range + tern_region_size(&header->region), 0, 0);
    } else {
        tern_task_set_packets(task, &receive->transfer.peer->rails[0], TERN_TAG_ACK,
                              sizeof header->range, 0, 0);
    }
    tern_task_start(task);
}

static tern_task_t *get_task(tern_request_t *receive, tern_ack_header_t range, tern_rail_t *rail,
                             const tern_region_t *region)
{
    tern_task_t *task = task_for(receive, range);
    memcpy(&task->header.put.region, region, tern_region_size(region));
    tern_task_set_rdma(task, rail);
    return task;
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
    tern_task_queue(get_task(receive, front, rail, region), TERN_LANE_BULK);
}

/* Copying and splitting are faster than a get, but only if the sender is there to do its part. So
 * this reads alone until it is, and shares out what is left then. */
static tern_task_outcome_t read_until_sender_waits(tern_task_t *task)
{
    tern_request_t *receive = task->request;
    tern_rail_t *rail = task->rail;
    tern_ack_header_t range = task->header.put.range;
    const tern_region_t *region = &task->header.put.region;
    while (range.length && !rail->transport->peer_state.is_waiting(rail->endpoint)) {
        tern_ack_header_t piece = cut_bytes(&range, tern_min(range.length, READ_ALONE));
        tern_task_start(get_task(receive, piece, rail, region));
    }
    if (range.length >= 2 * (size_t)STRIPE_UNIT &&
        receive->transfer.size >= receive->transfer.peer->tuning.zero_copy_from)
        split(receive, range, rail, region);
    else if (range.length)
        request_range(receive, range, NULL);
    tern_task_end(task);
    return TERN_TASK_DONE;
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
            tern_task_t *task = get_task(receive, range, rail, region);
            task->advance = read_until_sender_waits;
            tern_task_queue(task, TERN_LANE_BULK);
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
        tern_task_queue(get_task(receive, range, rail, region), TERN_LANE_BULK);
    } else {
        request_range(receive, range, can_put ? rail : NULL);
    }
}

static void answer(tern_task_t *chore)
{
    tern_request_t *receive = chore->request;
    const tern_rendezvous_t *rndv = &chore->header.rndv;
    const tern_rendezvous_header_t *header = &rndv->header.rendezvous;
    receive->transfer.peer = tern_peer_behind(
        tern_comm_peer_of(receive->super.req_mpi_object.comm, header->match.source));
    tern_ack_header_t range = {.send_id = header->send_id,
                               .offset = header->eager_size,
                               .length = header->size - header->eager_size};
    if (range.length)
        range.receive_id = tern_transfer_assign_id(receive);
    choose_protocol(receive, rndv, range);
    tern_transfer_release(receive);
}

void tern_receiver_answer(tern_request_t *receive, const tern_rendezvous_t *rndv)
{
    if (!rndv->header.rendezvous.send_id)
        return;
    tern_task_t *chore = tern_task_new(receive);
    memcpy(&chore->header.rndv, rndv, tern_rendezvous_size(rndv));
    tern_transfer_retain(receive);
    tern_chore_defer(chore, answer);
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
