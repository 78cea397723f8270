/* The less common ends of a request. */
#include "pml/engine/completion.h"

void tern_request_recycle_slowly(tern_request_t *request)
{
    if (request->orphaned)
        tern_count_add(&tern_engine.orphans, -1);
    if (request->free_handle)
        request->free_handle(request->handle);
    if (request->is_of_collective) {
        tern_count_add(&tern_engine.collective_requests, -1);
        tern_note_collective();
    }
    request->orphaned = request->is_of_collective = false;
    request->free_handle = NULL;
    OMPI_REQUEST_FINI(&request->super);
    tern_request_recycle(request);
}

void tern_request_abandon(tern_request_t *request)
{
    if (TERN_UNLIKELY(!tern_is_complete(request->handle))) {
        request->orphaned = true;
        tern_count_add(&tern_engine.orphans, 1);
    }
    tern_request_release(request);
}

int tern_request_free(ompi_request_t **handle)
{
    TERN_CALL_SCOPE;
    tern_request_t *request = tern_request_of(*handle);
    *handle = MPI_REQUEST_NULL;
    tern_request_abandon(request);
    tern_engine_run();
    return OMPI_SUCCESS;
}

static void complete(void *request)
{
    tern_request_complete(request);
}

void tern_request_complete_later(tern_request_t *request)
{
    tern_leave_to_application(request->worker, complete, request);
}

static bool complete_if_flushed(tern_worker_t *worker, void *state)
{
    (void)worker;
    tern_request_t *request = *(tern_request_t **)state;
    if (tern_on_progress_thread() || !tern_buffer_flush(&request->buffer, false))
        return false;
    tern_request_complete(request);
    return true;
}

bool tern_request_release_layout(tern_request_t *request)
{
    if (tern_buffer_is_on_device(&request->buffer) &&
        !tern_buffer_flush(&request->buffer, !request->handle)) {
        tern_poller_add(request->worker, complete_if_flushed, &request, sizeof(tern_request_t *));
        return false;
    }
    tern_buffer_destruct(&request->buffer);
    return true;
}

static void signal_later(void *request)
{
    tern_request_signal_slowly(request);
}

static void signal_handle(void *data)
{
    tern_request_t *request = data;
    if (tern_request_is_left_to_application(request)) {
        tern_leave_to_application(request->worker, signal_later, request);
        return;
    }
    if (request->handle != &request->super)
        request->handle->req_status = request->super.req_status;
    tern_handle_complete(request->handle);
    if (request->super.req_status.MPI_ERROR != MPI_SUCCESS)
        tern_count_add(&tern_engine.failures, 1);
    tern_request_release(request);
}

/* A callback may send, receive or wait, so it must not run beneath a BTL's poll. */
void tern_request_signal_slowly(tern_request_t *request)
{
    if (request->handle->req_complete_cb)
        tern_defer_to_poll(request->worker, signal_handle, request);
    else
        signal_handle(request);
}
