/* The making of a connection, as far as it is the same on every kind of port. */
#include <errno.h>
#include <unistd.h>

#include "btl/verbs/verbs.h"
#include "util/clock.h"

enum { MOST_INLINE = 256, FIRST_INTERVAL = 100000000 /* nanoseconds */ };

static struct ibv_qp *create_queue(tern_verbs_endpoint_t *endpoint, uint32_t inline_limit)
{
    tern_verbs_rail_t *rail = endpoint->rail;
    struct ibv_qp_init_attr shape = {.qp_context = endpoint,
                                     .send_cq = rail->completions,
                                     .recv_cq = rail->completions,
                                     .srq = rail->receives,
                                     .cap = {.max_send_wr = rail->queue_depth,
                                             .max_send_sge = 1,
                                             .max_inline_data = inline_limit},
                                     .qp_type = IBV_QPT_RC};
    struct ibv_qp *queue = NULL;
    if (!endpoint->id)
        queue = ibv_create_qp(rail->domain, &shape);
    else if (!rdma_create_qp(endpoint->id, rail->domain, &shape))
        queue = endpoint->id->qp;
    endpoint->inline_limit = shape.cap.max_inline_data;
    return queue;
}

void tern_verbs_make_queue(tern_verbs_endpoint_t *endpoint)
{
    tern_verbs_rail_t *rail = endpoint->rail;
    if (!endpoint->has_receives &&
        !tern_verbs_take_receives(rail, TERN_FIRST_WINDOW + TERN_SPARE_RECEIVES))
        tern_verbs_fail_call(rail, endpoint, "making receive buffers", errno);
    endpoint->has_receives = true;
    /* No attribute tells how much a device takes inline. */
    for (uint32_t limit = MOST_INLINE; !(endpoint->queue = create_queue(endpoint, limit));) {
        int error = errno;
        if (error == ENOMEM && tern_cache_evict(&rail->btl))
            continue;
        if (!limit)
            tern_verbs_fail_call(rail, endpoint, "ibv_create_qp", error);
        limit = limit > 32 ? limit / 2 : 0;
    }
    tern_table_claim(&rail->queues, endpoint->queue->qp_num)->value = endpoint;
    atomic_store(&rail->in_use, true);
}

void tern_verbs_drop_queue(tern_verbs_endpoint_t *endpoint)
{
    tern_table_t *queues = &endpoint->rail->queues;
    if (endpoint->queue) {
        tern_table_remove(queues, tern_table_find(queues, endpoint->queue->qp_num));
        if (endpoint->id)
            rdma_destroy_qp(endpoint->id);
        else
            ibv_destroy_qp(endpoint->queue);
    }
    if (endpoint->id)
        rdma_destroy_id(endpoint->id);
    endpoint->queue = NULL;
    endpoint->id = NULL;
}

tern_cm_message_t tern_verbs_cm_message_of(const tern_verbs_endpoint_t *endpoint,
                                           tern_cm_kind_t kind)
{
    const tern_verbs_rail_t *rail = endpoint->rail;
    opal_process_name_t self = tern_host_self()->proc_name;
    tern_cm_message_t message = {.secret = endpoint->address.secret,
                                 .sender_secret = rail->address.secret,
                                 .job = self.jobid,
                                 .rank = self.vpid,
                                 .queue = endpoint->queue->qp_num,
                                 .sequence = endpoint->first_sequence,
                                 .kind = kind,
                                 .depths =
                                     kind == TERN_CM_REQUEST ? rail->depths : endpoint->depths,
                                 .choice = endpoint->peer_choice,
                                 .needs_grh = rail->address.needs_grh};
    memcpy(message.address, endpoint->own_gid.address, sizeof message.address);
    return message;
}

void tern_verbs_keep_connecting(tern_verbs_endpoint_t *endpoint)
{
    if (!endpoint->is_connecting)
        tern_fifo_push(&endpoint->rail->connecting, &endpoint->connecting_link);
    endpoint->is_connecting = true;
    endpoint->resend_interval = FIRST_INTERVAL;
    endpoint->next_resend = tern_now() + FIRST_INTERVAL;
    atomic_store(&endpoint->rail->in_use, true);
}

