/* Makes and drives the ends that rig.h describes. */
#include "test/cards/rig.h"

#include <sys/mman.h>

end_t a, b;
request_t request;

void check_failed(const char *condition, int line)
{
    fprintf(stderr, "line %d: %s does not hold\n", line, condition);
    exit(1);
}

/* The last entry of the table is the one that tern would choose. */
static struct ibv_ah_attr route_to(struct ibv_context *context)
{
    struct ibv_port_attr port;
    CHECK(!ibv_query_port(context, 1, &port));
    struct ibv_ah_attr route = {
        .dlid = port.lid, .is_global = port.link_layer == IBV_LINK_LAYER_ETHERNET, .port_num = 1};
    struct ibv_gid_entry entry;
    for (uint8_t i = 0; !ibv_query_gid_ex(context, 1, i, &entry, 0); i++)
        route.grh = (struct ibv_global_route){.dgid = entry.gid, .sgid_index = i, .hop_limit = 9};
    return route;
}

void end_open(end_t *end, bool on_last_card)
{
    int count;
    struct ibv_device **devices = ibv_get_device_list(&count);
    CHECK(devices && count);
    *end = (end_t){.context = ibv_open_device(devices[on_last_card ? count - 1 : 0])};
    ibv_free_device_list(devices);
    CHECK(end->context);
    end->pd = ibv_alloc_pd(end->context);
    end->channel = ibv_create_comp_channel(end->context);
    end->cq = ibv_create_cq(end->context, 2 * DEPTH, end, end->channel, 0);
    end->memory =
        mmap(NULL, MEMORY_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    end->mr = ibv_reg_mr(end->pd, end->memory, MEMORY_SIZE, ALL_RIGHTS);
    CHECK(end->cq && end->mr);
    end->key = end->mr->rkey;
    end->route = route_to(end->context);
    end->attr = (struct ibv_qp_attr){.path_mtu = IBV_MTU_1024,
                                     .qkey = QKEY,
                                     .qp_access_flags = ALL_RIGHTS,
                                     .max_rd_atomic = 1,
                                     .max_dest_rd_atomic = 1,
                                     .port_num = 1};
}

void add_srq(end_t *end)
{
    end->srq = ibv_create_srq(end->pd, &(struct ibv_srq_init_attr){.attr = {DEPTH, 1, 0}});
    CHECK(end->srq);
}

struct ibv_qp_init_attr shape_of(const end_t *end, enum ibv_qp_type type)
{
    return (struct ibv_qp_init_attr){.send_cq = end->cq,
                                     .recv_cq = end->cq,
                                     .srq = end->srq,
                                     .cap = {DEPTH, DEPTH, 3, 1, INLINE},
                                     .qp_type = type};
}

void end_add_pair(end_t *end, enum ibv_qp_type type)
{
    struct ibv_qp_init_attr shape = shape_of(end, type);
    end->qp = ibv_create_qp(end->pd, &shape);
    CHECK(end->qp);
    end->number = end->qp->qp_num;
}

int end_move(end_t *end, enum ibv_qp_state state, int mask)
{
    end->attr.qp_state = state;
    return ibv_modify_qp(end->qp, &end->attr, mask);
}

void end_aim(end_t *end, const end_t *peer)
{
    end->attr.ah_attr = peer->route;
    end->attr.dest_qp_num = peer->number;
    int rights = end->qp->qp_type == IBV_QPT_RC ? IBV_QP_ACCESS_FLAGS : IBV_QP_QKEY;
    CHECK(!end_move(end, IBV_QPS_INIT, TO_INIT | rights));
}

void end_start(end_t *end, const end_t *peer)
{
    bool is_reliable = end->qp->qp_type == IBV_QPT_RC;
    end_aim(end, peer);
    CHECK(!end_move(end, IBV_QPS_RTR, is_reliable ? TO_RTR : IBV_QP_STATE));
    CHECK(!end_move(end, IBV_QPS_RTS, is_reliable ? TO_RTS : IBV_QP_STATE | IBV_QP_SQ_PSN));
}

void end_close(end_t *end)
{
    CHECK(!ibv_destroy_qp(end->qp) && (!end->srq || !ibv_destroy_srq(end->srq)));
    CHECK(!ibv_destroy_cq(end->cq) && !ibv_destroy_comp_channel(end->channel));
    CHECK(!ibv_dereg_mr(end->mr) && !ibv_dealloc_pd(end->pd) && !ibv_close_device(end->context));
}

void open_both(enum ibv_qp_type type)
{
    end_open(&a, false);
    end_open(&b, true);
    end_add_pair(&a, type);
    end_add_pair(&b, type);
}

void join_both(enum ibv_qp_type type)
{
    open_both(type);
    end_start(&a, &b);
    end_start(&b, &a);
}

struct ibv_send_wr *prepare(const end_t *from, const end_t *to, enum ibv_wr_opcode opcode,
                            uint32_t size)
{
    struct ibv_send_wr *wr = &request.wr;
    request = (request_t){.pieces = {{(uintptr_t)from->memory, size, from->key}}};
    *wr = (struct ibv_send_wr){
        .sg_list = request.pieces, .num_sge = 1, .opcode = opcode, .send_flags = IBV_SEND_SIGNALED};
    if (from->qp->qp_type == IBV_QPT_UD) {
        struct ibv_ah_attr route = to->route;
        wr->wr.ud.ah = ibv_create_ah(from->pd, &route);
        wr->wr.ud.remote_qpn = to->number;
        wr->wr.ud.remote_qkey = QKEY;
    } else if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD || opcode == IBV_WR_ATOMIC_CMP_AND_SWP) {
        wr->wr.atomic.remote_addr = (uintptr_t)to->memory;
        wr->wr.atomic.rkey = to->key;
    } else {
        wr->wr.rdma.remote_addr = (uintptr_t)to->memory;
        wr->wr.rdma.rkey = to->key;
    }
    return wr;
}

void post(const end_t *from)
{
    struct ibv_send_wr *refused;
    CHECK(!ibv_post_send(from->qp, &request.wr, &refused));
}

void perform(enum ibv_wr_opcode opcode, uint32_t size)
{
    prepare(&a, &b, opcode, size);
    post(&a);
}

/* They are one chain, lie one after the other, and are numbered from 0. */
void post_receives(const end_t *end, int count, uint32_t size)
{
    struct ibv_sge pieces[2 * DEPTH];
    struct ibv_recv_wr chain[2 * DEPTH], *refused;
    for (int i = 0; i < count; i++) {
        pieces[i] = (struct ibv_sge){(uintptr_t)end->memory + i * size, size, end->key};
        chain[i] = (struct ibv_recv_wr){i, i + 1 < count ? &chain[i + 1] : NULL, &pieces[i], 1};
    }
    CHECK(!(end->srq ? ibv_post_srq_recv(end->srq, chain, &refused)
                     : ibv_post_recv(end->qp, chain, &refused)));
}

struct ibv_wc await(const end_t *end)
{
    struct ibv_wc wc;
    for (int waits = 0; ibv_poll_cq(end->cq, 1, &wc) != 1; usleep(1000))
        CHECK(++waits < 10000);
    return wc;
}

bool is_quiet(const end_t *end)
{
    struct ibv_wc wc;
    return !ibv_poll_cq(end->cq, 1, &wc);
}
