/* Takes packets: writes them at once, holds them for a burst, or keeps them until there is room. */
#include "btl/tcp/tcp.h"
#include "util/clock.h"
#include "util/copy.h"

/* Up to so many bytes, a copy costs less than a further part in the write. */
enum { MOST_COPIED = 512 };

/* Above so many, a write of its own costs little more than the copy that holding takes. */
enum { MOST_HELD = 32 << 10 };

static size_t room_for(size_t size)
{
    return sizeof(tern_tcp_frame_t) + size + tern_tcp_padding(size);
}

static size_t waiting_bytes(const tern_tcp_endpoint_t *endpoint)
{
    return endpoint->packets ? endpoint->packets->size : 0;
}

/* Returns where a packet of this size goes, behind its frame. */
static char *make_room(tern_tcp_endpoint_t *endpoint, size_t size)
{
    tern_tcp_chunk_t *chunk = tern_tcp_chunk_extend(endpoint->packets, room_for(size));
    endpoint->packets = chunk;
    return chunk->bytes + chunk->size + sizeof(tern_tcp_frame_t);
}

static void append_frame(tern_tcp_chunk_t *chunk, uint8_t tag, size_t size)
{
    tern_tcp_frame_t frame = {.size = size, .kind = TERN_TCP_PACKET, .tag = tag};
    char *at = memcpy(chunk->bytes + chunk->size, &frame, sizeof frame);
    memset(at + sizeof frame + size, 0, tern_tcp_padding(size));
    chunk->size += room_for(size);
}

static void append(tern_tcp_endpoint_t *endpoint, uint8_t tag, const tern_segment_t parts[2])
{
    char *room = make_room(endpoint, parts[0].size + parts[1].size);
    memcpy(room, parts[0].data, parts[0].size);
    if (parts[1].size)
        memcpy(room + parts[0].size, parts[1].data, parts[1].size);
    append_frame(endpoint->packets, tag, parts[0].size + parts[1].size);
}

/* Locks the endpoint, unless it returns false because the packet cannot be taken now. */
static bool begin(tern_tcp_endpoint_t *endpoint, size_t size)
{
    tern_lock_acquire(&endpoint->lock);
    atomic_store_explicit(&tern_tcp.is_active, true, memory_order_relaxed);
    if (waiting_bytes(endpoint) + room_for(size) <= TERN_TCP_CHUNK_LIMIT)
        return true;
    tern_lock_release(&endpoint->lock);
    return false;
}

static bool holds(tern_tcp_endpoint_t *endpoint, size_t size)
{
    if (!endpoint->held_at && tern_tcp_burst_is_lone(&tern_tcp.bursts, &endpoint->burst))
        return false;
    int64_t time = tern_now();
    bool goes_on = tern_tcp_burst_goes_on(&tern_tcp.bursts, &endpoint->burst, time);
    bool is_after_gap = endpoint->held_at && endpoint->burst.length == 1;
    if (is_after_gap)
        tern_tcp_burst_judge(&tern_tcp.bursts, time, time - endpoint->held_at);
    bool is_held = goes_on && !is_after_gap && tern_tcp_settings.hold && size <= MOST_HELD &&
                   waiting_bytes(endpoint) + room_for(size) <= TERN_TCP_HOLD_LIMIT &&
                   tern_tcp_first_open(endpoint);
    endpoint->held_at = is_held ? time : 0;
    return is_held;
}

static void end(tern_tcp_endpoint_t *endpoint, bool has_written)
{
    if (endpoint->held_at)
        tern_tcp_count(&tern_tcp_counters.held, 1);
    tern_tcp_follow_up(endpoint, has_written);
    tern_lock_release(&endpoint->lock);
    tern_tcp_burst_note_send(&tern_tcp.bursts, tern_now());
}

static size_t write_joined(tern_tcp_connection_t *connection, tern_tcp_frame_t frame,
                           const tern_segment_t parts[2])
{
    _Alignas(8) char joined[sizeof frame + MOST_COPIED];
    size_t size = room_for(frame.size);
    memset(joined + size - 8, 0, 8);
    memcpy(joined, &frame, sizeof frame);
    tern_copy(joined + sizeof frame, parts[0].data, parts[0].size);
    tern_copy(joined + sizeof frame + parts[0].size, parts[1].data, parts[1].size);
    return tern_tcp_write(connection, &(struct iovec){joined, size}, 1);
}

/* The packet is kept only if the socket does not take all of it. */
static bool write_in_place(tern_tcp_connection_t *connection, uint8_t tag,
                           const tern_segment_t parts[2])
{
    static const uint64_t zeros;
    tern_tcp_endpoint_t *endpoint = connection->endpoint;
    size_t size = parts[0].size + parts[1].size, ahead = waiting_bytes(endpoint);
    tern_tcp_frame_t frame = {.size = size, .kind = TERN_TCP_PACKET, .tag = tag};
    struct iovec all[] = {{ahead ? endpoint->packets->bytes : NULL, ahead},
                          {&frame, sizeof frame},
                          {(void *)parts[0].data, parts[0].size},
                          {(void *)parts[1].data, parts[1].size},
                          {(void *)&zeros, tern_tcp_padding(size)}};
    size_t written = !ahead && size <= MOST_COPIED
                         ? write_joined(connection, frame, parts)
                         : tern_tcp_write(connection, all + !ahead, TERN_COUNT_OF(all) - !ahead);
    if (written == ahead + room_for(size) || connection->error) {
        tern_tcp_chunk_free(endpoint->packets);
        endpoint->packets = NULL;
    } else {
        append(endpoint, tag, parts);
        tern_tcp_take_packets(connection, written);
    }
    return written;
}

static bool send_packet(tern_endpoint_t *super, uint8_t tag, const void *header, size_t header_size,
                        const void *payload, size_t payload_size)
{
    tern_tcp_endpoint_t *endpoint = tern_tcp_endpoint(super);
    const tern_segment_t parts[2] = {{header, header_size}, {payload, payload_size}};
    size_t size = header_size + payload_size;
    if (!begin(endpoint, size))
        return false;
    bool is_held = holds(endpoint, size);
    tern_tcp_connection_t *connection = tern_tcp_first_open(endpoint);
    if (!is_held && connection && !connection->output.size) {
        end(endpoint, write_in_place(connection, tag, parts));
    } else {
        append(endpoint, tag, parts);
        end(endpoint, !is_held && tern_tcp_flush(endpoint));
    }
    return true;
}

static void *reserve(tern_endpoint_t *super, size_t size)
{
    tern_tcp_endpoint_t *endpoint = tern_tcp_endpoint(super);
    return begin(endpoint, size) ? make_room(endpoint, size) : NULL;
}

static void commit(tern_endpoint_t *super, uint8_t tag, size_t size)
{
    tern_tcp_endpoint_t *endpoint = tern_tcp_endpoint(super);
    bool is_held = holds(endpoint, size);
    append_frame(endpoint->packets, tag, size);
    end(endpoint, !is_held && tern_tcp_flush(endpoint));
}

const tern_btl_inject_t tern_tcp_inject = {TERN_BTL_CONTRACT(tern_btl_inject_t),
                                           .lock_of = tern_btl_lock_of, .send = send_packet,
                                           .reserve = reserve, .commit = commit};
