/* MPI_Recv and its relatives. */
#include "pml/api/calls.h"
#include "pml/api/receive_inline.h"
#include "pml/api/wait_state.h"
#include "pml/engine/progress_thread.h"
#include "pml/protocol/receiver.h"

_Static_assert(MPI_ANY_SOURCE == TERN_ANY_SOURCE && MPI_ANY_TAG == TERN_ANY_TAG, "wildcards");

TERN_INLINE tern_request_t *request_for(void *address, size_t count, ompi_datatype_t *datatype,
                                        ompi_communicator_t *comm)
{
    tern_request_t *request = tern_request_new(comm, false);
    tern_buffer_construct(&request->buffer, address, count, datatype);
    return request;
}

tern_request_t *tern_receive_new_on_device(void *address, size_t count, ompi_datatype_t *datatype,
                                           ompi_communicator_t *comm,
                                           const tern_device_address_t *found)
{
    tern_request_t *request = tern_request_new(comm, false);
    tern_buffer_construct_on_device(&request->buffer, address, count, datatype, found);
    return request;
}

/* A short message mostly needs nothing of its receiver, and the tick is soon enough if it does. */
TERN_INLINE void note_nonblocking(const tern_request_t *request)
{
    tern_choice_note_receive(request);
    if (request->buffer.size > TERN_LONG_RECEIVE_ABOVE)
        tern_progress_thread_note_start();
}

TERN_INLINE int post_and_wait(tern_request_t *request, int source, int tag,
                              ompi_communicator_t *comm, ompi_status_public_t *status)
{
    bool is_shown = tern_show_long_receive(request);
    tern_receiver_post(request, source, tag, comm);
    tern_wait_note_source(comm, source);
    int result = tern_wait_and_recycle(request, status);
    tern_hide_long_receive(is_shown);
    return result;
}

int tern_recv(void *address, size_t count, ompi_datatype_t *datatype, int source, int tag,
              ompi_communicator_t *comm, ompi_status_public_t *status)
{
    TERN_CALL_SCOPE;
    const opal_datatype_t *type = &datatype->super;
    if (tern_is_contiguous(datatype, count) &&
        tern_receive_inline((tern_inline_receive_t){tern_context_of(comm),
                                                    {source, tag},
                                                    tern_displace(address, type->true_lb),
                                                    count * type->size,
                                                    .status = status}))
        return OMPI_SUCCESS;
    return post_and_wait(request_for(address, count, datatype, comm), source, tag, comm, status);
}

int tern_recv_with(tern_request_t *request, int source, int tag, ompi_status_public_t *status)
{
    TERN_CALL_SCOPE;
    return post_and_wait(request, source, tag, request->super.req_mpi_object.comm, status);
}

TERN_INLINE int post_and_hand_out(tern_request_t *request, int source, int tag,
                                  ompi_communicator_t *comm, ompi_request_t **handle)
{
    tern_request_hand_out(request, *handle = &request->super);
    tern_request_note_tag(request, tag);
    note_nonblocking(request);
    tern_receiver_post(request, source, tag, comm);
    return OMPI_SUCCESS;
}

int tern_irecv(void *address, size_t count, ompi_datatype_t *datatype, int source, int tag,
               ompi_communicator_t *comm, ompi_request_t **handle)
{
    TERN_CALL_SCOPE;
    return post_and_hand_out(request_for(address, count, datatype, comm), source, tag, comm,
                             handle);
}

int tern_irecv_with(tern_request_t *request, int source, int tag, ompi_request_t **handle)
{
    TERN_CALL_SCOPE;
    return post_and_hand_out(request, source, tag, request->super.req_mpi_object.comm, handle);
}

TERN_INLINE void post_for(tern_request_t *request, ompi_request_t *handle, int source, int tag,
                          ompi_communicator_t *comm)
{
    tern_request_hand_out(request, handle);
    note_nonblocking(request);
    tern_receiver_post(request, source, tag, comm);
}

void tern_receive_for(ompi_request_t *handle, void *address, size_t count,
                      ompi_datatype_t *datatype, int source, int tag, ompi_communicator_t *comm,
                      tern_request_t **started)
{
    post_for(*started = request_for(address, count, datatype, comm), handle, source, tag, comm);
}

void tern_receive_with(tern_request_t *request, ompi_request_t *handle, int source, int tag)
{
    post_for(request, handle, source, tag, request->super.req_mpi_object.comm);
}

static void receive_probed(tern_request_t *request, ompi_message_t **handle)
{
    ompi_communicator_t *comm = (*handle)->comm;
    tern_message_t *message = (*handle)->req_ptr;
    request->posted.wanted = message->envelope; /* A wait asks where its message comes from. */
    tern_note_handover(*handle);
    ompi_message_return(*handle);
    *handle = MPI_MESSAGE_NULL;
    tern_context_t *context = tern_context_of(comm);
    tern_lock(&context->lock);
    tern_receiver_take_message(context, request, message);
    tern_comm_release(comm);
    tern_engine_run();
}

int tern_mrecv_with(tern_request_t *request, ompi_message_t **message, ompi_status_public_t *status)
{
    TERN_CALL_SCOPE;
    receive_probed(request, message);
    return tern_wait_and_recycle(request, status);
}

int tern_mrecv(void *address, size_t count, ompi_datatype_t *datatype, ompi_message_t **message,
               ompi_status_public_t *status)
{
    TERN_CALL_SCOPE;
    return tern_mrecv_with(request_for(address, count, datatype, (*message)->comm), message,
                           status);
}

int tern_imrecv_with(tern_request_t *request, ompi_message_t **message, ompi_request_t **handle)
{
    TERN_CALL_SCOPE;
    tern_request_hand_out(request, *handle = &request->super);
    tern_progress_thread_note_start();
    receive_probed(request, message);
    return OMPI_SUCCESS;
}

int tern_imrecv(void *address, size_t count, ompi_datatype_t *datatype, ompi_message_t **message,
                ompi_request_t **handle)
{
    TERN_CALL_SCOPE;
    return tern_imrecv_with(request_for(address, count, datatype, (*message)->comm), message,
                            handle);
}
