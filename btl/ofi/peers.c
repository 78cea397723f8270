/* Endpoints. A peer's address is looked up when the host first asks for the peer, and given to the
 * provider when something is first sent. */
#include "btl/ofi/ofi.h"
#include "common/help.h"
#include "util/memory.h"

static tern_ofi_endpoint_t *known(tern_ofi_rail_t *rail, uint64_t key, bool has_spoken)
{
    tern_lock(&rail->lock);
    tern_slot_t *slot = tern_table_find(&rail->peers, key);
    tern_ofi_endpoint_t *endpoint = slot ? slot->value : NULL;
    if (endpoint && has_spoken)
        endpoint->unanswered = false;
    tern_unlock(&rail->lock);
    return endpoint;
}

/* A rail talks to the peer's rail of the same position. */
static bool look_up(const tern_ofi_rail_t *rail, const opal_proc_t *proc,
                    tern_ofi_address_t *address)
{
    *address = rail->address;
    if (proc == tern_host_self())
        return true;
    size_t size;
    tern_ofi_address_t *all =
        tern_host_lookup(&mca_btl_tern_ofi_component.super.btl_version, proc, &size);
    bool found = all && rail->index < size / sizeof *all && all->layout == TERN_OFI_LAYOUT;
    if (found)
        *address = all[rail->index];
    free(all);
    address->provider[sizeof address->provider - 1] = '\0';
    return found && address->name_size <= sizeof address->name;
}

tern_endpoint_t *tern_ofi_reach(tern_btl_t *btl, opal_proc_t *proc)
{
    tern_ofi_rail_t *rail = tern_ofi_rail_of(btl);
    uint64_t key = tern_host_key_of(proc->proc_name);
    tern_ofi_endpoint_t *endpoint = known(rail, key, false);
    if (endpoint)
        return &endpoint->super;

    tern_ofi_address_t address;
    const tern_ofi_address_t *own = &rail->address;
    if ((!tern_host_is_on_node(proc) && tern_ofi_has(rail, TERN_OFI_ONE_NODE)) ||
        !look_up(rail, proc, &address))
        return NULL;
    bool is_alike = strcmp(address.provider, own->provider) == 0;
    if (!is_alike && (address.features | own->features) & TERN_OFI_FEATURE_FALLBACK) {
        mca_btl_tern_ofi_component.no_route =
            "they have different providers, since a better one did not open for one of them. Run "
            "tern-info on both nodes to see why.";
        return NULL;
    }
    if (!is_alike || address.packet_size != own->packet_size)
        tern_fatal("ofi-mismatch", tern_host_rank(tern_host_self()),
                   tern_host_name(tern_host_self()), own->provider, (size_t)own->packet_size,
                   tern_host_rank(proc), tern_host_name(proc), address.provider,
                   (size_t)address.packet_size);

    tern_lock(&rail->lock);
    tern_slot_t *slot = tern_table_claim(&rail->peers, key);
    if (!slot->value) {
        endpoint = slot->value = tern_calloc_lines(sizeof *endpoint);
        endpoint->super.proc = proc;
        endpoint->rail = rail;
        endpoint->features = address.features & own->features;
        if (endpoint->features & TERN_OFI_FEATURE_NOTIFIED_WRITE)
            endpoint->super.btl = btl;
        endpoint->destination = FI_ADDR_NOTAVAIL;
        endpoint->address = address;
    }
    endpoint = slot->value;
    tern_unlock(&rail->lock);
    return &endpoint->super;
}

/* A PML needs no endpoint to take a packet, and may get one from a job that this process is only
 * about to be introduced to. */
tern_endpoint_t *tern_ofi_sender_of(tern_ofi_rail_t *rail, const tern_ofi_header_t *header)
{
    opal_process_name_t name = {.jobid = header->job, .vpid = header->rank};
    tern_ofi_endpoint_t *endpoint = known(rail, tern_host_key_of(name), true);
    if (endpoint)
        return &endpoint->super;
    if (header->tag >= MCA_BTL_TAG_PML)
        return NULL;
    opal_proc_t *proc = opal_proc_for_name(name);
    return proc ? tern_ofi_reach(&rail->btl, proc) : NULL;
}

fi_addr_t tern_ofi_destination(tern_ofi_endpoint_t *endpoint)
{
    if (TERN_LIKELY(endpoint->destination != FI_ADDR_NOTAVAIL))
        return endpoint->destination;
    tern_ofi_rail_t *rail = endpoint->rail;
    int inserted =
        fi_av_insert(rail->addresses, endpoint->address.name, 1, &endpoint->destination, 0, NULL);
    if (inserted != 1)
        tern_ofi_fail(rail, endpoint, "fi_av_insert",
                      tern_libfabric.strerror(inserted < 0 ? -inserted : FI_EADDRNOTAVAIL));
    atomic_store(&rail->in_use, true);
    return endpoint->destination;
}
