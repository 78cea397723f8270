/* The messages that make a connection on verbs: datagrams, and rdma_cm's private data. No device
 * could deliver them at this rate, so the calls to libibverbs and librdmacm end here. */
#include <errno.h>

#include "btl/verbs/verbs.h"
#include "test/support/fuzz.h"
#include "util/memory.h"

enum { PEERS = 2, OTHER_JOB = 7, SECRET = 1000, DEPTH = 4, MOST_OBJECTS = 4096 };

static tern_verbs_rail_t *const rail = tern_verbs_rails;
static tern_verbs_endpoint_t peers[PEERS];
static tern_port_t port;

/* Each of the device's objects is a block of its own, so that ASan sees a use after its end. */
static void *objects[MOST_OBJECTS];
static size_t object_count;

static void *make(size_t size)
{
    fuzz_require(object_count < MOST_OBJECTS, "the device's objects stay few");
    return objects[object_count++] = tern_calloc(1, size);
}

static int destroy(void *object)
{
    size_t at = 0;
    while (at < object_count && objects[at] != object)
        at++;
    fuzz_require(at < object_count, "an object is destroyed once");
    objects[at] = objects[--object_count];
    free(object);
    return 0;
}

static struct ibv_recv_wr posted;
static struct ibv_sge posted_piece;
static struct ibv_wc arrival;
static size_t arrivals, sends;
static uint64_t send_id;
static struct rdma_cm_event event;
static struct rdma_event_channel *event_channel;

static int post_recv(struct ibv_qp *queue, struct ibv_recv_wr *work, struct ibv_recv_wr **refused)
{
    (void)queue, (void)refused;
    posted = *work;
    posted_piece = *work->sg_list;
    return 0;
}

static int post_send(struct ibv_qp *queue, struct ibv_send_wr *work, struct ibv_send_wr **refused)
{
    (void)queue, (void)refused;
    fuzz_require(!work->wr.ud.ah->handle, "a datagram has a live address handle");
    send_id = work->wr_id;
    sends++;
    return 0;
}

static int poll_cq(struct ibv_cq *queue, int most, struct ibv_wc *completion)
{
    (void)queue, (void)most;
    size_t *due = arrivals ? &arrivals : &sends;
    if (!*due)
        return 0;
    *completion = arrivals ? arrival : (struct ibv_wc){.wr_id = send_id};
    --*due;
    return 1;
}

static int req_notify_cq(struct ibv_cq *queue, int solicited_only)
{
    (void)queue, (void)solicited_only;
    return 0;
}

static struct ibv_context device = {.ops = {.post_recv = post_recv,
                                            .post_send = post_send,
                                            .poll_cq = poll_cq,
                                            .req_notify_cq = req_notify_cq}};

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
#pragma GCC diagnostic ignored "-Wunused-parameter"
#undef ibv_query_port
#undef ibv_reg_mr

struct ibv_context *ibv_open_device(struct ibv_device *which)
{
    return &device;
}

int ibv_query_port(struct ibv_context *context, uint8_t number, struct _compat_ibv_port_attr *state)
{
    return EIO;
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
    return make(sizeof(struct ibv_pd));
}

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
    static struct ibv_comp_channel channel = {.fd = -1};
    return &channel;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int size, void *own,
                             struct ibv_comp_channel *channel, int vector)
{
    static struct ibv_cq queue = {.context = &device};
    return &queue;
}

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **queue, void **own)
{
    return -1;
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *domain, void *base, size_t size, int access)
{
    return make(sizeof(struct ibv_mr));
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *domain, void *base, size_t size, uint64_t iova,
                                unsigned access)
{
    return make(sizeof(struct ibv_mr));
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *domain, struct ibv_qp_init_attr *shape)
{
    static uint32_t number;
    struct ibv_qp *queue = make(sizeof *queue);
    *queue = (struct ibv_qp){.context = &device, .qp_num = ++number};
    return queue;
}

int ibv_modify_qp(struct ibv_qp *queue, struct ibv_qp_attr *change, int mask)
{
    fuzz_require(change->qp_state == queue->state + 1, "a queue pair goes through its states");
    fuzz_require(change->max_rd_atomic <= DEPTH && change->max_dest_rd_atomic <= DEPTH,
                 "depths are within the device's");
    queue->state = change->qp_state;
    return change->dest_qp_num >> 24 ? EINVAL : 0;
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *domain, struct ibv_ah_attr *route)
{
    return make(sizeof(struct ibv_ah));
}

int ibv_destroy_ah(struct ibv_ah *route)
{
    return destroy(route);
}

int rdma_get_cm_event(struct rdma_event_channel *channel, struct rdma_cm_event **found)
{
    if (channel != event_channel)
        return -1;
    event_channel = NULL;
    *found = &event;
    return 0;
}

int rdma_ack_cm_event(struct rdma_cm_event *found)
{
    return destroy((void *)found->param.conn.private_data);
}

int rdma_create_id(struct rdma_event_channel *channel, struct rdma_cm_id **id, void *own,
                   enum rdma_port_space space)
{
    *id = make(sizeof **id);
    (*id)->context = own;
    return 0;
}

int rdma_destroy_id(struct rdma_cm_id *id)
{
    fuzz_require(!id->qp, "an id goes after its queue pair");
    return destroy(id);
}

int rdma_create_qp(struct rdma_cm_id *id, struct ibv_pd *domain, struct ibv_qp_init_attr *shape)
{
    id->qp = ibv_create_qp(domain, shape);
    return 0;
}

void rdma_destroy_qp(struct rdma_cm_id *id)
{
    destroy(id->qp);
    id->qp = NULL;
}

