/* The device's queues that connections need. A rail makes none until its first connection. */
#include <errno.h>

#include "btl/verbs/connection.h"
#include "util/clock.h"

enum {
    MOST_INLINE = 256,
    RETRIES = 6,     /* rxe takes 7 as for ever */
    RNR_RETRIES = 7, /* for ever; credits keep it from happening */
    RNR_TIMER = 12,  /* 0.64 ms */
    SEQUENCE_MASK = 0xffffff,
    ACK_TIMEOUT_UNIT = 4096, /* nanoseconds */
    LONGEST_ACK_TIMEOUT = 31,
};

static bool lacks(tern_verbs_rail_t *rail, const char *call)
{
    tern_verbs_back_off(rail, call, errno);
    return false;
}

/* A peer with no connection has its atomics carried out here. Once another has one, that must be
 * the work of the device, through a connection to this very rank. */
static bool connect_to_self(tern_verbs_rail_t *rail)
{
    if (!rail->btl.relays_atomics || rail->self->connection)
        return true;
    tern_verbs_connection_t *connection = tern_verbs_connection_new(rail->self);
    connection->depths = tern_depths_agree(rail->depths, rail->depths);
    if (tern_verbs_make_queue(connection)) {
        tern_cm_message_t own = tern_verbs_cm_message_of(connection, TERN_CM_REPLY);
        if (tern_verbs_join(connection, &own)) {
            tern_verbs_on_connected(connection, false);
            return true;
        }
    }
    tern_verbs_connection_free(connection);
    return false;
}

/* A request that is flushed completes even if it did not ask to, so the completion queue has an
 * entry for every receive and for every slot that the rail lets its connections take together. */
bool tern_verbs_open_queues(tern_verbs_rail_t *rail)
{
    if (!rail->completions) {
        size_t entries = rail->receive_limit + rail->slot_limit + TERN_VERBS_QUEUE_DEPTH;
        if (!(rail->completions =
                  ibv_create_cq(rail->context, (int)entries, NULL, rail->channel, 0)))
            return lacks(rail, "ibv_create_cq");
    }
    if (!rail->scratch && !tern_verbs_make_send_buffers(rail))
        return lacks(rail, "ibv_reg_mr");
    /* Without a shared receive queue, each connection gets one of its own. */
    if (!rail->has_chosen_receives) {
        struct ibv_srq_init_attr shape = {.attr = {.max_wr = rail->receive_limit, .max_sge = 1}};
        if (!rail->receives && rail->port->limits.max_srq > 0)
            rail->receives = ibv_create_srq(rail->domain, &shape);
        if (rail->receives && !tern_verbs_take_receives(rail, NULL, TERN_VERBS_SHARED_BATCH))
            return lacks(rail, "ibv_reg_mr");
        rail->has_chosen_receives = true;
    }
    return connect_to_self(rail);
}

void tern_verbs_close_queues(tern_verbs_rail_t *rail)
{
    tern_lock(&rail->lock);
    rail->is_draining = true;
    for (tern_verbs_connection_t *each = LIST_FIRST(&rail->connections), *next; each; each = next) {
        next = LIST_NEXT(each, link);
        tern_verbs_connection_free(each);
    }
    tern_unlock(&rail->lock);
    tern_table_destruct(&rail->queues);
    tern_pool_destruct(&rail->transfers);
    if (rail->receives)
        ibv_destroy_srq(rail->receives);
    if (rail->completions)
        ibv_destroy_cq(rail->completions);
}

static struct ibv_qp *create_queue(tern_verbs_connection_t *connection, uint32_t inline_limit)
{
    tern_verbs_rail_t *rail = connection->rail;
    struct ibv_qp_init_attr shape = {.qp_context = connection,
                                     .send_cq = rail->completions,
                                     .recv_cq = rail->completions,
                                     .srq = rail->receives,
                                     .cap = {.max_send_wr = rail->queue_depth,
                                             .max_send_sge = rail->most_pieces,
                                             .max_inline_data = inline_limit},
                                     .qp_type = IBV_QPT_RC};
    if (!rail->receives) {
        shape.cap.max_recv_wr = TERN_MOST_WINDOW + TERN_SPARE_RECEIVES + TERN_VERBS_OWN_BATCH;
        shape.cap.max_recv_sge = 1;
    }
    struct ibv_qp *queue = NULL;
    if (!connection->id)
        queue = ibv_create_qp(rail->domain, &shape);
    else if (!rdma_create_qp(connection->id, rail->domain, &shape))
        queue = connection->id->qp;
    connection->inline_limit = shape.cap.max_inline_data;
    return queue;
}

