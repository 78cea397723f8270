/* Sends and receives fragments. */
#include "pml/protocol/fragments.h"

#include "pml/protocol/handlers.h"
#include "pml/protocol/packets.h"
#include "pml/protocol/pipeline.h"
#include "pml/protocol/rdma.h"
#include "pml/protocol/receiver.h"

/* A receiver that has made no room for so many nanoseconds has most likely gone off to compute. */
enum { ABSENT_AFTER = 100000 };

typedef struct fragments {
    tern_packets_t super;
    tern_fragment_header_t header;
    tern_ack_header_t range;
    tern_region_t region;
} fragments_t;

/* One that is in a wait is only busy with other messages. */
static bool has_left(tern_peer_t *peer)
{
    const tern_wait_state_t *state = peer->wait_state;
    if (atomic_load_explicit(&state->has_long_receive, memory_order_relaxed) ||
        atomic_load_explicit(&state->sends, memory_order_relaxed))
        return false;
    int64_t now = tern_now(), since = tern_count_get(&peer->blocked_since);
    if (!since)
        tern_count_set(&peer->blocked_since, now);
    return since && now - since > ABSENT_AFTER;
}

static tern_step_t copy_or_put(tern_operation_t *operation)
{
    fragments_t *fragments = (fragments_t *)operation;
    tern_peer_t *peer = operation->peer;
    tern_step_t outcome = tern_packets_step(operation);
    if (outcome != TERN_STEP_BLOCKED)
        tern_count_set(&peer->blocked_since, 0);
    if (outcome != TERN_STEP_BLOCKED || !has_left(peer))
        return outcome;
    tern_ack_header_t rest = fragments->range;
    rest.offset = fragments->super.next.offset;
    rest.length = fragments->super.end - rest.offset;
    tern_count_add(&tern_counters.copied_bytes, -(int64_t)rest.length);
    tern_operation_queue(
        &tern_rdma_new(fragments->super.request, peer->rails, rest, &fragments->region)->super,
        TERN_QUEUE_BULK);
    return TERN_STEP_DONE;
}

void tern_fragments_send(tern_request_t *request, tern_ack_header_t range,
                         const tern_region_t *region)
{
    tern_count_add(&tern_counters.copied_bytes, (int64_t)range.length);
    if (tern_buffer_is_on_device(&request->buffer)) {
        tern_pipeline_send(request, range);
        return;
    }
    fragments_t *fragments = TERN_WORKER_ALLOC(request->worker, fragments);
    fragments->header.receive_id = range.receive_id;
    tern_transfer_retain(request);
    tern_packets_construct(&fragments->super, request->transfer.peer, request);
    tern_packets_set(&fragments->super, NULL, TERN_TAG_FRAGMENT, &fragments->header,
                     sizeof fragments->header, range.offset, range.offset + range.length);
    if (region) {
        fragments->super.super.step = copy_or_put;
        fragments->range = range;
        memcpy(&fragments->region, region, tern_region_size(region));
        /* A notified write would speak for the whole range. */
        fragments->region.cookie = 0;
    }
    tern_operation_queue(&fragments->super.super, TERN_QUEUE_BULK);
}

void tern_on_fragment(const tern_receive_descriptor_t *arrival)
{
    tern_fragment_header_t header;
    tern_segment_t payload = tern_read_header(arrival, &header, sizeof header);
    tern_receiver_take(
        tern_transfer_find(arrival, header.receive_id, false, header.offset, payload.size),
        arrival->btl, header.offset, payload);
}
