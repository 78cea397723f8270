/* Keeps the deferred sends, and asks the receiver to buffer those that are awaited. */
#include "pml/protocol/deferred.h"

#include "pml/protocol/handlers.h"
#include "pml/protocol/transfer.h"

/* A worker's deferral_lock guards its chain of unwanted sends, each comm_peer's `wanted_sends`, and
 * each request's `deferral`. */

bool tern_defer_send(tern_first_packets_t *first)
{
    tern_request_t *request = first->super.request;
    tern_transfer_t *transfer = &request->transfer;
    bool needed_receive = transfer->id;
    /* Nothing tells when the application waits for room in its attached buffer. */
    if (transfer->size <= transfer->peer->deferred_above ||
        (transfer->free_copy && !needed_receive))
        return false;
    tern_sender_drop_payload(first);
    if (needed_receive)
        return true;
    tern_lock(&request->worker->deferral_lock);
    request->deferral = TERN_DEFERRED;
    tern_chain_append(&request->worker->unwanted_sends, &request->posted.link);
    tern_count_add(&tern_engine.unwanted_sends, 1);
    tern_count_add(&tern_engine.deferrals, 1);
    tern_unlock(&request->worker->deferral_lock);
    return true;
}

static tern_comm_peer_t *comm_peer_of(const tern_request_t *request)
{
    return tern_comm_peer_if_known(tern_context_of(request->super.req_mpi_object.comm),
                                   request->posted.wanted.source);
}

/* Only the oldest is asked for, so that the receiver sees each one's bytes before the next. */
static void request_buffer_for_oldest(const tern_comm_peer_t *comm_peer)
{
    const tern_request_t *request = comm_peer->wanted_sends;
    if (!request)
        return;
    tern_send_name_t name = tern_sender_name(request);
    name.match.flags = request->deferral == TERN_DEFERRED_BLOCKING ? TERN_FLAG_BLOCKED : 0;
    tern_control_send(request->transfer.peer, TERN_TAG_BUFFER_REQUEST, &name, sizeof name);
}

static void leave_unwanted(tern_request_t *request)
{
    tern_chain_remove(&request->worker->unwanted_sends, &request->posted.link);
    tern_count_add(&tern_engine.unwanted_sends, -1);
}

static void want(tern_request_t *request, bool is_blocked)
{
    tern_comm_peer_t *comm_peer = comm_peer_of(request);
    leave_unwanted(request);
    request->deferral = is_blocked ? TERN_DEFERRED_BLOCKING : TERN_DEFERRED_WANTED;
    tern_chain_append(&comm_peer->wanted_sends, &request->posted.link);
    if (comm_peer->wanted_sends == request)
        request_buffer_for_oldest(comm_peer);
}

void tern_deferred_want(tern_request_t *request, bool is_blocked)
{
    tern_lock(&request->worker->deferral_lock);
    if (request->deferral == TERN_DEFERRED)
        want(request, is_blocked);
    tern_unlock(&request->worker->deferral_lock);
}

void tern_deferred_want_all(void)
{
    for (tern_worker_t *worker = tern_engine.first_worker; worker; worker = worker->next) {
        tern_lock(&worker->deferral_lock);
        while (worker->unwanted_sends)
            want(worker->unwanted_sends, false);
        tern_unlock(&worker->deferral_lock);
    }
}

void tern_deferred_forget(tern_request_t *request)
{
    tern_comm_peer_t *comm_peer = comm_peer_of(request);
    tern_lock(&request->worker->deferral_lock);
    if (request->deferral == TERN_DEFERRED) {
        leave_unwanted(request);
    } else {
        bool was_oldest = comm_peer->wanted_sends == request;
        tern_chain_remove(&comm_peer->wanted_sends, &request->posted.link);
        if (was_oldest)
            request_buffer_for_oldest(comm_peer);
    }
    request->deferral = TERN_NOT_DEFERRED;
    tern_unlock(&request->worker->deferral_lock);
}

/* The message goes as the medium one that it would have been. */
void tern_on_buffer_grant(const tern_receive_descriptor_t *arrival)
{
    uint64_t id;
    tern_read_header(arrival, &id, sizeof id);
    tern_request_t *request = tern_transfer_find_send(arrival, id);
    tern_transfer_t *transfer = &request->transfer;
    if (!request->deferral || tern_count_get(&transfer->awaited) != (int64_t)transfer->size)
        tern_malformed(arrival->btl, "a buffer for a message that asked for none");

    tern_first_packets_t *first = TERN_WORKER_ALLOC(request->worker, first);
    tern_rendezvous_header_t *header = &first->header.rendezvous;
    *header = (tern_rendezvous_header_t){.match = tern_sender_name(request).match,
                                         .size = transfer->size,
                                         .eager_size = transfer->size};
    tern_transfer_retain(request);
    tern_packets_construct(&first->super, transfer->peer, request);
    tern_packets_set(&first->super, transfer->peer->rails, TERN_TAG_RENDEZVOUS, header,
                     sizeof *header, 0, transfer->size);
    tern_count_add(&transfer->peer->backlog, 1);
    tern_operation_queue(&first->super.super, TERN_QUEUE_ORDERED);
    tern_transfer_account(request, arrival->btl, transfer->size);
}
