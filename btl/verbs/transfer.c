/* Reads, writes and atomics on their way to the device. Without a connection they are emulated. */
#include "btl/verbs/connection.h"

/* In the demand for a connection, each counts as so many packets. */
enum { TRANSFER_WEIGHT = 16 };

static bool start_atomic(tern_verbs_connection_t *connection, const tern_rma_t *rma)
{
    tern_verbs_work_t *work = tern_verbs_take_buffer(connection, TERN_VERBS_CONTROL_SLOTS);
    if (!work)
        return false;
    work->is_rma = true;
    work->rma = *rma;
    bool adds = rma->atomic.operation == MCA_BTL_ATOMIC_ADD;
    struct ibv_sge result = {(uintptr_t)work->buffer, sizeof(uint64_t), connection->rail->send_key};
    struct ibv_send_wr request = {
        .sg_list = &result,
        .num_sge = 1,
        .opcode = adds ? IBV_WR_ATOMIC_FETCH_AND_ADD : IBV_WR_ATOMIC_CMP_AND_SWP,
        .wr.atomic = {.remote_addr = rma->remote,
                      .compare_add = adds ? rma->atomic.operand : rma->atomic.compare,
                      .swap = rma->atomic.operand,
                      .rkey = (uint32_t)rma->device.key}};
    tern_verbs_post(connection, &request, work, true);
    return true;
}

/* On iWARP a write is complete when it has left. A read behind it shows that it has landed. */
static bool needs_read_back(const tern_verbs_connection_t *connection, const tern_rma_t *rma)
{
    return rma->kind == TERN_RMA_PUT && connection->id;
}

static bool start_transfer(tern_verbs_connection_t *connection, const tern_rma_t *rma)
{
    tern_verbs_rail_t *rail = connection->rail;
    bool reads_back = needs_read_back(connection, rma);
    if ((rma->cookie && !connection->credits.available) ||
        !tern_verbs_take_slots(connection, 1 + reads_back, TERN_VERBS_CONTROL_SLOTS))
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
        connection->credits.available--;
        request.opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
        request.imm_data = htonl(rma->cookie | tern_credits_flags(&connection->credits, false)
                                                   << TERN_COOKIE_BITS);
    }
    if (rma->kind == TERN_RMA_PUT)
        tern_count_add_alone(&rail->bytes_sent, (int64_t)rma->size);
    if (reads_back) {
        tern_verbs_post(connection, &request, NULL, false);
        piece = (struct ibv_sge){(uintptr_t)rail->scratch, 1, rail->send_key};
        request.opcode = IBV_WR_RDMA_READ;
    }
    tern_verbs_post(connection, &request, work, true);
    return true;
}

static bool device_can(const tern_verbs_connection_t *connection, const tern_rma_t *rma)
{
    if (rma->kind == TERN_RMA_ATOMIC)
        return connection->endpoint->features & TERN_VERBS_FEATURE_ATOMICS &&
               tern_atomic_is_basic(&rma->atomic);
    bool reads = rma->kind == TERN_RMA_GET || needs_read_back(connection, rma);
    const tern_registration_t *local = tern_local_registration(rma);
    return local && rma->local_handle->owner == &connection->rail->btl &&
           (!reads || connection->depths.outgoing);
}

/* Returns the connection that the peer has or is about to get, or null. The rail is locked. */
static tern_verbs_connection_t *connection_for_transfer(tern_verbs_endpoint_t *endpoint)
{
    if (!endpoint->connection)
        tern_verbs_note_demand(endpoint, TRANSFER_WEIGHT);
    tern_verbs_connection_t *connection = endpoint->connection;
    return connection && connection->state != TERN_VERBS_CLOSING ? connection : NULL;
}

bool tern_verbs_is_zero_copy(tern_endpoint_t *super)
{
    tern_verbs_endpoint_t *endpoint = tern_verbs_endpoint_of(super);
    tern_lock(&endpoint->rail->lock);
    bool is_zero_copy = endpoint->rail->btl.cache && connection_for_transfer(endpoint);
    tern_unlock(&endpoint->rail->lock);
    return is_zero_copy;
}

/* While the rail has no connection at all, no device can be working on the same word. */
static tern_rma_outcome_t apply_here(tern_verbs_rail_t *rail, const tern_rma_t *rma)
{
    uint64_t fetched = 0;
    tern_atomic_apply(&rma->atomic,
                      tern_rma_locate(&rail->btl, rma->key, rma->remote, rma->size, NULL),
                      &fetched);
    if (rma->local)
        memcpy(rma->local, &fetched, rma->size);
    return TERN_RMA_DONE;
}

static tern_rma_outcome_t perform_on(tern_verbs_endpoint_t *endpoint, const tern_rma_t *rma)
{
    tern_verbs_expect_present(endpoint);
    tern_verbs_connection_t *connection = connection_for_transfer(endpoint);
    if (!connection)
        return endpoint == endpoint->rail->self && rma->kind == TERN_RMA_ATOMIC
                   ? apply_here(endpoint->rail, rma)
                   : TERN_RMA_EMULATE;
    if (connection->state != TERN_VERBS_CONNECTED)
        return TERN_RMA_NO_ROOM;
    if (!device_can(connection, rma))
        return TERN_RMA_EMULATE;
    if (!(rma->kind == TERN_RMA_ATOMIC ? start_atomic : start_transfer)(connection, rma))
        return TERN_RMA_NO_ROOM;
    connection->transfers++;
    connection->was_used = connection->has_carried_data = true;
    return TERN_RMA_STARTED;
}

/* A key holds only on the rail that made it, which need not be the one that this rail pairs with.
 */
tern_rma_outcome_t tern_verbs_perform(const tern_rma_t *rma)
{
    tern_verbs_endpoint_t *endpoint = tern_verbs_detour(tern_verbs_endpoint_of(rma->endpoint),
                                                        tern_verbs_rail_of_key(rma->device));
    if (!endpoint)
        return TERN_RMA_EMULATE;
    tern_lock(&endpoint->rail->lock);
    tern_rma_outcome_t outcome = perform_on(endpoint, rma);
    tern_unlock(&endpoint->rail->lock);
    return outcome;
}
