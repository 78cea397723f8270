/* The life of a request: from its worker's pool, through its completion, and back. */
#pragma once

#include "pml/engine/operation.h"

/* A nonblocking collective takes its next step only in the host's progress. It has one to take
 * while it has requests, but also after a send that needed none, or a step that tern never sees. So
 * each trace of one earns the host some turns, which cover the start of the next in a loop. */
enum { TERN_TURNS_AFTER_COLLECTIVE = 256 };

TERN_INLINE void tern_note_collective(void)
{
    atomic_store_explicit(&tern_engine.collective_turns, TERN_TURNS_AFTER_COLLECTIVE,
                          memory_order_relaxed);
}

int tern_request_free(ompi_request_t **handle);
void tern_request_recycle_slowly(tern_request_t *request);

/* Gives up the application's reference, perhaps before the request is complete. */
void tern_request_abandon(tern_request_t *request);

/* Completes a handle that is not the request's own, has a callback or has failed. */
void tern_request_signal_slowly(tern_request_t *request);

/* The request is for a blocking call, until tern_request_hand_out says otherwise. */
TERN_INLINE tern_request_t *tern_request_new(ompi_communicator_t *comm, bool is_send)
{
    tern_request_t *request = tern_pool_alloc(&tern_context_of(comm)->worker->requests);
    request->posted.link.next = NULL;
    request->super.req_complete = REQUEST_PENDING;
    request->super.req_status.MPI_ERROR = MPI_SUCCESS;
    request->super.req_status._cancelled = 0;
    request->super.req_mpi_object.comm = comm;
    request->handle = NULL;
    request->is_send = is_send;
    tern_comm_retain(comm);
    return request;
}

TERN_INLINE void tern_request_hand_out(tern_request_t *request, ompi_request_t *handle)
{
    request->handle = handle;
    request->super.req_state = OMPI_REQUEST_ACTIVE;
    tern_count_set(&request->references, 2);
}

/* This is for a nonblocking send or receive. */
TERN_INLINE void tern_request_note_tag(tern_request_t *request, int tag)
{
    if (TERN_UNLIKELY(tern_host_is_nonblocking_collective(tag))) {
        request->is_of_collective = true;
        tern_count_add(&tern_engine.collective_requests, 1);
    }
}

TERN_INLINE void tern_request_recycle(tern_request_t *request)
{
    ompi_communicator_t *comm = request->super.req_mpi_object.comm;
    tern_pool_release(&request->worker->requests, request);
    tern_comm_release(comm);
}

TERN_INLINE void tern_request_release(tern_request_t *request)
{
    if (!tern_count_release(&request->references))
        return;
    if (TERN_UNLIKELY(request->orphaned || request->free_handle || request->is_of_collective ||
                      request->super.req_f_to_c_index != MPI_UNDEFINED))
        tern_request_recycle_slowly(request);
    else
        tern_request_recycle(request);
}

/* Wakes this process's other threads, for what did not come through a BTL's doorbell. */
TERN_INLINE void tern_wake_threads(void)
{
    if (tern_threaded())
        tern_doorbell_ring(tern_transports.doorbell);
}

TERN_INLINE void tern_handle_complete(ompi_request_t *handle)
{
    atomic_thread_fence(memory_order_release);
    tern_note_handover((void *)&handle->req_complete);
    ompi_request_complete(handle, true);
}

static inline bool tern_request_is_of_window(const tern_request_t *request)
{
    return request->handle && request->handle != &request->super &&
           tern_context_of(request->super.req_mpi_object.comm)->is_of_window;
}

/* The host's requests, communicators and datatypes are not safe for the progress thread. */
TERN_INLINE bool tern_request_is_left_to_application(const tern_request_t *request)
{
    return tern_on_progress_thread() && !tern_request_is_of_window(request);
}

TERN_COLD void tern_request_complete_later(tern_request_t *request);

/* Returns false if a device has yet to take some of the bytes, and then completes the request
 * later.
 */
bool tern_request_release_layout(tern_request_t *request);

/* The status is filled in, and no more bytes are to be packed or unpacked. */
TERN_INLINE void tern_request_complete(tern_request_t *request)
{
    if (tern_request_is_left_to_application(request)) {
        tern_request_complete_later(request);
        return;
    }
    if (TERN_UNLIKELY(request->buffer.layout) && !tern_request_release_layout(request))
        return;
    ompi_request_t *handle = request->handle;
    if (!handle) {
        __atomic_store_n(&request->super.req_complete, REQUEST_COMPLETED, __ATOMIC_RELEASE);
    } else if (TERN_LIKELY(handle == &request->super && !handle->req_complete_cb &&
                           !handle->req_status.MPI_ERROR)) {
        tern_handle_complete(handle);
        tern_request_release(request);
    } else {
        tern_request_signal_slowly(request);
    }
    tern_wake_threads();
}

/* Tells whether its completion wakes, calls and frees nothing, and so may come before the copy. */
TERN_INLINE bool tern_request_completes_inline(const tern_request_t *request)
{
    return !tern_threaded() && !tern_progress_thread_is_running() && !request->buffer.layout &&
           (!request->handle ||
            (request->handle == &request->super && !request->orphaned &&
             !request->super.req_complete_cb && request->super.req_complete == REQUEST_PENDING));
}

TERN_INLINE void tern_request_complete_inline(tern_request_t *request)
{
    request->super.req_complete = REQUEST_COMPLETED;
    tern_count_set(&request->references, 1);
}
