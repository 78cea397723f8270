/* Finds and makes the workers' peers. Those for one process form a list, which hangs in the host's
 * record of it. Both lists only grow, at their heads, and so are read with no lock. */
#include "pml/engine/peers.h"

#include "pml/core/routes.h"
#include "pml/core/version.h"

static tern_peer_t *_Atomic *shards_of(ompi_proc_t *proc)
{
    return (tern_peer_t * _Atomic *)&proc->proc_endpoints[OMPI_PROC_ENDPOINT_TAG_PML];
}

static tern_peer_t *find(const tern_worker_t *worker, ompi_proc_t *proc)
{
    tern_peer_t *peer = *shards_of(proc);
    while (peer && peer->worker != worker)
        peer = peer->next_shard;
    return peer;
}

tern_peer_t *tern_peer_of(tern_worker_t *worker, ompi_proc_t *proc)
{
    tern_peer_t *peer = find(worker, proc);
    if (peer)
        return peer;
    /* These may wait for PMIx, and so come before the lock. */
    tern_version_check(proc);
    const mca_bml_base_endpoint_t *routes = mca_bml_base_get_endpoint(proc);
    if (!routes || !routes->btl_send.arr_size)
        tern_unreachable(&proc->super);
    tern_routes_check(&proc->super, routes->btl_send.bml_btls->btl);

    tern_lock(&worker->peers_lock);
    peer = find(worker, proc);
    if (!peer) {
        peer = tern_peer_new(proc, &routes->btl_send, worker->index > 0);
        peer->worker = worker;
        peer->next = worker->peers;
        while (!atomic_compare_exchange_weak(shards_of(proc), &peer->next_shard, peer))
            continue;
        worker->peers = peer;
    }
    tern_unlock(&worker->peers_lock);
    return peer;
}

tern_comm_peer_t *tern_comm_peer_connect(ompi_communicator_t *comm, int rank)
{
    tern_context_t *context = tern_context_of(comm);
    tern_peer_t *peer = tern_peer_of(context->worker, ompi_comm_peer_lookup(comm, rank));
    tern_lock(&context->lock);
    tern_comm_peer_t *comm_peer = tern_comm_peer_create(context, rank);
    tern_unlock(&context->lock);
    tern_count_set(&comm_peer->inject_below, (int64_t)peer->inject_below);
    atomic_store(&comm_peer->peer, peer);
    return comm_peer;
}

void tern_peers_visit(void (*visit)(const tern_peer_t *, void *), void *data)
{
    for (tern_worker_t *worker = tern_engine.first_worker; worker; worker = worker->next)
        for (const tern_peer_t *peer = worker->peers; peer; peer = peer->next)
            visit(peer, data);
}

int tern_peers_delete(ompi_proc_t **procs, size_t count)
{
    for (size_t i = 0; i < count; i++)
        *shards_of(procs[i]) = NULL;
    return mca_bml.bml_del_procs(count, procs);
}
