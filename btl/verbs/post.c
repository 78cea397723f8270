/* Sends, reads, writes and atomics on their way to the device. */
#include "btl/verbs/verbs.h"
#include "util/copy.h"

enum {
    SIGNAL_EVERY = 32,
    CONTROL_SLOTS = 2, /* of a send queue, kept for a credit update and the disconnect */
};

static bool is_ready(tern_verbs_endpoint_t *endpoint)
{
    if (TERN_LIKELY(endpoint->state == TERN_VERBS_CONNECTED))
        return true;
    if (endpoint->state == TERN_VERBS_IDLE)
        tern_verbs_connect(endpoint);
    else if (endpoint->state == TERN_VERBS_CLOSED)
        tern_verbs_fail(endpoint->rail, endpoint, "the connection is closed",
                        "The peer has finished MPI_Finalize, and this rank still sends to it.");
    return false;
}

static bool take_slots(tern_verbs_endpoint_t *endpoint, uint32_t count, uint32_t leave)
{
    tern_verbs_rail_t *rail = endpoint->rail;
    if (endpoint->slots + count + leave > rail->queue_depth ||
        rail->slots + count > rail->slot_limit)
        return false;
    endpoint->slots += count;
    rail->slots += count;
    return true;
}

/* Returns a buffer together with a slot, or null. */
static tern_verbs_work_t *take_buffer(tern_verbs_endpoint_t *endpoint, uint32_t leave)
{
    tern_verbs_rail_t *rail = endpoint->rail;
    if (!rail->idle_buffer_count || !take_slots(endpoint, 1, leave))
        return NULL;
    rail->idle_buffer_count--;
    return tern_fifo_pop(&rail->idle_buffers);
}

/* What a request holds comes back only with a later completion on its connection, which may never
 * carry anything again. So requests that ask for none hold at most half of what peers share. */
static bool wants_completion(const tern_verbs_endpoint_t *endpoint, bool holds_buffer)
{
    const tern_verbs_rail_t *rail = endpoint->rail;
    uint64_t unsignalled = endpoint->posted + 1 - endpoint->signalled;
    return unsignalled >= SIGNAL_EVERY || 2 * (unsignalled + CONTROL_SLOTS) >= rail->queue_depth ||
           2 * rail->slots > rail->slot_limit ||
           (holds_buffer && 2 * rail->idle_buffer_count < TERN_VERBS_SEND_BUFFERS);
}

/* The work is null if the request holds nothing. */
static void post(tern_verbs_endpoint_t *endpoint, struct ibv_send_wr *request,
                 tern_verbs_work_t *work, bool signals)
{
    request->wr_id = 2 * ++endpoint->posted;
    if (signals) {
        request->send_flags |= IBV_SEND_SIGNALED;
        endpoint->signalled = endpoint->posted;
        tern_count_add(&tern_verbs_counters.completions, 1);
    }
    if (work) {
        work->number = endpoint->posted;
        tern_fifo_push(&endpoint->work, &work->link);
    }
    tern_count_add(&tern_verbs_counters.work_requests, 1);
    struct ibv_send_wr *refused;
    /* The completion or event that has broken the queue pair says more than this error. */
    if (TERN_UNLIKELY(ibv_post_send(endpoint->queue, request, &refused)) && !endpoint->lost)
        endpoint->lost = "ibv_post_send failed";
}

static void post_packet(tern_verbs_endpoint_t *endpoint, tern_verbs_work_t *send,
                        tern_verbs_packet_kind_t kind, uint8_t tag, size_t size)
{
    tern_verbs_rail_t *rail = endpoint->rail;
    tern_verbs_header_t header = {
        .kind = kind,
        .tag = tag,
        .flags = (uint16_t)tern_credits_flags(&endpoint->credits, kind >= TERN_VERBS_CREDIT_UPDATE),
        .credits = tern_credits_repay(&endpoint->credits)};
    memcpy(send->buffer, &header, sizeof header);
    struct ibv_sge piece = {(uintptr_t)send->buffer, sizeof header + size, rail->send_key};
    bool is_inline = piece.length <= endpoint->inline_limit;
    struct ibv_send_wr request = {.sg_list = &piece,
                                  .num_sge = 1,
                                  .opcode = IBV_WR_SEND,
                                  .send_flags = is_inline ? IBV_SEND_INLINE : 0};
    send->is_rma = false;
    endpoint->owes_rtu = false;
    post(endpoint, &request, is_inline ? NULL : send,
         kind == TERN_VERBS_DISCONNECT || wants_completion(endpoint, !is_inline));
    tern_count_add_alone(&rail->bytes_sent, piece.length);
    if (is_inline) {
        tern_fifo_push_front(&rail->idle_buffers, &send->link);
        rail->idle_buffer_count++;
        tern_count_add(&tern_verbs_counters.inline_sends, 1);
    }
}

void *tern_verbs_reserve(tern_endpoint_t *super, size_t size)
{
    (void)size;
    tern_verbs_endpoint_t *endpoint = tern_verbs_endpoint_of(super);
    tern_lock(&endpoint->rail->lock);
    tern_verbs_work_t *send = endpoint->reserved = is_ready(endpoint) && endpoint->credits.available
                                                       ? take_buffer(endpoint, CONTROL_SLOTS)
                                                       : NULL;
    endpoint->credits.available -= send != NULL;
    tern_unlock(&endpoint->rail->lock);
    return send ? send->buffer + sizeof(tern_verbs_header_t) : NULL;
}

