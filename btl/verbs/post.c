/* Packets on their way to the device: on the peer's connection if it has one, or as datagrams. */
#include "btl/verbs/connection.h"
#include "btl/verbs/datagram.h"
#include "util/copy.h"

enum { SIGNAL_EVERY = 32 };

void tern_verbs_expect_present(const tern_verbs_endpoint_t *endpoint)
{
    if (TERN_UNLIKELY(atomic_load_explicit(&endpoint->has_left, memory_order_relaxed)))
        tern_verbs_fail(endpoint->rail, endpoint, "the connection is closed",
                        "The peer has finished MPI_Finalize, and this rank still sends to it.");
}

bool tern_verbs_take_slots(tern_verbs_connection_t *connection, uint32_t count, uint32_t leave)
{
    tern_verbs_rail_t *rail = connection->rail;
    if (connection->slots + count + leave > rail->queue_depth ||
        rail->slots + count > rail->slot_limit)
        return false;
    connection->slots += count;
    rail->slots += count;
    return true;
}

tern_verbs_work_t *tern_verbs_take_buffer(tern_verbs_connection_t *connection, uint32_t leave)
{
    tern_verbs_rail_t *rail = connection->rail;
    if (!rail->idle_buffer_count || !tern_verbs_take_slots(connection, 1, leave))
        return NULL;
    rail->idle_buffer_count--;
    return tern_fifo_pop(&rail->idle_buffers);
}

/* What a request holds comes back only with a later completion on its connection, which may never
 * carry anything again. So requests that ask for none hold at most half of what peers share. */
static bool wants_completion(const tern_verbs_connection_t *connection, bool holds_buffer)
{
    const tern_verbs_rail_t *rail = connection->rail;
    uint64_t unsignalled = connection->posted + 1 - connection->signalled;
    return unsignalled >= SIGNAL_EVERY ||
           2 * (unsignalled + TERN_VERBS_CONTROL_SLOTS) >= rail->queue_depth ||
           2 * rail->slots > rail->slot_limit ||
           (holds_buffer && 2 * rail->idle_buffer_count < TERN_VERBS_SEND_BUFFERS);
}

void tern_verbs_post(tern_verbs_connection_t *connection, struct ibv_send_wr *request,
                     tern_verbs_work_t *work, bool signals)
{
    request->wr_id = 2 * ++connection->posted;
    if (signals) {
        request->send_flags |= IBV_SEND_SIGNALED;
        connection->signalled = connection->posted;
        tern_count_add(&tern_verbs_counters.completions, 1);
    }
    if (work) {
        work->number = connection->posted;
        tern_fifo_push(&connection->work, &work->link);
    }
    tern_count_add(&tern_verbs_counters.work_requests, 1);
    tern_activity_note(&tern_verbs_activity);
    struct ibv_send_wr *refused;
    /* The completion or event that has broken the queue pair says more than this error. */
    if (TERN_UNLIKELY(ibv_post_send(connection->queue, request, &refused)) && !connection->lost)
        connection->lost = "ibv_post_send failed";
}

/* The packet's credit, if it costs one, has been taken. */
TERN_INLINE tern_verbs_header_t header_for(tern_verbs_connection_t *connection,
                                           tern_verbs_packet_kind_t kind, uint8_t tag)
{
    connection->owed &= ~(1U << TERN_VERBS_RTU);
    if (kind == TERN_VERBS_DATA)
        connection->was_used = connection->has_carried_data = true;
    return (tern_verbs_header_t){.kind = kind,
                                 .tag = tag,
                                 .flags = (uint8_t)tern_credits_flags(
                                     &connection->credits, kind >= TERN_VERBS_CREDIT_UPDATE),
                                 .credits = (uint8_t)tern_credits_repay(&connection->credits)};
}

/* The pieces are inline unless they lie in the send buffer, which is then held. */
TERN_INLINE void post_pieces(tern_verbs_connection_t *connection, tern_verbs_header_t header,
                             struct ibv_sge *pieces, int count, tern_verbs_work_t *held)
{
    struct ibv_send_wr request = {.sg_list = pieces,
                                  .num_sge = count,
                                  .opcode =
                                      connection->rail->prefix ? IBV_WR_SEND : IBV_WR_SEND_WITH_IMM,
                                  .send_flags = held || !count ? 0 : IBV_SEND_INLINE};
    memcpy(&request.imm_data, &header, sizeof header);
    tern_verbs_post(connection, &request, held,
                    header.kind >= TERN_VERBS_CLOSE || wants_completion(connection, held));
    tern_count_add(&tern_verbs_counters.inline_sends, !held);
}

static void post_buffer(tern_verbs_connection_t *connection, tern_verbs_work_t *send,
                        tern_verbs_header_t header, size_t size)
{
    tern_verbs_rail_t *rail = connection->rail;
    if (rail->prefix)
        memcpy(send->buffer, (tern_verbs_header_t[2]){header}, TERN_VERBS_PREFIX);
    struct ibv_sge piece = {(uintptr_t)send->buffer, rail->prefix + size, rail->send_key};
    bool is_inline = piece.length <= connection->inline_limit;
    send->is_rma = false;
    post_pieces(connection, header, &piece, piece.length != 0, is_inline ? NULL : send);
    if (is_inline) {
        tern_fifo_push_front(&rail->idle_buffers, &send->link);
        rail->idle_buffer_count++;
    }
}

