/* MPI_Wait and its relatives. */
#include "pml/api/calls.h"
#include "pml/api/source.h"
#include "pml/api/wait_state.h"
#include "pml/report/awaited.h"

/* Up to so many requests, a look at each costs a turn less than having them report. */
enum { MOST_SCANNED = 32 };

/* The host counts this down whenever a request that points to it completes. All waits share it, so
 * that a thread which is late in doing so touches no other thread's stack. */
static ompi_wait_sync_t completions;

TERN_INLINE bool needs_host(const ompi_request_t *request)
{
    return !tern_is_own_request(request) && !tern_is_persistent(request);
}

static int wait_one(ompi_request_t **handle, ompi_status_public_t *status)
{
    TERN_CALL_SCOPE;
    tern_send_what_is_held();
    const ompi_request_t *request = *handle;
    if (!tern_is_complete(request)) {
        tern_note_source_of(request);
        uint64_t sends = tern_show_awaited_sends(1, handle);
        bool is_shown = tern_show_long_receive(tern_request_behind(request));
        tern_wait_slowly(request, needs_host(request));
        tern_hide_long_receive(is_shown);
        tern_hide_awaited_sends(sends);
    }
    return tern_conclude(handle, status);
}

static bool any_failed(size_t count, ompi_request_t **requests)
{
    for (size_t i = 0; i < count; i++)
        if (tern_is_active(requests[i]) && tern_is_complete(requests[i]) &&
            requests[i]->req_status.MPI_ERROR != MPI_SUCCESS)
            return true;
    return false;
}

/* Ends early at a failure, since the other requests may depend on how the program handles it. */
static void wait_for_all(size_t count, ompi_request_t **requests)
{
    int64_t failures_seen = 0, deferrals_seen = 0;
    bool is_shown = false, has_failed = false;
    tern_send_what_is_held();
    for (size_t i = 0; i < count && !has_failed; i++) {
        if (!tern_is_pending(requests[i]))
            continue;
        is_shown = is_shown || tern_show_long_receive(tern_request_behind(requests[i]));
        tern_note_source_of(requests[i]);
        tern_waiter_t waiter = {.needs_host = needs_host(requests[i]),
                                .request = requests[i],
                                .requests = requests,
                                .count = count,
                                .deferrals_seen = deferrals_seen};
        do {
            int64_t failures = atomic_load_explicit(&tern_engine.failures, memory_order_acquire);
            has_failed = TERN_UNLIKELY(failures != failures_seen) && any_failed(count, requests);
            if (has_failed)
                break;
            failures_seen = failures;
            tern_wait_turn(&waiter, NULL);
        } while (!tern_is_complete(requests[i]));
        tern_wait_end(&waiter, requests[i]);
        deferrals_seen = waiter.deferrals_seen;
    }
    tern_hide_long_receive(is_shown);
}

static int wait_all(size_t count, ompi_request_t **requests, ompi_status_public_t *statuses)
{
    TERN_CALL_SCOPE;
    uint64_t sends = tern_show_awaited_sends(count, requests);
    wait_for_all(count, requests);
    tern_hide_awaited_sends(sends);
    return tern_conclude_all(count, requests, statuses);
}

/* Returns the index of the first request that is complete. Otherwise it returns their number, and
 * describes them in the waiter, whose request is null if none is active. */
static size_t find_complete(tern_waiter_t *waiter)
{
    const ompi_request_t *last = NULL;
    bool has_choice = false, any_needs_host = false;
    for (size_t i = 0; i < waiter->count; i++) {
        const ompi_request_t *request = waiter->requests[i];
        if (!tern_is_active(request))
            continue;
        if (tern_is_complete(request))
            return i;
        has_choice = last;
        last = request;
        any_needs_host |= needs_host(request);
    }
    waiter->request = last;
    waiter->has_choice = has_choice;
    waiter->needs_host = any_needs_host;
    return waiter->count;
}

/* Makes each pending request point to `to` in place of `from`. Returns what find_complete does. */
static size_t redirect(const tern_waiter_t *waiter, void *from, void *to)
{
    size_t first_complete = waiter->count;
    for (size_t i = 0; i < waiter->count; i++) {
        ompi_request_t *request = waiter->requests[i];
        void *found = from;
        if (tern_is_active(request) &&
            !OPAL_ATOMIC_COMPARE_EXCHANGE_STRONG_PTR(&request->req_complete, &found, to) &&
            found == REQUEST_COMPLETED)
            first_complete = tern_min(first_complete, i);
    }
    return first_complete;
}

static int32_t completion_count(void)
{
    return __atomic_load_n(&completions.count, __ATOMIC_ACQUIRE);
}

/* A failure sets the count to zero, where a second one would not show. It starts again far from
 * where it last did, or another thread could miss the change. */
static int32_t watch_completions(void)
{
    static atomic_uint restarts;
    if (completion_count() <= 0)
        __atomic_store_n(&completions.count, INT32_MAX - (int32_t)(++restarts % 1024 << 20),
                         __ATOMIC_SEQ_CST);
    return completion_count();
}

/* It may also return for the completion of another thread's request. */
static size_t wait_for_completion(tern_waiter_t *waiter)
{
    int32_t seen = watch_completions();
    if (redirect(waiter, REQUEST_PENDING, &completions) == waiter->count)
        while (seen > 0 && completion_count() == seen)
            tern_wait_turn(waiter, NULL);
    return redirect(waiter, &completions, REQUEST_PENDING);
}

/* Returns the index of the first that is complete, or their number if none is active. */
static size_t wait_for_any(size_t count, ompi_request_t **requests)
{
    tern_send_what_is_held();
    tern_waiter_t waiter = {.requests = requests, .count = count};
    size_t first = find_complete(&waiter);
    while (first == count && waiter.request) {
        if (count > MOST_SCANNED) {
            first = wait_for_completion(&waiter);
        } else {
            tern_wait_turn(&waiter, NULL);
            first = find_complete(&waiter);
        }
    }
    if (first < count)
        tern_wait_end(&waiter, requests[first]);
    return first;
}

static int wait_any(size_t count, ompi_request_t **requests, int *index,
                    ompi_status_public_t *status)
{
    TERN_CALL_SCOPE;
    size_t first = wait_for_any(count, requests);
    int result = tern_conclude_any(count - first, requests + first, index, &(bool){false}, status);
    if (first < count)
        *index = (int)first;
    return result;
}

static int wait_some(size_t count, ompi_request_t **requests, int *completed, int *indices,
                     ompi_status_public_t *statuses)
{
    TERN_CALL_SCOPE;
    wait_for_any(count, requests);
    return tern_conclude_some(count, requests, completed, indices, statuses);
}

void tern_wait_calls_install(void)
{
    WAIT_SYNC_INIT(&completions, INT32_MAX);
    tern_hosts_request_calls = ompi_request_functions;
    ompi_request_functions.req_wait = wait_one;
    ompi_request_functions.req_wait_all = wait_all;
    ompi_request_functions.req_wait_any = wait_any;
    ompi_request_functions.req_wait_some = wait_some;
    tern_test_calls_install();
    tern_find_request = tern_request_behind;
}

void tern_wait_calls_remove(void)
{
    if (ompi_request_functions.req_wait == wait_one)
        ompi_request_functions = tern_hosts_request_calls;
}
