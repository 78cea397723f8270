#include "pml/protocol/deferred.h"

#include "pml/protocol/handlers.h"
#include "pml/protocol/sender.h"
#include "pml/protocol/transfer.h"

tern_count_t tern_deferrals, tern_unwanted_sends;

/* Guards this chain, each comm_peer's `wanted_sends`, and each request's `deferral`. */
static tern_lock_t lock;
static void *unwanted;

bool tern_defer_send(tern_task_t *task)
{
    tern_request_t *request = task->request;
    tern_transfer_t *transfer = &request->transfer;
    bool needed_receive = transfer->id;
    /* Nothing tells when the application waits for room in its attached buffer. */
    if (transfer->size <= transfer->peer->deferred_above ||
        (transfer->free_copy && !needed_receive))
        return false;
    tern_sender_drop_payload(task);
    tern_count_add(&tern_counters.deferred_sends, 1);
    if (needed_receive)
        return true;
    tern_lock(&lock);
    request->deferral = TERN_DEFERRED;
    tern_chain_append(&unwanted, &request->posted.link);
    tern_count_add_alone(&tern_unwanted_sends, 1);
    tern_count_add_alone(&tern_deferrals, 1);
    tern_unlock(&lock);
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
    tern_chain_remove(&unwanted, &request->posted.link);
    tern_count_add_alone(&tern_unwanted_sends, -1);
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
    tern_lock(&lock);
    if (request->deferral == TERN_DEFERRED)
        want(request, is_blocked);
    tern_unlock(&lock);
}

void tern_deferred_want_all(void)
{
    tern_lock(&lock);
    while (unwanted)
        want(unwanted, false);
    tern_unlock(&lock);
}

void tern_deferred_forget(tern_request_t *request)
{
    tern_comm_peer_t *comm_peer = comm_peer_of(request);
    tern_lock(&lock);
    if (request->deferral == TERN_DEFERRED) {
        leave_unwanted(request);
    } else {
        bool was_oldest = comm_peer->wanted_sends == request;
        tern_chain_remove(&comm_peer->wanted_sends, &request->posted.link);
        if (was_oldest)
            request_buffer_for_oldest(comm_peer);
    }
    request->deferral = TERN_NOT_DEFERRED;
    tern_unlock(&lock);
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

    tern_task_t *task = tern_task_new(request);
    tern_transfer_retain(request);
    task->header.rendezvous = (tern_rendezvous_header_t){.match = tern_sender_name(request).match,
                                                         .size = transfer->size,
                                                         .eager_size = transfer->size};
    tern_task_set_packets(task, &transfer->peer->rails[0], TERN_TAG_RENDEZVOUS,
                          sizeof task->header.rendezvous, 0, transfer->size);
    tern_count_add(&transfer->peer->backlog, 1);
    tern_task_queue(task, TERN_LANE_ORDERED);
    tern_transfer_account(request, arrival->btl, transfer->size);
}

void tern_deferred_destruct(void)
{
    unwanted = NULL;
    tern_count_set(&tern_unwanted_sends, 0);
}
