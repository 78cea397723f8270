/* Carries datagrams on an unreliable queue pair of the device's. */
#include <errno.h>
#include <fcntl.h>

#include "btl/verbs/datagram.h"
#include "util/clock.h"
#include "util/copy.h"
#include "util/memory.h"

enum {
    QUEUE_KEY = 0x7465726e,
    LEAST_RECEIVES = 128,
    MOST_RECEIVES = 512,
    SENDS = 64,
    BATCH = 32,
    SEND_ID = MOST_RECEIVES,
    /* A receive begins with room for a GRH, which is padded so that the datagram is aligned. */
    GRH_PADDING = TERN_CACHE_LINE - sizeof(struct ibv_grh),
};

typedef struct tern_verbs_ud {
    struct ibv_comp_channel *channel;
    struct ibv_cq *completions;
    struct ibv_qp *queue;
    struct ibv_mr *region; /* the sends' buffers, and then the receives' */
    size_t stride, receives;
    uint64_t sent, completed;
    bool is_broken;
} ud_t;

static size_t receive_count(void)
{
    return tern_min(tern_max(tern_host_job_size(), LEAST_RECEIVES), MOST_RECEIVES);
}

static size_t stride_of(const tern_verbs_rail_t *rail)
{
    return tern_verbs_mtu_bytes(rail->address.mtu) + TERN_CACHE_LINE;
}

size_t tern_verbs_ud_need(const tern_verbs_rail_t *rail)
{
    return (SENDS + receive_count()) * (stride_of(rail) + 2 * (size_t)TERN_CACHE_LINE);
}

static char *buffer_at(const ud_t *ud, size_t position)
{
    return (char *)ud->region->addr + position * ud->stride;
}

static struct ibv_ah *create_handle(tern_verbs_rail_t *rail, const tern_verbs_path_t *path)
{
    struct ibv_ah_attr attributes = tern_verbs_attributes_of(rail, path);
    return ibv_create_ah(rail->domain, &attributes);
}

/* On RoCE this asks the network for the peer's Ethernet address, which can take a second to fail.
 * The listener must be able to answer others meanwhile. */
static void resolve(tern_verbs_rail_t *rail, tern_verbs_path_t *path)
{
    pthread_mutex_t *lock = &rail->datagrams.lock;
    pthread_mutex_lock(lock);
    bool is_due = !path->handle && tern_now() >= path->next_lookup;
    pthread_mutex_unlock(lock);
    if (!is_due)
        return;
    struct ibv_ah *handle = create_handle(rail, path);
    bool has_failed = !handle && errno != ENOMEM;
    pthread_mutex_lock(lock);
    if (has_failed)
        path->next_lookup = tern_now() + TERN_SECOND / 10;
    if (!path->handle)
        path->handle = handle;
    else if (handle)
        ibv_destroy_ah(handle);
    pthread_mutex_unlock(lock);
}

static void destroy_handles(tern_verbs_rail_t *rail)
{
    const tern_table_t *paths = &rail->datagrams.paths;
    for (size_t at = 0; at < paths->capacity; at++) {
        tern_verbs_path_t *path = paths->slots[at].value;
        if (path && path->handle)
            ibv_destroy_ah(path->handle);
        if (path)
            path->handle = NULL;
    }
}

/* Returns false if the device has no handle left. A path that is not found stays without one. */
static bool make_handle(tern_verbs_rail_t *rail, tern_verbs_path_t *path)
{
    const ud_t *ud = rail->datagrams.ud;
    if (tern_now() < path->next_lookup || (path->handle = create_handle(rail, path)))
        return true;
    if (errno == ENOMEM && ud->sent == ud->completed) {
        destroy_handles(rail);
        path->handle = create_handle(rail, path);
    }
    if (!path->handle && errno != ENOMEM)
        path->next_lookup = tern_now() + TERN_SECOND / 10;
    return path->handle || errno != ENOMEM;
}

