/* The life of a connection. Its messages go as reliable datagrams, so they come once and in order.
 * Whatever fails here leaves the two ends to their datagrams. */
#include <unistd.h>

#include "btl/verbs/connection.h"
#include "btl/verbs/datagram.h"
#include "util/memory.h"

/* Work requests of different connections have different numbers, so that a completion that
 * outlasts its queue pair is not taken for one of the next with the same number. */
enum { NUMBER_BITS = 44 };

tern_verbs_connection_t *tern_verbs_connection_new(tern_verbs_endpoint_t *endpoint)
{
    tern_verbs_rail_t *rail = endpoint->rail;
    tern_verbs_connection_t *connection = endpoint->connection =
        tern_calloc_lines(sizeof *connection);
    connection->endpoint = endpoint;
    connection->rail = rail;
    connection->credits = tern_credits_new();
    connection->attempt = (uint32_t)rail->address.secret + ++rail->attempts;
    connection->posted = connection->signalled = connection->completed =
        (uint64_t)rail->attempts << NUMBER_BITS & INT64_MAX;
    connection->was_used = true;
    LIST_INSERT_HEAD(&rail->connections, connection, link);
    rail->handshakes++;
    atomic_store(&rail->in_use, true);
    return connection;
}

void tern_verbs_connection_free(tern_verbs_connection_t *connection)
{
    tern_verbs_rail_t *rail = connection->rail;
    tern_verbs_drop_queue(connection);
    tern_verbs_on_transmitted(connection, connection->posted);
    tern_verbs_release_receives(connection);
    tern_verbs_forget_owed(connection);
    rail->handshakes -= connection->state < TERN_VERBS_CONNECTED;
    if (connection->endpoint != rail->self)
        tern_verbs_give_up_place();
    connection->endpoint->connection = NULL;
    LIST_REMOVE(connection, link);
    free(connection);
}

tern_cm_message_t tern_verbs_cm_message_of(const tern_verbs_connection_t *connection,
                                           tern_cm_kind_t kind)
{
    const tern_verbs_rail_t *rail = connection->rail;
    const tern_verbs_endpoint_t *endpoint = connection->endpoint;
    return (tern_cm_message_t){
        .secret = endpoint->secret,
        .sender_secret = rail->address.secret,
        .attempt = connection->attempt,
        .queue = rail->port->is_iwarp ? tern_verbs_own_gid(rail, endpoint->path)->index
                 : connection->queue  ? connection->queue->qp_num
                                      : 0,
        .sequence = connection->first_sequence,
        .kind = kind,
        .depths = kind == TERN_CM_REQUEST ? rail->depths : connection->depths};
}

static void tell(const tern_verbs_connection_t *connection, tern_cm_kind_t kind)
{
    tern_cm_message_t message = tern_verbs_cm_message_of(connection, kind);
    tern_verbs_flow_send_cm(connection->endpoint, &message);
}

void tern_verbs_abandon(tern_verbs_connection_t *connection)
{
    tell(connection, TERN_CM_REJECT);
    tern_verbs_note_rejection(connection->endpoint);
    tern_verbs_connection_free(connection);
}

/* On iWARP the queue pair comes later, with its id. */
static bool prepare(tern_verbs_connection_t *connection)
{
    return connection->rail->port->is_iwarp || connection->queue ||
           tern_verbs_make_queue(connection);
}

void tern_verbs_connect(tern_verbs_endpoint_t *endpoint, bool is_busy)
{
    tern_verbs_connection_t *connection = tern_verbs_connection_new(endpoint);
    if (!prepare(connection)) {
        tern_verbs_connection_free(connection);
        return;
    }
    tern_cm_message_t request = tern_verbs_cm_message_of(connection, TERN_CM_REQUEST);
    request.is_busy = is_busy;
    tern_verbs_flow_send_cm(endpoint, &request);
}

static void print_connection(const tern_verbs_connection_t *connection)
{
    const tern_verbs_endpoint_t *endpoint = connection->endpoint;
    const tern_verbs_rail_t *rail = connection->rail;
    const tern_gid_t *own = tern_verbs_own_gid(rail, endpoint->path);
    struct ibv_qp_attr now = {0};
    struct ibv_qp_init_attr shape;
    if (ibv_query_qp(connection->queue, &now,
                     IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_MAX_QP_RD_ATOMIC |
                         IBV_QP_MAX_DEST_RD_ATOMIC,
                     &shape))
        return;
    char path[128] = "", partition[32] = "";
    if (!connection->id)
        snprintf(path, sizeof path, ", index %u, service level %u, traffic class %u, MTU %d",
                 now.ah_attr.grh.sgid_index, now.ah_attr.sl, now.ah_attr.grh.traffic_class,
                 128 << now.path_mtu);
    if (own->kind == TERN_GID_INFINIBAND)
        snprintf(partition, sizeof partition, ", P_Key %#06x", rail->address.pkey);
    dprintf(STDERR_FILENO,
            "tern: rank %u to rank %u on %s: %s, %s to %s%s%s, reads %u out and %u in\n",
            rail->name.vpid, endpoint->name.vpid, rail->port->name, tern_gid_kind_name(own),
            tern_gid_text(own).text, tern_gid_text(&endpoint->path->peer_gid).text, path, partition,
            now.max_rd_atomic, now.max_dest_rd_atomic);
}

