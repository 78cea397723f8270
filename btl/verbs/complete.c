/* The completion queue of a rail's connections. */
#include <errno.h>

#include "btl/verbs/connection.h"

enum { BATCH = 16 };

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
    if (completion->byte_len < rail->prefix || completion->byte_len > rail->address.packet_size ||
        (!rail->prefix && !(completion->wc_flags & IBV_WC_WITH_IMM)))
        tern_malformed(&rail->btl.module.super, "the wrong length");
    memcpy(&header, rail->prefix ? (const void *)packet : &completion->imm_data, sizeof header);
    if (header.kind > TERN_VERBS_DISCONNECT || header.credits > TERN_MOST_WINDOW)
        tern_malformed(&rail->btl.module.super, "an unknown kind, or more credits than there are");
    if (header.kind == TERN_VERBS_DATA && !rail->is_draining) {
        tern_count_add(&tern_verbs_counters.packets, 1);
        tern_btl_deliver(
            &rail->btl, &endpoint->super, header.tag,
            (tern_segment_t){packet + rail->prefix, completion->byte_len - rail->prefix},
            (tern_segment_t){0});
    }
    return header;
}

static TERN_COLD void on_control(tern_verbs_connection_t *connection, tern_verbs_header_t header)
{
    if (header.kind == TERN_VERBS_RECALL) {
        tern_verbs_owe(connection, TERN_VERBS_RETURN);
    } else if (header.kind == TERN_VERBS_RETURN) {
        tern_verbs_narrow_window(connection, header.tag);
        tern_verbs_owe(connection, TERN_VERBS_CREDIT_UPDATE);
    } else if (header.kind == TERN_VERBS_CLOSE) {
        tern_verbs_on_last_packet(connection);
    } else if (header.kind == TERN_VERBS_DISCONNECT) {
        connection->has_read_last = true;
        atomic_store(&connection->endpoint->has_left, true);
    }
}

/* The rail is locked, except while the packet is delivered. */
static void on_receive(tern_verbs_connection_t *connection, const struct ibv_wc *completion,
                       tern_verbs_receive_t *receive)
{
    tern_verbs_rail_t *rail = connection->rail;
    if (TERN_UNLIKELY(connection->state == TERN_VERBS_ANSWERED))
        tern_verbs_on_connected(connection, false);
    tern_unlock(&rail->lock);
    tern_verbs_header_t header = deliver(connection->endpoint, completion, receive->buffer);
    tern_lock(&rail->lock);
    tern_verbs_repost(rail, connection, receive);
    tern_credits_on_arrival(&connection->credits, header.flags, header.credits,
                            header.kind >= TERN_VERBS_CREDIT_UPDATE);
    bool is_data = header.kind == TERN_VERBS_DATA;
    connection->was_heard |= is_data;
    bool is_starved = header.flags & TERN_CREDIT_STARVED;
    if (is_data && (is_starved || tern_credits_need_update(&connection->credits)) &&
        connection->state == TERN_VERBS_CONNECTED)
        tern_verbs_widen_window(connection, is_starved);
    if (tern_credits_need_update(&connection->credits))
        tern_verbs_owe(connection, TERN_VERBS_CREDIT_UPDATE);
    if (!is_data && header.kind != TERN_VERBS_CREDIT_UPDATE)
        on_control(connection, header);
}

/* The rail is locked, except during the callback. */
static void on_work_done(tern_verbs_connection_t *connection, tern_verbs_work_t *work)
{
    tern_verbs_rail_t *rail = connection->rail;
    tern_rma_t rma;
    bool is_rma = work->is_rma;
    if (is_rma)
        rma = work->rma;
    bool calls_back = is_rma && !rail->is_draining;
    if (calls_back && work->buffer && rma.local)
        memcpy(rma.local, work->buffer, sizeof(uint64_t));
    if (work->buffer) {
        tern_fifo_push_front(&rail->idle_buffers, &work->link);
        rail->idle_buffer_count++;
    } else {
        tern_pool_release(&rail->transfers, work);
    }
    connection->transfers -= is_rma;
    if (!calls_back)
        return;
    if (rma.kind == TERN_RMA_ATOMIC)
        tern_count_add(&tern_verbs_counters.atomics, 1);
    else
        tern_count_add(&tern_verbs_counters.rma_bytes, (int64_t)rma.size);
    tern_unlock(&rail->lock);
    tern_rma_complete(&rail->btl, &rma);
    tern_lock(&rail->lock);
}

static bool is_outstanding(const tern_verbs_connection_t *connection, uint64_t number)
{
    return number > connection->completed && number <= connection->posted;
}

/* One completion stands for all requests before it. */
void tern_verbs_on_transmitted(tern_verbs_connection_t *connection, uint64_t number)
{
    if (!is_outstanding(connection, number))
        return;
    connection->slots -= number - connection->completed;
    connection->rail->slots -= number - connection->completed;
    connection->completed = number;
    while (connection->work.first &&
           ((tern_verbs_work_t *)connection->work.first)->number <= number)
        on_work_done(connection, tern_fifo_pop(&connection->work));
}

/* Flushes follow a real error, which has its own report, or the peer's leaving. So may an error
 * after both last packets, whose acknowledgement can be lost when the peer's queue pair goes. */
static TERN_COLD void on_error(tern_verbs_connection_t *connection, const struct ibv_wc *completion)
{
    tern_verbs_rail_t *rail = connection->rail;
    bool is_send = !(completion->wr_id & TERN_VERBS_RECEIVE_BIT);
    if (is_send && !is_outstanding(connection, completion->wr_id / 2))
        return;
    bool has_left = atomic_load(&connection->endpoint->has_left);
    if (has_left && is_send)
        tern_verbs_on_transmitted(connection, completion->wr_id / 2);
    if (!has_left && !rail->is_draining && completion->status != IBV_WC_WR_FLUSH_ERR &&
        connection->has_carried_data && !(connection->has_sent_last && connection->has_read_last))
        tern_verbs_fail_work(rail, connection->endpoint, completion);
    if (!connection->lost)
        connection->lost = ibv_wc_status_str(completion->status);
}

static void on_completion(tern_verbs_rail_t *rail, const struct ibv_wc *completion)
{
    tern_slot_t *slot = tern_table_find(&rail->queues, completion->qp_num);
    tern_verbs_connection_t *connection = slot ? slot->value : NULL;
    bool is_receive = completion->wr_id & TERN_VERBS_RECEIVE_BIT;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the id is this process's own
    tern_verbs_receive_t *receive = (void *)(uintptr_t)(completion->wr_id - TERN_VERBS_RECEIVE_BIT);
    if (TERN_UNLIKELY(completion->status != IBV_WC_SUCCESS || !connection)) {
        if (connection)
            on_error(connection, completion);
        if (is_receive)
            tern_verbs_repost(rail, NULL, receive);
    } else if (is_receive) {
        on_receive(connection, completion, receive);
    } else {
        tern_verbs_on_transmitted(connection, completion->wr_id / 2);
    }
}

int tern_verbs_read_completions(tern_verbs_rail_t *rail)
{
    struct ibv_wc completions[BATCH];
    int count = rail->completions ? ibv_poll_cq(rail->completions, BATCH, completions) : 0;
    if (TERN_UNLIKELY(count < 0))
        tern_verbs_fail_call(rail, "ibv_poll_cq", EIO);
    for (int i = 0; i < count; i++)
        on_completion(rail, &completions[i]);
    return count;
}