void tern_verbs_commit(tern_endpoint_t *super, uint8_t tag, size_t size)
{
    tern_verbs_endpoint_t *endpoint = tern_verbs_endpoint_of(super);
    tern_lock(&endpoint->rail->lock);
    post_packet(endpoint, endpoint->reserved, TERN_VERBS_DATA, tag, size);
    tern_unlock(&endpoint->rail->lock);
}

/* A small message costs one inline work request, and a completion for one in 32. */
bool tern_verbs_send(tern_endpoint_t *super, uint8_t tag, const void *header, size_t header_size,
                     const void *payload, size_t payload_size)
{
    char *packet = tern_verbs_reserve(super, header_size + payload_size);
    if (!packet)
        return false;
    tern_copy_header(packet, header, header_size);
    tern_copy(packet + header_size, payload, payload_size);
    tern_verbs_commit(super, tag, header_size + payload_size);
    return true;
}

bool tern_verbs_post_control(tern_verbs_endpoint_t *endpoint, tern_verbs_packet_kind_t kind)
{
    bool sends_rtu = kind == TERN_VERBS_RTU;
    tern_verbs_work_t *send =
        sends_rtu && !endpoint->credits.available ? NULL : take_buffer(endpoint, 0);
    if (!send)
        return false;
    endpoint->credits.available -= sends_rtu;
    post_packet(endpoint, send, kind, 0, 0);
    tern_count_add(&tern_verbs_counters.updates, kind == TERN_VERBS_CREDIT_UPDATE);
    return true;
}

static bool start_atomic(tern_verbs_endpoint_t *endpoint, const tern_rma_t *rma)
{
    tern_verbs_work_t *work = take_buffer(endpoint, CONTROL_SLOTS);
    if (!work)
        return false;
    work->is_rma = true;
    work->rma = *rma;
    bool adds = rma->atomic.operation == MCA_BTL_ATOMIC_ADD;
    struct ibv_sge result = {(uintptr_t)work->buffer, sizeof(uint64_t), endpoint->rail->send_key};
    struct ibv_send_wr request = {
        .sg_list = &result,
        .num_sge = 1,
        .opcode = adds ? IBV_WR_ATOMIC_FETCH_AND_ADD : IBV_WR_ATOMIC_CMP_AND_SWP,
        .wr.atomic = {.remote_addr = rma->remote,
                      .compare_add = adds ? rma->atomic.operand : rma->atomic.compare,
                      .swap = rma->atomic.operand,
                      .rkey = (uint32_t)rma->device.key}};
    post(endpoint, &request, work, true);
    return true;
}

/* On iWARP a write is complete when it has left. A read behind it shows that it has landed. */
static bool needs_read_back(const tern_verbs_endpoint_t *endpoint, const tern_rma_t *rma)
{
    return rma->kind == TERN_RMA_PUT && endpoint->id;
}

static bool start_transfer(tern_verbs_endpoint_t *endpoint, const tern_rma_t *rma)
{
    tern_verbs_rail_t *rail = endpoint->rail;
    bool reads_back = needs_read_back(endpoint, rma);
    if ((rma->cookie && !endpoint->credits.available) ||
        !take_slots(endpoint, 1 + reads_back, CONTROL_SLOTS))
        return false;
    tern_verbs_work_t *work = tern_pool_alloc(&rail->transfers);
    *work = (tern_verbs_work_t){.is_rma = true, .rma = *rma};
    const struct ibv_mr *local = tern_local_registration(rma)->region;
    struct ibv_sge piece = {(uintptr_t)rma->local, rma->size, local->lkey};
    struct ibv_send_wr request = {
        .sg_list = &piece,
        .num_sge = 1,
        .opcode = rma->kind == TERN_RMA_GET ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE,
        .wr.rdma = {.remote_addr = rma->remote, .rkey = (uint32_t)rma->device.key}};
    if (rma->cookie) {
        endpoint->credits.available--;
        request.opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
        request.imm_data =
            htonl(rma->cookie | tern_credits_flags(&endpoint->credits, false) << TERN_COOKIE_BITS);
    }
    if (rma->kind == TERN_RMA_PUT)
        tern_count_add_alone(&rail->bytes_sent, (int64_t)rma->size);
    if (reads_back) {
        post(endpoint, &request, NULL, false);
        piece = (struct ibv_sge){(uintptr_t)rail->scratch, 1, rail->send_key};
        request.opcode = IBV_WR_RDMA_READ;
    }
    post(endpoint, &request, work, true);
    return true;
}

static bool device_can(const tern_verbs_endpoint_t *endpoint, const tern_rma_t *rma)
{
    if (rma->kind == TERN_RMA_ATOMIC)
        return endpoint->address.features & endpoint->rail->address.features &
                   TERN_VERBS_FEATURE_ATOMICS &&
               tern_atomic_is_basic(&rma->atomic);
    bool reads = rma->kind == TERN_RMA_GET || needs_read_back(endpoint, rma);
    return tern_local_registration(rma) && (!reads || endpoint->depths.outgoing);
}

tern_rma_outcome_t tern_verbs_perform(const tern_rma_t *rma)
{
    tern_verbs_endpoint_t *endpoint = tern_verbs_endpoint_of(rma->endpoint);
    tern_rma_outcome_t outcome = TERN_RMA_NO_ROOM;
    tern_lock(&endpoint->rail->lock);
    if (is_ready(endpoint)) {
        if (!device_can(endpoint, rma))
            outcome = TERN_RMA_EMULATE;
        else if ((rma->kind == TERN_RMA_ATOMIC ? start_atomic : start_transfer)(endpoint, rma))
            outcome = TERN_RMA_STARTED;
    }
    tern_unlock(&endpoint->rail->lock);
    return outcome;
}
