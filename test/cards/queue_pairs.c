/* The life and the states of a queue pair. */
#include "test/cards/card.h"

typedef struct transition {
    enum ibv_qp_type type;
    enum ibv_qp_state from, to;
    int required, optional;
} transition_t;

enum {
    PLACE = IBV_QP_PKEY_INDEX | IBV_QP_PORT,
    PEER = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
           IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
    SENDING = IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
              IBV_QP_MAX_QP_RD_ATOMIC,
    TUNING = IBV_QP_CUR_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_MIN_RNR_TIMER,
};

static const transition_t transitions[] = {
    {IBV_QPT_RC, IBV_QPS_RESET, IBV_QPS_INIT, PLACE | IBV_QP_ACCESS_FLAGS, 0},
    {IBV_QPT_RC, IBV_QPS_INIT, IBV_QPS_INIT, 0, PLACE | IBV_QP_ACCESS_FLAGS},
    {IBV_QPT_RC, IBV_QPS_INIT, IBV_QPS_RTR, PEER, IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX},
    {IBV_QPT_RC, IBV_QPS_RTR, IBV_QPS_RTS, SENDING, TUNING},
    {IBV_QPT_RC, IBV_QPS_RTS, IBV_QPS_RTS, 0, TUNING},
    {IBV_QPT_UD, IBV_QPS_RESET, IBV_QPS_INIT, PLACE | IBV_QP_QKEY, 0},
    {IBV_QPT_UD, IBV_QPS_INIT, IBV_QPS_INIT, 0, PLACE | IBV_QP_QKEY},
    {IBV_QPT_UD, IBV_QPS_INIT, IBV_QPS_RTR, 0, IBV_QP_PKEY_INDEX | IBV_QP_QKEY},
    {IBV_QPT_UD, IBV_QPS_RTR, IBV_QPS_RTS, IBV_QP_SQ_PSN, IBV_QP_CUR_STATE | IBV_QP_QKEY},
    {IBV_QPT_UD, IBV_QPS_RTS, IBV_QPS_RTS, 0, IBV_QP_CUR_STATE | IBV_QP_QKEY},
};

static bool is_possible(const struct ibv_qp_init_attr *shape)
{
    const struct ibv_qp_cap *cap = &shape->cap;
    return cap->max_send_wr <= profile.max_qp_wr && cap->max_send_sge <= profile.max_sge &&
           cap->max_inline_data <= profile.max_inline &&
           (shape->srq ||
            (cap->max_recv_wr <= profile.max_qp_wr && cap->max_recv_sge <= profile.max_sge));
}

static void count_uses(const struct ibv_qp *qp, int change)
{
    ((domain_t *)qp->pd)->children += change;
    ((completion_queue_t *)qp->send_cq)->users += change;
    ((completion_queue_t *)qp->recv_cq)->users += change;
    if (qp->srq)
        ((shared_queue_t *)qp->srq)->users += change;
}

