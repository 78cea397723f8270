/* Finds and makes the workers' peers. The host's record of a process has a place for the PML only
 * if it was built with UCX, so each worker has a table. */
#include "pml/engine/peers.h"

#include "pml/core/routes.h"
#include "pml/core/version.h"

tern_peer_t *tern_peer_if_known(tern_worker_t *worker, const ompi_proc_t *proc)
{
    tern_lock(&worker->peer_table_lock);
    const tern_slot_t *slot = tern_table_find(&worker->peer_table, (uintptr_t)proc);
    tern_peer_t *peer = slot ? slot->value : NULL;
    tern_unlock(&worker->peer_table_lock);
    return peer;
}

/* The checks of the version and the routes may wait for PMIx, and so come before the lock. */
static tern_peer_t *add_peer(tern_worker_t *worker, ompi_proc_t *proc,
                             const mca_bml_base_btl_t *routes, size_t count)
{
    tern_routes_check(&proc->super, routes->btl);
    tern_lock(&worker->peers_lock);
    tern_peer_t *peer = tern_peer_if_known(worker, proc);
    if (!peer) {
        peer = tern_peer_new(proc, routes, count, worker->index > 0);
        peer->worker = worker;
        peer->next = worker->peers;
        worker->peers = peer;
        tern_lock(&worker->peer_table_lock);
        tern_table_claim(&worker->peer_table, (uintptr_t)proc)->value = peer;
        tern_unlock(&worker->peer_table_lock);
    }
    tern_unlock(&worker->peers_lock);
    return peer;
}

tern_peer_t *tern_peer_of(tern_worker_t *worker, ompi_proc_t *proc)
{
    tern_peer_t *peer = tern_peer_if_known(worker, proc);
    if (peer)
        return peer;
    tern_version_check(proc);
    const mca_bml_base_endpoint_t *routes = mca_bml_base_get_endpoint(proc);
    if (!routes || !routes->btl_send.arr_size)
        tern_unreachable(&proc->super);
    return add_peer(worker, proc, routes->btl_send.bml_btls, routes->btl_send.arr_size);
}

/* While no stock BTL has carried anything, the process has spoken on one of tern's. */
static tern_peer_t *add_peer_alone(tern_worker_t *worker, ompi_proc_t *proc)
{
    const mca_bml_base_endpoint_t *known = proc->proc_endpoints[OMPI_PROC_ENDPOINT_TAG_BML];
    if (known)
        return known->btl_send.arr_size ? tern_peer_of(worker, proc) : NULL;
    if (atomic_load(&tern_transports.host_polls))
        return NULL;
    tern_version_check(proc);
    mca_bml_base_btl_t routes[TERN_MAX_TRANSPORTS];
    size_t count = tern_transports_find_routes(proc, routes);
    return count ? add_peer(worker, proc, routes, count) : NULL;
}

/* The host makes its records of processes under a lock that is real at every level. Those of
 * another job may go at any time. */
tern_peer_t *tern_peer_find_alone(tern_worker_t *worker, opal_process_name_t name)
{
    ompi_proc_t *proc = tern_host_proc_named(name);
    tern_peer_t *peer = proc ? tern_peer_if_known(worker, proc) : NULL;
    if (!peer && proc && name.jobid == tern_host_self()->proc_name.jobid)
        peer = add_peer_alone(worker, proc);
    return peer && !peer->has_stock_rail ? peer : NULL;
}

static tern_comm_peer_t *connect_to(tern_context_t *context, int rank, tern_peer_t *peer)
{
    tern_lock(&context->lock);
    tern_comm_peer_t *comm_peer = tern_comm_peer_create(context, rank);
    tern_unlock(&context->lock);
    tern_count_set(&comm_peer->inject_below, (int64_t)peer->inject_below);
    atomic_store(&comm_peer->peer, peer);
    return comm_peer;
}

tern_comm_peer_t *tern_comm_peer_connect(ompi_communicator_t *comm, int rank)
{
    tern_context_t *context = tern_context_of(comm);
    return connect_to(context, rank,
                      tern_peer_of(context->worker, ompi_comm_peer_lookup(comm, rank)));
}

bool tern_comm_peer_connect_alone(ompi_communicator_t *comm, int rank)
{
    tern_context_t *context = tern_context_of(comm);
    const tern_comm_peer_t *comm_peer = tern_comm_peer_if_known(context, rank);
    if (comm_peer && tern_peer_behind(comm_peer))
        return !tern_peer_behind(comm_peer)->has_stock_rail;
    tern_peer_t *peer =
        tern_peer_find_alone(context->worker, ompi_group_get_proc_name(comm->c_remote_group, rank));
    return peer && connect_to(context, rank, peer);
}

void tern_peers_visit(void (*visit)(const tern_peer_t *, void *), void *data)
{
    for (tern_worker_t *worker = tern_engine.first_worker; worker; worker = worker->next)
        for (const tern_peer_t *peer = worker->peers; peer; peer = peer->next)
            visit(peer, data);
}

int tern_peers_delete(ompi_proc_t **procs, size_t count)
{
    TERN_CALL_SCOPE;
    for (tern_worker_t *worker = tern_engine.first_worker; worker; worker = worker->next) {
        tern_lock(&worker->peer_table_lock);
        for (size_t i = 0; i < count; i++) {
            tern_slot_t *slot = tern_table_find(&worker->peer_table, (uintptr_t)procs[i]);
            if (slot)
                tern_table_remove(&worker->peer_table, slot);
        }
        tern_unlock(&worker->peer_table_lock);
    }
    return mca_bml.bml_del_procs(count, procs);
}
