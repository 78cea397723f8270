/* Sends packets, by injection or as descriptors. */
#include "pml/protocol/packets.h"

#include "pml/protocol/choice.h"
#include "pml/protocol/transfer.h"

enum {
    BYTES_PER_TURN = 256 << 10,
    MOST_DESCRIPTORS = 64, /* under way on one rail; a BTL may take any number */
};

static bool inject(const tern_rail_t *rail, const tern_packet_t *packet)
{
    const tern_btl_inject_t *entries = &rail->transport->inject;
    const tern_buffer_t *buffer = packet->buffer;
    size_t whole_size = packet->header_size + packet->size;
    bool sent;
    tern_lock(rail->lock);
    if (!buffer->layout || !packet->size) {
        sent = entries->send(rail->endpoint, packet->tag, packet->header, packet->header_size,
                             tern_displace(buffer->base, (ptrdiff_t)packet->offset), packet->size);
    } else {
        char *room = entries->reserve(rail->endpoint, whole_size);
        sent = room;
        if (sent) {
            tern_buffer_pack(buffer, packet->offset, room + packet->header_size, packet->size);
            tern_copy(room, packet->header, packet->header_size);
            entries->commit(rail->endpoint, packet->tag, whole_size);
        }
    }
    tern_unlock(rail->lock);
    return sent;
}

/* MPI has no way to send a lost packet again, so a failure ends the job. */
static void on_descriptor_sent(mca_btl_base_module_t *btl, tern_endpoint_t *endpoint,
                               mca_btl_base_descriptor_t *descriptor, int status)
{
    (void)endpoint;
    tern_operation_t *operation = descriptor->des_cbdata;
    tern_rail_t *rail = descriptor->des_context;
    if (status != OPAL_SUCCESS)
        tern_transport_failed(btl, &operation->peer->proc->super, opal_strerror(status));
    tern_count_add(&rail->in_flight, -1);
    tern_operation_end_part(operation, OPAL_SUCCESS);
}

/* A stock BTL's poll is the host's, and may come outside any call of tern's. */
static void on_stock_descriptor_sent(mca_btl_base_module_t *btl, tern_endpoint_t *endpoint,
                                     mca_btl_base_descriptor_t *descriptor, int status)
{
    TERN_CALL_SCOPE;
    on_descriptor_sent(btl, endpoint, descriptor, status);
}

/* A descriptor is a part of its operation until it has left: it may need this process's polling. */
static bool send_descriptor(tern_packets_t *packets, tern_rail_t *rail)
{
    tern_packet_t *packet = &packets->next;
    mca_btl_base_descriptor_t *descriptor = packets->refused;
    if (!descriptor) {
        if (tern_count_get(&rail->in_flight) >= MOST_DESCRIPTORS)
            return false;
        if (tern_stock_send_now(rail->btl, rail->endpoint, packet))
            return true;
        descriptor = tern_stock_pack(rail->btl, rail->endpoint, packet);
        if (!descriptor)
            return false;
    }
    packet->size = descriptor->des_segments[0].seg_len - packet->header_size +
                   (descriptor->des_segment_count > 1 ? descriptor->des_segments[1].seg_len : 0);
    descriptor->des_cbfunc =
        tern_transport_is_stock(rail->transport) ? on_stock_descriptor_sent : on_descriptor_sent;
    descriptor->des_cbdata = packets;
    descriptor->des_context = rail;
    descriptor->des_flags |= MCA_BTL_DES_SEND_ALWAYS_CALLBACK;
    tern_operation_begin_part(&packets->super);
    tern_count_add(&rail->in_flight, 1);

    int result = rail->btl->btl_send(rail->btl, rail->endpoint, descriptor, packet->tag);
    packets->refused = NULL;
    if (result >= 0 || result == OPAL_ERR_RESOURCE_BUSY)
        return true;
    packets->refused = descriptor;
    on_descriptor_sent(rail->btl, rail->endpoint, descriptor,
                       tern_host_lacks_room(result) ? OPAL_SUCCESS : result);
    return false;
}

static bool carries_match_header(uint8_t tag)
{
    return tag == TERN_TAG_MATCH || tag == TERN_TAG_RENDEZVOUS || tag == TERN_TAG_GET_REQUEST ||
           tag == TERN_TAG_BATCH;
}

