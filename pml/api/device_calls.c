/* Where the host has an accelerator, these stand in for the calls that take a buffer, which so pay
 * nothing in other jobs. A buffer in host memory goes on to the usual call. */
#include "pml/api/calls.h"

static __attribute__((noinline)) int send_slowly(const void *address, size_t count,
                                                 ompi_datatype_t *datatype, int destination,
                                                 int tag, mca_pml_base_send_mode_t mode,
                                                 ompi_communicator_t *comm)
{
    tern_device_address_t found;
    if (!tern_find_device_memory(address, count, datatype, &found))
        return tern_send(address, count, datatype, destination, tag, mode, comm);
    return tern_send_from_device(
        (tern_send_t){address, count, datatype, comm, destination, tag, mode, .device = &found});
}

static int checked_send(const void *address, size_t count, ompi_datatype_t *datatype,
                        int destination, int tag, mca_pml_base_send_mode_t mode,
                        ompi_communicator_t *comm)
{
    return (tern_is_known_host_buffer(address, datatype) ? tern_send : send_slowly)(
        address, count, datatype, destination, tag, mode, comm);
}

static __attribute__((noinline)) int
isend_slowly(const void *address, size_t count, ompi_datatype_t *datatype, int destination, int tag,
             mca_pml_base_send_mode_t mode, ompi_communicator_t *comm, ompi_request_t **handle)
{
    tern_device_address_t found;
    if (!tern_find_device_memory(address, count, datatype, &found))
        return tern_isend(address, count, datatype, destination, tag, mode, comm, handle);
    return tern_isend_from_device(
        (tern_send_t){address, count, datatype, comm, destination, tag, mode, .device = &found},
        handle);
}

static int checked_isend(const void *address, size_t count, ompi_datatype_t *datatype,
                         int destination, int tag, mca_pml_base_send_mode_t mode,
                         ompi_communicator_t *comm, ompi_request_t **handle)
{
    return (tern_is_known_host_buffer(address, datatype) ? tern_isend : isend_slowly)(
        address, count, datatype, destination, tag, mode, comm, handle);
}

/* Returns null for a buffer in host memory. */
static __attribute__((noinline)) tern_request_t *request_if_on_device(void *address, size_t count,
                                                                      ompi_datatype_t *datatype,
                                                                      ompi_communicator_t *comm)
{
    tern_device_address_t found;
    if (!tern_find_device_memory(address, count, datatype, &found))
        return NULL;
    TERN_CALL_SCOPE;
    return tern_receive_new_on_device(address, count, datatype, comm, &found);
}

static __attribute__((noinline)) int recv_slowly(void *address, size_t count,
                                                 ompi_datatype_t *datatype, int source, int tag,
                                                 ompi_communicator_t *comm,
                                                 ompi_status_public_t *status)
{
    tern_request_t *request = request_if_on_device(address, count, datatype, comm);
    return request ? tern_recv_with(request, source, tag, status)
                   : tern_recv(address, count, datatype, source, tag, comm, status);
}

static int checked_recv(void *address, size_t count, ompi_datatype_t *datatype, int source, int tag,
                        ompi_communicator_t *comm, ompi_status_public_t *status)
{
    return (tern_is_known_host_buffer(address, datatype) ? tern_recv : recv_slowly)(
        address, count, datatype, source, tag, comm, status);
}

static __attribute__((noinline)) int irecv_slowly(void *address, size_t count,
                                                  ompi_datatype_t *datatype, int source, int tag,
                                                  ompi_communicator_t *comm,
                                                  ompi_request_t **handle)
{
    tern_request_t *request = request_if_on_device(address, count, datatype, comm);
    return request ? tern_irecv_with(request, source, tag, handle)
                   : tern_irecv(address, count, datatype, source, tag, comm, handle);
}

static int checked_irecv(void *address, size_t count, ompi_datatype_t *datatype, int source,
                         int tag, ompi_communicator_t *comm, ompi_request_t **handle)
{
    return (tern_is_known_host_buffer(address, datatype) ? tern_irecv : irecv_slowly)(
        address, count, datatype, source, tag, comm, handle);
}

static int checked_mrecv(void *address, size_t count, ompi_datatype_t *datatype,
                         ompi_message_t **message, ompi_status_public_t *status)
{
    tern_request_t *request = request_if_on_device(address, count, datatype, (*message)->comm);
    return request ? tern_mrecv_with(request, message, status)
                   : tern_mrecv(address, count, datatype, message, status);
}

static int checked_imrecv(void *address, size_t count, ompi_datatype_t *datatype,
                          ompi_message_t **message, ompi_request_t **handle)
{
    tern_request_t *request = request_if_on_device(address, count, datatype, (*message)->comm);
    return request ? tern_imrecv_with(request, message, handle)
                   : tern_imrecv(address, count, datatype, message, handle);
}

void tern_buffer_calls_choose(mca_pml_base_module_t *module)
{
    bool checks = tern_accelerator;
    module->pml_send = checks ? checked_send : tern_send;
    module->pml_isend = checks ? checked_isend : tern_isend;
    module->pml_recv = checks ? checked_recv : tern_recv;
    module->pml_irecv = checks ? checked_irecv : tern_irecv;
    module->pml_mrecv = checks ? checked_mrecv : tern_mrecv;
    module->pml_imrecv = checks ? checked_imrecv : tern_imrecv;
}
