/* Makes and destroys the engine and its workers. */
#include "pml/engine/worker.h"

#include "pml/engine/completion.h"
#include "util/memory.h"

tern_engine_t tern_engine;

static void request_construct(void *item, tern_pool_t *pool)
{
    tern_request_t *request = item;
    OBJ_CONSTRUCT(&request->super, ompi_request_t);
    request->super.req_type = OMPI_REQUEST_PML;
    request->super.req_free = tern_request_free;
    request->super.req_cancel = tern_engine.cancel;
    request->worker = TERN_CONTAINER_OF(pool, tern_worker_t, requests);
}

tern_worker_t *tern_worker_for(uint32_t id)
{
    size_t index = id % tern_engine.worker_count;
    tern_worker_t *earlier = tern_engine.workers[index];
    if (earlier)
        return earlier;
    tern_worker_t *worker = tern_calloc_lines(sizeof *worker);
    *worker = (tern_worker_t){
        .requests = {.item_size = sizeof(tern_request_t), .construct = request_construct},
        .index = index,
        .store.assemblies.capacity = tern_settings.map_entries,
        .items.item_size = TERN_ITEM_SIZE,
        .ids.last = (uint64_t)index << TERN_WORKER_ID_SHIFT,
        .budget.bytes = tern_settings.unexpected_budget};
    if (!atomic_compare_exchange_strong(&tern_engine.workers[index], &earlier, worker)) {
        free(worker);
        return earlier;
    }
    while (!atomic_compare_exchange_weak(&tern_engine.first_worker, &worker->next, worker))
        continue;
    return worker;
}

tern_worker_t *tern_worker_named(uint32_t id, uint16_t epoch)
{
    tern_context_t *context = tern_context_lock(id, epoch);
    tern_worker_t *worker = context->worker;
    tern_unlock(&context->lock);
    return worker ? worker : tern_worker_for(0);
}

int64_t tern_workers_sum(size_t offset)
{
    int64_t sum = 0;
    for (tern_worker_t *worker = tern_engine.first_worker; worker; worker = worker->next)
        sum += tern_count_get((tern_count_t *)((char *)worker + offset));
    return sum;
}

void tern_engine_construct(size_t worker_count, ompi_request_cancel_fn_t cancel)
{
    tern_engine = (tern_engine_t){.cancel = cancel, .worker_count = worker_count};
}

void tern_engine_destruct(void)
{
    for (tern_worker_t *worker; (worker = tern_engine.first_worker); free(worker)) {
        tern_engine.first_worker = worker->next;
        for (tern_peer_t *peer; (peer = worker->peers); tern_peer_free(peer))
            worker->peers = peer->next;
        tern_table_destruct(&worker->peer_table);
        tern_table_destruct(&worker->ids.objects);
        tern_slabs_destruct(&worker->store.slabs);
        tern_assembly_pool_destruct(&worker->store.assemblies);
        tern_pool_destruct(&worker->items);
        tern_pool_destruct(&worker->requests);
    }
    /* The host goes on calling for progress, and tools may read counters. */
    tern_engine = (tern_engine_t){0};
}