bool tern_verbs_post_control(tern_verbs_connection_t *connection, tern_verbs_packet_kind_t kind)
{
    tern_credits_t *credits = &connection->credits;
    bool costs = kind < TERN_VERBS_CREDIT_UPDATE;
    tern_verbs_work_t *send =
        costs && !credits->available
            ? NULL
            : tern_verbs_take_buffer(connection, costs ? TERN_VERBS_CONTROL_SLOTS : 0);
    if (!send)
        return false;
    credits->available -= costs;
    uint8_t given_up = kind == TERN_VERBS_RETURN ? (uint8_t)tern_credits_give_up(credits) : 0;
    post_buffer(connection, send, header_for(connection, kind, given_up), 0);
    tern_count_add(&tern_verbs_counters.updates, kind == TERN_VERBS_CREDIT_UPDATE);
    return true;
}

/* Returns null if the peer's packets go as datagrams now. */
TERN_INLINE tern_verbs_connection_t *open_connection_of(const tern_verbs_endpoint_t *endpoint)
{
    tern_verbs_expect_present(endpoint);
    tern_verbs_connection_t *connection = endpoint->connection;
    return connection && connection->state == TERN_VERBS_CONNECTED ? connection : NULL;
}

void *tern_verbs_reserve(tern_endpoint_t *super, size_t size)
{
    tern_verbs_endpoint_t *endpoint = tern_verbs_endpoint_of(super);
    tern_verbs_rail_t *rail = endpoint->rail;
    char *room = NULL;
    tern_lock(&rail->lock);
    tern_verbs_connection_t *connection = open_connection_of(endpoint);
    endpoint->has_reserved_buffer = connection;
    if (!connection) {
        tern_verbs_packet_t *packet = endpoint->reserved = tern_verbs_flow_reserve(endpoint, size);
        room = packet ? packet->data : NULL;
        if (packet && !endpoint->connection)
            tern_verbs_note_demand(endpoint, 1 + size / TERN_KIB);
    } else if (connection->credits.available) {
        tern_verbs_work_t *send = endpoint->reserved =
            tern_verbs_take_buffer(connection, TERN_VERBS_CONTROL_SLOTS);
        connection->credits.available -= send != NULL;
        room = send ? send->buffer + rail->prefix : NULL;
    }
    tern_unlock(&rail->lock);
    return room;
}

void tern_verbs_commit(tern_endpoint_t *super, uint8_t tag, size_t size)
{
    tern_verbs_endpoint_t *endpoint = tern_verbs_endpoint_of(super);
    tern_verbs_rail_t *rail = endpoint->rail;
    tern_lock(&rail->lock);
    if (endpoint->has_reserved_buffer) {
        tern_verbs_connection_t *connection = endpoint->connection;
        post_buffer(connection, endpoint->reserved, header_for(connection, TERN_VERBS_DATA, tag),
                    size);
        tern_count_add(&tern_verbs_counters.copied_sends, 1);
    } else {
        tern_verbs_packet_t *packet = endpoint->reserved;
        packet->tag = tag;
        packet->size = (uint32_t)size;
        tern_verbs_flow_commit(endpoint, packet);
    }
    tern_count_add_alone(&rail->bytes_sent, (int64_t)size);
    tern_unlock(&rail->lock);
}

/* The device's own library gathers the pieces into the work request. The rail is locked. */
TERN_INLINE bool send_inline(tern_verbs_connection_t *connection, uint8_t tag, tern_segment_t first,
                             tern_segment_t second)
{
    tern_verbs_rail_t *rail = connection->rail;
    if (!connection->credits.available ||
        !tern_verbs_take_slots(connection, 1, TERN_VERBS_CONTROL_SLOTS))
        return false;
    connection->credits.available--;
    tern_verbs_header_t prefix[2] = {header_for(connection, TERN_VERBS_DATA, tag)};
    struct ibv_sge pieces[TERN_VERBS_MOST_PIECES];
    int count = 0;
    if (rail->prefix)
        pieces[count++] = (struct ibv_sge){(uintptr_t)prefix, TERN_VERBS_PREFIX, 0};
    if (first.size)
        pieces[count++] = (struct ibv_sge){(uintptr_t)first.data, first.size, 0};
    if (second.size)
        pieces[count++] = (struct ibv_sge){(uintptr_t)second.data, second.size, 0};
    post_pieces(connection, prefix[0], pieces, count, NULL);
    tern_count_add_alone(&rail->bytes_sent, (int64_t)(first.size + second.size));
    return true;
}

/* A small message costs one inline work request, and a completion for one in 32. */
bool tern_verbs_send(tern_endpoint_t *super, uint8_t tag, const void *header, size_t header_size,
                     const void *payload, size_t payload_size)
{
    tern_verbs_endpoint_t *endpoint = tern_verbs_endpoint_of(super);
    tern_verbs_rail_t *rail = endpoint->rail;
    size_t size = header_size + payload_size;
    tern_lock(&rail->lock);
    tern_verbs_connection_t *connection = open_connection_of(endpoint);
    bool is_inline =
        connection && rail->most_pieces > 1 && rail->prefix + size <= connection->inline_limit;
    bool sent = is_inline && send_inline(connection, tag, (tern_segment_t){header, header_size},
                                         (tern_segment_t){payload, payload_size});
    tern_unlock(&rail->lock);
    if (TERN_LIKELY(is_inline))
        return sent;
    char *packet = tern_verbs_reserve(super, size);
    if (!packet)
        return false;
    tern_copy_header(packet, header, header_size);
    tern_copy(packet + header_size, payload, payload_size);
    tern_verbs_commit(super, tag, size);
    return true;
}
