/* Send queues: what may be posted, and the order and the time in which it is done. */
#include "test/cards/card.h"

enum { RETRY_INTERVAL = 5000 /* microseconds */ };

static LIST_HEAD(, queue_pair) waiting;

static bool is_atomic(enum ibv_wr_opcode opcode)
{
    return opcode == IBV_WR_ATOMIC_FETCH_AND_ADD || opcode == IBV_WR_ATOMIC_CMP_AND_SWP;
}

static bool fetches(enum ibv_wr_opcode opcode)
{
    return opcode == IBV_WR_RDMA_READ || is_atomic(opcode);
}

static bool is_send(enum ibv_wr_opcode opcode)
{
    return opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM;
}

static bool is_write(enum ibv_wr_opcode opcode)
{
    return opcode == IBV_WR_RDMA_WRITE || opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

span_t request_span(const queue_pair_t *pair, request_t *request)
{
    if (request->wr.send_flags & IBV_SEND_INLINE)
        return span_at(request->inline_data, request->size);
    return span_of(pair->shared->domain, request->pieces, request->wr.num_sge,
                   fetches(request->wr.opcode) ? IBV_ACCESS_LOCAL_WRITE : 0);
}

static void release_first(queue_pair_t *pair)
{
    request_t *request = STAILQ_FIRST(&pair->requests);
    STAILQ_REMOVE_HEAD(&pair->requests, link);
    if (pair->verbs.qp_type == IBV_QPT_UD)
        ((address_handle_t *)request->wr.wr.ud.ah)->users--;
    block_free(request, sizeof *request);
}

static void finish_first(queue_pair_t *pair, enum ibv_wc_status status)
{
    static const enum ibv_wc_opcode opcodes[] = {[IBV_WR_RDMA_WRITE] = IBV_WC_RDMA_WRITE,
                                                 [IBV_WR_RDMA_WRITE_WITH_IMM] = IBV_WC_RDMA_WRITE,
                                                 [IBV_WR_SEND] = IBV_WC_SEND,
                                                 [IBV_WR_SEND_WITH_IMM] = IBV_WC_SEND,
                                                 [IBV_WR_RDMA_READ] = IBV_WC_RDMA_READ,
                                                 [IBV_WR_ATOMIC_CMP_AND_SWP] = IBV_WC_COMP_SWAP,
                                                 [IBV_WR_ATOMIC_FETCH_AND_ADD] = IBV_WC_FETCH_ADD};
    const request_t *request = STAILQ_FIRST(&pair->requests);
    struct ibv_wc wc = {.wr_id = request->wr.wr_id,
                        .status = status,
                        .opcode = opcodes[request->wr.opcode],
                        .byte_len = fetches(request->wr.opcode) ? request->size : 0,
                        .qp_num = pair->verbs.qp_num};
    if (status != IBV_WC_SUCCESS || request->wr.send_flags & IBV_SEND_SIGNALED)
        complete(((completion_queue_t *)pair->verbs.send_cq)->shared,
                 (completion_t){wc, pair, request->number}, false);
    release_first(pair);
    if (status != IBV_WC_SUCCESS)
        endpoint_fail(pair->shared);
}

/* Either finishes the first request or puts it off. */
static void attempt_first(queue_pair_t *pair, int64_t now)
{
    request_t *request = STAILQ_FIRST(&pair->requests);
    bool is_datagram = pair->verbs.qp_type == IBV_QPT_UD;
    enum ibv_wc_status status = is_datagram ? IBV_WC_SUCCESS : connected_perform(pair, request);
    if (status == IBV_WC_RETRY_EXC_ERR) {
        if (!request->deadline)
            request->deadline = now + (int64_t)settings.retry_ms * 1000;
        if (now < request->deadline) {
            request->due = now + RETRY_INTERVAL;
            return;
        }
        tally.retries_exceeded++;
    } else {
        tally.retransmissions += request->deadline != 0;
    }
    finish_first(pair, status);
}

/* Datagrams do not wait for the completions of those before them. Returns when the next is due. */
static int64_t send_due_datagrams(queue_pair_t *pair, int64_t now)
{
    for (request_t *next; (next = pair->unsent); pair->unsent = STAILQ_NEXT(next, link)) {
        if (next->due > now)
            return next->due;
        datagram_send(pair, next);
        next->due = now + (int64_t)settings.ud_completion_us;
    }
    return NEVER;
}

static void set_waiting(queue_pair_t *pair, bool is_waiting)
{
    if (is_waiting && !pair->is_waiting)
        LIST_INSERT_HEAD(&waiting, pair, waiting_link);
    else if (!is_waiting && pair->is_waiting)
        LIST_REMOVE(pair, waiting_link);
    pair->is_waiting = is_waiting;
}

void sends_advance(queue_pair_t *pair)
{
    int64_t now = microseconds();
    if (pair->shared->attr.qp_state == IBV_QPS_ERR)
        pair->unsent = NULL;
    int64_t next = send_due_datagrams(pair, now);
    request_t *first;
    while ((first = STAILQ_FIRST(&pair->requests))) {
        if (pair->shared->attr.qp_state == IBV_QPS_ERR)
            finish_first(pair, IBV_WC_WR_FLUSH_ERR);
        else if (first->due <= now)
            attempt_first(pair, now);
        else
            break;
    }
    set_waiting(pair, first);
    if (first)
        timer_wake_at(first->due < next ? first->due : next);
}

void sends_tend(void)
{
    for (queue_pair_t *pair = LIST_FIRST(&waiting), *next; pair; pair = next) {
        next = LIST_NEXT(pair, waiting_link);
        sends_advance(pair);
    }
}

void sends_drop(queue_pair_t *pair)
{
    pair->unsent = NULL;
    while (!STAILQ_EMPTY(&pair->requests))
        release_first(pair);
    set_waiting(pair, false);
}

static void check_operation(const queue_pair_t *pair, const struct ibv_send_wr *wr, size_t size)
{
    if (wr->send_flags & IBV_SEND_INLINE) {
        RULE(!fetches(wr->opcode), "a read or an atomic is inline");
        RULE(size <= pair->shape.cap.max_inline_data, "%zu bytes are too many to go inline", size);
    }
    if (pair->verbs.qp_type == IBV_QPT_UD) {
        RULE(is_send(wr->opcode), "a datagram is not a send");
        RULE(size <= profile.mtu, "a datagram of %zu bytes is above the MTU", size);
        RULE(wr->wr.ud.ah && wr->wr.ud.ah->pd == pair->verbs.pd,
             "a datagram has no address handle of its domain");
        return;
    }
    RULE(is_send(wr->opcode) || is_write(wr->opcode) || fetches(wr->opcode),
         "the opcode %d is unknown", wr->opcode);
    RULE(size <= profile.max_msg_sz, "a message of %zu bytes is above max_msg_sz", size);
    RULE(!is_atomic(wr->opcode) || profile.atomics, "this card has no atomics");
    RULE(!is_atomic(wr->opcode) || size == sizeof(uint64_t), "an atomic is not of 8 bytes");
}

static request_t *request_new(queue_pair_t *pair, const struct ibv_send_wr *wr)
{
    const struct ibv_qp_cap *cap = &pair->shape.cap;
    enum ibv_qp_state state = pair->shared->attr.qp_state;
    RULE(state == IBV_QPS_RTS || state == IBV_QPS_ERR, "a send is posted before RTS");
    RULE(pair->posted - pair->reclaimed < cap->max_send_wr, "a send queue of %u entries overflows",
         cap->max_send_wr);
    RULE((uint32_t)wr->num_sge <= cap->max_send_sge, "a send has too many pieces");
    request_t *request = block_new(sizeof *request, offsetof(request_t, pieces));
    request->wr = *wr;
    request->wr.send_flags |= pair->shape.sq_sig_all ? IBV_SEND_SIGNALED : 0;
    request->number = ++pair->posted;
    request->due = settings.latency_us ? microseconds() + (int64_t)settings.latency_us : 0;
    for (int i = 0; i < wr->num_sge; i++) {
        request->pieces[i] = wr->sg_list[i];
        request->size += wr->sg_list[i].length;
    }
    check_operation(pair, wr, request->size);
    char *end = request->inline_data;
    for (int i = 0; i < wr->num_sge && wr->send_flags & IBV_SEND_INLINE; i++)
        if (wr->sg_list[i].length) // NOLINTNEXTLINE(performance-no-int-to-ptr)
            end = mempcpy(end, (void *)(uintptr_t)wr->sg_list[i].addr, wr->sg_list[i].length);
    return request;
}

static void count(const queue_pair_t *pair, const request_t *request)
{
    const struct ibv_send_wr *wr = &request->wr;
    bool is_inline = wr->send_flags & IBV_SEND_INLINE;
    tally.ud_sends += pair->verbs.qp_type == IBV_QPT_UD;
    tally.rc_sends += pair->verbs.qp_type == IBV_QPT_RC && is_send(wr->opcode);
    tally.reads += wr->opcode == IBV_WR_RDMA_READ;
    tally.writes += is_write(wr->opcode);
    tally.writes_with_imm += wr->opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
    tally.atomics += is_atomic(wr->opcode);
    tally.signalled += (wr->send_flags & IBV_SEND_SIGNALED) != 0;
    tally.inline_sends += is_inline;
    tally.gathered_inline_sends += is_inline && wr->num_sge > 1;
}

int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **refused)
{
    (void)refused;
    static size_t posted;
    HOLD_FABRIC();
    queue_pair_t *pair = (queue_pair_t *)qp;
    tally.post_send_calls++;
    for (; wr; wr = wr->next) {
        if (*settings.change && posted++ == settings.change_after)
            port_change(settings.change, settings.change_card);
        request_t *request = request_new(pair, wr);
        count(pair, request);
        STAILQ_INSERT_TAIL(&pair->requests, request, link);
        if (qp->qp_type == IBV_QPT_UD) {
            ((address_handle_t *)wr->wr.ud.ah)->users++;
            pair->unsent = pair->unsent ? pair->unsent : request;
        }
    }
    sends_advance(pair);
    return 0;
}
