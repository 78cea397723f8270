/* MPI_Cancel. A send that wants no answer is simply delivered. Of any other the receiver decides:
 * it either has matched the message, and says nothing, or takes it out and says so. */
#include "pml/protocol/handlers.h"
#include "pml/protocol/parked.h"
#include "pml/protocol/sender.h"
#include "pml/protocol/transfer.h"
#include "util/clock.h"

/* Without the communicator, a message that has been received looks like one still on its way. */
enum { TIMEOUT_SECONDS = 10 };

typedef enum { NOT_HERE_YET, MATCHED, TAKEN_OUT } finding_t;

typedef struct cancel {
    tern_send_name_t name;
    int64_t deadline;
} cancel_t;

static void cancel_send(tern_request_t *request)
{
    /* A throttled send may get an id meanwhile. */
    tern_peer_t *peer = request->transfer.peer;
    tern_lock(peer->lock);
    tern_send_name_t name = tern_sender_name(request);
    tern_unlock(peer->lock);
    if (!tern_is_complete(request->handle) && name.send_id)
        tern_control_send(peer, TERN_TAG_CANCEL, &name, sizeof name);
}

static void cancel_receive(tern_request_t *request)
{
    ompi_request_t *super = &request->super;
    tern_context_t *context = tern_context_of(super->req_mpi_object.comm);
    tern_lock(&context->lock);
    bool removed = tern_posted_remove(&context->posted, &request->posted);
    tern_unlock(&context->lock);
    if (removed) {
        super->req_status = ompi_status_empty;
        super->req_status._cancelled = true;
        tern_request_complete(request);
    }
}

int tern_request_cancel(ompi_request_t *super, int unused)
{
    TERN_CALL_SCOPE;
    (void)unused;
    tern_request_t *request = tern_request_of(super);
    (request->is_send ? cancel_send : cancel_receive)(request);
    tern_engine_run();
    return OMPI_SUCCESS;
}

static finding_t take_out(tern_context_t *context, const tern_send_name_t *name)
{
    tern_message_t *message;
    if (!tern_message_find(context, name, &message))
        return NOT_HERE_YET;
    if (!message)
        return MATCHED;
    tern_message_dequeue(context, message);
    tern_message_release(context, message);
    return TAKEN_OUT;
}

static bool decide(tern_worker_t *worker, void *data)
{
    cancel_t *cancel = data;
    const tern_send_name_t *header = &cancel->name;
    const tern_match_header_t *match = &header->match;
    tern_context_t *context = tern_context_lock(match->context, match->epoch);
    finding_t finding;
    if (tern_context_has(context, match->epoch))
        finding = take_out(context, header);
    else if (tern_parked_cancel(match))
        finding = TAKEN_OUT;
    else
        finding = tern_now() > cancel->deadline ? MATCHED : NOT_HERE_YET;
    tern_unlock(&context->lock);
    if (finding == TAKEN_OUT)
        tern_control_send_to(worker, (opal_process_name_t){header->job, header->job_rank},
                             TERN_TAG_CANCELLED, &header->send_id, sizeof header->send_id);
    return finding != NOT_HERE_YET;
}

void tern_on_cancel(const tern_receive_descriptor_t *arrival)
{
    cancel_t cancel = {tern_read_send_name(arrival), tern_now() + TIMEOUT_SECONDS * TERN_SECOND};
    const tern_match_header_t *match = &cancel.name.match;
    tern_poller_add(tern_worker_named(match->context, match->epoch), decide, &cancel,
                    sizeof cancel);
}

void tern_on_cancelled(const tern_receive_descriptor_t *arrival)
{
    uint64_t id;
    tern_read_header(arrival, &id, sizeof id);
    tern_request_t *request = tern_transfer_find_send(arrival, id);
    const tern_transfer_t *transfer = &request->transfer;
    request->super.req_status._cancelled = true;
    tern_count_add(&tern_counters.cancelled_sends, 1);
    tern_transfer_account(request, arrival->btl,
                          tern_max(transfer->size - transfer->eager_size, 1));
}
