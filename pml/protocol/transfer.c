/* Gives a transfer its id and registrations, and counts its bytes until it is complete. */
#include "pml/protocol/transfer.h"

#include "pml/protocol/choice.h"
#include "pml/protocol/deferred.h"
#include "pml/protocol/handlers.h"

void tern_transfer_open(tern_request_t *request, size_t size, size_t eager_size, size_t awaited)
{
    /* The compiler would clear it with a string instruction, which takes long to start. */
    static const tern_transfer_t blank;
    const tern_transfer_t *source = &blank;
    __asm__("" : "+r"(source));
    tern_transfer_t *transfer = memcpy(&request->transfer, source, sizeof blank);
    tern_count_set(&transfer->references, awaited ? 2 : 1);
    tern_count_set(&transfer->awaited, (int64_t)awaited);
    transfer->size = size;
    transfer->eager_size = eager_size;
}

static void release_rails_and_close(void *data)
{
    tern_request_t *request = data;
    tern_transfer_t *transfer = &request->transfer;
    if (!tern_peer_is_callable(transfer->peer)) {
        tern_leave_to_application(request->worker, release_rails_and_close, request);
        return;
    }
    for (size_t i = 0; i < TERN_MAX_RAILS; i++) {
        const tern_rail_t *rail = &transfer->peer->rails[i];
        if (transfer->registrations[i])
            rail->btl->btl_deregister_mem(rail->btl, transfer->registrations[i]);
        if (transfer->cookies[i])
            rail->transport->notified_write.release(rail->endpoint, transfer->cookies[i]);
        transfer->registrations[i] = NULL;
        transfer->cookies[i] = 0;
    }
    tern_transfer_close(request);
}

static void report_time_and_close(void *data)
{
    tern_request_t *receive = data;
    tern_timing_report(receive);
    receive->transfer.stopwatch = NULL;
    tern_transfer_close(receive);
}

/* The copy of a buffered send goes back to the host's allocator. */
static void free_copy_and_complete(void *data)
{
    tern_request_t *send = data;
    if (tern_on_progress_thread()) {
        tern_leave_to_application(send->worker, free_copy_and_complete, send);
        return;
    }
    send->transfer.free_copy(send->buffer.base);
    tern_request_complete(send);
}

void tern_transfer_close(tern_request_t *request)
{
    tern_transfer_t *transfer = &request->transfer;
    if (TERN_UNLIKELY(transfer->stopwatch && !request->is_send)) {
        tern_defer(request->worker, report_time_and_close, request);
        return;
    }
    for (size_t i = 0; i < TERN_MAX_RAILS; i++) {
        if (transfer->registrations[i] || transfer->cookies[i]) {
            tern_defer(request->worker, release_rails_and_close, request);
            return;
        }
    }
    if (TERN_UNLIKELY(request->deferral))
        tern_deferred_forget(request);
    if (transfer->runt_size)
        tern_count_add(&transfer->peer->runt_bytes, -(int64_t)transfer->runt_size);
    if (transfer->id) {
        tern_ids_remove(&request->worker->ids, transfer->id);
        if (request->is_send)
            tern_count_add(&tern_engine.unanswered_sends, -!request->is_of_collective);
        else if (!tern_count_add(&request->worker->inflow, -(int64_t)transfer->size))
            tern_count_set(&request->worker->inflow_peak, 0);
    }
    if (transfer->free_copy)
        free_copy_and_complete(request);
    else
        tern_request_complete(request);
}

void tern_transfer_account(tern_request_t *request, const mca_btl_base_module_t *btl, size_t size)
{
    if (!size)
        return;
    tern_progress_count(&tern_engine.message_progress);
    int64_t left = tern_count_add(&request->transfer.awaited, -(int64_t)size);
    if (left < 0)
        tern_malformed(btl, "more bytes than its message has left");
    if (!left)
        tern_transfer_release(request);
}

