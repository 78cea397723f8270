/* MPI_Probe and its relatives. */
#include "pml/api/calls.h"
#include "pml/engine/wait.h"
#include "pml/protocol/message.h"
#include "util/memory.h"

/* Given a handle, it takes the message out of the queue and keeps its communicator alive. */
static bool look(tern_envelope_t wanted, ompi_communicator_t *comm, ompi_message_t **handle,
                 ompi_status_public_t *status)
{
    tern_context_t *context = tern_context_of(comm);
    tern_lock(&context->lock);
    tern_unexpected_entry_t *entry = tern_unexpected_find(&context->unexpected, wanted);
    if (!entry) {
        tern_unlock(&context->lock);
        return false;
    }
    ompi_status_public_t found = {.MPI_SOURCE = entry->envelope.source,
                                  .MPI_TAG = entry->envelope.tag,
                                  ._ucount = tern_message_size(tern_message_of(entry))};
    if (handle)
        tern_message_dequeue(context, tern_message_of(entry));
    tern_unlock(&context->lock);

    tern_count_set(&context->worker->last_probed_size, (int64_t)found._ucount);
    tern_engine_run();
    tern_status_copy(status, &found);
    if (handle) {
        ompi_message_t *message = *handle = tern_allocated(ompi_message_alloc(), sizeof **handle);
        tern_note_takeover(message);
        tern_comm_retain(comm);
        message->comm = comm;
        message->req_ptr = tern_message_of(entry);
        message->peer = found.MPI_SOURCE;
        message->count = found._ucount;
    }
    return true;
}

int tern_improbe(int source, int tag, ompi_communicator_t *comm, int *found,
                 ompi_message_t **message, ompi_status_public_t *status)
{
    TERN_CALL_SCOPE;
    tern_envelope_t wanted = {source, tag};
    *found = look(wanted, comm, message, status);
    if (!*found) {
        tern_wait_note_source(comm, source);
        tern_host_turn(&(tern_waiter_t){.is_polling = true, .probed = comm, .wanted = wanted});
        *found = look(wanted, comm, message, status);
    }
    if (!*found && message)
        *message = MPI_MESSAGE_NULL;
    return OMPI_SUCCESS;
}

int tern_iprobe(int source, int tag, ompi_communicator_t *comm, int *found,
                ompi_status_public_t *status)
{
    return tern_improbe(source, tag, comm, found, NULL, status);
}

static bool leave_packet(uint8_t tag, const void *packet, size_t size, void *data)
{
    (void)tag, (void)packet, (void)size, (void)data;
    return false;
}

/* The transport fetches a packet faster if it knows its size, and the last is the best guess. */
static void await_like_last(ompi_communicator_t *comm, int source)
{
    const tern_worker_t *worker = tern_context_of(comm)->worker;
    unsigned spins = tern_wait_spins_in_transport(comm, source);
    if (spins)
        tern_transports.await(
            spins, sizeof(tern_match_header_t) + (size_t)tern_count_get(&worker->last_probed_size),
            leave_packet, NULL);
}

int tern_mprobe(int source, int tag, ompi_communicator_t *comm, ompi_message_t **message,
                ompi_status_public_t *status)
{
    TERN_CALL_SCOPE;
    tern_waiter_t waiter = {.probed = comm, .wanted = {source, tag}};
    if (look(waiter.wanted, comm, message, status))
        return OMPI_SUCCESS;
    await_like_last(comm, source);
    do
        tern_wait_turn(&waiter, NULL);
    while (!look(waiter.wanted, comm, message, status));
    return OMPI_SUCCESS;
}

int tern_probe(int source, int tag, ompi_communicator_t *comm, ompi_status_public_t *status)
{
    return tern_mprobe(source, tag, comm, NULL, status);
}
