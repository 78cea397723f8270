#include "pml/api/calls.h"
#include "pml/api/receive_inline.h"
#include "pml/protocol/receiver.h"

_Static_assert(MPI_ANY_SOURCE == TERN_ANY_SOURCE && MPI_ANY_TAG == TERN_ANY_TAG, "wildcards");

TERN_INLINE tern_request_t *request_for(void *address, size_t count, ompi_datatype_t *datatype,
                                        ompi_communicator_t *comm)
{
    tern_request_t *request = tern_request_new(comm, false);
    tern_buffer_construct(&request->buffer, address, count, datatype);
    return request;
}

/* The context is locked on entry. */
TERN_INLINE void receive_message(tern_context_t *context, tern_request_t *request,
                                 tern_message_t *message)
{
    if (TERN_LIKELY(tern_message_is_inline(message))) {
        size_t record_size = tern_message_record_size(message->payload_size);
        tern_unlock(&context->lock);
        tern_receiver_take_whole(request, message->envelope,
                                 (tern_segment_t){message->tail, message->payload_size});
        tern_context_release(context, message, record_size);
        return;
    }
    tern_message_claim(message, request);
    tern_unlock(&context->lock);
    tern_message_deliver(context, message);
}

/* The context is locked on entry, and still is if nothing matches. */
static __attribute__((noinline)) bool
receive_unexpected(tern_context_t *context, tern_request_t *request, tern_envelope_t wanted)
{
    tern_unexpected_entry_t *entry = tern_unexpected_take(&context->unexpected, wanted);
    if (!entry)
        return false;
    tern_message_count_taken(context, tern_message_of(entry));
    receive_message(context, request, tern_message_of(entry));
    return true;
}

TERN_INLINE void post(tern_request_t *request, int source, int tag, ompi_communicator_t *comm)
{
    tern_context_t *context = tern_context_of(comm);
    tern_envelope_t wanted = request->posted.wanted = tern_envelope_of(source, tag);
    tern_lock(&context->lock);
    if (!tern_unexpected_may_match(&context->unexpected, wanted) ||
        !receive_unexpected(context, request, wanted)) {
        tern_posted_add(&context->posted, &request->posted);
        tern_unlock(&context->lock);
    }
    tern_tasks_run();
}

int tern_recv(void *address, size_t count, ompi_datatype_t *datatype, int source, int tag,
              ompi_communicator_t *comm, ompi_status_public_t *status)
{
    const opal_datatype_t *type = &datatype->super;
    if (tern_is_contiguous(datatype, count) &&
        tern_receive_inline((tern_inline_receive_t){tern_context_of(comm),
                                                    {source, tag},
                                                    tern_displace(address, type->true_lb),
                                                    count * type->size,
                                                    status}))
        return OMPI_SUCCESS;
    tern_request_t *request = request_for(address, count, datatype, comm);
    post(request, source, tag, comm);
    return tern_wait_and_recycle(request, status);
}

int tern_irecv(void *address, size_t count, ompi_datatype_t *datatype, int source, int tag,
               ompi_communicator_t *comm, ompi_request_t **handle)
{
    tern_request_t *request = request_for(address, count, datatype, comm);
    tern_request_hand_out(request, *handle = &request->super);
    tern_request_note_tag(request, tag);
    post(request, source, tag, comm);
    return OMPI_SUCCESS;
}

void tern_receive_for(ompi_request_t *handle, void *address, size_t count,
                      ompi_datatype_t *datatype, int source, int tag, ompi_communicator_t *comm,
                      tern_request_t **started)
{
    tern_request_t *request = *started = request_for(address, count, datatype, comm);
    tern_request_hand_out(request, handle);
    post(request, source, tag, comm);
}

static void receive_probed(tern_request_t *request, ompi_message_t **handle)
{
    ompi_communicator_t *comm = (*handle)->comm;
    tern_message_t *message = (*handle)->req_ptr;
    tern_note_handover(*handle);
    ompi_message_return(*handle);
    *handle = MPI_MESSAGE_NULL;
    tern_context_t *context = tern_context_of(comm);
    tern_lock(&context->lock);
    receive_message(context, request, message);
    tern_comm_release(comm);
    tern_tasks_run();
}

int tern_mrecv(void *address, size_t count, ompi_datatype_t *datatype, ompi_message_t **message,
               ompi_status_public_t *status)
{
    tern_request_t *request = request_for(address, count, datatype, (*message)->comm);
    receive_probed(request, message);
    return tern_wait_and_recycle(request, status);
}

int tern_imrecv(void *address, size_t count, ompi_datatype_t *datatype, ompi_message_t **message,
                ompi_request_t **handle)
{
    tern_request_t *request = request_for(address, count, datatype, (*message)->comm);
    tern_request_hand_out(request, *handle = &request->super);
    receive_probed(request, message);
    return OMPI_SUCCESS;
}