uint64_t tern_transfer_assign_id(tern_request_t *request)
{
    if (request->is_send && !request->transfer.number)
        request->transfer.number = tern_next_send_number();
    if (request->is_send)
        tern_count_add(&tern_engine.unanswered_sends, !request->is_of_collective);
    else
        tern_count_set(&request->worker->inflow_peak,
                       (int64_t)tern_max(tern_count_get(&request->worker->inflow_peak),
                                         tern_count_add(&request->worker->inflow,
                                                        (int64_t)request->transfer.size)));
    request->transfer.id = tern_ids_add(&request->worker->ids, request);
    return request->transfer.id;
}

static tern_request_t *find(const tern_receive_descriptor_t *arrival, uint64_t id)
{
    size_t index = id >> TERN_WORKER_ID_SHIFT;
    tern_worker_t *worker = index < tern_engine.worker_count ? tern_engine.workers[index] : NULL;
    tern_request_t *request = worker ? tern_ids_find(&worker->ids, id) : NULL;
    if (!request)
        tern_malformed(arrival->btl, "the id of no transfer");
    tern_note_takeover(&request->transfer.id);
    return request;
}

tern_request_t *tern_transfer_find(const tern_receive_descriptor_t *arrival, uint64_t id,
                                   bool is_send, uint64_t offset, uint64_t length)
{
    tern_request_t *request = find(arrival, id);
    const tern_transfer_t *transfer = &request->transfer;
    if (request->is_send != is_send || offset < transfer->eager_size || offset > transfer->size ||
        length > transfer->size - offset)
        tern_malformed(arrival->btl, "a range outside its message");
    return request;
}

tern_request_t *tern_transfer_find_send(const tern_receive_descriptor_t *arrival, uint64_t id)
{
    tern_request_t *request = find(arrival, id);
    if (!request->is_send)
        tern_malformed(arrival->btl, "the id of no send");
    return request;
}

void tern_transfers_visit(void (*visit)(const tern_request_t *, void *), void *data)
{
    for (tern_worker_t *worker = tern_engine.first_worker; worker; worker = worker->next) {
        tern_lock(&worker->ids.lock);
        for (size_t at = 0; at < worker->ids.objects.capacity; at++)
            if (worker->ids.objects.slots[at].value)
                visit(worker->ids.objects.slots[at].value, data);
        tern_unlock(&worker->ids.lock);
    }
}

void tern_on_fin(const tern_receive_descriptor_t *arrival)
{
    tern_fin_header_t fin;
    tern_read_header(arrival, &fin, sizeof fin);
    tern_request_t *request = find(arrival, fin.id);
    if (fin.length > request->transfer.size)
        tern_malformed(arrival->btl, "a range outside its message");
    /* A neighbour has made that copy itself, but a network needs this process's polls for it. */
    if (request->transfer.peer && !request->transfer.peer->wait_state)
        tern_count_progress_bytes(fin.length);
    tern_transfer_account(request, arrival->btl, fin.length);
}

bool tern_transfer_register(tern_request_t *request, const tern_rail_t *rail,
                            const tern_ack_header_t *stripe)
{
    mca_btl_base_module_t *btl = rail->btl;
    if (!btl->btl_register_mem)
        return true;
    mca_btl_base_registration_handle_t **handle = tern_transfer_registration(request, rail);
    tern_transfer_t *transfer = &request->transfer;
    unsigned bit = 1U << (rail - transfer->peer->rails);
    if (*handle)
        return !(transfer->stripes & bit);
    if (stripe)
        transfer->stripes |= bit;
    *handle = btl->btl_register_mem(
        btl, rail->endpoint, request->buffer.base + (stripe ? stripe->offset : 0),
        stripe ? stripe->length : transfer->size,
        request->is_send ? MCA_BTL_REG_FLAG_REMOTE_READ
                         : MCA_BTL_REG_FLAG_LOCAL_WRITE | MCA_BTL_REG_FLAG_REMOTE_WRITE);
    return *handle;
}

void tern_transfer_describe(tern_request_t *request, const tern_rail_t *rail, tern_region_t *region)
{
    const void *handle = *tern_transfer_registration(request, rail);
    *region = (tern_region_t){.address = (uintptr_t)request->buffer.base,
                              .key_size = handle ? rail->btl->btl_registration_handle_size : 0};
    if (handle)
        memcpy(region->key, handle, region->key_size);
}