/* What cannot be posted counts as lost, so that its silence ends the job in the end. */
static bool send_datagram(tern_verbs_rail_t *rail, tern_verbs_destination_t to,
                          const tern_datagram_header_t *header, tern_segment_t payload)
{
    ud_t *ud = rail->datagrams.ud;
    if (TERN_UNLIKELY(ud->is_broken))
        return true;
    if (TERN_UNLIKELY(atomic_load(&rail->datagrams.has_stale_handles))) {
        if (ud->sent != ud->completed)
            return false;
        atomic_store(&rail->datagrams.has_stale_handles, false);
        destroy_handles(rail);
    }
    if (ud->sent - ud->completed == SENDS || (!to.path->handle && !make_handle(rail, to.path)))
        return false;
    if (!to.path->handle)
        return true;
    char *buffer = buffer_at(ud, ud->sent % SENDS);
    memcpy(buffer, header, sizeof *header);
    tern_copy(buffer + sizeof *header, payload.data, payload.size);
    struct ibv_sge piece = {(uintptr_t)buffer, sizeof *header + payload.size, ud->region->lkey};
    struct ibv_send_wr *refused, request = {.wr_id = SEND_ID,
                                            .sg_list = &piece,
                                            .num_sge = 1,
                                            .opcode = IBV_WR_SEND,
                                            .send_flags = IBV_SEND_SIGNALED,
                                            .wr.ud = {to.path->handle, to.queue, QUEUE_KEY}};
    ud->sent += !ibv_post_send(ud->queue, &request, &refused);
    return true;
}

static int post_receives(ud_t *ud, const uint64_t *positions, size_t count)
{
    struct ibv_sge pieces[BATCH];
    struct ibv_recv_wr *refused, requests[BATCH];
    for (size_t i = 0; i < count; i++) {
        pieces[i] = (struct ibv_sge){(uintptr_t)buffer_at(ud, SENDS + positions[i]) + GRH_PADDING,
                                     ud->stride - GRH_PADDING, ud->region->lkey};
        requests[i] = (struct ibv_recv_wr){positions[i], i + 1 < count ? &requests[i + 1] : NULL,
                                           &pieces[i], 1};
    }
    return count ? ibv_post_recv(ud->queue, requests, &refused) : 0;
}

static int start_queue(tern_verbs_rail_t *rail)
{
    ud_t *ud = rail->datagrams.ud;
    struct ibv_qp_attr change = {.qp_state = IBV_QPS_INIT,
                                 .qkey = QUEUE_KEY,
                                 .pkey_index = rail->port->pkey_index,
                                 .port_num = rail->port->number};
    int error = ibv_modify_qp(ud->queue, &change,
                              IBV_QP_STATE | IBV_QP_QKEY | IBV_QP_PKEY_INDEX | IBV_QP_PORT);
    for (uint64_t position = 0; position < ud->receives && !error; position++)
        error = post_receives(ud, &position, 1);
    change.qp_state = IBV_QPS_RTR;
    if (!error)
        error = ibv_modify_qp(ud->queue, &change, IBV_QP_STATE);
    change.qp_state = IBV_QPS_RTS;
    return error ? error : ibv_modify_qp(ud->queue, &change, IBV_QP_STATE | IBV_QP_SQ_PSN);
}

/* One send with an address that is gone stops the queue pair. A reset keeps its number. */
static TERN_COLD void restart_queue(tern_verbs_rail_t *rail)
{
    ud_t *ud = rail->datagrams.ud;
    if (ibv_modify_qp(ud->queue, &(struct ibv_qp_attr){.qp_state = IBV_QPS_RESET}, IBV_QP_STATE))
        return;
    for (struct ibv_wc stale; ibv_poll_cq(ud->completions, 1, &stale) == 1;)
        continue;
    ud->completed = ud->sent;
    destroy_handles(rail);
    ud->is_broken = start_queue(rail);
}

