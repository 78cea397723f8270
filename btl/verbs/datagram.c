/* Connections on RoCE and InfiniBand: a request and a reply over an unreliable queue pair. rdma_cm
 * would leave the address and the service level to the kernel, and needs IP.
 *
 * Each end has one queue pair for its peer, whoever connects first, so two requests that cross make
 * one connection. A reply says that its sender is ready to receive. */
#include <errno.h>
#include <fcntl.h>

#include "btl/verbs/verbs.h"
#include "util/clock.h"
#include "util/memory.h"

enum {
    QUEUE_KEY = 0x7465726e,
    RECEIVES = 256,
    SENDS = 64,
    RETRIES = 6,     /* rxe takes 7 as for ever */
    RNR_RETRIES = 7, /* for ever; credits keep it from happening */
    RNR_TIMER = 12,  /* 0.64 ms */
    SEQUENCE_MASK = 0xffffff,
};

typedef struct arrival {
    struct ibv_grh route;
    tern_cm_message_t message;
} arrival_t;

/* Both threads send, under the listener's lock. */
typedef struct tern_verbs_datagrams {
    arrival_t arrivals[RECEIVES];
    tern_cm_message_t departures[SENDS];
    struct ibv_ah *borrowed[SENDS]; /* to be destroyed when the send has completed */
    uint64_t sent, completed;
} datagrams_t;

static struct ibv_ah_attr route_to(const tern_verbs_rail_t *rail, const tern_gid_t *own,
                                   const uint8_t *address, uint16_t lid, bool needs_grh)
{
    struct ibv_ah_attr route = {
        .grh = {.sgid_index = (uint8_t)own->index,
                .hop_limit = UINT8_MAX,
                .traffic_class = (uint8_t)tern_verbs_settings.traffic_class},
        .dlid = lid,
        .sl = (uint8_t)tern_verbs_settings.service_level,
        .is_global = needs_grh || rail->address.needs_grh,
        .port_num = rail->port->number};
    memcpy(route.grh.dgid.raw, address, sizeof route.grh.dgid.raw);
    return route;
}

static struct ibv_ah_attr route_to_peer(const tern_verbs_endpoint_t *endpoint)
{
    return route_to(endpoint->rail, &endpoint->own_gid, endpoint->peer_gid.address,
                    endpoint->address.lid, endpoint->address.needs_grh);
}

/* A datagram that finds no room is as good as lost, and will be repeated. */
static bool send_message(tern_verbs_listener_t *listener, const tern_cm_message_t *message,
                         struct ibv_ah *route, uint32_t queue, bool lends_route)
{
    datagrams_t *datagrams = listener->datagrams;
    pthread_mutex_lock(&listener->lock);
    size_t position = datagrams->sent % SENDS;
    bool sent = datagrams->sent - datagrams->completed < SENDS;
    if (sent) {
        datagrams->departures[position] = *message;
        struct ibv_sge piece = {(uintptr_t)&datagrams->departures[position], sizeof *message,
                                listener->region->lkey};
        struct ibv_send_wr *refused, request = {.wr_id = RECEIVES,
                                                .sg_list = &piece,
                                                .num_sge = 1,
                                                .opcode = IBV_WR_SEND,
                                                .send_flags = IBV_SEND_SIGNALED,
                                                .wr.ud = {route, queue, QUEUE_KEY}};
        sent = !ibv_post_send(listener->queue, &request, &refused);
    }
    if (sent) {
        datagrams->borrowed[position] = lends_route ? route : NULL;
        datagrams->sent++;
    }
    pthread_mutex_unlock(&listener->lock);
    return sent;
}

static void on_sent(tern_verbs_listener_t *listener)
{
    datagrams_t *datagrams = listener->datagrams;
    pthread_mutex_lock(&listener->lock);
    struct ibv_ah *route = datagrams->borrowed[datagrams->completed++ % SENDS];
    pthread_mutex_unlock(&listener->lock);
    if (route)
        ibv_destroy_ah(route);
}

static int post_arrival(tern_verbs_listener_t *listener, size_t position)
{
    struct ibv_sge piece = {(uintptr_t)&listener->datagrams->arrivals[position], sizeof(arrival_t),
                            listener->region->lkey};
    struct ibv_recv_wr *refused, request = {.wr_id = position, .sg_list = &piece, .num_sge = 1};
    return ibv_post_recv(listener->queue, &request, &refused);
}

static void send_receipt(tern_verbs_rail_t *rail, const tern_cm_message_t *message,
                         const struct ibv_wc *arrival)
{
    struct ibv_ah_attr back = route_to(rail, &rail->address.choices.gids[message->choice],
                                       message->address, arrival->slid, message->needs_grh);
    tern_cm_message_t receipt = {.secret = message->sender_secret,
                                 .sender_secret = message->secret,
                                 .job = rail->name.jobid,
                                 .rank = rail->name.vpid,
                                 .kind = TERN_CM_RECEIPT};
    struct ibv_ah *route = ibv_create_ah(rail->domain, &back);
    if (route && !send_message(&rail->listener, &receipt, route, arrival->src_qp, true))
        ibv_destroy_ah(route);
}

