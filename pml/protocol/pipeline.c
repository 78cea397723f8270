/* Has the device pack chunks, and sends each when it is ready. */
#include "pml/protocol/pipeline.h"

#include "pml/core/staging.h"
#include "pml/protocol/packets.h"
#include "pml/protocol/transfer.h"

enum { CHUNKS_PER_PEER = 4 };

typedef struct staged_send {
    tern_fifo_item_t link;
    tern_request_t *request;
    tern_ack_header_t rest;
} staged_send_t;

/* This operation sends one chunk. */
typedef struct chunk_packets {
    tern_packets_t super;
    tern_fragment_header_t header;
    tern_buffer_t buffer;
    tern_chunk_t *chunk;
} chunk_packets_t;

static void on_chunk_sent(tern_operation_t *operation, int status)
{
    (void)status;
    chunk_packets_t *packets = (chunk_packets_t *)operation;
    tern_request_t *request = packets->super.request;
    tern_staging_release(packets->chunk);
    tern_count_add(&operation->peer->pipeline.chunks, -1);
    tern_worker_free(request->worker, packets);
    tern_transfer_release(request);
}

static bool start_chunk(tern_peer_t *peer, staged_send_t *send)
{
    int64_t held = tern_count_get(&peer->pipeline.chunks);
    tern_request_t *request = send->request;
    tern_chunk_t *chunk =
        held < CHUNKS_PER_PEER
            ? tern_staging_start_pack(request->buffer.layout->device, send->rest.length, !held)
            : NULL;
    if (!chunk)
        return false;
    size_t offset = send->rest.offset;
    chunk_packets_t *packets = TERN_WORKER_ALLOC(request->worker, packets);
    packets->header.receive_id = send->rest.receive_id;
    packets->buffer = (tern_buffer_t){.base = tern_displace(chunk->data, -(ptrdiff_t)offset)};
    packets->chunk = chunk;
    tern_transfer_retain(request);
    tern_packets_construct(&packets->super, peer, request);
    packets->super.super.complete = on_chunk_sent;
    packets->super.next.buffer = &packets->buffer;
    tern_packets_set(&packets->super, NULL, TERN_TAG_FRAGMENT, &packets->header,
                     sizeof packets->header, offset, offset + chunk->size);
    tern_fifo_push(&peer->pipeline.packing, &packets->super.super.link);
    tern_count_add(&peer->pipeline.chunks, 1);
    send->rest.offset += chunk->size;
    send->rest.length -= chunk->size;
    return true;
}

/* Returns null if no send waits. The poller is then over if `may_end`. */
static staged_send_t *first_send(tern_pipeline_t *pipeline, bool may_end)
{
    tern_lock(&pipeline->lock);
    staged_send_t *send = (staged_send_t *)pipeline->sends.first;
    pipeline->is_polled = send || !may_end;
    tern_unlock(&pipeline->lock);
    return send;
}

/* A chunk that is ready leaves before the next is begun, which may take the time of a copy. */
static bool advance(tern_worker_t *worker, void *state)
{
    if (tern_on_progress_thread())
        return false;
    tern_peer_t *peer = *(tern_peer_t **)state;
    tern_pipeline_t *pipeline = &peer->pipeline;
    for (const chunk_packets_t *oldest; (oldest = (chunk_packets_t *)pipeline->packing.first) &&
                                        tern_staging_is_packed(oldest->chunk);)
        tern_operation_queue(tern_fifo_pop(&pipeline->packing), TERN_QUEUE_BULK);
    bool is_drained = !pipeline->packing.first;
    staged_send_t *send = first_send(pipeline, is_drained);
    if (!send)
        return is_drained;
    if (start_chunk(peer, send) && !send->rest.length) {
        tern_lock(&pipeline->lock);
        tern_fifo_pop(&pipeline->sends);
        tern_unlock(&pipeline->lock);
        tern_transfer_release(send->request);
        tern_worker_free(worker, send);
    }
    return false;
}

void tern_pipeline_send(tern_request_t *request, tern_ack_header_t range)
{
    tern_peer_t *peer = request->transfer.peer;
    staged_send_t *send = TERN_WORKER_ALLOC(request->worker, send);
    *send = (staged_send_t){.request = request, .rest = range};
    tern_transfer_retain(request);
    tern_lock(&peer->pipeline.lock);
    tern_fifo_push(&peer->pipeline.sends, &send->link);
    bool was_polled = peer->pipeline.is_polled;
    peer->pipeline.is_polled = true;
    tern_unlock(&peer->pipeline.lock);
    if (!was_polled)
        tern_poller_add(peer->worker, advance, &peer, sizeof(tern_peer_t *));
}
