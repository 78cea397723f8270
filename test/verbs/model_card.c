/* The card of model.h. Each object is a block of its own, so that ASan sees a use after its end. */
#include <errno.h>

#include "test/verbs/model.h"
#include "util/memory.h"

enum {
    QUEUE_NUMBERS = 1024,
    /* These are nanoseconds. A datagram's completion comes long after the next can be posted. */
    QUEUE_PAIR_TIME = 1000000,
    POST_TIME = 500,
    DATAGRAM_TIME = 10000,
    /* These are bytes, on mlx5. */
    QUEUE_PAIR_SIZE = 80 << 10,
    COMPLETION_SIZE = 64,
    RECEIVE_SIZE = 32,
};

typedef struct receives {
    size_t size, posted, taken;
    struct {
        uint64_t id;
        struct ibv_sge piece;
    } * ring;
} receives_t;

typedef struct completions {
    struct ibv_cq verbs;
    size_t added, taken;
    struct {
        struct ibv_wc wc;
        int64_t due;
    } * ring;
} completions_t;

typedef struct shared_queue {
    struct ibv_srq verbs;
    receives_t receives;
} shared_queue_t;

typedef struct queue_pair {
    struct ibv_qp verbs;
    receives_t receives;
    uint32_t peer;
} queue_pair_t;

static queue_pair_t *queue_pairs[QUEUE_NUMBERS], *datagram_queue;
static struct rdma_cm_event *event;

static void *make(size_t size)
{
    model.objects++;
    return tern_calloc(1, size);
}

static int destroy(void *object)
{
    model.objects--;
    free(object);
    return 0;
}

/* A rail that has not opened has nothing to fall back on. */
static bool fails(int error)
{
    errno = error;
    return tern_verbs_rail_count && model.fails && model.fails();
}

static receives_t receives_of_size(size_t size)
{
    receives_t receives = {.size = size};
    receives.ring = tern_calloc(size + 1, sizeof *receives.ring);
    return receives;
}

static void complete(struct ibv_cq *verbs, struct ibv_wc wc, int64_t delay)
{
    completions_t *queue = (completions_t *)verbs;
    model_require(queue->added - queue->taken < (size_t)verbs->cqe, "no completion queue overruns");
    queue->ring[queue->added % verbs->cqe].wc = wc;
    queue->ring[queue->added++ % verbs->cqe].due = model.time + delay;
}

static int poll_cq(struct ibv_cq *verbs, int most, struct ibv_wc *found)
{
    completions_t *queue = (completions_t *)verbs;
    model.time += POST_TIME / 5;
    if (model.on_time)
        model.on_time();
    int count = 0;
    while (count < most && queue->taken < queue->added &&
           queue->ring[queue->taken % verbs->cqe].due <= model.time)
        found[count++] = queue->ring[queue->taken++ % verbs->cqe].wc;
    return count;
}

static int post_to(receives_t *receives, const struct ibv_recv_wr *request)
{
    for (; request; request = request->next) {
        model_require(receives->posted - receives->taken < receives->size,
                      "receives fit their queue");
        receives->ring[receives->posted % receives->size].id = request->wr_id;
        receives->ring[receives->posted++ % receives->size].piece = *request->sg_list;
    }
    return 0;
}

static bool receive(queue_pair_t *pair, struct ibv_wc wc, size_t offset, const void *bytes)
{
    receives_t *receives =
        pair->verbs.srq ? &((shared_queue_t *)pair->verbs.srq)->receives : &pair->receives;
    const completions_t *queue = (completions_t *)pair->verbs.recv_cq;
    /* A receive keeps its place until its completion has been read. */
    if (receives->taken == receives->posted || queue->added - queue->taken >= receives->size)
        return false;
    size_t at = receives->taken++ % receives->size;
    model_require(offset + wc.byte_len <= receives->ring[at].piece.length, "a packet fits");
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    memcpy((char *)(uintptr_t)receives->ring[at].piece.addr + offset, bytes, wc.byte_len);
    wc.wr_id = receives->ring[at].id;
    wc.byte_len += offset;
    complete(pair->verbs.recv_cq, wc, 0);
    return true;
}

bool model_receive_datagram(const void *bytes, size_t size, uint16_t lid, uint32_t queue)
{
    struct ibv_wc wc = {.opcode = IBV_WC_RECV, .byte_len = size, .src_qp = queue, .slid = lid};
    return receive(datagram_queue, wc, sizeof(struct ibv_grh), bytes);
}

void model_receive_packet(struct ibv_wc completion, const void *bytes)
{
    queue_pair_t *pair = queue_pairs[completion.qp_num % QUEUE_NUMBERS];
    if (pair && pair->verbs.state == IBV_QPS_RTS)
        receive(pair, completion, 0, bytes);
}

