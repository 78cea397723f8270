/* The wait and test calls over requests of every kind at once. */
#include "test/support/pair.h"

enum { NOTHING, INACTIVE, GENERALIZED, COLLECTIVE, RECEIVE, SEND, KINDS };
typedef enum wait { ALL, ANY, SOME, WAITS } wait_t;

static int query(void *state, MPI_Status *status)
{
    (void)state;
    status->MPI_ERROR = MPI_SUCCESS;
    return MPI_SUCCESS;
}

static int release(void *released)
{
    ++*(int *)released;
    return MPI_SUCCESS;
}

static int ignore_cancel(void *state, int complete)
{
    (void)state, (void)complete;
    return MPI_SUCCESS;
}

/* Waits until nothing is active. Returns how many truncations were reported. */
static int drain(wait_t wait, MPI_Request *requests)
{
    for (int failures = 0;;) {
        MPI_Status statuses[KINDS];
        int count = KINDS, indices[KINDS] = {0};
        int result = wait == ALL   ? MPI_Waitall(KINDS, requests, statuses)
                     : wait == ANY ? MPI_Waitany(KINDS, requests, indices, statuses)
                                   : MPI_Waitsome(KINDS, requests, &count, indices, statuses);
        if (count == MPI_UNDEFINED || indices[0] == MPI_UNDEFINED || (wait == ALL && !result))
            return failures;
        EXPECT(!result || result == (wait == ANY ? MPI_ERR_TRUNCATE : MPI_ERR_IN_STATUS), "%d",
               result);
        failures += result == MPI_ERR_TRUNCATE;
        for (int i = 0; result == MPI_ERR_IN_STATUS && i < count; i++)
            failures += statuses[i].MPI_ERROR == MPI_ERR_TRUNCATE;
        EXPECT(failures <= 1, "a failure is reported once");
    }
}

static void mixed(void)
{
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (wait_t wait = 0; wait < WAITS; wait++)
        for (int fails = 0; fails < 2; fails++) {
            MPI_Request requests[KINDS] = {MPI_REQUEST_NULL};
            int released = 0, sum = 0, got = 0, ones[] = {1, 1};
            MPI_Recv_init(NULL, 0, MPI_INT, 0, 9, WORLD, &requests[INACTIVE]);
            MPI_Grequest_start(query, release, ignore_cancel, &released, &requests[GENERALIZED]);
            MPI_Iallreduce(ones, &sum, 1, MPI_INT, MPI_SUM, WORLD, &requests[COLLECTIVE]);
            MPI_Irecv(&got, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, &requests[RECEIVE]);
            MPI_Issend(ones, 1 + fails, MPI_INT, (rank + 1) % ranks, 0, WORLD, &requests[SEND]);
            MPI_Grequest_complete(requests[GENERALIZED]);
            EXPECT(drain(wait, requests) == fails, "wait %d, %d failures", wait, fails);
            EXPECT(released == 1 && sum == ranks && got == 1, "%d, %d, %d", released, sum, got);
            for (int i = 0; i < KINDS; i++)
                EXPECT((requests[i] == MPI_REQUEST_NULL) == (i != INACTIVE), "%d, wait %d", i,
                       wait);
            MPI_Request_free(&requests[INACTIVE]);
        }
}

typedef enum { ONE, OF_ALL, OF_ANY, OF_SOME, SCOPES } scope_t;

/* Returns the error of the second request, wherever the call has put it. */
static int finish(scope_t scope, bool waits, MPI_Request *pair)
{
    MPI_Status statuses[2];
    int result, indices[2], is_done = waits;
    do {
        if (scope == ONE)
            result = waits ? MPI_Wait(pair + 1, statuses) : MPI_Test(pair + 1, &is_done, statuses);
        else if (scope == OF_ALL)
            result =
                waits ? MPI_Waitall(2, pair, statuses) : MPI_Testall(2, pair, &is_done, statuses);
        else if (scope == OF_ANY)
            result = waits ? MPI_Waitany(2, pair, indices, statuses)
                           : MPI_Testany(2, pair, indices, &is_done, statuses);
        else
            result = (waits ? MPI_Waitsome : MPI_Testsome)(2, pair, &is_done, indices, statuses);
    } while (!is_done && result == MPI_SUCCESS);
    if (scope == ONE || scope == OF_ANY)
        return result;
    EXPECT(error_class(result) == MPI_ERR_IN_STATUS, "%d, scope %d, waits %d", result, scope,
           waits);
    return statuses[scope == OF_ALL].MPI_ERROR;
}

static void every_call_reports_a_failure(void)
{
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (int way = 0; way < 4 * SCOPES; way++) {
        bool waits = way & 1, is_persistent = way & 2;
        MPI_Request pair[] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
        int got, two[2] = {0};
        (is_persistent ? MPI_Recv_init : MPI_Irecv)(&got, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD,
                                                    &pair[1]);
        if (is_persistent)
            MPI_Start(&pair[1]);
        MPI_Send(two, 2, MPI_INT, (rank + 1) % ranks, 0, WORLD);
        int error = finish(way / 4, waits, pair);
        EXPECT(error_class(error) == MPI_ERR_TRUNCATE, "%d, way %d", error, way);
        if (pair[1] != MPI_REQUEST_NULL) /* Open MPI may free one that failed. */
            MPI_Request_free(&pair[1]);
    }
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {
        {"mixed", mixed}, {"every_call_reports_a_failure", every_call_reports_a_failure}, {0}};
    return run_cases(argc, argv, MPI_THREAD_SINGLE, cases);
}
