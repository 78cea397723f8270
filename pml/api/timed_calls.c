/* With --report, these stand in for the PML's calls and the wait calls, which so pay nothing in
 * other jobs. Each hands on to what it has replaced, which may be the host's monitoring. */
#include "pml/api/calls.h"
#include "pml/report/profile.h"
#include "pml/report/traffic.h"

static mca_pml_base_module_t pml;
static ompi_request_fns_t waits;

static int timed_send(const void *address, size_t count, ompi_datatype_t *datatype, int destination,
                      int tag, mca_pml_base_send_mode_t mode, ompi_communicator_t *comm)
{
    TERN_TIMED_SCOPE(NULL, 0);
    tern_traffic_count(comm, destination, count * datatype->super.size);
    return pml.pml_send(address, count, datatype, destination, tag, mode, comm);
}

static int timed_isend(const void *address, size_t count, ompi_datatype_t *datatype,
                       int destination, int tag, mca_pml_base_send_mode_t mode,
                       ompi_communicator_t *comm, ompi_request_t **handle)
{
    TERN_TIMED_SCOPE(NULL, 0);
    tern_traffic_count(comm, destination, count * datatype->super.size);
    return pml.pml_isend(address, count, datatype, destination, tag, mode, comm, handle);
}

static int timed_recv(void *address, size_t count, ompi_datatype_t *datatype, int source, int tag,
                      ompi_communicator_t *comm, ompi_status_public_t *status)
{
    TERN_TIMED_SCOPE(NULL, 0);
    return pml.pml_recv(address, count, datatype, source, tag, comm, status);
}

/* To post a receive takes less time than to read the clock. */
static bool only_posts(ompi_communicator_t *comm, int source, int tag)
{
    TERN_CALL_SCOPE;
    tern_context_t *context = tern_context_of(comm);
    tern_lock(&context->lock);
    bool may_match = tern_unexpected_may_match(&context->unexpected, tern_envelope_of(source, tag));
    tern_unlock(&context->lock);
    return !may_match && !tern_engine_is_busy();
}

static int timed_irecv(void *address, size_t count, ompi_datatype_t *datatype, int source, int tag,
                       ompi_communicator_t *comm, ompi_request_t **handle)
{
    if (only_posts(comm, source, tag))
        return pml.pml_irecv(address, count, datatype, source, tag, comm, handle);
    TERN_TIMED_SCOPE(NULL, 0);
    return pml.pml_irecv(address, count, datatype, source, tag, comm, handle);
}

static int timed_mrecv(void *address, size_t count, ompi_datatype_t *datatype,
                       ompi_message_t **message, ompi_status_public_t *status)
{
    TERN_TIMED_SCOPE(NULL, 0);
    return pml.pml_mrecv(address, count, datatype, message, status);
}

static int timed_imrecv(void *address, size_t count, ompi_datatype_t *datatype,
                        ompi_message_t **message, ompi_request_t **handle)
{
    TERN_TIMED_SCOPE(NULL, 0);
    return pml.pml_imrecv(address, count, datatype, message, handle);
}

/* A null `found` makes it block, and a null `message` leaves the message in its queue. */
static int timed_improbe(int source, int tag, ompi_communicator_t *comm, int *found,
                         ompi_message_t **message, ompi_status_public_t *status)
{
    TERN_TIMED_SCOPE(NULL, 0);
    ompi_status_public_t own;
    status = status ? status : &own;
    int result = found     ? message ? pml.pml_improbe(source, tag, comm, found, message, status)
                                     : pml.pml_iprobe(source, tag, comm, found, status)
                     : message ? pml.pml_mprobe(source, tag, comm, message, status)
                           : pml.pml_probe(source, tag, comm, status);
    if (source == MPI_ANY_SOURCE && (!found || *found))
        tern_profile_note_source(comm, status->MPI_SOURCE);
    return result;
}

