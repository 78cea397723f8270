/* Connections on iWARP, through rdma_cm. Of two requests that cross, that of the lower name stands.
 * Any rejection that carries a receipt means "not now", and the other end tries again. */
#include <errno.h>
#include <fcntl.h>

#include "btl/verbs/verbs.h"
#include "util/clock.h"

enum {
    RESOLVE_MILLISECONDS = 2000,
    BACKLOG = 1024,
    /* Devices give up on a request that waits long. */
    LONGEST_WAIT = 1000000000,
};

static void put_off(struct rdma_cm_id *id)
{
    rdma_reject(id, &(tern_cm_message_t){.kind = TERN_CM_RECEIPT}, sizeof(tern_cm_message_t));
    rdma_destroy_id(id);
}

/* An event is acknowledged at once, since its id cannot be destroyed before. */
typedef struct news {
    enum rdma_cm_event_type type;
    struct rdma_cm_id *id;
    int status;
    tern_cm_message_t message; /* all zeros if it has none */
} news_t;

static bool next_event(struct rdma_event_channel *channel, news_t *event)
{
    struct rdma_cm_event *found;
    if (rdma_get_cm_event(channel, &found))
        return false;
    *event = (news_t){.type = found->event, .id = found->id, .status = found->status};
    if (found->param.conn.private_data &&
        found->param.conn.private_data_len >= sizeof event->message)
        memcpy(&event->message, found->param.conn.private_data, sizeof event->message);
    rdma_ack_cm_event(found);
    return true;
}

static void take_requests(tern_verbs_rail_t *rail)
{
    tern_verbs_listener_t *listener = &rail->listener;
    for (news_t event; next_event(listener->events, &event);) {
        if (event.type != RDMA_CM_EVENT_CONNECT_REQUEST)
            continue;
        if (event.message.secret != rail->address.secret || event.message.kind != TERN_CM_REQUEST ||
            rdma_migrate_id(event.id, rail->events)) {
            rdma_reject(event.id, NULL, 0);
            rdma_destroy_id(event.id);
            continue;
        }
        tern_verbs_request_t *replaced =
            tern_verbs_listener_add(listener, &event.message, event.id);
        if (replaced)
            put_off(replaced->id);
        free(replaced);
    }
    tern_fifo_t stale = tern_verbs_listener_take(listener, tern_now() - LONGEST_WAIT);
    for (tern_verbs_request_t *request; (request = tern_fifo_pop(&stale)); free(request))
        put_off(request->id);
}

static int set_traffic_class(struct rdma_cm_id *id)
{
    uint8_t traffic_class = (uint8_t)tern_verbs_settings.traffic_class;
    return traffic_class ? rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &traffic_class,
                                           sizeof traffic_class)
                         : 0;
}

static void check(tern_verbs_endpoint_t *endpoint, int result, const char *call)
{
    if (result)
        tern_verbs_fail_call(endpoint->rail, endpoint, call, errno);
}

/* It binds the source too, or the kernel might choose another port. */
static void connect_to(tern_verbs_endpoint_t *endpoint)
{
    if (endpoint->id)
        return;
    tern_count_add(&tern_verbs_counters.resends, endpoint->is_connecting);
    tern_gid_t own = endpoint->own_gid;
    own.index = 0;
    struct sockaddr_storage from = tern_socket_address_of(&own);
    struct sockaddr_storage to = tern_socket_address_of(&endpoint->peer_gid);
    check(endpoint, rdma_create_id(endpoint->rail->events, &endpoint->id, endpoint, RDMA_PS_TCP),
          "rdma_create_id");
    check(endpoint, set_traffic_class(endpoint->id), "rdma_set_option");
    check(endpoint,
          rdma_resolve_addr(endpoint->id, (struct sockaddr *)&from, (struct sockaddr *)&to,
                            RESOLVE_MILLISECONDS),
          "rdma_resolve_addr");
}

static struct rdma_conn_param terms_of(const tern_cm_message_t *message)
{
    return (struct rdma_conn_param){.private_data = message,
                                    .private_data_len = sizeof *message,
                                    .responder_resources = message->depths.incoming,
                                    .initiator_depth = message->depths.outgoing,
                                    .srq = 1};
}

static void start_over(tern_verbs_endpoint_t *endpoint)
{
    tern_verbs_drop_queue(endpoint);
    endpoint->state = TERN_VERBS_CONNECTING;
}

