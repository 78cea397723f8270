/* Counts what an origin has outstanding, and completes it. */
#include "osc/operation.h"

#include "util/memory.h"

typedef struct tern_osc_request {
    ompi_request_t super;
    tern_count_t references; /* the application's and the operation's */
} request_t;

/* Sockets also reach a neighbour, to which commands are quicker on its own transport. */
static struct mca_btl_base_endpoint_t *endpoint_of(const tern_osc_window_t *window, int rank)
{
    ompi_proc_t *proc = ompi_comm_peer_lookup(window->comm, rank);
    if (window->is_over_sockets &&
        !mca_bml_base_btl_array_find(&mca_bml_base_get_endpoint(proc)->btl_send, window->btl))
        return NULL;
    return tern_peer_rdma_endpoint(proc, window->btl);
}

tern_osc_target_t *tern_osc_target_create(tern_osc_window_t *window, int rank)
{
    tern_osc_target_t *target = tern_calloc(1, sizeof *target), *earlier = NULL;
    target->rank = rank;
    if (window->btl)
        target->endpoint = endpoint_of(window, rank);
    if (atomic_compare_exchange_strong(&window->targets[rank], &earlier, target))
        return target;
    free(target);
    return earlier;
}

tern_osc_operation_t *tern_osc_operation_new(tern_osc_window_t *window, tern_osc_target_t *target)
{
    tern_osc_operation_t *operation = tern_malloc(sizeof *operation);
    *operation = (tern_osc_operation_t){.references = 1, .window = window, .target = target};
    tern_count_add(&target->outstanding, 1);
    tern_count_add(&window->outstanding, 1);
    return operation;
}

static void unreference(request_t *request)
{
    if (tern_count_add(&request->references, -1))
        return;
    OMPI_REQUEST_FINI(&request->super);
    OBJ_DESTRUCT(&request->super);
    free(request);
}

static int request_free(ompi_request_t **handle)
{
    TERN_CALL_SCOPE;
    unreference((request_t *)*handle);
    *handle = MPI_REQUEST_NULL;
    return OMPI_SUCCESS;
}

ompi_request_t *tern_osc_operation_request(tern_osc_operation_t *operation, ompi_win_t *win)
{
    request_t *request = operation->request = tern_calloc(1, sizeof *request);
    ompi_request_t *handle = &request->super;
    OBJ_CONSTRUCT(handle, ompi_request_t);
    OMPI_REQUEST_INIT(handle, false);
    handle->req_type = OMPI_REQUEST_WIN;
    handle->req_state = OMPI_REQUEST_ACTIVE;
    handle->req_status = ompi_status_empty;
    handle->req_free = request_free;
    handle->req_mpi_object.win = win;
    tern_count_set(&request->references, 2);
    return handle;
}

static void end_operation(void *data)
{
    tern_osc_operation_t *operation = data;
    tern_osc_window_t *window = operation->window;
    /* A request and a datatype are the host's. */
    if (tern_on_progress_thread() && (operation->request || operation->result.layout)) {
        tern_leave_to_application(tern_context_of(window->comm)->worker, end_operation, operation);
        return;
    }
    if (operation->registration)
        window->btl->btl_deregister_mem(window->btl, operation->registration);
    if (operation->result_copy) {
        tern_buffer_unpack(&operation->result, 0, operation->result_copy, operation->result_size);
        tern_buffer_destruct(&operation->result);
    }
    free(operation->source_copy);
    free(operation->result_copy);
    if (operation->request) {
        tern_handle_complete(&operation->request->super);
        unreference(operation->request);
    }
    if (operation->awaited)
        tern_count_add(operation->awaited, -1);
    tern_count_add(&operation->target->outstanding, -1);
    free(operation);
    /* Another thread may free the window from here on. */
    tern_count_add(&window->outstanding, -1);
    tern_wake_threads();
}

void tern_osc_operation_release(tern_osc_operation_t *operation)
{
    if (!tern_count_add(&operation->references, -1))
        end_operation(operation);
}

void tern_osc_operation_await(tern_osc_operation_t *operation)
{
    tern_count_t awaited = 1;
    operation->awaited = &awaited;
    tern_osc_operation_release(operation);
    tern_osc_await_zero(&awaited);
}