static size_t receive_datagrams(tern_verbs_rail_t *rail)
{
    ud_t *ud = rail->datagrams.ud;
    struct ibv_wc completions[BATCH];
    uint64_t consumed[BATCH];
    size_t consumed_count = 0;
    int count = ibv_poll_cq(ud->completions, BATCH, completions);
    for (int i = 0; i < count; i++) {
        const struct ibv_wc *each = &completions[i];
        ud->is_broken |= each->status == IBV_WC_WR_FLUSH_ERR ||
                         (each->wr_id == SEND_ID && each->status != IBV_WC_SUCCESS);
        if (each->wr_id == SEND_ID) {
            ud->completed++;
        } else if (each->status != IBV_WC_WR_FLUSH_ERR) {
            consumed[consumed_count++] = each->wr_id;
            if (each->status == IBV_WC_SUCCESS && each->byte_len >= sizeof(struct ibv_grh))
                tern_verbs_on_datagram(
                    rail,
                    (tern_segment_t){buffer_at(ud, SENDS + each->wr_id) + TERN_CACHE_LINE,
                                     each->byte_len - sizeof(struct ibv_grh)},
                    each->slid, each->src_qp);
        }
    }
    post_receives(ud, consumed, consumed_count);
    if (TERN_UNLIKELY(ud->is_broken))
        restart_queue(rail);
    return count > 0 ? (size_t)count : 0;
}

static size_t arm(tern_verbs_rail_t *rail, struct pollfd watched[TERN_GID_CHOICES])
{
    ud_t *ud = rail->datagrams.ud;
    struct ibv_cq *queue;
    void *context;
    while (!ibv_get_cq_event(ud->channel, &queue, &context))
        ibv_ack_cq_events(queue, 1);
    ibv_req_notify_cq(ud->completions, 0);
    watched[0] = (struct pollfd){.fd = ud->channel->fd, .events = POLLIN};
    return 1;
}

static const char *open_queue(tern_verbs_rail_t *rail)
{
    const struct ibv_device_attr *limits = &rail->port->limits;
    ud_t *ud = rail->datagrams.ud = tern_calloc(1, sizeof *ud);
    ud->stride = stride_of(rail);
    ud->receives = tern_min(receive_count(), tern_min(limits->max_qp_wr, limits->max_cqe - SENDS));
    if (!(ud->channel = ibv_create_comp_channel(rail->context)))
        return "ibv_create_comp_channel";
    fcntl(ud->channel->fd, F_SETFL, O_NONBLOCK);
    ud->completions = ibv_create_cq(rail->context, (int)ud->receives + SENDS, NULL, ud->channel, 0);
    if (!ud->completions)
        return "ibv_create_cq";
    struct ibv_qp_init_attr shape = {.send_cq = ud->completions,
                                     .recv_cq = ud->completions,
                                     .cap = {.max_send_wr = SENDS,
                                             .max_recv_wr = ud->receives,
                                             .max_send_sge = 1,
                                             .max_recv_sge = 1},
                                     .qp_type = IBV_QPT_UD};
    if (!(ud->queue = ibv_create_qp(rail->domain, &shape)))
        return "ibv_create_qp";
    ud->region = tern_verbs_add_chunk(rail, (SENDS + ud->receives) * ud->stride,
                                      IBV_ACCESS_LOCAL_WRITE, 0, NULL);
    if (!ud->region)
        return "ibv_reg_mr";
    rail->address.datagram_queue = ud->queue->qp_num;
    errno = start_queue(rail);
    return errno ? "ibv_modify_qp" : NULL;
}

static void close_queue(tern_verbs_rail_t *rail)
{
    ud_t *ud = rail->datagrams.ud;
    /* A send that is still in the queue would go with it. */
    for (int64_t deadline = tern_now() + TERN_SECOND;
         ud->sent != ud->completed && tern_now() < deadline;) {
        struct ibv_wc completion;
        if (ibv_poll_cq(ud->completions, 1, &completion) == 1)
            ud->completed += completion.wr_id == SEND_ID;
    }
    if (ud->queue)
        ibv_destroy_qp(ud->queue);
    destroy_handles(rail);
    if (ud->completions)
        ibv_destroy_cq(ud->completions);
    if (ud->channel)
        ibv_destroy_comp_channel(ud->channel);
    free(ud);
    rail->datagrams.ud = NULL;
}

const tern_verbs_carrier_t tern_verbs_ud_carrier = {
    open_queue, close_queue, resolve, send_datagram, receive_datagrams, arm, .lazy_turn = 16};