static void on_arrival(tern_verbs_rail_t *rail, const struct ibv_wc *arrival)
{
    tern_verbs_listener_t *listener = &rail->listener;
    tern_cm_message_t message = listener->datagrams->arrivals[arrival->wr_id].message;
    post_arrival(listener, arrival->wr_id);
    if (arrival->status != IBV_WC_SUCCESS || arrival->byte_len != sizeof(arrival_t) ||
        message.secret != rail->address.secret || message.choice >= rail->address.choices.count ||
        message.kind < TERN_CM_REQUEST || message.kind > TERN_CM_RECEIPT)
        return;
    /* One request that still waits for the application shows that it is busy. */
    tern_verbs_request_t *replaced = tern_verbs_listener_add(listener, &message, NULL);
    if (replaced && message.kind != TERN_CM_RECEIPT)
        send_receipt(rail, &message, arrival);
    free(replaced);
}

static void take_requests(tern_verbs_rail_t *rail)
{
    tern_verbs_listener_t *listener = &rail->listener;
    struct ibv_cq *queue;
    void *context;
    while (!ibv_get_cq_event(listener->channel, &queue, &context))
        ibv_ack_cq_events(queue, 1);
    ibv_req_notify_cq(listener->completions, 0);
    for (struct ibv_wc completion; ibv_poll_cq(listener->completions, 1, &completion) == 1;) {
        if (completion.wr_id == RECEIVES)
            on_sent(listener);
        else if (completion.status != IBV_WC_WR_FLUSH_ERR)
            on_arrival(rail, &completion);
    }
}

static void modify(tern_verbs_endpoint_t *endpoint, struct ibv_qp_attr *change, int mask)
{
    int error = ibv_modify_qp(endpoint->queue, change, IBV_QP_STATE | mask);
    if (error)
        tern_verbs_fail_call(endpoint->rail, endpoint, "ibv_modify_qp", error);
}

static void prepare(tern_verbs_endpoint_t *endpoint)
{
    tern_verbs_rail_t *rail = endpoint->rail;
    if (endpoint->queue)
        return;
    tern_verbs_make_queue(endpoint);
    endpoint->first_sequence = tern_hash(rail->address.secret + endpoint->queue->qp_num) >> 40;
    struct ibv_qp_attr change = {.qp_state = IBV_QPS_INIT,
                                 .qp_access_flags =
                                     IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
                                     (rail->btl.relays_atomics ? IBV_ACCESS_REMOTE_ATOMIC : 0),
                                 .pkey_index = (uint16_t)tern_verbs_settings.pkey_index,
                                 .port_num = rail->port->number};
    modify(endpoint, &change, IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX | IBV_QP_PORT);
}

