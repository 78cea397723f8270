/* A worker's peers, each of which is made on first use. */
#pragma once

#include "pml/engine/worker.h"

tern_peer_t *tern_peer_if_known(tern_worker_t *worker, const ompi_proc_t *proc);

/* Ends the job if no transport reaches the process. */
tern_peer_t *tern_peer_of(tern_worker_t *worker, ompi_proc_t *proc);

/* These two are for the progress thread, which must not have the host find routes. They fail for a
 * peer that is left to the application: one on a stock BTL, or a new one of another job. After the
 * second has succeeded, the thread may call tern_comm_peer_of. */
tern_peer_t *tern_peer_find_alone(tern_worker_t *worker, opal_process_name_t name);
bool tern_comm_peer_connect_alone(ompi_communicator_t *comm, int rank);

/* Tells whether this thread may send to the rank. */
TERN_INLINE bool tern_comm_peer_is_callable(ompi_communicator_t *comm, int rank)
{
    return !tern_on_progress_thread() || tern_comm_peer_connect_alone(comm, rank);
}

void tern_peers_visit(void (*visit)(const tern_peer_t *, void *), void *data);
int tern_peers_delete(ompi_proc_t **procs, size_t count);

TERN_COLD tern_comm_peer_t *tern_comm_peer_connect(ompi_communicator_t *comm, int rank);

/* What this returns has its peer. */
TERN_INLINE tern_comm_peer_t *tern_comm_peer_of(ompi_communicator_t *comm, int rank)
{
    tern_comm_peer_t *comm_peer = tern_comm_peer_if_known(tern_context_of(comm), rank);
    return TERN_LIKELY(comm_peer && tern_peer_behind(comm_peer))
               ? comm_peer
               : tern_comm_peer_connect(comm, rank);
}
