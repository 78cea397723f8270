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

tern_call_t tern_verbs_call_of(const tern_verbs_endpoint_t *endpoint, tern_call_kind_t kind)
{
    const tern_verbs_rail_t *rail = endpoint->rail;
    opal_process_name_t self = tern_host_self()->proc_name;
    tern_call_t call = {.secret = endpoint->address.secret,
                        .caller_secret = rail->address.secret,
                        .job = self.jobid,
                        .rank = self.vpid,
                        .queue = endpoint->queue->qp_num,
                        .sequence = endpoint->first_sequence,
                        .kind = kind,
                        .depths = kind == TERN_CALL_REQUEST ? rail->depths : endpoint->depths,
                        .choice = endpoint->peer_choice,
                        .needs_grh = rail->address.needs_grh};
    memcpy(call.address, endpoint->own_gid.address, sizeof call.address);
    return call;
}

void tern_verbs_keep_calling(tern_verbs_endpoint_t *endpoint)
{
    if (!endpoint->is_calling)
        tern_fifo_push(&endpoint->rail->calling, &endpoint->calling_link);
    endpoint->is_calling = true;
    endpoint->call_interval = FIRST_INTERVAL;
    endpoint->next_call = tern_now() + FIRST_INTERVAL;
    atomic_store(&endpoint->rail->in_use, true);
}

void tern_verbs_connect(tern_verbs_endpoint_t *endpoint)
{
    endpoint->state = TERN_VERBS_CALLING;
    tern_verbs_method(endpoint->rail)->call(endpoint);
    tern_verbs_keep_calling(endpoint);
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

void tern_verbs_on_connected(tern_verbs_endpoint_t *endpoint, bool greets)
{
    endpoint->state = TERN_VERBS_CONNECTED;
    endpoint->rail->connections++;
    tern_count_add(&tern_verbs_counters.connections, 1);
    if (tern_verbs_settings.verbose)
        print_connection(endpoint);
    endpoint->owes_greeting = greets;
    if (greets)
        tern_verbs_owe_note(endpoint);
}

/* Silence is counted in calls, so that time which this rank spends outside MPI is not in it. */
static void call_again(tern_verbs_endpoint_t *endpoint, int64_t time)
{
    endpoint->silence += endpoint->call_interval;
    if (endpoint->silence > (int64_t)tern_verbs_settings.timeout * TERN_SECOND)
        tern_verbs_fail(endpoint->rail, endpoint, "the connection request got no answer", NULL);
    endpoint->call_interval = (int64_t)tern_min(2 * endpoint->call_interval, TERN_SECOND / 2);
    endpoint->next_call = time + endpoint->call_interval;
    tern_verbs_method(endpoint->rail)->call(endpoint);
}

static void repeat_calls(tern_verbs_rail_t *rail)
{
    int64_t time = tern_now();
    tern_fifo_t calling = tern_fifo_take_all(&rail->calling);
    for (tern_fifo_item_t *link; (link = tern_fifo_pop(&calling));) {
        tern_verbs_endpoint_t *endpoint =
            TERN_CONTAINER_OF(link, tern_verbs_endpoint_t, calling_link);
        endpoint->is_calling = endpoint->state < TERN_VERBS_CONNECTED;
        if (!endpoint->is_calling)
            continue;
        tern_fifo_push(&rail->calling, link);
        if (time >= endpoint->next_call)
            call_again(endpoint, time);
    }
}

int tern_verbs_tend_connections(tern_verbs_rail_t *rail)
{
    const tern_verbs_method_t *method = tern_verbs_method(rail);
    tern_fifo_t visits = {0};
    if (atomic_load(&rail->doorman.has_visits))
        visits = tern_verbs_doorman_visits(&rail->doorman, INT64_MAX);
    int count = 0;
    for (tern_verbs_visit_t *visit; (visit = tern_fifo_pop(&visits)); free(visit), count++) {
        tern_verbs_endpoint_t *endpoint = tern_verbs_caller_of(rail, &visit->call);
        tern_lock(&rail->lock);
        if (endpoint)
            endpoint->silence = 0;
        method->answer(endpoint, visit);
        tern_unlock(&rail->lock);
    }
    tern_lock(&rail->lock);
    if (method->poll)
        method->poll(rail);
    repeat_calls(rail);
    tern_unlock(&rail->lock);
    return count;
}
