/* Publishes this process's release and wire version, and compares its peers' with them. */
#include "pml/core/version.h"

#include "pml/core/settings.h"
#include "pml/core/transports.h"
#include "pml/core/wire.h"

enum { DESCRIPTION_SIZE = 48 };

static tern_version_t own_version(void)
{
    const mca_base_component_t *pml = &mca_pml_tern_component.pmlm_version;
    return (tern_version_t){.wire_version = TERN_WIRE_VERSION,
                            .features = tern_wants_report() ? TERN_FEATURE_REPORT : 0,
                            .release = {pml->mca_component_major_version,
                                        pml->mca_component_minor_version,
                                        pml->mca_component_release_version}};
}

static uint64_t own_word(void)
{
    tern_version_t version = own_version();
    uint64_t word;
    memcpy(&word, &version, sizeof word);
    return word;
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

static const char *describe(const tern_version_t *version, char text[static DESCRIPTION_SIZE])
{
    const uint8_t *release = version->release;
    bool is_first = !release[0] && !release[1] && !release[2];
    snprintf(text, DESCRIPTION_SIZE, "%d.%d.%d (wire version %u)", release[0],
             is_first ? 1 : release[1], release[2], version->wire_version);
    return text;
}

uint32_t tern_version_check(const ompi_proc_t *peer)
{
    const opal_proc_t *self = tern_host_self(), *proc = &peer->super;
    const tern_version_t own = own_version();
    if (proc == self || shows_same_version(peer))
        return own.features;
    size_t size;
    tern_version_t *version = tern_host_lookup(&mca_pml_tern_component.pmlm_version, proc, &size);
    if (!version || size < sizeof *version)
        tern_fatal("peer-without-tern", tern_host_rank(self), tern_host_name(self),
                   tern_host_rank(proc), tern_host_name(proc));
    if (version->wire_version != own.wire_version ||
        memcmp(version->release, own.release, sizeof own.release) != 0) {
        char ours[DESCRIPTION_SIZE], theirs[DESCRIPTION_SIZE];
        tern_fatal("two-releases", tern_host_rank(self), tern_host_name(self), describe(&own, ours),
                   tern_host_rank(proc), tern_host_name(proc), describe(version, theirs));
    }
    uint32_t features = version->features;
    free(version);
    return features;
}
