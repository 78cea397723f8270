/* What the wait calls and the test calls do with requests that are complete. Their arrays mix
 * tern's requests with null, inactive, generalized, collective and I/O ones, whose ending is left
 * to the host. */
#pragma once

#include "pml/api/persistent.h"
#include "pml/engine/networks.h"

extern ompi_request_fns_t tern_hosts_request_calls;

TERN_INLINE bool tern_is_own_request(const ompi_request_t *request)
{
    return request->req_free == tern_request_free;
}

TERN_INLINE bool tern_is_active(const ompi_request_t *request)
{
    return request->req_state != OMPI_REQUEST_INACTIVE;
}

TERN_INLINE bool tern_is_pending(const ompi_request_t *request)
{
    return tern_is_active(request) && !tern_is_complete(request);
}

/* A call that finds its requests complete polls nothing, yet the application may compute next. */
TERN_INLINE void tern_send_what_is_held(void)
{
    tern_engine_run();
    if (tern_transports_need_networks())
        tern_networks_end_bursts();
}

/* Returns the request's error. A failed one stays, for the error handler. Of the host's calls,
 * only its wait reports the error of a persistent request. */
TERN_INLINE int tern_conclude(ompi_request_t **handle, ompi_status_public_t *status)
{
    ompi_request_t *request = *handle;
    if (request == &ompi_request_empty) {
        tern_status_copy(status, &request->req_status);
        *handle = MPI_REQUEST_NULL;
        return MPI_SUCCESS;
    }
    if (TERN_UNLIKELY(!tern_is_own_request(request) ||
                      request->req_status.MPI_ERROR != MPI_SUCCESS))
        return tern_hosts_request_calls.req_wait(handle, status);
    tern_status_copy(status, &request->req_status);
    *handle = MPI_REQUEST_NULL;
    tern_request_release(tern_request_of(request));
    return MPI_SUCCESS;
}

/* A request that is still pending gets MPI_ERR_PENDING. */
int tern_conclude_all(size_t count, ompi_request_t **requests, ompi_status_public_t *statuses);

/* The index is MPI_UNDEFINED if none is complete, and only then is `*is_any_pending` ever true. */
int tern_conclude_any(size_t count, ompi_request_t **requests, int *index, bool *is_any_pending,
                      ompi_status_public_t *status);

/* The number is MPI_UNDEFINED if none is active. */
int tern_conclude_some(size_t count, ompi_request_t **requests, int *completed, int *indices,
                       ompi_status_public_t *statuses);

/* test_calls.c */
void tern_test_calls_install(void);
