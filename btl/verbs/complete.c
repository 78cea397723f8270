/* The completion queue. */
#include <errno.h>

#include "btl/verbs/verbs.h"
#include "util/clock.h"

enum { BATCH = 16, DRAIN_SECONDS = 10 };

void tern_verbs_owe_update(tern_verbs_endpoint_t *endpoint)
{
    if (!endpoint->owes_update)
        tern_fifo_push(&endpoint->rail->owing_updates, &endpoint->update_link);
    endpoint->owes_update = true;
}

static void send_updates(tern_verbs_rail_t *rail)
{
    tern_fifo_t owing = tern_fifo_take_all(&rail->owing_updates);
    for (tern_fifo_item_t *link; (link = tern_fifo_pop(&owing));) {
        tern_verbs_endpoint_t *endpoint =
            TERN_CONTAINER_OF(link, tern_verbs_endpoint_t, update_link);
        endpoint->owes_update = false;
        bool is_due = endpoint->owes_rtu || tern_credits_need_update(&endpoint->credits);
        if (is_due && endpoint->state == TERN_VERBS_CONNECTED &&
            !tern_verbs_post_control(endpoint, endpoint->owes_rtu ? TERN_VERBS_RTU
                                                                  : TERN_VERBS_CREDIT_UPDATE))
            tern_verbs_owe_update(endpoint);
    }
}

/* A peer that has run out of credits gets more, while the rail has them to give. */
static void widen_window(tern_verbs_endpoint_t *endpoint, unsigned flags)
{
    tern_verbs_rail_t *rail = endpoint->rail;
    uint32_t wanted = tern_credits_wanted(&endpoint->credits, flags);
    if (!wanted || wanted > rail->surplus)
        return;
    if (tern_verbs_take_receives(rail, wanted)) {
        rail->surplus -= wanted;
        tern_credits_widen(&endpoint->credits, wanted);
    } else {
        rail->surplus = 0;
    }
}

static tern_verbs_header_t deliver(tern_verbs_endpoint_t *endpoint, const struct ibv_wc *completion,
                                   const char *packet)
{
    tern_verbs_rail_t *rail = endpoint->rail;
    tern_verbs_header_t header = {.kind = TERN_VERBS_DATA};
    if (completion->opcode == IBV_WC_RECV_RDMA_WITH_IMM) {
        uint32_t data = ntohl(completion->imm_data);
        header.flags = data >> TERN_COOKIE_BITS;
        tern_count_add(&tern_verbs_counters.notifications, 1);
        if (!rail->is_draining)
            tern_cookies_deliver(&rail->btl, data % (1U << TERN_COOKIE_BITS));
        return header;
    }
    if (completion->byte_len < sizeof header || completion->byte_len > rail->address.packet_size)
        tern_malformed(&rail->btl.module.super, "the wrong length");
    memcpy(&header, packet, sizeof header);
    if (header.kind > TERN_VERBS_DISCONNECT || header.credits > TERN_MOST_WINDOW)
        tern_malformed(&rail->btl.module.super, "an unknown kind, or more credits than there are");
    if (header.kind == TERN_VERBS_DATA && !rail->is_draining) {
        tern_count_add(&tern_verbs_counters.packets, 1);
        tern_btl_deliver(
            &rail->btl, &endpoint->super, header.tag,
            (tern_segment_t){packet + sizeof header, completion->byte_len - sizeof header},
            (tern_segment_t){0});
    }
    return header;
}

/* The rail is locked, except while the packet is delivered. */
static void on_receive(tern_verbs_endpoint_t *endpoint, const struct ibv_wc *completion,
                       tern_verbs_receive_t *receive)
{
    tern_verbs_rail_t *rail = endpoint->rail;
    if (TERN_UNLIKELY(endpoint->state == TERN_VERBS_ANSWERED))
        tern_verbs_on_connected(endpoint, false);
    tern_unlock(&rail->lock);
    tern_verbs_header_t header = deliver(endpoint, completion, receive->buffer);
    tern_lock(&rail->lock);
    tern_verbs_post_receive(rail, receive);
    if (header.kind == TERN_VERBS_DISCONNECT)
        endpoint->state = TERN_VERBS_CLOSED;
    tern_credits_on_arrival(&endpoint->credits, header.flags, header.credits,
                            header.kind >= TERN_VERBS_CREDIT_UPDATE);
    widen_window(endpoint, header.flags);
    if (tern_credits_need_update(&endpoint->credits))
        tern_verbs_owe_update(endpoint);
}

/* The rail is locked, except during the callback. */
static void on_work_done(tern_verbs_rail_t *rail, tern_verbs_work_t *work)
{
    tern_rma_t rma;
    bool is_rma = work->is_rma;
    if (is_rma)
        rma = work->rma;
    if (is_rma && work->buffer && rma.local)
        memcpy(rma.local, work->buffer, sizeof(uint64_t));
    if (work->buffer) {
        tern_fifo_push_front(&rail->idle_buffers, &work->link);
        rail->idle_buffer_count++;
    } else {
        tern_pool_release(&rail->transfers, work);
    }
    if (!is_rma || rail->is_draining)
        return;
    if (rma.kind == TERN_RMA_ATOMIC)
        tern_count_add(&tern_verbs_counters.atomics, 1);
    else
        tern_count_add(&tern_verbs_counters.rma_bytes, (int64_t)rma.size);
    tern_unlock(&rail->lock);
    tern_rma_complete(&rail->btl, &rma);
    tern_lock(&rail->lock);
}