static bool modify(tern_verbs_connection_t *connection, struct ibv_qp_attr *change, int mask)
{
    errno = ibv_modify_qp(connection->queue, change, IBV_QP_STATE | mask);
    /* On RoCE this looks the peer's Ethernet address up, which fails now and then. */
    if (errno == ETIMEDOUT || errno == EHOSTUNREACH)
        return false;
    return !errno || lacks(connection->rail, "ibv_modify_qp");
}

static bool initialize(tern_verbs_connection_t *connection)
{
    tern_verbs_rail_t *rail = connection->rail;
    connection->first_sequence = tern_hash(rail->address.secret + rail->attempts) >> 40;
    struct ibv_qp_attr change = {.qp_state = IBV_QPS_INIT,
                                 .qp_access_flags =
                                     IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
                                     (rail->btl.relays_atomics ? IBV_ACCESS_REMOTE_ATOMIC : 0),
                                 .pkey_index = rail->port->pkey_index,
                                 .port_num = rail->port->number};
    return modify(connection, &change, IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX | IBV_QP_PORT);
}

bool tern_verbs_make_queue(tern_verbs_connection_t *connection)
{
    tern_verbs_rail_t *rail = connection->rail;
    /* No attribute tells how much a device takes inline. */
    for (uint32_t limit = MOST_INLINE; !(connection->queue = create_queue(connection, limit));) {
        /* Some drivers count a queue as locked memory, which one idle registration may free. */
        if (errno == ENOMEM && limit == MOST_INLINE && tern_cache_evict(&rail->btl) &&
            (connection->queue = create_queue(connection, limit)))
            break;
        if (!limit)
            return lacks(rail, "ibv_create_qp");
        limit = limit > 32 ? limit / 2 : 0;
    }
    tern_table_claim(&rail->queues, connection->queue->qp_num)->value = connection;
    if (!connection->id && !initialize(connection))
        return false;
    connection->has_receives = tern_verbs_take_receives(
        rail, connection, TERN_VERBS_FIRST_RECEIVES + (rail->receives ? 0 : TERN_VERBS_OWN_BATCH));
    return connection->has_receives || lacks(rail, "making receive buffers");
}

/* A link that is down for less than the timeout must not end the job. */
static uint8_t ack_timeout(void)
{
    uint8_t power = 1;
    while (power < LONGEST_ACK_TIMEOUT && ((int64_t)ACK_TIMEOUT_UNIT * (RETRIES + 1) << power) <
                                              (int64_t)tern_verbs_settings.timeout * TERN_SECOND)
        power++;
    return (uint8_t)tern_unless_auto(tern_verbs_settings.ack_timeout, power);
}

bool tern_verbs_join(tern_verbs_connection_t *connection, const tern_cm_message_t *message)
{
    const tern_verbs_endpoint_t *endpoint = connection->endpoint;
    struct ibv_qp_attr change = {.qp_state = IBV_QPS_RTR,
                                 .ah_attr =
                                     tern_verbs_attributes_of(endpoint->rail, endpoint->path),
                                 .path_mtu = endpoint->mtu,
                                 .dest_qp_num = message->queue,
                                 .rq_psn = message->sequence & SEQUENCE_MASK,
                                 .sq_psn = connection->first_sequence,
                                 .max_dest_rd_atomic = connection->depths.incoming,
                                 .max_rd_atomic = connection->depths.outgoing,
                                 .min_rnr_timer = RNR_TIMER,
                                 .timeout = ack_timeout(),
                                 .retry_cnt = RETRIES,
                                 .rnr_retry = RNR_RETRIES};
    if (!modify(connection, &change,
                IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                    IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER))
        return false;
    change.qp_state = IBV_QPS_RTS;
    return modify(connection, &change,
                  IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                      IBV_QP_RNR_RETRY);
}

void tern_verbs_drop_queue(tern_verbs_connection_t *connection)
{
    tern_table_t *queues = &connection->rail->queues;
    if (connection->queue) {
        tern_table_remove(queues, tern_table_find(queues, connection->queue->qp_num));
        if (connection->id)
            rdma_destroy_qp(connection->id);
        else
            ibv_destroy_qp(connection->queue);
    }
    if (connection->id)
        rdma_destroy_id(connection->id);
    connection->queue = NULL;
    connection->id = NULL;
}
