/* Completion queues. Each holds exactly what was asked for, where a card would round up. */
#include "test/cards/card.h"

static size_t bytes_for(size_t entries)
{
    return sizeof(completions_t) + entries * sizeof(completion_t);
}

static completions_t *shared_of(struct ibv_cq *cq)
{
    return ((completion_queue_t *)cq)->shared;
}

static bool construct(completion_queue_t *queue)
{
    HOLD_FABRIC();
    struct ibv_cq *cq = &queue->verbs;
    if (!resource_take(CONTEXT_OF(cq), CQS, profile.max_cq))
        return false;
    queue->shared = block_new(bytes_for(cq->cqe), sizeof *queue->shared);
    queue->shared->size = cq->cqe;
    queue->shared->handle = cq;
    if (cq->channel) {
        RULE(cq->channel->context == cq->context, "a channel is of another device than its queue");
        queue->shared->mailbox = ref_of(mailbox_of(cq->channel));
        cq->channel->refcnt++;
    }
    CONTEXT_OF(cq)->children++;
    return true;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
                             struct ibv_comp_channel *channel, int comp_vector)
{
    if (cqe < 1 || (size_t)cqe > profile.max_cqe || comp_vector)
        return refuse(EINVAL);
    completion_queue_t *queue = zeroed(sizeof *queue);
    queue->verbs = (struct ibv_cq){
        .context = context, .channel = channel, .cq_context = cq_context, .cqe = cqe};
    if (construct(queue))
        return &queue->verbs;
    free(queue);
    return refuse(ENOMEM);
}

int ibv_destroy_cq(struct ibv_cq *cq)
{
    completion_queue_t *queue = (completion_queue_t *)cq;
    {
        HOLD_FABRIC();
        RULE(!queue->users, "a completion queue is destroyed before its queue pairs");
        RULE(!queue->unacknowledged, "a completion queue is destroyed with events unacknowledged");
        if (cq->channel) {
            mailbox_strike(mailbox_of(cq->channel), cq);
            cq->channel->refcnt--;
        }
        block_free(queue->shared, bytes_for(cq->cqe));
        resource_return(CONTEXT_OF(cq), CQS);
        CONTEXT_OF(cq)->children--;
    }
    free(queue);
    return 0;
}

void complete(completions_t *queue, completion_t completion, bool is_solicited)
{
    RULE(queue->added - queue->taken < queue->size, "a completion queue of %u entries overruns",
         queue->size);
    bool has_failed = completion.wc.status != IBV_WC_SUCCESS;
    if (has_failed) {
        /* All other members are undefined, so they get values that nobody can rely on. */
        struct ibv_wc known = completion.wc;
        memset(&completion.wc, 0x55, sizeof completion.wc);
        completion.wc.wr_id = known.wr_id;
        completion.wc.status = known.status;
        completion.wc.qp_num = known.qp_num;
        completion.wc.vendor_err = 0;
        tally.flushed += known.status == IBV_WC_WR_FLUSH_ERR;
    }
    queue->ring[queue->added % queue->size] = completion;
    queue->added++;
    if (queue->arming == ARMED || (queue->arming != UNARMED && (is_solicited || has_failed))) {
        queue->arming = UNARMED;
        if (queue->mailbox)
            mailbox_put(at(queue->mailbox),
                        (struct ibv_async_event){.element.cq = queue->handle,
                                                 .event_type = IBV_EVENT_CQ_ERR});
    }
}

/* A place in a queue is free only when its completion, or a later one, has been polled. */
static void free_places(const completion_t *completion)
{
    if (completion->number)
        completion->owner->reclaimed = completion->number;
    else
        ((receives_t *)at(completion->owner->shared->receives))->polled++;
}

/* The providers remove these, so the receives of a shared queue that they stood for are lost. */
void completions_discard(struct ibv_cq *cq, const queue_pair_t *owner)
{
    completions_t *queue = shared_of(cq);
    uint64_t kept = queue->taken;
    for (uint64_t i = queue->taken; i < queue->added; i++) {
        const completion_t *completion = &queue->ring[i % queue->size];
        if (completion->owner == owner)
            free_places(completion);
        else
            queue->ring[kept++ % queue->size] = *completion;
    }
    tally.discarded_completions += queue->added - kept;
    queue->added = kept;
}

int poll_cq(struct ibv_cq *cq, int count, struct ibv_wc *found)
{
    completions_t *queue = shared_of(cq);
    if (queue->taken == queue->added)
        return 0;
    HOLD_FABRIC();
    int taken = 0;
    for (; taken < count && queue->taken < queue->added; queue->taken++) {
        const completion_t *completion = &queue->ring[queue->taken % queue->size];
        free_places(completion);
        found[taken++] = completion->wc;
    }
    return taken;
}

int req_notify_cq(struct ibv_cq *cq, int solicited_only)
{
    HOLD_FABRIC();
    completions_t *queue = shared_of(cq);
    queue->arming = solicited_only && queue->arming != ARMED ? ARMED_FOR_SOLICITED : ARMED;
    return 0;
}
