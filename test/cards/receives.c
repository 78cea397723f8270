/* Receive queues, shared or of one queue pair, and the landing of messages in them. */
#include "test/cards/card.h"

static size_t stride_for(size_t max_sge)
{
    return sizeof(receive_t) + max_sge * sizeof(struct ibv_sge);
}

static receive_t *receive_at(receives_t *queue, uint64_t position)
{
    return (void *)((char *)queue->ring + position % queue->size * stride_for(queue->max_sge));
}

receives_t *receives_new(const struct ibv_pd *pd, uint32_t size, uint32_t max_sge)
{
    receives_t *queue = block_new(sizeof *queue + size * stride_for(max_sge), 0);
    *queue = (receives_t){.size = size, .max_sge = max_sge, .domain = pd->handle};
    return queue;
}

void receives_free(receives_t *queue)
{
    block_free(queue, sizeof *queue + queue->size * stride_for(queue->max_sge));
}

static void post_all(receives_t *queue, const struct ibv_recv_wr *wr)
{
    tally.post_recv_calls++;
    for (; wr; wr = wr->next) {
        RULE(queue->posted - queue->polled < queue->size, "a receive queue of %u entries overflows",
             queue->size);
        RULE((uint32_t)wr->num_sge <= queue->max_sge, "a receive has too many pieces");
        span_of(queue->domain, wr->sg_list, wr->num_sge, IBV_ACCESS_LOCAL_WRITE);
        receive_t *receive = receive_at(queue, queue->posted);
        receive->id = wr->wr_id;
        receive->count = wr->num_sge;
        for (int i = 0; i < wr->num_sge; i++)
            receive->pieces[i] = wr->sg_list[i];
        queue->posted++;
        tally.receives_posted++;
    }
}

int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **refused)
{
    (void)refused;
    HOLD_FABRIC();
    endpoint_t *endpoint = ((queue_pair_t *)qp)->shared;
    RULE(!qp->srq, "a receive is posted to a queue pair that has a shared receive queue");
    RULE(endpoint->attr.qp_state != IBV_QPS_RESET, "a receive is posted before INIT");
    post_all(at(endpoint->receives), wr);
    if (endpoint->attr.qp_state == IBV_QPS_ERR)
        receives_flush(endpoint);
    return 0;
}

int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **refused)
{
    (void)refused;
    HOLD_FABRIC();
    post_all(((shared_queue_t *)srq)->shared, wr);
    return 0;
}

bool receive_is_posted(const endpoint_t *target)
{
    const receives_t *queue = at(target->receives);
    return queue->consumed < queue->posted;
}

/* The data is null if there is only a completion. Returns false if the target has died. */
bool receive_fill(endpoint_t *target, const span_t *data, struct ibv_wc wc, bool is_solicited)
{
    receives_t *queue = at(target->receives);
    const receive_t *receive = receive_at(queue, queue->consumed);
    if (data) {
        span_t room = span_of(queue->domain, receive->pieces, receive->count, 0);
        RULE(data->size <= room.size, "a message of %zu bytes meets a receive of %zu", data->size,
             room.size);
        if (!span_write(target, data, &room))
            return false;
    }
    wc.wr_id = receive->id;
    wc.qp_num = target->number;
    queue->consumed++;
    complete(at(target->arrivals), (completion_t){.wc = wc, .owner = target->handle}, is_solicited);
    return true;
}

void receives_flush(endpoint_t *endpoint)
{
    while (receive_is_posted(endpoint))
        receive_fill(endpoint, NULL, (struct ibv_wc){.status = IBV_WC_WR_FLUSH_ERR}, false);
}

static bool construct(shared_queue_t *queue, const struct ibv_srq_attr *attr)
{
    HOLD_FABRIC();
    if (!resource_take(CONTEXT_OF(&queue->verbs), SRQS, profile.max_srq))
        return false;
    queue->shared = receives_new(queue->verbs.pd, attr->max_wr, attr->max_sge);
    ((domain_t *)queue->verbs.pd)->children++;
    tally.srqs++;
    return true;
}

struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *srq_init_attr)
{
    const struct ibv_srq_attr *attr = &srq_init_attr->attr;
    if (!profile.max_srq)
        return refuse(EOPNOTSUPP);
    if (!attr->max_wr || attr->max_wr > profile.max_srq_wr - profile.refuses_max_srq_wr ||
        attr->max_sge > profile.max_sge)
        return refuse(EINVAL);
    shared_queue_t *queue = zeroed(sizeof *queue);
    queue->verbs = (struct ibv_srq){
        .context = pd->context, .srq_context = srq_init_attr->srq_context, .pd = pd};
    if (construct(queue, attr))
        return &queue->verbs;
    free(queue);
    return refuse(ENOMEM);
}

int ibv_destroy_srq(struct ibv_srq *srq)
{
    shared_queue_t *queue = (shared_queue_t *)srq;
    {
        HOLD_FABRIC();
        RULE(!queue->users, "a shared receive queue is destroyed before its queue pairs");
        receives_free(queue->shared);
        resource_return(CONTEXT_OF(srq), SRQS);
        ((domain_t *)srq->pd)->children--;
    }
    free(queue);
    return 0;
}
