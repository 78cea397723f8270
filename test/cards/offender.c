/* Breaks the one rule of the stand-in that its argument names, or none. */
#include <sys/mman.h>

#include "test/cards/rig.h"

static const char *offence;

static bool is(const char *name)
{
    return !strcmp(offence, name);
}

static void misroute(struct ibv_ah_attr *route)
{
    route->port_num += is("route_port");
    route->sl += 16 * is("service_level");
    route->is_global &= !is("not_global");
    route->grh.sgid_index += is("gid_hole");
    route->grh.sgid_index *= !is("family");
    route->dlid *= !is("no_lid");
}

static void start_connection(void)
{
    open_both(IBV_QPT_RC);
    if (is("foreign_channel"))
        ibv_create_cq(a.context, 1, NULL, b.channel, 0);
    if (is("foreign_queue")) {
        struct ibv_qp_init_attr shape = shape_of(&b, IBV_QPT_RC);
        ibv_create_qp(a.pd, &shape);
    }
    if (is("early_receive"))
        post_receives(&a, 1, 8);
    if (is("skipped_state"))
        end_move(&a, IBV_QPS_RTR, TO_RTR);
    if (is("missing_attribute"))
        end_move(&a, IBV_QPS_INIT, TO_INIT);
    if (is("excess_attribute"))
        end_move(&a, IBV_QPS_INIT, TO_INIT | IBV_QP_ACCESS_FLAGS | IBV_QP_QKEY);
    if (is("early_send"))
        perform(IBV_WR_RDMA_WRITE, 8);
    misroute(&b.route);
    a.attr.port_num += is("port");
    a.attr.pkey_index = 128 * is("pkey_index");
    a.attr.path_mtu += is("path_mtu");
    a.attr.max_rd_atomic += is("deeper_than_peer") + 200 * is("deeper_than_card") - is("no_depth");
    a.attr.retry_cnt = 8 * is("retries");
    end_start(&a, &b);
    end_start(&b, &a);
}

static void receive(void)
{
    if (is("receive_pieces")) {
        struct ibv_recv_wr *refused, wr = {.sg_list = request.pieces, .num_sge = 2};
        ibv_post_recv(b.qp, &wr, &refused);
    }
    if (is("read_only_receive"))
        b.key = ibv_reg_mr(b.pd, b.memory, MEMORY_SIZE, 0)->lkey;
    if (!is("no_receive"))
        post_receives(&b, DEPTH + is("receive_overflow"), 64);
    if (is("deregistered_receive"))
        ibv_dereg_mr(b.mr);
    if (is("unmapped"))
        munmap(b.memory, MEMORY_SIZE);
}

static void send_one(void)
{
    struct ibv_send_wr *wr = prepare(&a, &b, IBV_WR_SEND, 64 + is("short_receive"));
    wr->num_sge += 3 * is("send_pieces") + is("empty_piece");
    wr->send_flags |= is("long_inline") ? IBV_SEND_INLINE : 0;
    wr->opcode = is("opcode") ? IBV_WR_TSO : wr->opcode;
    request.pieces[0].lkey = is("foreign_key") ? b.key : a.key;
    request.pieces[0].addr += is("outside_region") ? MEMORY_SIZE - 63 : 0;
    post(&a);
    await(&a);
    if (!is("unpolled_receive"))
        await(&b);
    post_receives(&b, 1, 64);
}

static void fill_queues(void)
{
    for (int i = 0; i < DEPTH + is("send_overflow"); i++) {
        prepare(&a, &b, IBV_WR_RDMA_WRITE, 8)->send_flags = i == DEPTH - 1 ? IBV_SEND_SIGNALED : 0;
        post(&a);
    }
    await(&a);
    if (!is("overrun"))
        return;
    for (int i = 0; i < 3; i++) {
        end_add_pair(&a, IBV_QPT_RC);
        end_aim(&a, &b);
        post_receives(&a, DEPTH, 8);
        end_move(&a, IBV_QPS_ERR, IBV_QP_STATE);
    }
}

static void fetch(void)
{
    prepare(&a, &b, IBV_WR_RDMA_READ, 8)->send_flags |= is("inline_read") ? IBV_SEND_INLINE : 0;
    post(&a);
    await(&a);
    perform(IBV_WR_ATOMIC_FETCH_AND_ADD, is("short_atomic") ? 4 : 8);
    await(&a);
    if (!is("two_cards"))
        return;
    struct ibv_send_wr *wr = prepare(&b, &a, IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
    wr->wr.atomic.remote_addr = (uintptr_t)b.memory;
    wr->wr.atomic.rkey = ibv_reg_mr(a.pd, b.memory, 8, ALL_RIGHTS)->rkey;
    post(&b);
}

static void take_events(void)
{
    struct ibv_cq *cq;
    void *context;
    ibv_req_notify_cq(a.cq, 0);
    perform(IBV_WR_RDMA_WRITE, 8);
    CHECK(!ibv_get_cq_event(a.channel, &cq, &context));
    ibv_ack_cq_events(cq, 1 + is("excess_ack") - is("unacknowledged_completion"));
    prepare(&a, &b, IBV_WR_RDMA_WRITE, 8)->wr.rdma.rkey = a.key;
    post(&a);
    struct ibv_async_event event;
    CHECK(!ibv_get_async_event(b.context, &event));
    if (!is("unacknowledged_event"))
        ibv_ack_async_event(&event);
}

static void close_both(void)
{
    if (is("early_cq"))
        ibv_destroy_cq(a.cq);
    if (is("early_channel"))
        ibv_destroy_comp_channel(a.channel);
    if (is("early_domain"))
        ibv_dealloc_pd(a.pd);
    if (is("early_close"))
        ibv_close_device(a.context);
    if (is("remote_only"))
        ibv_reg_mr(a.pd, a.memory, 8, IBV_ACCESS_REMOTE_WRITE);
    end_close(&a);
    end_close(&b);
}

static void datagrams(void)
{
    end_open(&a, false);
    end_open(&b, true);
    add_srq(&b);
    end_add_pair(&a, IBV_QPT_UD);
    end_add_pair(&b, IBV_QPT_UD);
    end_start(&a, &b);
    end_start(&b, &a);
    if (is("own_receive"))
        b.srq = NULL;
    post_receives(&b, 1, 48 - is("no_room_for_grh"));
    struct ibv_send_wr *wr = prepare(&a, &b, is("datagram_write") ? IBV_WR_RDMA_WRITE : IBV_WR_SEND,
                                     is("long_datagram") ? 4097 : 8);
    if (is("foreign_handle"))
        wr->wr.ud.ah = ibv_create_ah(b.pd, &b.route);
    post(&a);
    if (!is("early_handle"))
        await(&a);
    ibv_destroy_ah(wr->wr.ud.ah);
    if (is("early_srq"))
        ibv_destroy_srq(b.srq);
    close_both();
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    offence = argv[1];
    start_connection();
    receive();
    send_one();
    fill_queues();
    fetch();
    take_events();
    close_both();
    datagrams();
    return 0;
}