static void join(tern_verbs_endpoint_t *endpoint, const tern_cm_message_t *message)
{
    const tern_verbs_rail_t *rail = endpoint->rail;
    prepare(endpoint);
    endpoint->depths = tern_depths_agree(rail->depths, message->depths);
    struct ibv_qp_attr change = {.qp_state = IBV_QPS_RTR,
                                 .ah_attr = route_to_peer(endpoint),
                                 .path_mtu = tern_min(rail->address.mtu, endpoint->address.mtu),
                                 .dest_qp_num = message->queue,
                                 .rq_psn = message->sequence & SEQUENCE_MASK,
                                 .sq_psn = endpoint->first_sequence,
                                 .max_dest_rd_atomic = endpoint->depths.incoming,
                                 .max_rd_atomic = endpoint->depths.outgoing,
                                 .min_rnr_timer = RNR_TIMER,
                                 .timeout = (uint8_t)tern_verbs_settings.ack_timeout,
                                 .retry_cnt = RETRIES,
                                 .rnr_retry = RNR_RETRIES};
    modify(endpoint, &change,
           IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
               IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
    change.qp_state = IBV_QPS_RTS;
    modify(endpoint, &change,
           IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
               IBV_QP_RNR_RETRY);
    endpoint->state = TERN_VERBS_ANSWERED;
}

static void connect_to(tern_verbs_endpoint_t *endpoint)
{
    tern_verbs_rail_t *rail = endpoint->rail;
    prepare(endpoint);
    tern_count_add(&tern_verbs_counters.resends, endpoint->silence != 0);
    /* On RoCE this asks the network for the peer's Ethernet address, which can be lost too. */
    struct ibv_ah_attr route = route_to_peer(endpoint);
    int64_t start = tern_now();
    if (!endpoint->route && !(endpoint->route = ibv_create_ah(rail->domain, &route))) {
        if (errno != ETIMEDOUT && errno != EHOSTUNREACH && errno != ENODATA)
            tern_verbs_fail_call(rail, endpoint, "ibv_create_ah", errno);
        endpoint->silence += tern_now() - start;
        return;
    }
    tern_cm_message_t message = tern_verbs_cm_message_of(
        endpoint, endpoint->state == TERN_VERBS_CONNECTING ? TERN_CM_REQUEST : TERN_CM_REPLY);
    send_message(&rail->listener, &message, endpoint->route, endpoint->address.datagram_queue,
                 false);
}

static void answer(tern_verbs_endpoint_t *endpoint, const tern_verbs_request_t *request)
{
    tern_cm_kind_t kind = request->message.kind;
    if (!endpoint || kind == TERN_CM_RECEIPT || endpoint->state >= TERN_VERBS_CONNECTED)
        return;
    if (endpoint->state != TERN_VERBS_ANSWERED)
        join(endpoint, &request->message);
    if (kind == TERN_CM_REPLY) {
        tern_verbs_on_connected(endpoint, true);
    } else {
        connect_to(endpoint);
        tern_verbs_keep_connecting(endpoint);
    }
}

static int start_queue(tern_verbs_rail_t *rail)
{
    struct ibv_qp *queue = rail->listener.queue;
    struct ibv_qp_attr change = {.qp_state = IBV_QPS_INIT,
                                 .qkey = QUEUE_KEY,
                                 .pkey_index = (uint16_t)tern_verbs_settings.pkey_index,
                                 .port_num = rail->port->number};
    int error =
        ibv_modify_qp(queue, &change, IBV_QP_STATE | IBV_QP_QKEY | IBV_QP_PKEY_INDEX | IBV_QP_PORT);
    for (size_t i = 0; i < RECEIVES && !error; i++)
        error = post_arrival(&rail->listener, i);
    change.qp_state = IBV_QPS_RTR;
    if (!error)
        error = ibv_modify_qp(queue, &change, IBV_QP_STATE);
    change.qp_state = IBV_QPS_RTS;
    return error ? error : ibv_modify_qp(queue, &change, IBV_QP_STATE | IBV_QP_SQ_PSN);
}

static const char *open_port(tern_verbs_rail_t *rail)
{
    tern_verbs_listener_t *listener = &rail->listener;
    if (!(rail->context = ibv_open_device(rail->port->device)))
        return "ibv_open_device";
    if (!(rail->domain = ibv_alloc_pd(rail->context)))
        return "ibv_alloc_pd";
    if (!(listener->channel = ibv_create_comp_channel(rail->context)))
        return "ibv_create_comp_channel";
    fcntl(listener->channel->fd, F_SETFL, O_NONBLOCK);
    listener->completions =
        ibv_create_cq(rail->context, RECEIVES + SENDS, NULL, listener->channel, 0);
    if (!listener->completions)
        return "ibv_create_cq";
    listener->datagrams = tern_calloc(1, sizeof *listener->datagrams);
    listener->region = ibv_reg_mr(rail->domain, listener->datagrams, sizeof *listener->datagrams,
                                  IBV_ACCESS_LOCAL_WRITE);
    if (!listener->region)
        return "ibv_reg_mr";
    struct ibv_qp_init_attr shape = {.send_cq = listener->completions,
                                     .recv_cq = listener->completions,
                                     .cap = {.max_send_wr = SENDS,
                                             .max_recv_wr = RECEIVES,
                                             .max_send_sge = 1,
                                             .max_recv_sge = 1},
                                     .qp_type = IBV_QPT_UD};
    if (!(listener->queue = ibv_create_qp(rail->domain, &shape)))
        return "ibv_create_qp";
    rail->address.datagram_queue = listener->queue->qp_num;
    errno = start_queue(rail);
    return errno ? "ibv_modify_qp" : NULL;
}

static void close_port(tern_verbs_rail_t *rail)
{
    tern_verbs_listener_t *listener = &rail->listener;
    if (listener->queue)
        ibv_destroy_qp(listener->queue);
    datagrams_t *datagrams = listener->datagrams;
    for (; datagrams && datagrams->completed < datagrams->sent; datagrams->completed++)
        if (datagrams->borrowed[datagrams->completed % SENDS])
            ibv_destroy_ah(datagrams->borrowed[datagrams->completed % SENDS]);
    if (listener->region)
        ibv_dereg_mr(listener->region);
    free(datagrams);
    if (listener->completions)
        ibv_destroy_cq(listener->completions);
    if (listener->channel)
        ibv_destroy_comp_channel(listener->channel);
    if (rail->domain)
        ibv_dealloc_pd(rail->domain);
    if (rail->context)
        ibv_close_device(rail->context);
}

static int descriptor(const tern_verbs_rail_t *rail)
{
    return rail->listener.channel->fd;
}

const tern_verbs_method_t tern_verbs_datagram_method = {
    open_port, close_port, descriptor, take_requests, connect_to, .answer = answer};