/* The lowest free number is taken, so that whatever still names a destroyed pair meets its heir. */
static bool construct(queue_pair_t *pair)
{
    HOLD_FABRIC();
    struct ibv_qp *qp = &pair->verbs;
    context_t *context = CONTEXT_OF(qp);
    if (!resource_take(context, QPS, profile.max_qp)) {
        tally.failed_qps++;
        return false;
    }
    size_t index = 0;
    while (context->port->queue_pairs[index])
        if (++index == QP_LIMIT)
            give_up("there are too many queue pairs");
    qp->qp_num = FIRST_QP_NUMBER + index;
    const struct ibv_qp_cap *cap = &pair->shape.cap;
    receives_t *receives = qp->srq ? ((shared_queue_t *)qp->srq)->shared
                                   : receives_new(qp->pd, cap->max_recv_wr, cap->max_recv_sge);
    pair->shared = block_new(sizeof *pair->shared, 0);
    *pair->shared = (endpoint_t){.handle = pair,
                                 .type = qp->qp_type,
                                 .number = qp->qp_num,
                                 .domain = qp->pd->handle,
                                 .user = ref_of(context->user),
                                 .receives = ref_of(receives),
                                 .arrivals = ref_of(((completion_queue_t *)qp->recv_cq)->shared),
                                 .shares_receives = qp->srq};
    context->port->queue_pairs[index] = ref_of(pair->shared);
    count_uses(qp, 1);
    tally.rc_qps += qp->qp_type == IBV_QPT_RC;
    raise_peak(&tally.peak_rc_qps, tally.rc_qps - tally.destroyed_rc_qps);
    raise_peak(&tally.peak_card_qps, context->port->used[QPS]);
    return true;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
    const struct ibv_qp_init_attr *shape = qp_init_attr;
    RULE(shape->send_cq && shape->send_cq->context == pd->context && shape->recv_cq &&
             shape->recv_cq->context == pd->context &&
             (!shape->srq || shape->srq->context == pd->context),
         "a queue pair lacks a completion queue, or has a queue of another device");
    if (shape->qp_type != IBV_QPT_RC && (shape->qp_type != IBV_QPT_UD || !profile.has_ud))
        return refuse(EOPNOTSUPP);
    if (!is_possible(shape))
        return refuse(EINVAL);
    queue_pair_t *pair = zeroed(sizeof *pair);
    pair->shape = *shape;
    pair->verbs = (struct ibv_qp){.context = pd->context,
                                  .qp_context = shape->qp_context,
                                  .pd = pd,
                                  .send_cq = shape->send_cq,
                                  .recv_cq = shape->recv_cq,
                                  .srq = shape->srq,
                                  .qp_type = shape->qp_type};
    STAILQ_INIT(&pair->requests);
    if (construct(pair))
        return &pair->verbs;
    free(pair);
    return refuse(ENOMEM);
}

static void reset(queue_pair_t *pair)
{
    pair->shared->attr = (struct ibv_qp_attr){.qp_state = IBV_QPS_RESET};
    sends_drop(pair);
    completions_discard(pair->verbs.send_cq, pair);
    completions_discard(pair->verbs.recv_cq, pair);
    pair->reclaimed = pair->posted;
    receives_t *receives = at(pair->shared->receives);
    if (!pair->verbs.srq)
        receives->polled = receives->consumed = receives->posted;
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
    queue_pair_t *pair = (queue_pair_t *)qp;
    context_t *context = CONTEXT_OF(qp);
    {
        HOLD_FABRIC();
        RULE(!pair->unacknowledged, "a queue pair is destroyed with events unacknowledged");
        context->port->queue_pairs[qp->qp_num - FIRST_QP_NUMBER] = 0;
        reset(pair);
        mailbox_strike(&context->user->events, qp);
        if (!qp->srq)
            receives_free(at(pair->shared->receives));
        block_free(pair->shared, sizeof *pair->shared);
        count_uses(qp, -1);
        resource_return(context, QPS);
        tally.destroyed_rc_qps += qp->qp_type == IBV_QPT_RC;
    }
    free(pair);
    return 0;
}

/* Its owner flushes the sends, when it next looks at them. */
void endpoint_fail(endpoint_t *endpoint)
{
    if (endpoint->attr.qp_state == IBV_QPS_ERR)
        return;
    endpoint->attr.qp_state = IBV_QPS_ERR;
    if (endpoint->shares_receives)
        event_raise(endpoint, IBV_EVENT_QP_LAST_WQE_REACHED);
    else
        receives_flush(endpoint);
}

