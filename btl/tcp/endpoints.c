/* Endpoints. The host asks for one, or a peer's hello makes it, whichever comes first. */
#include "btl/tcp/tcp.h"
#include "util/memory.h"

tern_tcp_endpoint_t *tern_tcp_endpoint_named(uint64_t name)
{
    tern_lock_acquire(&tern_tcp.lock);
    tern_slot_t *slot = tern_table_claim(&tern_tcp.endpoints, name);
    tern_tcp_endpoint_t *endpoint = slot->value;
    if (!endpoint) {
        endpoint = slot->value = tern_calloc(1, sizeof *endpoint);
        endpoint->super.btl = &tern_tcp.btl;
        endpoint->name = name;
    }
    tern_lock_release(&tern_tcp.lock);
    return endpoint;
}

static tern_tcp_modex_t *look_up(const opal_proc_t *proc)
{
    size_t size, fixed = offsetof(tern_tcp_modex_t, addresses);
    tern_tcp_modex_t *modex =
        tern_host_lookup(&mca_btl_tern_tcp_component.super.btl_version, proc, &size);
    tern_tcp_route_t routes[TERN_TCP_MAX_ROUTES];
    if (modex && size > fixed && modex->layout == TERN_TCP_LAYOUT &&
        modex->count <= TERN_TCP_MAX_ADDRESSES &&
        size == fixed + modex->count * sizeof *modex->addresses &&
        tern_tcp_routes(&tern_tcp.modex, tern_tcp.local, tern_tcp.local_count, modex, routes))
        return modex;
    free(modex);
    return NULL;
}

tern_endpoint_t *tern_tcp_reach(tern_btl_t *btl, opal_proc_t *proc)
{
    (void)btl;
    tern_tcp_modex_t *modex = proc == tern_host_self() ? NULL : look_up(proc), *none = NULL;
    if (!modex)
        return NULL;
    tern_tcp_endpoint_t *endpoint = tern_tcp_endpoint_named(tern_host_key_of(proc->proc_name));
    tern_lock_acquire(&endpoint->lock);
    endpoint->super.proc = proc;
    tern_lock_release(&endpoint->lock);
    if (!atomic_compare_exchange_strong(&endpoint->modex, &none, modex))
        free(modex);
    return &endpoint->super;
}

void tern_tcp_introduce(tern_tcp_endpoint_t *endpoint)
{
    opal_proc_t *proc =
        endpoint->modex ? NULL : opal_proc_for_name(tern_host_name_of(endpoint->name));
    if (proc)
        tern_tcp_reach(&tern_tcp.btl, proc);
}

void tern_tcp_endpoints_free(void)
{
    for (size_t at = 0; at < tern_tcp.endpoints.capacity; at++) {
        tern_tcp_endpoint_t *endpoint = tern_tcp.endpoints.slots[at].value;
        if (!endpoint)
            continue;
        for (tern_tcp_transfer_t *transfer; (transfer = tern_fifo_pop(&endpoint->transfers));)
            if (!transfer->unanswered)
                free(transfer);
        free(endpoint->packets);
        free(endpoint->modex);
        free(endpoint);
    }
    tern_table_destruct(&tern_tcp.endpoints);
    while (tern_tcp.spare_chunks.first)
        free(tern_fifo_pop(&tern_tcp.spare_chunks));
}