void model_raise_event(enum rdma_cm_event_type type, struct rdma_cm_id *id, const void *data,
                       size_t size)
{
    if (event)
        return;
    event = make(sizeof *event + size);
    *event = (struct rdma_cm_event){
        .id = id ? id : make(sizeof *id),
        .event = type,
        .param.conn = {.private_data = memcpy(event + 1, data, size), .private_data_len = size}};
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
#pragma GCC diagnostic ignored "-Wunused-parameter"
#undef ibv_query_port
#undef ibv_reg_mr

static int post_recv(struct ibv_qp *queue, struct ibv_recv_wr *work, struct ibv_recv_wr **refused)
{
    return post_to(&((queue_pair_t *)queue)->receives, work);
}

static int post_srq_recv(struct ibv_srq *queue, struct ibv_recv_wr *work,
                         struct ibv_recv_wr **refused)
{
    return post_to(&((shared_queue_t *)queue)->receives, work);
}

static int post_send(struct ibv_qp *queue, struct ibv_send_wr *work, struct ibv_send_wr **refused)
{
    static char bytes[16 << 10];
    size_t size = 0;
    model_require(queue->state == IBV_QPS_RTS, "a queue pair sends only when it is ready");
    for (int i = 0; i < work->num_sge; size += work->sg_list[i++].length)
        // NOLINTNEXTLINE(performance-no-int-to-ptr)
        memcpy(bytes + size, (void *)(uintptr_t)work->sg_list[i].addr, work->sg_list[i].length);
    model.time += POST_TIME;
    tern_verbs_header_t header;
    memcpy(&header, &work->imm_data, sizeof header);
    if (queue->qp_type == IBV_QPT_UD)
        model_require(!work->wr.ud.ah->handle, "a datagram has a live address handle");
    if (queue->qp_type == IBV_QPT_UD && model.on_datagram)
        model.on_datagram(work->wr.ud.remote_qpn, bytes, size);
    else if (model.on_packet)
        model.on_packet(queue->qp_num, ((queue_pair_t *)queue)->peer, header, bytes, size);
    if (work->send_flags & IBV_SEND_SIGNALED)
        complete(queue->send_cq, (struct ibv_wc){.wr_id = work->wr_id, .qp_num = queue->qp_num},
                 DATAGRAM_TIME);
    return 0;
}

static struct ibv_context device = {.ops = {.post_recv = post_recv,
                                            .post_srq_recv = post_srq_recv,
                                            .post_send = post_send,
                                            .poll_cq = poll_cq},
                                    .async_fd = -1};

struct ibv_context *ibv_open_device(struct ibv_device *which)
{
    return &device;
}

int ibv_close_device(struct ibv_context *context)
{
    return 0;
}

int ibv_query_port(struct ibv_context *context, uint8_t number, struct _compat_ibv_port_attr *state)
{
    return EIO;
}

int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *found)
{
    return -1;
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
    return make(sizeof(struct ibv_pd));
}

int ibv_dealloc_pd(struct ibv_pd *domain)
{
    return destroy(domain);
}

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
    struct ibv_comp_channel *channel = make(sizeof *channel);
    channel->fd = -1;
    return channel;
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
    return destroy(channel);
}

static size_t power_of_two_above(size_t count)
{
    return (size_t)2 << tern_log2(count);
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int size, void *own,
                             struct ibv_comp_channel *channel, int vector)
{
    if (fails(ENOMEM))
        return NULL;
    completions_t *queue = make(sizeof *queue);
    queue->verbs = (struct ibv_cq){.context = &device, .cqe = size};
    queue->ring = tern_calloc(size, sizeof *queue->ring);
    model.queue_bytes += power_of_two_above(size) * COMPLETION_SIZE;
    return &queue->verbs;
}

int ibv_destroy_cq(struct ibv_cq *queue)
{
    free(((completions_t *)queue)->ring);
    return destroy(queue);
}

struct ibv_srq *ibv_create_srq(struct ibv_pd *domain, struct ibv_srq_init_attr *shape)
{
    if (fails(ENOMEM))
        return NULL;
    shared_queue_t *queue = make(sizeof *queue);
    queue->verbs.context = &device;
    queue->receives = receives_of_size(shape->attr.max_wr);
    model.queue_bytes += power_of_two_above(shape->attr.max_wr) * RECEIVE_SIZE;
    return &queue->verbs;
}

int ibv_destroy_srq(struct ibv_srq *queue)
{
    free(((shared_queue_t *)queue)->receives.ring);
    return destroy(queue);
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *domain, void *base, size_t size, int access)
{
    if (fails(ENOMEM))
        return NULL;
    struct ibv_mr *region = make(sizeof *region);
    region->addr = base;
    return region;
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *domain, void *base, size_t size, uint64_t iova,
                                unsigned access)
{
    return ibv_reg_mr(domain, base, size, (int)access);
}

int ibv_dereg_mr(struct ibv_mr *region)
{
    return destroy(region);
}

