/* Coalescing: small messages that stand in a peer's queue together leave as one packet. */
#include "pml/engine/operation.h"
#include "pml/protocol/handlers.h"
#include "pml/protocol/transfer.h"
#include "util/clock.h"
#include "util/memory.h"

enum {
    /* The first sends of a burst leave at once, so the few messages of a halo exchange never wait
     * for the computation behind them. */
    SENT_AT_ONCE = 8,
    LONGEST_GAP = 20000, /* nanoseconds between two sends of a burst */
    BATCH_LIMIT = 8 << 10,
};

typedef struct batch {
    tern_fifo_t members;
    char packets[];
} batch_t;

static size_t capacity(const tern_peer_t *peer)
{
    return tern_min(BATCH_LIMIT, peer->tuning.eager_limit);
}

static size_t room_for(size_t packet_size)
{
    return sizeof(tern_batch_header_t) + tern_round_up(packet_size, 8);
}

static size_t packet_size(const tern_task_t *task)
{
    return sizeof task->header.match + task->end;
}

/* A refused descriptor has been packed already. */
static bool can_share(const tern_task_t *task)
{
    return task && task->tag == TERN_TAG_MATCH && !task->refused &&
           task->end < task->request->transfer.peer->coalesce_limit;
}

bool tern_batch_delays(tern_peer_t *peer, const tern_task_t *task)
{
    if (!can_share(task))
        return false;
    int64_t time = tern_now();
    peer->burst_length = time - peer->last_send < LONGEST_GAP ? peer->burst_length + 1 : 1;
    peer->last_send = time;
    if (!tern_count_get(&peer->backlog)) {
        /* One that was held back to no purpose shows that this is no stream. */
        if (peer->delayed_bytes && peer->delayed_bytes <= room_for(packet_size(task)))
            peer->burst_length = 1;
        peer->delayed_bytes = 0;
    }
    size_t room = room_for(packet_size(task));
    if (peer->burst_length <= SENT_AT_ONCE || peer->delayed_bytes + 2 * room > capacity(peer))
        return false;
    peer->delayed_bytes += room;
    return true;
}

bool tern_batch_gather(tern_fifo_t *lane, tern_fifo_t *members)
{
    const tern_task_t *first = (tern_task_t *)lane->first;
    if (!can_share(first))
        return false;
    size_t count = 0, size = 0;
    for (const tern_task_t *task = first; can_share(task); task = (tern_task_t *)task->link.next) {
        size += room_for(packet_size(task));
        if (size > capacity(first->request->transfer.peer))
            break;
        count++;
    }
    if (count < 2)
        return false;
    *members = (tern_fifo_t){0};
    while (count--)
        tern_fifo_push(members, tern_fifo_pop(lane));
    return true;
}

static void end_members(void *packets)
{
    batch_t *batch = TERN_CONTAINER_OF(packets, batch_t, packets);
    for (tern_task_t *task; (task = tern_fifo_pop(&batch->members));)
        tern_task_end(task);
    free(batch);
}

static size_t pack_member(const tern_task_t *task, char *to)
{
    tern_batch_header_t header = {.size = packet_size(task)};
    size_t room = room_for(header.size);
    memset(to + room - 8, 0, 8);
    memcpy(to, &header, sizeof header);
    memcpy(to + sizeof header, &task->header.match, sizeof task->header.match);
    tern_buffer_pack(&task->request->buffer, 0, to + sizeof header + sizeof task->header.match,
                     task->end);
    return room;
}

/* The batch travels as a request that nobody waits for. */
tern_task_t *tern_batch_pack(tern_fifo_t members)
{
    const tern_request_t *first = ((tern_task_t *)members.first)->request;
    tern_peer_t *peer = first->transfer.peer;
    batch_t *batch = tern_malloc(sizeof *batch + capacity(peer));
    batch->members = members;
    size_t size = 0;
    int64_t count = 0;
    for (tern_fifo_item_t *link = members.first; link; link = link->next, count++)
        size += pack_member((tern_task_t *)link, batch->packets + size);
    tern_count_add(&peer->backlog, 1 - count);
    tern_count_add(&tern_counters.coalesced, count);

    tern_request_t *request = tern_request_new(first->super.req_mpi_object.comm, true);
    request->buffer = (tern_buffer_t){.base = batch->packets, .size = size};
    tern_request_hand_out(request, &request->super);
    tern_transfer_open(request, size, size, 0);
    request->transfer.peer = peer;
    request->transfer.free_copy = end_members;
    tern_request_abandon(request);

    tern_task_t *task = tern_task_new(request);
    task->header.batch = (tern_batch_header_t){.size = size};
    tern_task_set_packets(task, &peer->rails[0], TERN_TAG_BATCH, sizeof task->header.batch, 0,
                          size);
    return task;
}

void tern_on_batch(const tern_receive_descriptor_t *arrival)
{
    tern_batch_header_t header;
    tern_segment_t rest = tern_read_header(arrival, &header, sizeof header);
    if (header.size != rest.size || rest.size % 8)
        tern_malformed(arrival->btl, "a batch of the wrong length");
    tern_receive_descriptor_t member = *arrival;
    member.tag = TERN_TAG_MATCH;
    member.segments[1] = (tern_segment_t){0};
    while (rest.size) {
        const char *at = rest.data;
        memcpy(&header, at, sizeof header);
        size_t room = room_for(header.size);
        if (room > rest.size)
            tern_malformed(arrival->btl, "a message that runs past the end of its batch");
        member.segments[0] = (tern_segment_t){at + sizeof header, header.size};
        tern_on_match(&member);
        rest = (tern_segment_t){at + room, rest.size - room};
    }
}
