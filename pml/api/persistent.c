/* Makes and starts persistent requests. */
#include "pml/api/persistent.h"

#include "pml/api/calls.h"
#include "pml/protocol/sender.h"
#include "pml/report/profile.h"
#include "pml/report/traffic.h"
#include "util/memory.h"

/* The host's monitoring reads a started request as an mca_pml_base_request_t. */
typedef struct persistent {
    mca_pml_base_request_t base;
    mca_pml_base_send_mode_t mode;
    bool may_be_on_device;
    tern_request_t *latest; /* with the application's reference; null if it ended at once */
} persistent_t;

static void destroy(ompi_request_t *handle)
{
    persistent_t *persistent = (persistent_t *)handle;
    OMPI_REQUEST_FINI(handle);
    OBJ_DESTRUCT(handle);
    if (!ompi_datatype_is_predefined(persistent->base.req_datatype)) {
        tern_finish_accesses();
        OBJ_RELEASE(persistent->base.req_datatype);
    }
    tern_comm_release(persistent->base.req_comm);
    free(persistent);
}

tern_request_t *tern_request_behind(const ompi_request_t *handle)
{
    if (tern_is_persistent(handle))
        return ((const persistent_t *)handle)->latest;
    return handle->req_free == tern_request_free ? tern_request_of((ompi_request_t *)handle) : NULL;
}

void tern_persistent_free(ompi_request_t *handle)
{
    tern_request_t *latest = ((persistent_t *)handle)->latest;
    if (latest) {
        latest->free_handle = destroy;
        tern_request_abandon(latest);
    } else {
        destroy(handle);
    }
    tern_engine_run();
}

static int persistent_free(ompi_request_t **handle)
{
    TERN_CALL_SCOPE;
    ompi_request_t *freed = *handle;
    *handle = MPI_REQUEST_NULL;
    tern_persistent_free(freed);
    return OMPI_SUCCESS;
}

static int persistent_cancel(ompi_request_t *handle, int unused)
{
    TERN_CALL_SCOPE;
    tern_request_t *latest = ((persistent_t *)handle)->latest;
    if (latest)
        return tern_request_cancel(&latest->super, unused);
    tern_engine_run();
    return OMPI_SUCCESS;
}

ompi_request_t *tern_persistent_new(bool is_send, const void *address, size_t count,
                                    ompi_datatype_t *datatype, int peer, int tag,
                                    ompi_communicator_t *comm)
{
    persistent_t *persistent = tern_malloc(sizeof *persistent);
    *persistent =
        (persistent_t){.base = {.req_type = is_send ? MCA_PML_REQUEST_SEND : MCA_PML_REQUEST_RECV,
                                .req_comm = comm,
                                .req_datatype = datatype,
                                .req_addr = (void *)address,
                                .req_count = count,
                                .req_peer = peer,
                                .req_tag = tag},
                       .mode = MCA_PML_BASE_SEND_STANDARD};
    ompi_request_t *handle = &persistent->base.req_ompi;
    OBJ_CONSTRUCT(handle, ompi_request_t);
    OMPI_REQUEST_INIT(handle, true);
    handle->req_type = OMPI_REQUEST_PML;
    handle->req_status = ompi_status_empty;
    handle->req_start = tern_start;
    handle->req_free = persistent_free;
    handle->req_cancel = persistent_cancel;
    handle->req_mpi_object.comm = comm;
    tern_comm_retain(comm);
    if (!ompi_datatype_is_predefined(datatype))
        OBJ_RETAIN(datatype);
    tern_engine_run();
    return handle;
}

int tern_isend_init(const void *address, size_t count, ompi_datatype_t *datatype, int destination,
                    int tag, mca_pml_base_send_mode_t mode, ompi_communicator_t *comm,
                    ompi_request_t **handle)
{
    TERN_CALL_SCOPE;
    *handle = tern_persistent_new(true, address, count, datatype, destination, tag, comm);
    ((persistent_t *)*handle)->mode = mode;
    ((persistent_t *)*handle)->may_be_on_device = tern_accelerator;
    return OMPI_SUCCESS;
}

int tern_irecv_init(void *address, size_t count, ompi_datatype_t *datatype, int source, int tag,
                    ompi_communicator_t *comm, ompi_request_t **handle)
{
    TERN_CALL_SCOPE;
    *handle = tern_persistent_new(false, address, count, datatype, source, tag, comm);
    ((persistent_t *)*handle)->may_be_on_device = tern_accelerator;
    return OMPI_SUCCESS;
}

TERN_INLINE int start_in_host_memory(persistent_t *persistent)
{
    mca_pml_base_request_t *base = &persistent->base;
    if (base->req_type == MCA_PML_REQUEST_RECV) {
        tern_receive_for(&base->req_ompi, base->req_addr, base->req_count, base->req_datatype,
                         base->req_peer, base->req_tag, base->req_comm, &persistent->latest);
        return OMPI_SUCCESS;
    }
    return tern_send_for(&base->req_ompi, base->req_addr, base->req_count, base->req_datatype,
                         base->req_peer, base->req_tag, persistent->mode, base->req_comm,
                         &persistent->latest);
}

static __attribute__((noinline)) int start_in_any_memory(persistent_t *persistent)
{
    mca_pml_base_request_t *base = &persistent->base;
    tern_device_address_t found;
    if (tern_is_known_host_buffer(base->req_addr, base->req_datatype) ||
        !tern_find_device_memory(base->req_addr, base->req_count, base->req_datatype, &found))
        return start_in_host_memory(persistent);
    if (base->req_type == MCA_PML_REQUEST_RECV) {
        persistent->latest = tern_receive_new_on_device(base->req_addr, base->req_count,
                                                        base->req_datatype, base->req_comm, &found);
        tern_receive_with(persistent->latest, &base->req_ompi, base->req_peer, base->req_tag);
        return OMPI_SUCCESS;
    }
    tern_send_t send = {base->req_addr, base->req_count, base->req_datatype, base->req_comm,
                        base->req_peer, base->req_tag,   persistent->mode,   .device = &found};
    return tern_send_from_device_for(&base->req_ompi, send, &persistent->latest);
}

/* The request's callback may start it again or free it, so it is not touched after the start. */
int tern_persistent_start(ompi_request_t *handle)
{
    persistent_t *persistent = (persistent_t *)handle;
    if (persistent->latest)
        tern_request_release(persistent->latest);
    handle->req_state = OMPI_REQUEST_ACTIVE;
    handle->req_complete = REQUEST_PENDING;
    handle->req_status = ompi_status_empty;
    return TERN_UNLIKELY(persistent->may_be_on_device) ? start_in_any_memory(persistent)
                                                       : start_in_host_memory(persistent);
}

static void count_if_send(const mca_pml_base_request_t *base)
{
    if (base->req_type == MCA_PML_REQUEST_SEND)
        tern_traffic_count(base->req_comm, base->req_peer,
                           base->req_count * base->req_datatype->super.size);
}

int tern_start(size_t count, ompi_request_t **handles)
{
    TERN_TIMED_SCOPE(NULL, 0);
    int result = OMPI_SUCCESS;
    for (size_t i = 0; i < count; i++) {
        if (!handles[i] || !tern_is_persistent(handles[i]))
            continue;
        if (TERN_UNLIKELY(tern_settings.is_reporting))
            count_if_send((mca_pml_base_request_t *)handles[i]);
        int error = tern_persistent_start(handles[i]);
        if (result == OMPI_SUCCESS)
            result = error;
    }
    /* The sends of MPI_Startall are a whole burst. That of MPI_Start may be one of many. */
    if (count > 1)
        tern_engine_run();
    return result;
}