void tern_verbs_connect(tern_verbs_endpoint_t *endpoint)
{
    endpoint->state = TERN_VERBS_CONNECTING;
    tern_verbs_method(endpoint->rail)->connect(endpoint);
    tern_verbs_keep_connecting(endpoint);
}

static void print_connection(const tern_verbs_endpoint_t *endpoint)
{
    struct ibv_qp_attr now = {0};
    struct ibv_qp_init_attr shape;
    if (ibv_query_qp(endpoint->queue, &now,
                     IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_MAX_QP_RD_ATOMIC |
                         IBV_QP_MAX_DEST_RD_ATOMIC,
                     &shape))
        return;
    char path[128] = "";
    if (!endpoint->id)
        snprintf(path, sizeof path, ", index %u, service level %u, traffic class %u, MTU %d",
                 now.ah_attr.grh.sgid_index, now.ah_attr.sl, now.ah_attr.grh.traffic_class,
                 128 << now.path_mtu);
    dprintf(STDERR_FILENO,
            "tern: rank %d to rank %d on %s: %s, %s to %s%s, reads %u out and %u in\n",
            tern_host_rank(tern_host_self()), tern_host_rank(endpoint->super.proc),
            endpoint->rail->port->name, tern_gid_kind_name(&endpoint->own_gid),
            tern_gid_text(&endpoint->own_gid).text, tern_gid_text(&endpoint->peer_gid).text, path,
            now.max_rd_atomic, now.max_dest_rd_atomic);
}

void tern_verbs_on_connected(tern_verbs_endpoint_t *endpoint, bool sends_rtu)
{
    endpoint->state = TERN_VERBS_CONNECTED;
    endpoint->rail->connections++;
    tern_count_add(&tern_verbs_counters.connections, 1);
    if (tern_verbs_settings.verbose)
        print_connection(endpoint);
    endpoint->owes_rtu = sends_rtu;
    if (sends_rtu)
        tern_verbs_owe_update(endpoint);
}

/* Silence is counted in resends, so that time which this rank spends outside MPI is not in it. */
static void resend(tern_verbs_endpoint_t *endpoint, int64_t time)
{
    endpoint->silence += endpoint->resend_interval;
    if (endpoint->silence > (int64_t)tern_verbs_settings.timeout * TERN_SECOND)
        tern_verbs_fail(endpoint->rail, endpoint, "the connection request got no answer", NULL);
    endpoint->resend_interval = (int64_t)tern_min(2 * endpoint->resend_interval, TERN_SECOND / 2);
    endpoint->next_resend = time + endpoint->resend_interval;
    tern_verbs_method(endpoint->rail)->connect(endpoint);
}

static void resend_all(tern_verbs_rail_t *rail)
{
    int64_t time = tern_now();
    tern_fifo_t connecting = tern_fifo_take_all(&rail->connecting);
    for (tern_fifo_item_t *link; (link = tern_fifo_pop(&connecting));) {
        tern_verbs_endpoint_t *endpoint =
            TERN_CONTAINER_OF(link, tern_verbs_endpoint_t, connecting_link);
        endpoint->is_connecting = endpoint->state < TERN_VERBS_CONNECTED;
        if (!endpoint->is_connecting)
            continue;
        tern_fifo_push(&rail->connecting, link);
        if (time >= endpoint->next_resend)
            resend(endpoint, time);
    }
}

int tern_verbs_tend_connections(tern_verbs_rail_t *rail)
{
    const tern_verbs_method_t *method = tern_verbs_method(rail);
    tern_fifo_t requests = {0};
    if (atomic_load(&rail->listener.has_requests))
        requests = tern_verbs_listener_take(&rail->listener, INT64_MAX);
    int count = 0;
    for (tern_verbs_request_t *request; (request = tern_fifo_pop(&requests));
         free(request), count++) {
        tern_verbs_endpoint_t *endpoint = tern_verbs_sender_of(rail, &request->message);
        tern_lock(&rail->lock);
        if (endpoint)
            endpoint->silence = 0;
        method->answer(endpoint, request);
        tern_unlock(&rail->lock);
    }
    tern_lock(&rail->lock);
    if (method->poll)
        method->poll(rail);
    resend_all(rail);
    tern_unlock(&rail->lock);
    return count;
}
