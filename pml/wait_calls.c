/* MPI_Wait and its relatives. Their arrays mix tern's requests with null, inactive, generalized,
 * collective and I/O ones, whose ending is left to the host. */
#include "pml/persistent.h"
#include "pml/protocol/transfer.h"
#include "pml/wait.h"

static ompi_request_fns_t hosts;

TERN_INLINE bool is_plain(const ompi_request_t *request)
{
    return request->req_free == tern_request_free;
}

TERN_INLINE bool needs_host(const ompi_request_t *request)
{
    return !is_plain(request) && !tern_is_persistent(request);
}

/* Of a request that is complete. A failed one stays, for the error handler. */
TERN_INLINE int conclude(ompi_request_t **handle, ompi_status_public_t *status)
{
    ompi_request_t *request = *handle;
    if (request == &ompi_request_empty) {
        tern_status_copy(status, &request->req_status);
        *handle = MPI_REQUEST_NULL;
        return MPI_SUCCESS;
    }
    if (TERN_UNLIKELY(!is_plain(request) || request->req_status.MPI_ERROR != MPI_SUCCESS))
        return hosts.req_wait(handle, status);
    tern_status_copy(status, &request->req_status);
    *handle = MPI_REQUEST_NULL;
    tern_request_unreference(tern_request_of(request));
    return MPI_SUCCESS;
}

TERN_INLINE bool is_pending(const ompi_request_t *request)
{
    return request->req_state != OMPI_REQUEST_INACTIVE && !tern_is_complete(request);
}

static bool has_sends(ompi_request_t *request)
{
    if (is_plain(request))
        return tern_request_of(request)->is_send;
    if (tern_is_persistent(request))
        return ((mca_pml_base_request_t *)request)->req_type == MCA_PML_REQUEST_SEND;
    return request->req_type == OMPI_REQUEST_COLL;
}

/* If it returns true, the caller has to take its attendance back. */
TERN_INLINE bool attend_to(size_t count, ompi_request_t **requests)
{
    if (TERN_LIKELY(!tern_count_get(&tern_open_offers)))
        return false;
    for (size_t i = 0; i < count; i++) {
        if (is_pending(requests[i]) && has_sends(requests[i])) {
            tern_attend(1);
            return true;
        }
    }
    return false;
}

static int wait_one(ompi_request_t **handle, ompi_status_public_t *status)
{
    const ompi_request_t *request = *handle;
    bool attends = attend_to(1, handle);
    if (!needs_host(request))
        tern_wait_for(request);
    else
        for (tern_waiter_t waiter = {.needs_host = true, .request = request};
             !tern_is_complete(request);)
            tern_wait_turn(&waiter, NULL);
    if (attends)
        tern_attend(-1);
    return conclude(handle, status);
}

static bool any_failed(size_t count, ompi_request_t **requests)
{
    for (size_t i = 0; i < count; i++)
        if (requests[i]->req_state != OMPI_REQUEST_INACTIVE && tern_is_complete(requests[i]) &&
            requests[i]->req_status.MPI_ERROR != MPI_SUCCESS)
            return true;
    return false;
}

/* Ends early at a failure, since the other requests may depend on how the program handles it. */
static void wait_for_all(size_t count, ompi_request_t **requests)
{
    int64_t failures_seen = 0;
    for (size_t i = 0; i < count; i++) {
        if (!is_pending(requests[i]))
            continue;
        tern_waiter_t waiter = {.needs_host = needs_host(requests[i]), .request = requests[i]};
        do {
            int64_t failures = atomic_load_explicit(&tern_failures, memory_order_acquire);
            if (TERN_UNLIKELY(failures != failures_seen) && any_failed(count, requests))
                return;
            failures_seen = failures;
            tern_wait_turn(&waiter, NULL);
        } while (!tern_is_complete(requests[i]));
    }
}

/* Of the first requests, as many as have succeeded and need no more than a place in their pool. */
static size_t conclude_plain(size_t count, ompi_request_t **requests)
{
    size_t i = 0;
    for (; i < count; i++) {
        ompi_request_t *request = requests[i];
        if (request != &ompi_request_empty) {
            if (TERN_UNLIKELY(!is_plain(request) || !tern_is_complete(request) ||
                              request->req_status.MPI_ERROR != MPI_SUCCESS))
                break;
            tern_request_unreference(tern_request_of(request));
        }
        requests[i] = MPI_REQUEST_NULL;
    }
    return i;
}

static int wait_all(size_t count, ompi_request_t **requests, ompi_status_public_t *statuses)
{
    bool attends = attend_to(count, requests);
    wait_for_all(count, requests);
    if (attends)
        tern_attend(-1);
    int result = MPI_SUCCESS;
    for (size_t i = statuses ? 0 : conclude_plain(count, requests); i < count; i++) {
        ompi_status_public_t *status = statuses ? &statuses[i] : MPI_STATUS_IGNORE;
        int error = MPI_SUCCESS;
        if (TERN_UNLIKELY(requests[i]->req_state == OMPI_REQUEST_INACTIVE))
            tern_status_copy(status, &ompi_status_empty);
        else
            error =
                tern_is_complete(requests[i]) ? conclude(&requests[i], status) : MPI_ERR_PENDING;
        if (status)
            status->MPI_ERROR = error;
        if (error != MPI_SUCCESS)
            result = MPI_ERR_IN_STATUS;
    }
    return result;
}

/* Returns when one is complete, or none is active. */
static void wait_for_any(size_t count, ompi_request_t **requests)
{
    for (tern_waiter_t waiter = {0};; tern_wait_turn(&waiter, NULL)) {
        waiter.request = NULL;
        for (size_t i = 0; i < count; i++) {
            if (requests[i]->req_state == OMPI_REQUEST_INACTIVE)
                continue;
            if (tern_is_complete(requests[i]))
                return;
            waiter.has_choice = waiter.request;
            waiter.request = requests[i];
            waiter.needs_host |= needs_host(requests[i]);
        }
        if (!waiter.request)
            return;
    }
}

static int wait_any(size_t count, ompi_request_t **requests, int *index,
                    ompi_status_public_t *status)
{
    wait_for_any(count, requests);
    for (size_t i = 0; i < count; i++) {
        if (requests[i]->req_state != OMPI_REQUEST_INACTIVE && tern_is_complete(requests[i])) {
            *index = (int)i;
            return conclude(&requests[i], status);
        }
    }
    *index = MPI_UNDEFINED;
    tern_status_copy(status, &ompi_status_empty);
    return MPI_SUCCESS;
}

static int wait_some(size_t count, ompi_request_t **requests, int *completed, int *indices,
                     ompi_status_public_t *statuses)
{
    wait_for_any(count, requests);
    return hosts.req_test_some(count, requests, completed, indices, statuses);
}

void tern_wait_calls_install(void)
{
    hosts = ompi_request_functions;
    ompi_request_functions.req_wait = wait_one;
    ompi_request_functions.req_wait_all = wait_all;
    ompi_request_functions.req_wait_any = wait_any;
    ompi_request_functions.req_wait_some = wait_some;
}

void tern_wait_calls_remove(void)
{
    if (ompi_request_functions.req_wait == wait_one)
        ompi_request_functions = hosts;
}
