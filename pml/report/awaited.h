/* Whom a wait is for, as the hang report and the profile both see it. */
#pragma once

#include "pml/engine/wait.h"
#include "pml/report/rank_state.h"

/* Returns the number in this job of a rank of the remote group, or TERN_NOBODY. */
static inline int32_t tern_job_rank_of(const ompi_communicator_t *comm, int rank)
{
    if (rank < 0 || rank >= comm->c_remote_group->grp_proc_count)
        return TERN_NOBODY;
    opal_process_name_t name = ompi_group_get_proc_name(comm->c_remote_group, rank);
    return name.jobid == tern_host_self()->proc_name.jobid ? (int32_t)name.vpid : TERN_NOBODY;
}

/* pml/api sets this to tern_request_behind. */
extern tern_request_t *(*tern_find_request)(const ompi_request_t *handle);

/* Returns the request that the waiter is at or, in a call that only polls, the first pending one.
 * The waiter may be null, and so may the result. */
static inline const ompi_request_t *tern_awaited_handle(const tern_waiter_t *waiter)
{
    if (!waiter || waiter->request)
        return waiter ? waiter->request : NULL;
    for (size_t i = 0; i < waiter->count; i++)
        if (waiter->requests[i]->req_state != OMPI_REQUEST_INACTIVE &&
            !tern_is_complete(waiter->requests[i]))
            return waiter->requests[i];
    return NULL;
}