static void answer(tern_verbs_endpoint_t *endpoint, const tern_verbs_request_t *request)
{
    if (endpoint && endpoint->loopback)
        endpoint = endpoint->loopback;
    if (!endpoint || endpoint->state > TERN_VERBS_CONNECTING ||
        (endpoint->state == TERN_VERBS_CONNECTING && endpoint->leads)) {
        put_off(request->id);
        return;
    }
    tern_verbs_drop_queue(endpoint);
    endpoint->id = request->id;
    endpoint->id->context = endpoint;
    tern_verbs_make_queue(endpoint);
    endpoint->depths = tern_depths_agree(endpoint->rail->depths, request->message.depths);
    endpoint->state = TERN_VERBS_ANSWERED;
    tern_cm_message_t reply = tern_verbs_cm_message_of(endpoint, TERN_CM_REPLY);
    struct rdma_conn_param terms = terms_of(&reply);
    if (rdma_accept(endpoint->id, &terms))
        start_over(endpoint);
    tern_verbs_keep_connecting(endpoint);
}

static void request(tern_verbs_endpoint_t *endpoint)
{
    tern_verbs_make_queue(endpoint);
    tern_cm_message_t message = tern_verbs_cm_message_of(endpoint, TERN_CM_REQUEST);
    struct rdma_conn_param terms = terms_of(&message);
    check(endpoint, rdma_connect(endpoint->id, &terms), "rdma_connect");
}

static void on_event(tern_verbs_endpoint_t *endpoint, const news_t *event)
{
    switch (event->type) {
    case RDMA_CM_EVENT_ADDR_RESOLVED:
        check(endpoint, rdma_resolve_route(endpoint->id, RESOLVE_MILLISECONDS),
              "rdma_resolve_route");
        break;
    case RDMA_CM_EVENT_ROUTE_RESOLVED:
        request(endpoint);
        break;
    case RDMA_CM_EVENT_ESTABLISHED:
        /* The end that accepted must not send first. Its peer may send its RTU only much later. */
        if (endpoint->state == TERN_VERBS_CONNECTING) {
            endpoint->depths = tern_depths_agree(endpoint->rail->depths, event->message.depths);
            tern_verbs_on_connected(endpoint, true);
        } else {
            endpoint->next_resend = INT64_MAX;
        }
        break;
    case RDMA_CM_EVENT_DISCONNECTED:
    case RDMA_CM_EVENT_DEVICE_REMOVAL:
        endpoint->lost = rdma_event_str(event->type);
        break;
    case RDMA_CM_EVENT_ADDR_CHANGE:
    case RDMA_CM_EVENT_TIMEWAIT_EXIT:
        break;
    default:
        if (event->message.kind == TERN_CM_RECEIPT)
            endpoint->silence = 0;
        if (endpoint->state < TERN_VERBS_CONNECTED)
            start_over(endpoint);
    }
}

/* A request that has not been answered yet has no endpoint. */
static void poll_events(tern_verbs_rail_t *rail)
{
    for (news_t event; next_event(rail->events, &event);)
        if (event.id->context)
            on_event(event.id->context, &event);
}

static struct rdma_event_channel *open_channel(void)
{
    struct rdma_event_channel *channel = rdma_create_event_channel();
    if (channel)
        fcntl(channel->fd, F_SETFL, O_NONBLOCK);
    return channel;
}

static const char *open_port(tern_verbs_rail_t *rail)
{
    tern_verbs_listener_t *listener = &rail->listener;
    if (!(rail->events = open_channel()) || !(listener->events = open_channel()))
        return "rdma_create_event_channel";
    for (size_t i = 0; i < rail->address.choices.count; i++) {
        tern_gid_t *gid = &rail->address.choices.gids[i];
        struct sockaddr_storage address = tern_socket_address_of(gid);
        if (rdma_create_id(listener->events, &listener->ids[i], NULL, RDMA_PS_TCP))
            return "rdma_create_id";
        struct rdma_cm_id *id = listener->ids[i];
        if (set_traffic_class(id))
            return "rdma_set_option";
        if (rdma_bind_addr(id, (struct sockaddr *)&address))
            return "rdma_bind_addr";
        if (rdma_listen(id, BACKLOG))
            return "rdma_listen";
        gid->index = ntohs(rdma_get_src_port(id));
        rail->context = id->verbs;
    }
    rail->domain = ibv_alloc_pd(rail->context);
    return rail->domain ? NULL : "ibv_alloc_pd";
}

static void close_port(tern_verbs_rail_t *rail)
{
    tern_verbs_listener_t *listener = &rail->listener;
    if (rail->domain)
        ibv_dealloc_pd(rail->domain);
    for (size_t i = 0; i < TERN_GID_CHOICES && listener->ids[i]; i++)
        rdma_destroy_id(listener->ids[i]);
    if (listener->events)
        rdma_destroy_event_channel(listener->events);
    if (rail->events)
        rdma_destroy_event_channel(rail->events);
}

static int descriptor(const tern_verbs_rail_t *rail)
{
    return rail->listener.events->fd;
}

const tern_verbs_method_t tern_verbs_iwarp_method = {
    open_port, close_port, descriptor, take_requests, connect_to, answer, poll_events};
