/* Collects the statuses of complete requests, and releases the requests. */
#include "pml/api/conclude.h"

ompi_request_fns_t tern_hosts_request_calls;

/* Releases the leading requests that have succeeded and only need to go back to their pool. */
static size_t release_succeeded(size_t count, ompi_request_t **requests)
{
    size_t i = 0;
    for (; i < count; i++) {
        ompi_request_t *request = requests[i];
        if (request != &ompi_request_empty) {
            if (TERN_UNLIKELY(!tern_is_own_request(request) || !tern_is_complete(request) ||
                              request->req_status.MPI_ERROR != MPI_SUCCESS))
                break;
            tern_request_release(tern_request_of(request));
        }
        requests[i] = MPI_REQUEST_NULL;
    }
    return i;
}

int tern_conclude_all(size_t count, ompi_request_t **requests, ompi_status_public_t *statuses)
{
    int result = MPI_SUCCESS;
    for (size_t i = statuses ? 0 : release_succeeded(count, requests); i < count; i++) {
        ompi_status_public_t *status = statuses ? &statuses[i] : MPI_STATUS_IGNORE;
        int error = MPI_SUCCESS;
        if (TERN_UNLIKELY(!tern_is_active(requests[i])))
            tern_status_copy(status, &ompi_status_empty);
        else
            error = tern_is_complete(requests[i]) ? tern_conclude(&requests[i], status)
                                                  : MPI_ERR_PENDING;
        if (status)
            status->MPI_ERROR = error;
        if (error != MPI_SUCCESS)
            result = MPI_ERR_IN_STATUS;
    }
    return result;
}

int tern_conclude_any(size_t count, ompi_request_t **requests, int *index, bool *is_any_pending,
                      ompi_status_public_t *status)
{
    bool has_pending = *is_any_pending = false;
    for (size_t i = 0; i < count; i++) {
        if (!tern_is_active(requests[i]))
            continue;
        if (tern_is_complete(requests[i])) {
            *index = (int)i;
            return tern_conclude(&requests[i], status);
        }
        has_pending = true;
    }
    *index = MPI_UNDEFINED;
    *is_any_pending = has_pending;
    if (!has_pending)
        tern_status_copy(status, &ompi_status_empty);
    return MPI_SUCCESS;
}

int tern_conclude_some(size_t count, ompi_request_t **requests, int *completed, int *indices,
                       ompi_status_public_t *statuses)
{
    int result = MPI_SUCCESS, found = 0;
    bool has_active = false;
    for (size_t i = 0; i < count; i++) {
        if (!tern_is_active(requests[i]))
            continue;
        has_active = true;
        if (!tern_is_complete(requests[i]))
            continue;
        ompi_status_public_t *status = statuses ? &statuses[found] : MPI_STATUS_IGNORE;
        indices[found++] = (int)i;
        int error = tern_conclude(&requests[i], status);
        if (status)
            status->MPI_ERROR = error;
        if (error != MPI_SUCCESS)
            result = MPI_ERR_IN_STATUS;
    }
    *completed = has_active ? found : MPI_UNDEFINED;
    return result;
}