void tern_verbs_on_connected(tern_verbs_connection_t *connection, bool sends_rtu)
{
    connection->state = TERN_VERBS_CONNECTED;
    connection->rail->handshakes--;
    connection->endpoint->rejections = 0;
    if (connection->endpoint == connection->rail->self)
        return;
    tern_count_add(&tern_verbs_counters.connections, 1);
    if (tern_verbs_settings.verbose)
        print_connection(connection);
    if (sends_rtu)
        tern_verbs_owe(connection, TERN_VERBS_RTU);
}

/* Of two requests that cross, that of the end with the higher secret stands. */
static void on_request(tern_verbs_endpoint_t *endpoint, const tern_cm_message_t *request)
{
    tern_verbs_rail_t *rail = endpoint->rail;
    tern_verbs_connection_t *connection = endpoint->connection;
    bool crosses = connection && connection->state == TERN_VERBS_REQUESTED;
    if (crosses && rail->address.secret > endpoint->secret)
        return;
    if (!crosses && (connection || !tern_verbs_admit(rail, request->is_busy))) {
        tern_verbs_flow_send_cm(
            endpoint, &(tern_cm_message_t){.attempt = request->attempt, .kind = TERN_CM_REJECT});
        return;
    }
    if (!crosses)
        connection = tern_verbs_connection_new(endpoint);
    connection->attempt = request->attempt;
    connection->depths = tern_depths_agree(rail->depths, request->depths);
    connection->state = TERN_VERBS_ANSWERED;
    if (prepare(connection) && (rail->port->is_iwarp || tern_verbs_join(connection, request)))
        tell(connection, TERN_CM_REPLY);
    else
        tern_verbs_abandon(connection);
}

static void on_reply(tern_verbs_connection_t *connection, const tern_cm_message_t *reply)
{
    bool is_iwarp = connection->rail->port->is_iwarp;
    connection->depths = tern_depths_agree(connection->rail->depths, reply->depths);
    connection->state = TERN_VERBS_ANSWERED;
    if (is_iwarp ? !tern_verbs_iwarp_connect(connection, (uint16_t)reply->queue)
                 : !tern_verbs_join(connection, reply))
        tern_verbs_abandon(connection);
    else if (!is_iwarp)
        tern_verbs_on_connected(connection, true);
}

void tern_verbs_begin_closing(tern_verbs_connection_t *connection)
{
    connection->state = TERN_VERBS_CLOSING;
    tern_verbs_owe(connection, TERN_VERBS_CLOSE);
}

/* A queue pair goes only when each end has read all that the other has sent. */
static void close_if_agreed(tern_verbs_connection_t *connection)
{
    if (!connection->has_read_last || !connection->is_last_read)
        return;
    tern_count_add(&tern_verbs_counters.closed_connections, 1);
    tern_verbs_connection_free(connection);
}

void tern_verbs_on_last_packet(tern_verbs_connection_t *connection)
{
    connection->has_read_last = true;
    tern_verbs_begin_closing(connection);
    tell(connection, TERN_CM_CLOSED);
    close_if_agreed(connection);
}

void tern_verbs_on_cm_message(tern_verbs_endpoint_t *endpoint, const tern_cm_message_t *message)
{
    if (endpoint == endpoint->rail->self)
        return;
    if (message->kind == TERN_CM_REQUEST) {
        on_request(endpoint, message);
        return;
    }
    tern_verbs_connection_t *connection = endpoint->connection;
    if (!connection || connection->attempt != message->attempt)
        return;
    if (message->kind == TERN_CM_REPLY && connection->state == TERN_VERBS_REQUESTED) {
        on_reply(connection, message);
    } else if (message->kind == TERN_CM_REJECT && connection->state < TERN_VERBS_CONNECTED) {
        tern_verbs_note_rejection(endpoint);
        tern_verbs_connection_free(connection);
    } else if (message->kind == TERN_CM_CLOSED && connection->has_sent_last) {
        connection->is_last_read = true;
        close_if_agreed(connection);
    }
}
