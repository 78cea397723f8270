/* Tasks that send packets, through tern's entries or a stock BTL's descriptors. */
#include "pml/core/stock_btl.h"
#include "pml/engine/operation.h"
#include "pml/protocol/transfer.h"

enum {
    BYTES_PER_TURN = 256 << 10,
    MOST_DESCRIPTORS = 64, /* descriptors under way on one rail; tcp would take any number */
};

static bool inject(tern_task_t *task, const tern_rail_t *rail, size_t size)
{
    const tern_buffer_t *buffer = &task->request->buffer;
    const tern_btl_inject_t *entries = &rail->transport->inject;
    bool sent;
    tern_lock(rail->lock);
    if (!buffer->layout || !size) {
        sent = entries->send(rail->endpoint, task->tag, &task->header, task->header_size,
                             tern_displace(buffer->base, (ptrdiff_t)task->offset), size);
    } else {
        char *packet = entries->reserve(rail->endpoint, task->header_size + size);
        sent = packet;
        if (sent) {
            tern_buffer_pack(buffer, task->offset, packet + task->header_size, size);
            tern_copy(packet, &task->header, task->header_size);
            entries->commit(rail->endpoint, task->tag, task->header_size + size);
        }
    }
    tern_unlock(rail->lock);
    return sent;
}

static void on_stock_sent(mca_btl_base_module_t *btl, struct mca_btl_base_endpoint_t *endpoint,
                          mca_btl_base_descriptor_t *descriptor, int status)
{
    (void)endpoint;
    tern_request_t *request = descriptor->des_cbdata;
    tern_rail_t *rail = descriptor->des_context;
    if (status != OPAL_SUCCESS)
        tern_transport_failed(btl, &request->transfer.peer->proc->super, opal_strerror(status));
    tern_count_add(&rail->in_flight, -1);
    tern_transfer_release(request);
}

/* A send that the BTL has only queued holds its transfer: it may need this process's polling. */
static bool send_stock(tern_task_t *task, tern_rail_t *rail, size_t *size)
{
    mca_btl_base_descriptor_t *descriptor = task->refused;
    if (!descriptor) {
        if (tern_count_get(&rail->in_flight) >= MOST_DESCRIPTORS)
            return false;
        tern_packet_t packet = {task->tag,         &task->header,
                                task->header_size, &task->request->buffer,
                                task->offset,      *size};
        if (tern_stock_send_now(rail->btl, rail->endpoint, &packet))
            return true;
        descriptor = tern_stock_pack(rail->btl, rail->endpoint, &packet);
        if (!descriptor)
            return false;
    }
    *size = descriptor->des_segments[0].seg_len - task->header_size +
            (descriptor->des_segment_count > 1 ? descriptor->des_segments[1].seg_len : 0);
    tern_request_t *request = task->request;
    descriptor->des_cbfunc = on_stock_sent;
    descriptor->des_cbdata = request;
    descriptor->des_context = rail;
    descriptor->des_flags |= MCA_BTL_DES_SEND_ALWAYS_CALLBACK;
    tern_transfer_retain(request);
    tern_count_add(&rail->in_flight, 1);

    int result = rail->btl->btl_send(rail->btl, rail->endpoint, descriptor, task->tag);
    task->refused = NULL;
    if (result >= 0 || result == OPAL_ERR_RESOURCE_BUSY)
        return true;
    if (result != OPAL_ERR_OUT_OF_RESOURCE && result != OPAL_ERR_TEMP_OUT_OF_RESOURCE)
        tern_transport_failed(rail->btl, &request->transfer.peer->proc->super,
                              opal_strerror(result));
    task->refused = descriptor;
    tern_count_add(&rail->in_flight, -1);
    tern_transfer_release(request);
    return false;
}

static bool carries_match_header(uint8_t tag)
{
    return tag == TERN_TAG_MATCH || tag == TERN_TAG_RENDEZVOUS || tag == TERN_TAG_GET_REQUEST ||
           tag == TERN_TAG_BATCH;
}

static tern_task_outcome_t advance_packets(tern_task_t *task)
{
    tern_peer_t *peer = task->request->transfer.peer;
    size_t turn_end = task->offset + BYTES_PER_TURN;
    do {
        if (task->offset >= turn_end)
            return TERN_TASK_PAUSED;
        if (task->tag == TERN_TAG_FRAGMENT)
            task->header.fragment.offset = task->offset;
        else if (task->tag == TERN_TAG_RENDEZVOUS || task->tag == TERN_TAG_GET_REQUEST)
            task->header.rendezvous.offset = task->offset;
        tern_rail_t *rail =
            task->rail ? task->rail : &peer->rails[task->packets % peer->rail_count];
        size_t size = tern_min(task->piece_size, task->end - task->offset);
        if (!(tern_rail_can_inject(rail) ? inject(task, rail, size)
                                         : send_stock(task, rail, &size))) {
            tern_count_add(&tern_counters.retries, 1);
            return TERN_TASK_BLOCKED;
        }
        task->offset += size;
        task->packets++;
        if (task->tag < TERN_TAG_CREDIT_REQUEST)
            tern_progress_count(&tern_message_progress);
    } while (task->offset < task->end);

    if (carries_match_header(task->tag))
        tern_count_add(&peer->backlog, -1);
    tern_task_end(task);
    return TERN_TASK_DONE;
}

void tern_task_set_packets(tern_task_t *task, tern_rail_t *rail, uint8_t tag, size_t header_size,
                           size_t offset, size_t end)
{
    const tern_btl_attributes_t *tuning = &task->request->transfer.peer->tuning;
    task->advance = advance_packets;
    task->rail = rail;
    task->offset = offset;
    task->end = end;
    task->piece_size = !carries_match_header(tag)   ? tuning->fragment_size
                       : end <= tuning->eager_limit ? end
                                                    : tuning->medium_piece;
    /* The tuning leaves room for a rendezvous header, and a key is longer than that. */
    if (tag == TERN_TAG_GET_REQUEST)
        task->piece_size = tern_min(task->piece_size, rail->btl->btl_max_send_size - header_size);
    task->header_size = header_size;
    task->packets = 0;
    task->refused = NULL;
    task->tag = tag;
}

void tern_task_set_fragments(tern_task_t *task, tern_ack_header_t range)
{
    task->header.fragment.receive_id = range.receive_id;
    tern_task_set_packets(task, NULL, TERN_TAG_FRAGMENT, sizeof task->header.fragment, range.offset,
                          range.offset + range.length);
    tern_count_add(&tern_counters.copied_bytes, (int64_t)range.length);
}
