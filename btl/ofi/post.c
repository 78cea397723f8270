/* Sends, reads and writes on their way to the provider. */
#include "btl/ofi/ofi.h"
#include "util/copy.h"

/* Below this, one buffer is cheaper for the provider than two. */
enum { LEAST_IN_PLACE = 2048 };

/* One peer gets a quarter of the pool, so that one that is not polling leaves room for others. */
static tern_ofi_operation_t *take(tern_ofi_endpoint_t *endpoint, tern_ofi_kind_t kind)
{
    tern_ofi_rail_t *rail = endpoint->rail;
    if (!rail->idle.first || endpoint->operations > rail->operation_count / 4)
        return NULL;
    tern_ofi_operation_t *operation =
        TERN_CONTAINER_OF(tern_fifo_pop(&rail->idle), tern_ofi_operation_t, link);
    operation->kind = kind;
    operation->endpoint = endpoint;
    endpoint->operations++;
    return operation;
}

static void put_back(tern_ofi_operation_t *operation)
{
    operation->endpoint->operations--;
    tern_fifo_push_front(&operation->endpoint->rail->idle, &operation->link);
}

static bool accepted(tern_ofi_endpoint_t *endpoint, ssize_t result, const char *call)
{
    if (result && result != -FI_EAGAIN)
        tern_ofi_fail(endpoint->rail, endpoint, call, tern_libfabric.strerror((int)-result));
    tern_activity_note(&tern_ofi_activity);
    endpoint->refused = result;
    endpoint->unanswered = true;
    if (result)
        tern_count_add(&tern_ofi_counters.refusals, 1);
    return !result;
}

static bool post_send(tern_ofi_operation_t *send, uint8_t tag, const tern_segment_t segments[2])
{
    tern_ofi_endpoint_t *endpoint = send->endpoint;
    tern_ofi_rail_t *rail = endpoint->rail;
    const struct fi_tx_attr *limits = rail->info->tx_attr;
    opal_process_name_t self = tern_host_self()->proc_name;
    tern_ofi_header_t header = {
        .job = self.jobid, .rank = self.vpid, .tag = tag, .secret = endpoint->address.secret};
    size_t ahead = sizeof header + segments[0].size, size = ahead + segments[1].size;
    bool in_place = segments[1].size >= LEAST_IN_PLACE && limits->iov_limit > 1 &&
                    !tern_ofi_needs(rail, FI_MR_LOCAL) &&
                    !tern_ofi_has(rail, TERN_OFI_ONE_BUFFER) && send->token;
    memcpy(send->buffer, &header, sizeof header);
    tern_copy(send->buffer + sizeof header, segments[0].data, segments[0].size);
    if (!in_place)
        tern_copy(send->buffer + ahead, segments[1].data, segments[1].size);

    struct iovec pieces[] = {{send->buffer, in_place ? ahead : size},
                             {(void *)segments[1].data, segments[1].size}};
    struct fi_msg message = {.msg_iov = pieces,
                             .desc = tern_ofi_descriptors(rail, &rail->memory_descriptor),
                             .iov_count = 1 + in_place,
                             .addr = tern_ofi_destination(endpoint),
                             .context = send};
    /* The flag has the provider refuse a packet that it could only queue. Unlike fi_inject, this
     * has a completion, which bounds what one peer holds and names the peer in an error. */
    uint64_t flags = FI_COMPLETION | (send->token ? 0 : FI_INJECT);
    if (!accepted(endpoint, fi_sendmsg(rail->endpoint, &message, flags), "fi_sendmsg"))
        return false;
    tern_count_add_alone(&rail->bytes_sent, (int64_t)size);
    return true;
}

bool tern_ofi_submit(tern_endpoint_t *super, uint8_t tag, const tern_segment_t segments[2],
                     void *token)
{
    tern_ofi_endpoint_t *endpoint = tern_ofi_endpoint_of(super);
    tern_ofi_rail_t *rail = endpoint->rail;
    tern_lock(&rail->lock);
    tern_ofi_operation_t *send = take(endpoint, TERN_OFI_SEND);
    if (send)
        send->token = token;
    bool posted = send && post_send(send, tag, segments);
    if (send && !posted)
        put_back(send);
    rail->injected += posted && !token;
    tern_unlock(&rail->lock);
    return posted;
}

bool tern_ofi_inject(tern_endpoint_t *super, uint8_t tag, const void *header, size_t header_size,
                     const void *payload, size_t payload_size)
{
    const tern_segment_t segments[2] = {{header, header_size}, {payload, payload_size}};
    size_t size = sizeof(tern_ofi_header_t) + header_size + payload_size;
    if (size > tern_ofi_endpoint_of(super)->rail->inject_size ||
        !tern_ofi_submit(super, tag, segments, NULL))
        return false;
    tern_count_add(&tern_ofi_counters.injections, 1);
    return true;
}

static bool post_rma(tern_ofi_operation_t *operation)
{
    const tern_rma_t *rma = &operation->rma;
    tern_ofi_endpoint_t *endpoint = operation->endpoint;
    tern_ofi_rail_t *rail = endpoint->rail;
    struct iovec local = {rma->local, rma->size};
    void *descriptor =
        tern_ofi_needs(rail, FI_MR_LOCAL) ? tern_local_registration(rma)->descriptor : NULL;
    struct fi_rma_iov remote = {rma->remote - rma->device.origin, rma->size, rma->device.key};
    struct fi_msg_rma message = {.msg_iov = &local,
                                 .desc = tern_ofi_descriptors(rail, &descriptor),
                                 .iov_count = 1,
                                 .addr = tern_ofi_destination(endpoint),
                                 .rma_iov = &remote,
                                 .rma_iov_count = 1,
                                 .context = operation,
                                 .data = rma->cookie};
    if (rma->kind == TERN_RMA_GET)
        return accepted(endpoint, fi_readmsg(rail->endpoint, &message, FI_COMPLETION),
                        "fi_readmsg");
    /* Whatever tells the target of a plain write must not get there before the data. */
    uint64_t flags = FI_COMPLETION | (rma->cookie ? FI_REMOTE_CQ_DATA : FI_DELIVERY_COMPLETE);
    if (!accepted(endpoint, fi_writemsg(rail->endpoint, &message, flags), "fi_writemsg"))
        return false;
    tern_count_add_alone(&rail->bytes_sent, (int64_t)rma->size);
    return true;
}

bool tern_ofi_has_rma(tern_endpoint_t *super)
{
    return tern_ofi_endpoint_of(super)->features & TERN_OFI_FEATURE_RMA;
}

/* Atomics are always emulated: a device's would not be coherent with those of the target's CPU. */
tern_rma_outcome_t tern_ofi_perform(const tern_rma_t *rma)
{
    tern_ofi_endpoint_t *endpoint = tern_ofi_endpoint_of(rma->endpoint);
    tern_ofi_rail_t *rail = endpoint->rail;
    if (rma->kind == TERN_RMA_ATOMIC || !tern_ofi_has_rma(rma->endpoint) ||
        (tern_ofi_needs(rail, FI_MR_LOCAL) && !tern_local_registration(rma)))
        return TERN_RMA_EMULATE;
    tern_lock(&rail->lock);
    tern_ofi_operation_t *operation = take(endpoint, TERN_OFI_RMA);
    if (operation)
        operation->rma = *rma;
    bool posted = operation && post_rma(operation);
    if (operation && !posted)
        put_back(operation);
    tern_unlock(&rail->lock);
    return posted ? TERN_RMA_STARTED : TERN_RMA_NO_ROOM;
}
