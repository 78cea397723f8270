/* Tasks that put or get a range. Each turns into the fin that follows or, if the rail could not do
 * it, into the task that has the range copied. */
#include "pml/engine/operation.h"
#include "pml/protocol/transfer.h"

/* Below every BTL's own limits on one operation, stated or not. */
static const size_t largest_piece = TERN_GIB;

static void conclude(tern_task_t *task)
{
    tern_request_t *request = task->request;
    tern_rail_t *first = &request->transfer.peer->rails[0];
    tern_ack_header_t range = task->header.put.range;
    tern_task_lane_t lane = TERN_LANE_ORDERED;
    if (!atomic_load(&task->failed)) {
        tern_count_add(request->is_send ? &tern_counters.put_bytes : &tern_counters.got_bytes,
                       (int64_t)range.length);
        if (task->header.put.region.cookie) {
            tern_count_add(&tern_counters.notified_writes, 1);
            tern_task_end(task);
            return;
        }
        if (!request->is_send)
            tern_transfer_account(request, task->rail->btl, range.length);
        task->header.fin = (tern_fin_header_t){
            .id = request->is_send ? range.receive_id : range.send_id, .length = range.length};
        /* On the same rail, because tcp reports a put when it has left, not when it has landed. */
        tern_task_set_packets(task, task->rail, TERN_TAG_FIN, sizeof task->header.fin, 0, 0);
    } else if (request->is_send) {
        tern_task_set_fragments(task, range);
        lane = TERN_LANE_BULK;
    } else {
        tern_task_set_packets(task, first, TERN_TAG_ACK, sizeof task->header.ack, 0, 0);
    }
    tern_task_queue(task, lane);
}

static void piece_done(tern_task_t *task)
{
    if (!tern_count_add(&task->in_flight, -1))
        conclude(task);
}

static void on_completion(mca_btl_base_module_t *btl, struct mca_btl_base_endpoint_t *endpoint,
                          void *local, mca_btl_base_registration_handle_t *handle, void *context,
                          void *data, int status)
{
    (void)btl, (void)endpoint, (void)local, (void)handle, (void)context;
    tern_task_t *task = data;
    if (status != OPAL_SUCCESS)
        atomic_store(&task->failed, true);
    piece_done(task);
}

static bool is_possible(tern_task_t *task)
{
    const tern_rail_t *rail = task->rail;
    return rail && (task->request->is_send ? rail->can_put : rail->can_get) &&
           tern_rail_is_zero_copy(rail) && tern_transfer_register(task->request, rail);
}

/* Returns an OPAL code, and in `*size` how much it took on. */
static int issue_piece(tern_task_t *task, size_t *size)
{
    tern_request_t *request = task->request;
    const tern_rail_t *rail = task->rail;
    mca_btl_base_module_t *btl = rail->btl;
    tern_region_t *region = &task->header.put.region;
    size_t limit = request->is_send ? btl->btl_put_limit : btl->btl_get_limit;
    *size = tern_min(task->end - task->offset, tern_min(limit, largest_piece));
    char *local = request->buffer.base + task->offset;
    uint64_t remote = region->address + task->offset;
    mca_btl_base_registration_handle_t *local_key = *tern_transfer_registration(request, rail);
    mca_btl_base_registration_handle_t *remote_key = (void *)region->key;

    /* Pieces may land in any order, so only a range that goes in one can speak for itself. */
    if (!request->is_send || *size < task->header.put.range.length ||
        !rail->transport->notified_write.write)
        region->cookie = 0;
    if (region->cookie)
        return rail->transport->notified_write.write(rail->endpoint, local, remote, local_key,
                                                     remote_key, *size, region->cookie,
                                                     on_completion, task);
    return (request->is_send ? btl->btl_put : btl->btl_get)(
        btl, rail->endpoint, local, remote, local_key, remote_key, *size, 0, MCA_BTL_NO_ORDER,
        on_completion, NULL, task);
}

static tern_task_outcome_t advance_rdma(tern_task_t *task)
{
    if (!is_possible(task))
        atomic_store(&task->failed, true);
    while (task->offset < task->end && !atomic_load(&task->failed)) {
        size_t size;
        tern_count_add(&task->in_flight, 1);
        int result = issue_piece(task, &size);
        if (result >= 0) {
            task->offset += size;
            continue;
        }
        tern_count_add(&task->in_flight, -1);
        if (result == OPAL_ERR_OUT_OF_RESOURCE || result == OPAL_ERR_TEMP_OUT_OF_RESOURCE) {
            tern_count_add(&tern_counters.retries, 1);
            return TERN_TASK_BLOCKED;
        }
        atomic_store(&task->failed, true);
    }
    piece_done(task);
    return TERN_TASK_DONE;
}

void tern_task_set_rdma(tern_task_t *task, tern_rail_t *rail)
{
    const tern_ack_header_t *range = &task->header.put.range;
    task->advance = advance_rdma;
    task->tag = 0;
    task->rail = rail;
    task->offset = range->offset;
    task->end = range->offset + range->length;
    atomic_init(&task->failed, false);
    tern_count_set(&task->in_flight, 1); /* until all pieces have been issued */
}