static int timed_iprobe(int source, int tag, ompi_communicator_t *comm, int *found,
                        ompi_status_public_t *status)
{
    return timed_improbe(source, tag, comm, found, NULL, status);
}

static int timed_mprobe(int source, int tag, ompi_communicator_t *comm, ompi_message_t **message,
                        ompi_status_public_t *status)
{
    return timed_improbe(source, tag, comm, NULL, message, status);
}

static int timed_probe(int source, int tag, ompi_communicator_t *comm, ompi_status_public_t *status)
{
    return timed_improbe(source, tag, comm, NULL, NULL, status);
}

static int timed_wait(ompi_request_t **handle, ompi_status_public_t *status)
{
    TERN_TIMED_SCOPE(NULL, 0);
    return waits.req_wait(handle, status);
}

static int timed_wait_all(size_t count, ompi_request_t **requests, ompi_status_public_t *statuses)
{
    TERN_TIMED_SCOPE(NULL, 0);
    return waits.req_wait_all(count, requests, statuses);
}

static int timed_wait_any(size_t count, ompi_request_t **requests, int *index,
                          ompi_status_public_t *status)
{
    TERN_TIMED_SCOPE(NULL, 0);
    return waits.req_wait_any(count, requests, index, status);
}

static int timed_wait_some(size_t count, ompi_request_t **requests, int *completed, int *indices,
                           ompi_status_public_t *statuses)
{
    TERN_TIMED_SCOPE(NULL, 0);
    return waits.req_wait_some(count, requests, completed, indices, statuses);
}

static int timed_test(ompi_request_t **handle, int *is_done, ompi_status_public_t *status)
{
    TERN_TIMED_SCOPE(NULL, 0);
    return waits.req_test(handle, is_done, status);
}

static int timed_test_all(size_t count, ompi_request_t **requests, int *is_done,
                          ompi_status_public_t *statuses)
{
    TERN_TIMED_SCOPE(NULL, 0);
    return waits.req_test_all(count, requests, is_done, statuses);
}

static int timed_test_any(size_t count, ompi_request_t **requests, int *index, int *is_done,
                          ompi_status_public_t *status)
{
    TERN_TIMED_SCOPE(NULL, 0);
    return waits.req_test_any(count, requests, index, is_done, status);
}

static int timed_test_some(size_t count, ompi_request_t **requests, int *completed, int *indices,
                           ompi_status_public_t *statuses)
{
    TERN_TIMED_SCOPE(NULL, 0);
    return waits.req_test_some(count, requests, completed, indices, statuses);
}

void tern_timed_calls_install(void)
{
    pml = mca_pml;
    mca_pml.pml_send = timed_send;
    mca_pml.pml_isend = timed_isend;
    mca_pml.pml_recv = timed_recv;
    mca_pml.pml_irecv = timed_irecv;
    mca_pml.pml_mrecv = timed_mrecv;
    mca_pml.pml_imrecv = timed_imrecv;
    mca_pml.pml_probe = timed_probe;
    mca_pml.pml_iprobe = timed_iprobe;
    mca_pml.pml_mprobe = timed_mprobe;
    mca_pml.pml_improbe = timed_improbe;

    waits = ompi_request_functions;
    ompi_request_functions.req_wait = timed_wait;
    ompi_request_functions.req_wait_all = timed_wait_all;
    ompi_request_functions.req_wait_any = timed_wait_any;
    ompi_request_functions.req_wait_some = timed_wait_some;
    ompi_request_functions.req_test = timed_test;
    ompi_request_functions.req_test_all = timed_test_all;
    ompi_request_functions.req_test_any = timed_test_any;
    ompi_request_functions.req_test_some = timed_test_some;
}

void tern_timed_calls_remove(void)
{
    if (mca_pml.pml_send == timed_send)
        mca_pml = pml;
    if (ompi_request_functions.req_wait == timed_wait)
        ompi_request_functions = waits;
}