/* One completion stands for all requests before it. */
static void on_transmitted(tern_verbs_endpoint_t *endpoint, uint64_t number)
{
    tern_verbs_rail_t *rail = endpoint->rail;
    if (number <= endpoint->completed || number > endpoint->posted)
        return;
    endpoint->slots -= number - endpoint->completed;
    rail->slots -= number - endpoint->completed;
    endpoint->completed = number;
    while (endpoint->work.first && ((tern_verbs_work_t *)endpoint->work.first)->number <= number)
        on_work_done(rail, tern_fifo_pop(&endpoint->work));
}

/* Flushes follow a real error, which has its own report, or the peer's leaving. */
static TERN_COLD void on_error(tern_verbs_rail_t *rail, tern_verbs_endpoint_t *endpoint,
                               const struct ibv_wc *completion)
{
    if (!endpoint)
        return;
    if (rail->is_draining)
        endpoint->state = TERN_VERBS_CLOSED;
    if (endpoint->state == TERN_VERBS_CLOSED) {
        if (!(completion->wr_id & TERN_VERBS_RECEIVE_BIT))
            on_transmitted(endpoint, completion->wr_id / 2);
    } else if (completion->status != IBV_WC_WR_FLUSH_ERR) {
        tern_verbs_fail_work(rail, endpoint, completion);
    } else if (!endpoint->lost) {
        endpoint->lost = "the queue pair was flushed";
    }
}

static void on_completion(tern_verbs_rail_t *rail, const struct ibv_wc *completion)
{
    tern_slot_t *slot = tern_table_find(&rail->queues, completion->qp_num);
    tern_verbs_endpoint_t *endpoint = slot ? slot->value : NULL;
    bool is_receive = completion->wr_id & TERN_VERBS_RECEIVE_BIT;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the id is this process's own
    tern_verbs_receive_t *receive = (void *)(uintptr_t)(completion->wr_id - TERN_VERBS_RECEIVE_BIT);
    if (TERN_UNLIKELY(completion->status != IBV_WC_SUCCESS || !endpoint)) {
        on_error(rail, endpoint, completion);
        if (is_receive)
            tern_verbs_post_receive(rail, receive);
    } else if (is_receive) {
        on_receive(endpoint, completion, receive);
    } else {
        on_transmitted(endpoint, completion->wr_id / 2);
    }
}

/* The rail is locked. */
static int read_completions(tern_verbs_rail_t *rail)
{
    struct ibv_wc completions[BATCH];
    int count = ibv_poll_cq(rail->completions, BATCH, completions);
    if (TERN_UNLIKELY(count < 0))
        tern_verbs_fail_call(rail, NULL, "ibv_poll_cq", EIO);
    for (int i = 0; i < count; i++)
        on_completion(rail, &completions[i]);
    return count;
}

int tern_verbs_rail_poll(tern_verbs_rail_t *rail)
{
    if (!tern_enter(&rail->polling))
        return 0;
    tern_lock(&rail->lock);
    int count = read_completions(rail);
    if (!count)
        tern_verbs_watch(rail);
    bool is_connecting = rail->connecting.first ||
                         atomic_load_explicit(&rail->listener.has_requests, memory_order_relaxed);
    if (TERN_UNLIKELY(is_connecting)) {
        tern_unlock(&rail->lock);
        count += tern_verbs_tend_connections(rail);
        tern_lock(&rail->lock);
    }
    if (rail->owing_updates.first)
        send_updates(rail);
    tern_unlock(&rail->lock);
    tern_unlock(&rail->polling);
    /* The listener may be waiting for this very core. */
    if (TERN_UNLIKELY(is_connecting) && !count)
        sched_yield();
    return count + tern_btl_retry(&rail->btl) + tern_rma_retry(&rail->btl);
}

/* A disconnect that has completed has all else behind it, and a peer that has said its own needs
 * nothing more. */
static bool take_leave(tern_verbs_endpoint_t *endpoint)
{
    if (endpoint->state != TERN_VERBS_CONNECTED || endpoint->lost)
        return true;
    if (!endpoint->has_disconnected)
        endpoint->has_disconnected = tern_verbs_post_control(endpoint, TERN_VERBS_DISCONNECT);
    return endpoint->has_disconnected && endpoint->completed == endpoint->posted;
}

void tern_verbs_drain(tern_verbs_rail_t *rail)
{
    int64_t deadline = tern_now() + DRAIN_SECONDS * TERN_SECOND;
    tern_lock(&rail->lock);
    rail->is_draining = true;
    for (bool all_gone = false; !all_gone && tern_now() < deadline; sched_yield()) {
        while (read_completions(rail))
            continue;
        all_gone = true;
        for (size_t at = 0; at < rail->queues.capacity; at++)
            if (rail->queues.slots[at].value)
                all_gone &= take_leave(rail->queues.slots[at].value);
    }
    tern_unlock(&rail->lock);
}
