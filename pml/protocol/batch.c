/* Packs and unpacks batches, and decides which sends wait for one. */
#include "pml/protocol/batch.h"

#include "pml/protocol/handlers.h"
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
    tern_packets_t super;
    tern_fifo_t members; /* they complete with the batch */
    tern_buffer_t buffer;
    tern_batch_header_t header;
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

static size_t packet_size(const tern_packets_t *message)
{
    return sizeof(tern_match_header_t) + message->end;
}

static size_t place_in_burst(const tern_peer_t *peer, int64_t time)
{
    return time - peer->last_send < LONGEST_GAP ? peer->burst_length + 1 : 1;
}

bool tern_batch_lets_pass(tern_peer_t *peer, size_t size)
{
    if (size >= peer->coalesce_limit || tern_on_progress_thread() ||
        tern_host_has_windows_or_files())
        return true;
    int64_t time = tern_now();
    size_t place = place_in_burst(peer, time);
    if (place > SENT_AT_ONCE)
        return false;
    peer->burst_length = place;
    peer->last_send = time;
    return true;
}

bool tern_batch_delays(const tern_packets_t *message)
{
    tern_peer_t *peer = message->super.peer;
    if (message->super.step != tern_batch_step)
        return false;
    int64_t time = tern_now();
    peer->burst_length = place_in_burst(peer, time);
    peer->last_send = time;
    if (!tern_count_get(&peer->backlog)) {
        /* One that was delayed to no purpose shows that this is no stream. */
        if (peer->delayed_bytes && peer->delayed_bytes <= room_for(packet_size(message)))
            peer->burst_length = 1;
        peer->delayed_bytes = 0;
    }
    size_t room = room_for(packet_size(message));
    if (peer->burst_length <= SENT_AT_ONCE || peer->delayed_bytes + 2 * room > capacity(peer))
        return false;
    peer->delayed_bytes += room;
    return true;
}

/* A refused descriptor has been packed already. */
static bool take_room(const tern_operation_t *operation, void *room_left)
{
    const tern_packets_t *message = (const tern_packets_t *)operation;
    size_t *left = room_left;
    if (operation->step != tern_batch_step || message->refused ||
        room_for(packet_size(message)) > *left)
        return false;
    *left -= room_for(packet_size(message));
    return true;
}

static void add_member(batch_t *batch, tern_operation_t *operation)
{
    const tern_packets_t *message = (tern_packets_t *)operation;
    tern_batch_header_t header = {.size = packet_size(message)};
    char *to = batch->packets + batch->buffer.size;
    batch->buffer.size += room_for(header.size);
    memset(batch->packets + batch->buffer.size - 8, 0, 8);
    memcpy(to, &header, sizeof header);
    memcpy(to + sizeof header, message->next.header, sizeof(tern_match_header_t));
    tern_buffer_pack(message->next.buffer, 0, to + sizeof header + sizeof(tern_match_header_t),
                     message->end);
    tern_fifo_push(&batch->members, &operation->link);
}

static void on_batch_sent(tern_operation_t *operation, int status)
{
    batch_t *batch = (batch_t *)operation;
    for (tern_operation_t *member; (member = tern_fifo_pop(&batch->members));)
        tern_operation_end_part(member, status);
    free(batch);
}

tern_step_t tern_batch_step(tern_operation_t *operation)
{
    tern_peer_t *peer = operation->peer;
    size_t left = capacity(peer);
    tern_operation_t *next =
        take_room(operation, &left) ? tern_operation_take_if(peer, take_room, &left) : NULL;
    if (!next)
        return tern_packets_step(operation);

    batch_t *batch = tern_malloc(sizeof *batch + capacity(peer));
    batch->members = (tern_fifo_t){0};
    batch->buffer = (tern_buffer_t){.base = batch->packets};
    /* The others never get a step, so the batch ends the part with which each began. */
    tern_operation_begin_part(operation);
    add_member(batch, operation);
    int64_t count = 1;
    for (; next; next = tern_operation_take_if(peer, take_room, &left), count++)
        add_member(batch, next);
    tern_count_add(&peer->backlog, 1 - count);
    tern_count_add(&tern_counters.coalesced, count);

    batch->header = (tern_batch_header_t){.size = batch->buffer.size};
    tern_packets_construct(&batch->super, peer, NULL);
    batch->super.super.complete = on_batch_sent;
    batch->super.next.buffer = &batch->buffer;
    tern_packets_set(&batch->super, peer->rails, TERN_TAG_BATCH, &batch->header,
                     sizeof batch->header, 0, batch->buffer.size);
    tern_operation_queue_first(&batch->super.super, TERN_QUEUE_ORDERED);
    return TERN_STEP_DONE;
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
