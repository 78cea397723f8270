/* Connects queue pairs on iWARP, through rdma_cm, once both ends have agreed by datagrams. */
#include <errno.h>
#include <fcntl.h>

#include "btl/verbs/connection.h"

enum { RESOLVE_MILLISECONDS = 2000, BACKLOG = 1024 };

/* An event is acknowledged at once, since its id cannot be destroyed before. */
typedef struct news {
    enum rdma_cm_event_type type;
    struct rdma_cm_id *id;
    tern_cm_message_t message; /* all zeros if it has none */
} news_t;

static bool next_event(struct rdma_event_channel *channel, news_t *event)
{
    struct rdma_cm_event *found;
    if (rdma_get_cm_event(channel, &found))
        return false;
    *event = (news_t){.type = found->event, .id = found->id};
    if (found->param.conn.private_data &&
        found->param.conn.private_data_len >= sizeof event->message)
        memcpy(&event->message, found->param.conn.private_data, sizeof event->message);
    rdma_ack_cm_event(found);
    return true;
}

static int set_traffic_class(struct rdma_cm_id *id)
{
    uint8_t traffic_class = (uint8_t)tern_verbs_settings.traffic_class;
    return traffic_class ? rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &traffic_class,
                                           sizeof traffic_class)
                         : 0;
}

/* It binds the source too, or the kernel might choose another port. */
bool tern_verbs_iwarp_connect(tern_verbs_connection_t *connection, uint16_t port)
{
    tern_verbs_rail_t *rail = connection->rail;
    const tern_verbs_path_t *path = connection->endpoint->path;
    tern_gid_t own = *tern_verbs_own_gid(rail, path), peer = path->peer_gid;
    own.index = 0;
    peer.index = port;
    struct sockaddr_storage from = tern_socket_address_of(&own), to = tern_socket_address_of(&peer);
    connection->is_active = true;
    if (!rdma_create_id(rail->events, &connection->id, connection, RDMA_PS_TCP) &&
        !set_traffic_class(connection->id) &&
        !rdma_resolve_addr(connection->id, (struct sockaddr *)&from, (struct sockaddr *)&to,
                           RESOLVE_MILLISECONDS))
        return true;
    tern_verbs_back_off(rail, "rdma_resolve_addr", errno);
    return false;
}

/* Makes the queue pair, and connects or accepts with it. */
static bool offer_queue(tern_verbs_connection_t *connection)
{
    if (!tern_verbs_make_queue(connection))
        return false;
    tern_cm_message_t message = tern_verbs_cm_message_of(connection, TERN_CM_REPLY);
    struct rdma_conn_param terms = {.private_data = &message,
                                    .private_data_len = sizeof message,
                                    .responder_resources = connection->depths.incoming,
                                    .initiator_depth = connection->depths.outgoing};
    return !(connection->is_active ? rdma_connect : rdma_accept)(connection->id, &terms);
}

static tern_verbs_connection_t *awaiting(tern_verbs_rail_t *rail, const tern_cm_message_t *message)
{
    tern_verbs_connection_t *each;
    LIST_FOREACH (each, &rail->connections, link)
        if (each->state == TERN_VERBS_ANSWERED && !each->id && each->attempt == message->attempt &&
            each->endpoint->secret == message->sender_secret &&
            message->secret == rail->address.secret)
            return each;
    return NULL;
}

static void on_connect_request(tern_verbs_rail_t *rail, const news_t *event)
{
    tern_verbs_connection_t *connection = awaiting(rail, &event->message);
    if (!connection) {
        rdma_reject(event->id, NULL, 0);
        rdma_destroy_id(event->id);
        return;
    }
    connection->id = event->id;
    connection->id->context = connection;
    if (!offer_queue(connection))
        tern_verbs_abandon(connection);
}

static void on_event(tern_verbs_connection_t *connection, const news_t *event)
{
    bool goes_on = true;
    switch (event->type) {
    case RDMA_CM_EVENT_ADDR_RESOLVED:
        goes_on = !rdma_resolve_route(connection->id, RESOLVE_MILLISECONDS);
        break;
    case RDMA_CM_EVENT_ROUTE_RESOLVED:
        goes_on = offer_queue(connection);
        break;
    case RDMA_CM_EVENT_ESTABLISHED:
        /* The end that accepted must not send first. */
        if (connection->is_active && connection->state == TERN_VERBS_ANSWERED)
            tern_verbs_on_connected(connection, true);
        break;
    case RDMA_CM_EVENT_DISCONNECTED:
    case RDMA_CM_EVENT_DEVICE_REMOVAL:
        connection->lost = rdma_event_str(event->type);
        break;
    case RDMA_CM_EVENT_ADDR_CHANGE:
    case RDMA_CM_EVENT_TIMEWAIT_EXIT:
        break;
    default:
        goes_on = connection->state >= TERN_VERBS_CONNECTED;
    }
    if (!goes_on)
        tern_verbs_abandon(connection);
}

void tern_verbs_iwarp_poll(tern_verbs_rail_t *rail)
{
    for (news_t event; next_event(rail->events, &event);) {
        if (event.type == RDMA_CM_EVENT_CONNECT_REQUEST)
            on_connect_request(rail, &event);
        else if (event.id->context)
            on_event(event.id->context, &event);
    }
}

const char *tern_verbs_iwarp_open(tern_verbs_rail_t *rail)
{
    if (!(rail->events = rdma_create_event_channel()))
        return "rdma_create_event_channel";
    fcntl(rail->events->fd, F_SETFL, O_NONBLOCK);
    for (size_t i = 0; i < rail->address.choices.count; i++) {
        tern_gid_t *gid = &rail->address.choices.gids[i];
        struct sockaddr_storage address = tern_socket_address_of(gid);
        if (rdma_create_id(rail->events, &rail->listening[i], NULL, RDMA_PS_TCP))
            return "rdma_create_id";
        struct rdma_cm_id *id = rail->listening[i];
        if (set_traffic_class(id))
            return "rdma_set_option";
        if (rdma_bind_addr(id, (struct sockaddr *)&address))
            return "rdma_bind_addr";
        if (rdma_listen(id, BACKLOG))
            return "rdma_listen";
        gid->index = ntohs(rdma_get_src_port(id));
        rail->context = id->verbs;
    }
    return NULL;
}

void tern_verbs_iwarp_close(tern_verbs_rail_t *rail)
{
    for (size_t i = 0; i < TERN_GID_CHOICES && rail->listening[i]; i++)
        rdma_destroy_id(rail->listening[i]);
    if (rail->events)
        rdma_destroy_event_channel(rail->events);
}
