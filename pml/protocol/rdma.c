/* Puts and gets ranges, and has those copied that the rail could not move. */
#include "pml/protocol/rdma.h"

#include "pml/protocol/choice.h"
#include "pml/protocol/fragments.h"
#include "pml/protocol/packets.h"
#include "pml/protocol/transfer.h"

/* This is below every BTL's own limit on one operation, stated or not. */
static const size_t largest_piece = TERN_GIB;

static void on_moved(const tern_rdma_t *rdma)
{
    tern_request_t *request = rdma->request;
    tern_ack_header_t range = rdma->range;
    tern_count_add(request->is_send ? &tern_counters.put_bytes : &tern_counters.got_bytes,
                   (int64_t)range.length);
    tern_count_progress_bytes(range.length);
    if (rdma->region.cookie) {
        tern_count_add(&tern_counters.notified_writes, 1);
        return;
    }
    if (!request->is_send)
        tern_transfer_account(request, rdma->rail->btl, range.length);
    tern_fin_header_t fin = {request->is_send ? range.receive_id : range.send_id, range.length};
    /* It takes the same rail, because a BTL may report a put when it has left, and not landed. */
    tern_operation_queue(tern_control_new(request, rdma->rail, TERN_TAG_FIN, &fin, sizeof fin),
                         TERN_QUEUE_ORDERED);
}

static void complete(tern_operation_t *operation, int status)
{
    tern_rdma_t *rdma = (tern_rdma_t *)operation;
    tern_request_t *request = rdma->request;
    if (status == OPAL_SUCCESS)
        on_moved(rdma);
    else if (request->is_send)
        tern_fragments_send(request, rdma->range, NULL);
    else
        tern_operation_queue(tern_control_new(request, operation->peer->rails, TERN_TAG_ACK,
                                              &rdma->range, sizeof rdma->range),
                             TERN_QUEUE_ORDERED);
    tern_worker_free(request->worker, rdma);
    tern_transfer_release(request);
}

static void on_piece_done(mca_btl_base_module_t *btl, tern_endpoint_t *endpoint, void *local,
                          mca_btl_base_registration_handle_t *handle, void *context,
                          void *operation, int status)
{
    (void)btl, (void)endpoint, (void)local, (void)handle, (void)context;
    tern_operation_end_part(operation, status);
}

/* A stock BTL's poll is the host's, and may come outside any call of tern's. */
static void on_stock_piece_done(mca_btl_base_module_t *btl, tern_endpoint_t *endpoint, void *local,
                                mca_btl_base_registration_handle_t *handle, void *context,
                                void *operation, int status)
{
    TERN_CALL_SCOPE;
    on_piece_done(btl, endpoint, local, handle, context, operation, status);
}

/* Returns an OPAL code. */
static int issue_piece(tern_rdma_t *rdma)
{
    tern_request_t *request = rdma->request;
    const tern_rail_t *rail = rdma->rail;
    mca_btl_base_module_t *btl = rail->btl;
    tern_region_t *region = &rdma->region;
    size_t limit = request->is_send ? btl->btl_put_limit : btl->btl_get_limit;
    size_t size = tern_min(rdma->range.length - rdma->issued, tern_min(limit, largest_piece));
    size_t offset = rdma->range.offset + rdma->issued;
    char *local = request->buffer.base + offset;
    uint64_t remote = region->address + offset;
    mca_btl_base_registration_handle_t *local_key = *tern_transfer_registration(request, rail);
    mca_btl_base_registration_handle_t *remote_key = (void *)region->key;
    mca_btl_base_rdma_completion_fn_t on_done =
        tern_transport_is_stock(rail->transport) ? on_stock_piece_done : on_piece_done;

    /* Pieces may land in any order, so only a range that goes in one can speak for itself. */
    if (!request->is_send || size < rdma->range.length || !rail->transport->notified_write.write)
        region->cookie = 0;
    int result = region->cookie
                     ? rail->transport->notified_write.write(rail->endpoint, local, remote,
                                                             local_key, remote_key, size,
                                                             region->cookie, on_piece_done, rdma)
                     : (request->is_send ? btl->btl_put : btl->btl_get)(
                           btl, rail->endpoint, local, remote, local_key, remote_key, size, 0,
                           MCA_BTL_NO_ORDER, on_done, NULL, rdma);
    rdma->issued += result >= 0 ? size : 0;
    return result;
}

/* Of several rails, each puts one stripe. */
static bool register_once(tern_rdma_t *rdma)
{
    bool is_stripe = rdma->request->is_send && rdma->super.peer->rail_count > 1;
    if (!rdma->is_registered)
        rdma->is_registered =
            tern_transfer_register(rdma->request, rdma->rail, is_stripe ? &rdma->range : NULL);
    return rdma->is_registered;
}

static tern_step_t step(tern_operation_t *operation)
{
    tern_rdma_t *rdma = (tern_rdma_t *)operation;
    const tern_rail_t *rail = rdma->rail;
    if (!rail || !(rdma->request->is_send ? rail->can_put : rail->can_get) ||
        !tern_rail_is_zero_copy(rail) || !register_once(rdma)) {
        operation->status = OPAL_ERR_NOT_AVAILABLE;
        return TERN_STEP_DONE;
    }
    for (size_t start = rdma->issued;
         rdma->issued < rdma->range.length && operation->status == OPAL_SUCCESS;) {
        tern_operation_begin_part(operation);
        int64_t started = tern_stopwatch_start(rdma->request);
        int result = issue_piece(rdma);
        tern_stopwatch_stop(rdma->request, started);
        if (result < 0)
            tern_operation_end_part(operation,
                                    tern_host_lacks_room(result) ? OPAL_SUCCESS : result);
        if (tern_host_lacks_room(result)) {
            tern_count_add(&tern_counters.retries, 1);
            return rdma->issued == start ? TERN_STEP_BLOCKED : TERN_STEP_PAUSED;
        }
    }
    return TERN_STEP_DONE;
}

tern_rdma_t *tern_rdma_new(tern_request_t *request, tern_rail_t *rail, tern_ack_header_t range,
                           const tern_region_t *region)
{
    tern_rdma_t *rdma = TERN_WORKER_ALLOC(request->worker, rdma);
    tern_operation_construct(&rdma->super, request->transfer.peer, step, complete);
    tern_transfer_retain(request);
    rdma->request = request;
    rdma->rail = rail;
    rdma->issued = 0;
    rdma->is_registered = false;
    rdma->range = range;
    memcpy(&rdma->region, region, tern_region_size(region));
    return rdma;
}