/* Each other rank on the card is taken to hold as many queue pairs as this one. */
struct ibv_qp *ibv_create_qp(struct ibv_pd *domain, struct ibv_qp_init_attr *shape)
{
    static uint32_t number;
    bool is_full = (model.queue_pairs + 1) * model.ranks_on_node > MODEL_MAX_QP ||
                   model.queue_pairs == QUEUE_NUMBERS;
    model.refused_queue_pairs += is_full;
    if (fails(ENOMEM) || is_full)
        return NULL;
    while (queue_pairs[++number % QUEUE_NUMBERS])
        continue;
    queue_pair_t *pair = queue_pairs[number % QUEUE_NUMBERS] = make(sizeof *pair);
    pair->verbs = (struct ibv_qp){.context = &device,
                                  .send_cq = shape->send_cq,
                                  .recv_cq = shape->recv_cq,
                                  .srq = shape->srq,
                                  .qp_num = number,
                                  .qp_type = shape->qp_type};
    pair->receives = receives_of_size(shape->cap.max_recv_wr);
    if (shape->qp_type == IBV_QPT_UD)
        datagram_queue = pair;
    model.most_queue_pairs = tern_max(model.most_queue_pairs, ++model.queue_pairs);
    model.queue_bytes += QUEUE_PAIR_SIZE;
    model.time += QUEUE_PAIR_TIME;
    return &pair->verbs;
}

int ibv_modify_qp(struct ibv_qp *queue, struct ibv_qp_attr *change, int mask)
{
    model_require(change->qp_state == queue->state + 1, "a queue pair goes through its states");
    model_require(change->max_rd_atomic <= MODEL_DEPTH && change->max_dest_rd_atomic <= MODEL_DEPTH,
                  "depths are within the device's");
    if (fails(ETIMEDOUT) || change->dest_qp_num >> 24)
        return change->dest_qp_num >> 24 ? EINVAL : errno;
    queue->state = change->qp_state;
    ((queue_pair_t *)queue)->peer = change->dest_qp_num;
    return 0;
}

int ibv_destroy_qp(struct ibv_qp *queue)
{
    queue_pairs[queue->qp_num % QUEUE_NUMBERS] = NULL;
    model.queue_pairs--;
    model.queue_bytes -= QUEUE_PAIR_SIZE;
    free(((queue_pair_t *)queue)->receives.ring);
    return destroy(queue);
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *domain, struct ibv_ah_attr *route)
{
    return fails(route->dlid % 2 ? ENOMEM : ETIMEDOUT) ? NULL : make(sizeof(struct ibv_ah));
}

int ibv_destroy_ah(struct ibv_ah *route)
{
    return destroy(route);
}

struct rdma_event_channel *rdma_create_event_channel(void)
{
    struct rdma_event_channel *channel = make(sizeof *channel);
    channel->fd = -1;
    return channel;
}

void rdma_destroy_event_channel(struct rdma_event_channel *channel)
{
    destroy(channel);
}

int rdma_get_cm_event(struct rdma_event_channel *channel, struct rdma_cm_event **found)
{
    *found = event;
    event = NULL;
    return *found ? 0 : -1;
}

int rdma_ack_cm_event(struct rdma_cm_event *found)
{
    return destroy(found);
}

int rdma_create_id(struct rdma_event_channel *channel, struct rdma_cm_id **id, void *own,
                   enum rdma_port_space space)
{
    if (fails(ENOMEM))
        return -1;
    *id = make(sizeof **id);
    **id = (struct rdma_cm_id){.verbs = &device, .context = own};
    return 0;
}

int rdma_destroy_id(struct rdma_cm_id *id)
{
    model_require(!id->qp, "an id goes after its queue pair");
    return destroy(id);
}

int rdma_create_qp(struct rdma_cm_id *id, struct ibv_pd *domain, struct ibv_qp_init_attr *shape)
{
    id->qp = ibv_create_qp(domain, shape);
    return id->qp ? 0 : -1;
}

void rdma_destroy_qp(struct rdma_cm_id *id)
{
    ibv_destroy_qp(id->qp);
    id->qp = NULL;
}

int rdma_connect(struct rdma_cm_id *id, struct rdma_conn_param *terms)
{
    model_require(terms->initiator_depth <= MODEL_DEPTH &&
                      terms->responder_resources <= MODEL_DEPTH,
                  "depths are within the device's");
    id->qp->state = IBV_QPS_RTS;
    return -fails(ECONNRESET);
}

int rdma_accept(struct rdma_cm_id *id, struct rdma_conn_param *terms)
{
    return rdma_connect(id, terms);
}

int rdma_reject(struct rdma_cm_id *id, const void *data, uint8_t size)
{
    return id->port_num;
}

int rdma_bind_addr(struct rdma_cm_id *id, struct sockaddr *address)
{
    return id->port_num;
}

int rdma_listen(struct rdma_cm_id *id, int backlog)
{
    return id->port_num;
}

__be16 rdma_get_src_port(struct rdma_cm_id *id)
{
    return id->port_num;
}

int rdma_resolve_addr(struct rdma_cm_id *id, struct sockaddr *from, struct sockaddr *to, int time)
{
    return id->port_num - fails(ENETUNREACH);
}

int rdma_resolve_route(struct rdma_cm_id *id, int time)
{
    return id->port_num - fails(ENETUNREACH);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