int rdma_connect(struct rdma_cm_id *id, struct rdma_conn_param *terms)
{
    fuzz_require(id->qp && terms->initiator_depth <= DEPTH && terms->responder_resources <= DEPTH,
                 "depths are within the device's");
    return 0;
}

int rdma_accept(struct rdma_cm_id *id, struct rdma_conn_param *terms)
{
    return rdma_connect(id, terms) - (fuzz_byte() > 240);
}

int rdma_reject(struct rdma_cm_id *id, const void *data, uint8_t size)
{
    return id->port_num;
}

int rdma_migrate_id(struct rdma_cm_id *id, struct rdma_event_channel *channel)
{
    return id->port_num;
}

int rdma_resolve_addr(struct rdma_cm_id *id, struct sockaddr *from, struct sockaddr *to, int time)
{
    return id->port_num;
}

int rdma_resolve_route(struct rdma_cm_id *id, int time)
{
    return id->port_num;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

static void set_up(void)
{
    static struct rdma_event_channel channels[2];
    static struct ibv_device name;
    port = (tern_port_t){.device = &name, .is_iwarp = fuzz_byte() % 2};
    tern_verbs_settings = (tern_verbs_settings_t){.timeout = 15};
    *rail = (tern_verbs_rail_t){.port = &port,
                                .address = {.secret = SECRET, .choices.count = 2},
                                .depths = {DEPTH, DEPTH},
                                .events = &channels[0],
                                .listener.events = &channels[1],
                                .spare_receives = 1000};
    if (!port.is_iwarp)
        tern_verbs_datagram_method.open(rail);
    for (size_t i = 0; i < PEERS; i++) {
        peers[i] = (tern_verbs_endpoint_t){.super.proc = opal_proc_local_get(),
                                           .rail = rail,
                                           .leads = i,
                                           .address.secret = (i + 2) * SECRET};
        tern_table_claim(&rail->peers, (uint64_t)OTHER_JOB << 32 | i)->value = &peers[i];
    }
}

static void receive_datagram(tern_cm_message_t message, size_t size)
{
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    memcpy((char *)(uintptr_t)posted_piece.addr + sizeof(struct ibv_grh), &message, size);
    arrival = (struct ibv_wc){.wr_id = posted.wr_id, .byte_len = sizeof(struct ibv_grh) + size};
    arrivals = 1;
    tern_verbs_datagram_method.take_requests(rail);
}

/* The kernel's own events come in their order, whatever a peer sends. */
static void receive_event(tern_verbs_endpoint_t *peer, tern_cm_message_t message, size_t size)
{
    static const enum rdma_cm_event_type replies[] = {
        RDMA_CM_EVENT_ESTABLISHED, RDMA_CM_EVENT_REJECTED, RDMA_CM_EVENT_DISCONNECTED};
    uint8_t choice = fuzz_byte();
    event = (struct rdma_cm_event){
        .id = peer->id,
        .event = peer->queue ? replies[choice / 2 % 3] : RDMA_CM_EVENT_ROUTE_RESOLVED,
        .param.conn = {.private_data = memcpy(make(size + !size), &message, size),
                       .private_data_len = size}};
    if (choice % 2 && peer->id) {
        event_channel = rail->events;
        tern_verbs_iwarp_method.poll(rail);
        return;
    }
    event.event = RDMA_CM_EVENT_CONNECT_REQUEST;
    rdma_create_id(NULL, &event.id, NULL, RDMA_PS_TCP);
    event_channel = rail->listener.events;
    tern_verbs_iwarp_method.take_requests(rail);
}

static void receive_message(tern_verbs_endpoint_t *peer)
{
    tern_cm_message_t message = {.secret = SECRET,
                                 .sender_secret = peer->address.secret,
                                 .job = OTHER_JOB,
                                 .rank = peer - peers,
                                 .kind = TERN_CM_REQUEST + fuzz_byte() % 3};
    fuzz_bytes(&message.depths, sizeof message.depths);
    fuzz_damage(&message, sizeof message);
    size_t size = fuzz_byte() < 250 ? sizeof message : fuzz_byte() % sizeof message;
    bool is_stranger = message.secret != SECRET && !peer->id;
    size_t requests = rail->listener.requests.count, objects_before = object_count;
    if (port.is_iwarp)
        receive_event(peer, message, size);
    else
        receive_datagram(message, size);
    fuzz_require(!is_stranger ||
                     (rail->listener.requests.count <= requests && object_count <= objects_before),
                 "a call from another job is turned away");
}

void fuzz_run(void)
{
    for (set_up(); fuzz_has_input();) {
        uint8_t step = fuzz_byte();
        tern_verbs_endpoint_t *peer = &peers[step / 4 % PEERS];
        if (step % 4 < 2)
            receive_message(peer);
        else if (step % 4 == 2)
            tern_verbs_tend_connections(rail);
        else if (peer->state == TERN_VERBS_IDLE)
            tern_verbs_connect(peer);
        fuzz_require(peer->depths.outgoing <= DEPTH && peer->depths.incoming <= DEPTH,
                     "depths are within the device's");
        fuzz_require(rail->connections <= PEERS && rail->queues.count <= PEERS,
                     "a peer has one connection");
    }
}

void fuzz_reset(void)
{
    tern_fifo_t requests = tern_verbs_listener_take(&rail->listener, INT64_MAX);
    while (requests.first)
        free(tern_fifo_pop(&requests));
    free(rail->listener.datagrams);
    tern_table_destruct(&rail->peers);
    tern_table_destruct(&rail->queues);
    while (object_count)
        free(objects[--object_count]);
    arrivals = sends = 0;
}
