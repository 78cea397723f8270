/* Finds each BTL's tables, and binds the PML's packet handlers to it. */
#include "pml/core/transports.h"

#include "pml/core/routes.h"
#include "pml/core/stock_btl.h"
#include "pml/core/version.h"
#include "util/memory.h"

tern_transports_t tern_transports;

static void adopt(const mca_btl_base_module_t *btl, void *table, size_t size, const void *offered)
{
    tern_refusal_t refusal;
    if (!tern_contract_adopt(table, (tern_contract_t){TERN_BTL_MAJOR, TERN_BTL_MINOR, size},
                             offered, &refusal))
        tern_fatal("contract", tern_transport_name(btl), refusal.text);
}

static const tern_network_t *network_of(const tern_transport_t *transport)
{
    for (size_t i = 0; i < tern_transports.network_count; i++)
        if (tern_transports.networks[i].poll == transport->entries.poll)
            return &tern_transports.networks[i];
    return NULL;
}

/* One poll serves all modules of a component. */
static void add_poll(const tern_transport_t *transport)
{
    const tern_btl_wait_t *wait = &transport->wait;
    bool is_polled = !transport->entries.poll || network_of(transport);
    for (size_t i = 0; i < tern_transports.poll_count; i++)
        is_polled |= tern_transports.polls[i] == transport->entries.poll;
    if (is_polled)
        return;
    if (wait->doorbell) {
        tern_transports.await = tern_transports.poll_count ? NULL : wait->await;
        tern_transports.polls[tern_transports.poll_count++] = transport->entries.poll;
    } else {
        tern_transports.networks[tern_transports.network_count++] = (tern_network_t){
            transport->entries.poll, wait->is_active, wait->arm,
            wait->descriptor && wait->arm ? wait->descriptor() : -1, wait->end_burst};
    }
}

static void bind_transport(tern_transport_t *to)
{
    mca_btl_base_module_t *btl = to->btl;
    const tern_btl_entries_t *entries = &to->entries;
    adopt(btl, &to->entries, sizeof to->entries, ((tern_btl_module_t *)btl)->entries);
    adopt(btl, &to->attributes, sizeof to->attributes, ((tern_btl_module_t *)btl)->attributes);
    adopt(btl, &to->inject, sizeof to->inject, entries->inject);
    adopt(btl, &to->wait, sizeof to->wait, entries->wait);
    adopt(btl, &to->peer_state, sizeof to->peer_state, entries->peer_state);
    adopt(btl, &to->notified_write, sizeof to->notified_write, entries->notified_write);
    adopt(btl, &to->rma, sizeof to->rma, entries->rma);
    tern_refusal_t refusal;
    if (!entries->bind(btl, &tern_transports.callbacks->contract, &refusal))
        tern_fatal("contract", tern_transport_name(btl), refusal.text);

    add_poll(to);
    if (to->peer_state.wait_state_of)
        tern_transports.wait_state = to->peer_state.wait_state_of(NULL);
    if (to->peer_state.progress_state_of)
        tern_transports.progress_state = to->peer_state.progress_state_of(NULL);
    if (to->wait.doorbell)
        tern_transports.doorbell = to->wait.doorbell();
}

/* The host's other components ask for endpoints too, and so call tern's BTLs behind its back. */
static mca_bml_base_module_t hosts_bml;

static int add_proc(ompi_proc_t *proc)
{
    TERN_CALL_SCOPE;
    return hosts_bml.bml_add_proc(proc);
}

int tern_transports_construct(opal_list_t *modules, const tern_callback_table_t *callbacks)
{
    tern_transports = (tern_transports_t){
        .doorbell = &tern_transports.own_doorbell,
        .all = tern_calloc(opal_list_get_size(modules) + 1, sizeof(tern_transport_t)),
        .callbacks = callbacks};
    hosts_bml = mca_bml;
    mca_bml.bml_add_proc = add_proc;
    int flags = 0;
    mca_btl_base_selected_module_t *selected;
    OPAL_LIST_FOREACH (selected, modules, mca_btl_base_selected_module_t) {
        tern_transport_t *transport = &tern_transports.all[tern_transports.count++];
        mca_btl_base_module_t *btl = transport->btl = selected->btl_module;
        const char *name = btl->btl_component->btl_version.mca_component_name;
        /* One that finds no place still works, as a stock BTL does. */
        if (strncmp(name, TERN_BTL_PREFIX, strlen(TERN_BTL_PREFIX)) == 0 &&
            tern_transports.poll_count + tern_transports.network_count < TERN_MAX_TRANSPORTS)
            bind_transport(transport);
        else
            transport->attributes = tern_stock_attributes(btl);
        if (btl->btl_flags & MCA_BTL_FLAGS_SINGLE_ADD_PROCS)
            flags |= MCA_PML_BASE_FLAG_REQUIRE_WORLD;
    }
    tern_transports.needs_networks =
        tern_transports.network_count &&
        tern_host_job_size() > (tern_transports.poll_count ? tern_host_local_count() : 1);
    return flags;
}