/* Tells whether something would be stuck until the peer has read the packet. */
static bool needs_peer(const tern_packets_t *packets)
{
    const tern_request_t *request = packets->request;
    switch (packets->next.tag) {
    case TERN_TAG_RENDEZVOUS:
    case TERN_TAG_GET_REQUEST:
        return request->transfer.id || tern_request_is_of_window(request);
    case TERN_TAG_MATCH:
    case TERN_TAG_FIN:
        return tern_request_is_of_window(request);
    case TERN_TAG_TIMING:
        return false;
    default:
        return true;
    }
}

tern_step_t tern_packets_step(tern_operation_t *operation)
{
    tern_packets_t *packets = (tern_packets_t *)operation;
    tern_packet_t *next = &packets->next;
    tern_peer_t *peer = operation->peer;
    size_t start = next->offset;
    do {
        if (next->offset - start >= BYTES_PER_TURN)
            return TERN_STEP_PAUSED;
        if (next->tag == TERN_TAG_FRAGMENT)
            ((tern_fragment_header_t *)next->header)->offset = next->offset;
        else if (next->tag == TERN_TAG_RENDEZVOUS || next->tag == TERN_TAG_GET_REQUEST)
            ((tern_rendezvous_header_t *)next->header)->offset = next->offset;
        tern_rail_t *rail =
            packets->rail ? packets->rail : &peer->rails[packets->sent % peer->rail_count];
        next->size = tern_min(packets->piece_size, packets->end - next->offset);
        int64_t started = next->size ? tern_stopwatch_start(packets->request) : 0;
        if (!(tern_rail_can_inject(rail) ? inject(rail, next) : send_descriptor(packets, rail))) {
            tern_count_add(&tern_counters.retries, 1);
            tern_peer_wake_progress_thread(peer);
            return next->offset == start ? TERN_STEP_BLOCKED : TERN_STEP_PAUSED;
        }
        tern_stopwatch_stop(packets->request, started);
        if (tern_peer_is_away(peer) && needs_peer(packets))
            tern_peer_wake_progress_thread(peer);
        tern_count_progress_bytes(next->size);
        if (tern_on_progress_thread())
            tern_engine.has_answered = true;
        next->offset += next->size;
        packets->sent++;
        if (next->tag < TERN_TAG_CREDIT_REQUEST)
            tern_progress_count(&tern_engine.message_progress);
    } while (next->offset < packets->end);

    if (carries_match_header(next->tag))
        tern_count_add(&peer->backlog, -1);
    return TERN_STEP_DONE;
}

static void on_sent(tern_operation_t *operation, int status)
{
    (void)status;
    tern_request_t *request = ((tern_packets_t *)operation)->request;
    tern_worker_free(operation->peer->worker, operation);
    if (request)
        tern_transfer_release(request);
    else
        tern_count_add(&tern_engine.orphans, -1);
}

void tern_packets_construct(tern_packets_t *packets, tern_peer_t *peer, tern_request_t *request)
{
    static const tern_buffer_t empty;
    tern_operation_construct(&packets->super, peer, tern_packets_step, on_sent);
    packets->request = request;
    packets->next.buffer = request ? &request->buffer : &empty;
    packets->sent = 0;
    packets->refused = NULL;
}

void tern_packets_set(tern_packets_t *packets, tern_rail_t *rail, uint8_t tag, void *header,
                      size_t header_size, size_t offset, size_t end)
{
    const tern_btl_attributes_t *tuning = &packets->super.peer->tuning;
    packets->rail = rail;
    packets->next = (tern_packet_t){tag, header, header_size, packets->next.buffer, offset, 0};
    packets->end = end;
    packets->piece_size = !carries_match_header(tag)   ? tuning->fragment_size
                          : end <= tuning->eager_limit ? end
                                                       : tuning->medium_piece;
    /* The eager limit leaves room for a rendezvous header, and a key is longer than that. */
    if (tag == TERN_TAG_GET_REQUEST)
        packets->piece_size =
            tern_min(packets->piece_size, rail->btl->btl_max_send_size - header_size);
}