static void check_transition(const endpoint_t *endpoint, enum ibv_qp_state to, int mask)
{
    enum ibv_qp_state from = endpoint->attr.qp_state;
    const transition_t *found = NULL, plain = {0};
    for (size_t i = 0; i < sizeof transitions / sizeof *transitions; i++)
        if (transitions[i].type == endpoint->type && transitions[i].from == from &&
            transitions[i].to == to)
            found = &transitions[i];
    if (to == IBV_QPS_RESET || (to == IBV_QPS_ERR && from != IBV_QPS_RESET))
        found = &plain;
    RULE(found, "a queue pair cannot go from state %d to %d", from, to);
    RULE(!(found->required & ~mask), "the change to state %d lacks the attributes %#x", to,
         found->required & ~mask);
    int excess = mask & ~(found->required | found->optional | IBV_QP_STATE);
    RULE(!excess, "the change to state %d does not take the attributes %#x", to, excess);
}

#define TAKE(bit, member) (now->member = mask & (bit) ? wanted->member : now->member)

static void take_attributes(struct ibv_qp_attr *now, const struct ibv_qp_attr *wanted, int mask)
{
    TAKE(IBV_QP_STATE, qp_state);
    TAKE(IBV_QP_ACCESS_FLAGS, qp_access_flags);
    TAKE(IBV_QP_PKEY_INDEX, pkey_index);
    TAKE(IBV_QP_PORT, port_num);
    TAKE(IBV_QP_QKEY, qkey);
    TAKE(IBV_QP_AV, ah_attr);
    TAKE(IBV_QP_PATH_MTU, path_mtu);
    TAKE(IBV_QP_DEST_QPN, dest_qp_num);
    TAKE(IBV_QP_RQ_PSN, rq_psn);
    TAKE(IBV_QP_SQ_PSN, sq_psn);
    TAKE(IBV_QP_MAX_DEST_RD_ATOMIC, max_dest_rd_atomic);
    TAKE(IBV_QP_MAX_QP_RD_ATOMIC, max_rd_atomic);
    TAKE(IBV_QP_MIN_RNR_TIMER, min_rnr_timer);
    TAKE(IBV_QP_TIMEOUT, timeout);
    TAKE(IBV_QP_RETRY_CNT, retry_cnt);
    TAKE(IBV_QP_RNR_RETRY, rnr_retry);
    RULE(now->port_num == 1, "a queue pair is put on port %u", now->port_num);
    RULE(now->pkey_index < profile.pkey_table_size, "a P_Key index is outside the table");
    RULE(!(mask & IBV_QP_PATH_MTU) || (now->path_mtu && 128U << now->path_mtu <= profile.mtu),
         "the path's MTU is none, or above the port's");
    RULE(now->max_rd_atomic <= profile.max_rd_atom &&
             now->max_dest_rd_atomic <= profile.max_rd_atom,
         "the depth of reads is above the device's");
    RULE(now->timeout < 32 && now->min_rnr_timer < 32 && now->retry_cnt < 8 && now->rnr_retry < 8,
         "a timer or a count of retries does not fit its field");
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
    HOLD_FABRIC();
    queue_pair_t *pair = (queue_pair_t *)qp;
    endpoint_t *endpoint = pair->shared;
    enum ibv_qp_state state = attr_mask & IBV_QP_STATE ? attr->qp_state : endpoint->attr.qp_state;
    check_transition(endpoint, state, attr_mask);
    if (attr_mask & IBV_QP_AV) {
        int error = route_resolve(CONTEXT_OF(qp), &attr->ah_attr, &settings.arp_failures_rtr);
        if (error)
            return errno = error;
    }
    if (state == IBV_QPS_RESET) {
        reset(pair);
    } else if (state == IBV_QPS_ERR) {
        endpoint_fail(endpoint);
        sends_advance(pair);
    } else {
        take_attributes(&endpoint->attr, attr, attr_mask);
    }
    qp->state = state;
    return 0;
}

int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask,
                 struct ibv_qp_init_attr *init_attr)
{
    (void)attr_mask;
    HOLD_FABRIC();
    const queue_pair_t *pair = (queue_pair_t *)qp;
    *attr = pair->shared->attr;
    attr->cur_qp_state = qp->state = attr->qp_state;
    attr->cap = pair->shape.cap;
    *init_attr = pair->shape;
    return 0;
}
