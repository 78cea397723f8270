#include "pml/core/request.h"

#include "pml/api/persistent.h"
#include "pml/core/context.h"
#include "pml/engine/operation.h"

tern_request_pool_t tern_request_pools[TERN_SHARDS];
tern_count_t tern_orphans, tern_failures, tern_collective_requests;
atomic_uint tern_collective_turns;

static void request_construct(void *item, tern_pool_t *pool)
{
    tern_request_t *request = item;
    OBJ_CONSTRUCT(&request->super, ompi_request_t);
    request->super.req_type = OMPI_REQUEST_PML;
    request->super.req_free = tern_request_free;
    request->super.req_cancel = tern_request_cancel;
    request->pool = pool;
}

void tern_requests_construct(void)
{
    for (size_t i = 0; i < TERN_SHARDS; i++)
        tern_request_pools[i].pool =
            (tern_pool_t){.item_size = sizeof(tern_request_t), .construct = request_construct};
    tern_count_set(&tern_orphans, 0);
    tern_count_set(&tern_collective_requests, 0);
}

void tern_requests_destruct(void)
{
    for (size_t i = 0; i < TERN_SHARDS; i++)
        tern_pool_destruct(&tern_request_pools[i].pool);
}

tern_pool_t *tern_request_pool_of_thread(void)
{
    static atomic_uint threads;
    static _Thread_local tern_pool_t *pool;
    if (TERN_UNLIKELY(!pool))
        pool = &tern_request_pools[atomic_fetch_add(&threads, 1) % TERN_SHARDS].pool;
    return pool;
}

void tern_request_recycle_slowly(tern_request_t *request)
{
    if (request->orphaned)
        tern_count_add(&tern_orphans, -1);
    if (request->owns_handle)
        tern_persistent_destroy(request->handle);
    if (request->is_of_collective) {
        tern_count_add(&tern_collective_requests, -1);
        tern_note_collective();
    }
    request->orphaned = request->owns_handle = request->is_of_collective = false;
    OMPI_REQUEST_FINI(&request->super);
    tern_request_recycle(request);
}

void tern_request_abandon(tern_request_t *request)
{
    if (TERN_UNLIKELY(!tern_is_complete(request->handle))) {
        request->orphaned = true;
        tern_count_add(&tern_orphans, 1);
    }
    tern_request_release(request);
}

int tern_request_free(ompi_request_t **handle)
{
    tern_request_t *request = tern_request_of(*handle);
    *handle = MPI_REQUEST_NULL;
    tern_request_abandon(request);
    tern_tasks_run();
    return OMPI_SUCCESS;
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
    (void)unused;
    tern_request_t *request = tern_request_of(super);
    (request->is_send ? tern_send_cancel : cancel_receive)(request);
    tern_tasks_run();
    return OMPI_SUCCESS;
}

static void signal_handle(tern_request_t *request)
{
    if (request->handle != &request->super)
        request->handle->req_status = request->super.req_status;
    tern_handle_complete(request->handle);
    if (request->super.req_status.MPI_ERROR != MPI_SUCCESS)
        tern_count_add(&tern_failures, 1);
    tern_request_release(request);
}

static void run_callback(tern_task_t *chore)
{
    signal_handle(chore->request);
}

/* A callback may send, receive or wait, so it must not run beneath a BTL's poll. */
void tern_request_signal_slowly(tern_request_t *request)
{
    if (request->handle->req_complete_cb)
        tern_callback_defer(tern_task_new(request), run_callback);
    else
        signal_handle(request);
}