void tern_transports_destruct(void)
{
    mca_bml.bml_add_proc = hosts_bml.bml_add_proc;
    free(tern_transports.all);
}

static void on_error(mca_btl_base_module_t *btl, int32_t flags, opal_proc_t *peer, char *cause)
{
    if (!(flags & TERN_HOST_BTL_NEWS_OF_DEVICE))
        tern_transport_failed(btl, peer, cause ? cause : "it gave no reason");
}

/* A stock BTL's poll is the host's, and may come outside any call of tern's. */
static void on_stock_arrival(const tern_receive_descriptor_t *arrival)
{
    TERN_CALL_SCOPE;
    tern_callbacks_find(tern_transports.callbacks, arrival->tag)(arrival);
}

int tern_transports_add_procs(ompi_proc_t **procs, size_t count)
{
    opal_bitmap_t reachable;
    OBJ_CONSTRUCT(&reachable, opal_bitmap_t);
    int result = opal_bitmap_init(&reachable, (int)count);
    if (result == OMPI_SUCCESS)
        result = mca_bml.bml_add_procs(count, procs, &reachable);
    OBJ_DESTRUCT(&reachable);
    for (size_t i = 0; result == OMPI_ERR_UNREACH && i < count; i++)
        if (!procs[i]->proc_endpoints[OMPI_PROC_ENDPOINT_TAG_BML]) {
            tern_version_check(procs[i]); /* Another release would be the cause. */
            tern_unreachable(&procs[i]->super);
        }
    /* The host takes handlers only once it has added some peers. */
    if (result == OMPI_SUCCESS)
        result = mca_bml.bml_register_error(on_error);
    for (uint8_t tag = TERN_TAG_FIRST; tag < TERN_TAG_END && result == OMPI_SUCCESS; tag++)
        result = tern_host_register_tag(tag, on_stock_arrival);
    return result;
}

const tern_transport_t *tern_transport_of(const mca_btl_base_module_t *btl)
{
    for (size_t i = 0; i < tern_transports.count; i++)
        if (tern_transports.all[i].btl == btl)
            return &tern_transports.all[i];
    /* Another component may hand up a packet under the name of a module that is not listed. */
    static const tern_transport_t unlisted;
    return &unlisted;
}

size_t tern_transports_find_routes(ompi_proc_t *proc,
                                   mca_bml_base_btl_t routes[TERN_MAX_TRANSPORTS])
{
    size_t count = 0;
    for (size_t i = 0; i < tern_transports.count && count < TERN_MAX_TRANSPORTS; i++) {
        mca_btl_base_module_t *btl = tern_transports.all[i].btl;
        tern_endpoint_t *endpoint = NULL;
        if (tern_transport_is_stock(&tern_transports.all[i]) ||
            (count && btl->btl_exclusivity < routes->btl->btl_exclusivity) ||
            btl->btl_add_procs(btl, 1, &(opal_proc_t *){&proc->super}, &endpoint, NULL) ||
            !endpoint)
            continue;
        if (count && btl->btl_exclusivity > routes->btl->btl_exclusivity)
            count = 0;
        size_t at = count++;
        for (; at && routes[at - 1].btl->btl_bandwidth < btl->btl_bandwidth; at--)
            routes[at] = routes[at - 1];
        routes[at] =
            (mca_bml_base_btl_t){.btl_flags = btl->btl_flags, .btl = btl, .btl_endpoint = endpoint};
    }
    return count;
}

void tern_transports_use(const mca_btl_base_module_t *btl)
{
    const tern_transport_t *transport = tern_transport_of(btl);
    if (tern_transport_is_stock(transport))
        atomic_store(&tern_transports.host_polls, true);
    const tern_network_t *network = network_of(transport);
    if (network)
        atomic_store(&tern_transports.needs_networks, true);
    if (tern_transport_is_stock(transport) || (network && network->descriptor < 0))
        atomic_store(&tern_transports.never_sleep, true);
}

void tern_transport_failed(const mca_btl_base_module_t *btl, const opal_proc_t *peer,
                           const char *cause)
{
    char other[320] = "a peer that it did not name";
    if (peer)
        snprintf(other, sizeof other, "rank %d on %s", tern_host_rank(peer), tern_host_name(peer));
    tern_fatal("transport-failed", tern_host_rank(tern_host_self()),
               tern_host_name(tern_host_self()), other, tern_transport_name(btl), cause);
}
