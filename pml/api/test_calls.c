/* MPI_Test and its relatives. One that finds nothing complete gives the host a turn. Each runs the
 * engine first, which completes what the progress thread has moved. */
#include "pml/api/conclude.h"
#include "pml/api/source.h"
#include "pml/engine/wait.h"

static void make_progress(bool has_found, size_t count, ompi_request_t **requests)
{
    if (has_found)
        tern_send_what_is_held();
    else
        tern_host_turn(&(tern_waiter_t){.is_polling = true, .requests = requests, .count = count});
}

static int test_one(ompi_request_t **handle, int *is_done, ompi_status_public_t *status)
{
    TERN_CALL_SCOPE;
    tern_engine_run();
    bool is_pending = tern_is_pending(*handle);
    if (is_pending)
        tern_note_source_of(*handle);
    make_progress(!is_pending, 1, handle);
    *is_done = !tern_is_pending(*handle);
    if (!tern_is_active(*handle)) {
        tern_status_copy(status, &ompi_status_empty);
        return MPI_SUCCESS;
    }
    return *is_done ? tern_conclude(handle, status) : MPI_SUCCESS;
}

static size_t first_pending(size_t from, size_t count, ompi_request_t **requests)
{
    while (from < count && !tern_is_pending(requests[from]))
        from++;
    return from;
}

static int test_all(size_t count, ompi_request_t **requests, int *is_done,
                    ompi_status_public_t *statuses)
{
    TERN_CALL_SCOPE;
    tern_engine_run();
    size_t pending = first_pending(0, count, requests);
    make_progress(pending == count, count, requests);
    *is_done = first_pending(pending, count, requests) == count;
    return *is_done ? tern_conclude_all(count, requests, statuses) : MPI_SUCCESS;
}

static int test_any(size_t count, ompi_request_t **requests, int *index, int *is_done,
                    ompi_status_public_t *status)
{
    TERN_CALL_SCOPE;
    tern_engine_run();
    bool is_any_pending;
    int result = tern_conclude_any(count, requests, index, &is_any_pending, status);
    *is_done = !is_any_pending;
    make_progress(*is_done, count, requests);
    return result;
}

static int test_some(size_t count, ompi_request_t **requests, int *completed, int *indices,
                     ompi_status_public_t *statuses)
{
    TERN_CALL_SCOPE;
    tern_engine_run();
    int result = tern_conclude_some(count, requests, completed, indices, statuses);
    make_progress(*completed != 0, count, requests);
    return result;
}

void tern_test_calls_install(void)
{
    ompi_request_functions.req_test = test_one;
    ompi_request_functions.req_test_all = test_all;
    ompi_request_functions.req_test_any = test_any;
    ompi_request_functions.req_test_some = test_some;
}
