/* Publishes this process's wire version, and compares its peers' with it. */
#include "pml/core/version.h"

#include "pml/core/settings.h"
#include "pml/core/transports.h"
#include "pml/core/wire.h"

static uint32_t own_features(void)
{
    return tern_settings.report ? TERN_FEATURE_REPORT : 0;
}

/* It has the bytes of a tern_version_t. */
static uint64_t own_word(void)
{
    return (uint64_t)own_features() << 32 | TERN_WIRE_VERSION;
}

void tern_version_publish(void)
{
    uint64_t word = own_word();
    tern_host_publish(&mca_pml_tern_component.pmlm_version, true, &word, sizeof word);
    for (size_t i = 0; i < tern_transports.count; i++)
        if (tern_transports.all[i].peer_state.set_version)
            tern_transports.all[i].peer_state.set_version(word);
}

/* A lookup in PMIx goes through its thread, and would be most of the cost of a first message. */
static bool shows_same_version(const ompi_proc_t *proc)
{
    const mca_bml_base_endpoint_t *routes = proc->proc_endpoints[OMPI_PROC_ENDPOINT_TAG_BML];
    if (!routes || !routes->btl_send.arr_size)
        return false;
    const mca_bml_base_btl_t *route = routes->btl_send.bml_btls;
    const tern_btl_peer_state_t *state = &tern_transport_of(route->btl)->peer_state;
    return state->version_of && state->version_of(route->btl_endpoint) == own_word();
}

uint32_t tern_version_check(const ompi_proc_t *peer)
{
    const opal_proc_t *self = tern_host_self(), *proc = &peer->super;
    if (proc == self || shows_same_version(peer))
        return own_features();
    size_t size;
    tern_version_t *version = tern_host_lookup(&mca_pml_tern_component.pmlm_version, proc, &size);
    if (!version || size < sizeof *version)
        tern_fatal("peer-without-tern", tern_host_rank(self), tern_host_name(self),
                   tern_host_rank(proc), tern_host_name(proc));
    if (version->wire_version != TERN_WIRE_VERSION)
        tern_fatal("wire-version", tern_host_rank(self), tern_host_name(self), TERN_WIRE_VERSION,
                   tern_host_rank(proc), tern_host_name(proc), (int)version->wire_version);
    uint32_t features = version->features;
    free(version);
    return features;
}
