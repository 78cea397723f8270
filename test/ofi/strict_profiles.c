/* The providers for hardware, as libfabric's sources have them from 1.17 to 2.6.
 *
 * All keep the stand-in's own limits: messages, reads and writes have at most 1 MiB, and take
 * effect only while their target polls. */
#include "test/ofi/strict.h"

static void efa(settings_t *is)
{
    is->mr_local = is->mr_virt_addr = is->mr_prov_key = 1;
    is->key_size = 4;
    is->av_type = FI_AV_TABLE;
    is->inject_size = 4096;
    is->queue_size = 4096;
    is->shuffle = 1;
    is->again_percent = 2; /* during a handshake, or while it backs off from a peer */
    is->bounce_percent = 5;
    is->rnr_option = 1;
    is->reads_from_api = is->version >= FI_VERSION(1, 18) ? FI_VERSION(1, 18) : 0;
    is->early_options = is->version >= FI_VERSION(2, 0);
}

/* It is the bare card, which by default retries for ever. */
static void efa_direct(settings_t *is)
{
    efa(is);
    is->context = 2;
    is->rx_cq_data = 1;
    is->multi_recv = 0;
    is->inject_size = 32;
    is->max_send_size = 8928;
    is->bounce_percent = is->reads_from_api = 0;
    is->knows_initiator = 1;
}

static void cxi(settings_t *is)
{
    is->mr_prov_key = is->mr_endpoint = is->regions_first = 1;
    is->iov_limit = 1;
    is->inject_size = 192;
    is->cq_data_size = 8;
    is->write_data = REFUSED;
    is->queue_size = 1024;
    is->event_queue = 131072;
    is->list_entries = 16384; /* The sources do not give the card's number. */
    is->match_mode_option = is->version >= FI_VERSION(2, 4);
    is->bounce_percent = 5;
    is->cache = is->pins_buffers = 1;
}

/* It is a build for GPUs. */
static void opx(settings_t *is)
{
    is->context = is->version < FI_VERSION(2, 0) ? 2 : 0;
    is->iov_limit = 1;
    is->inject_size = 16;
    is->av_type = FI_AV_MAP;
    is->one_av_type = is->version < FI_VERSION(1, 18);
    is->write_data = is->version < FI_VERSION(2, 1) ? DROPPED : CARRIED;
    is->late_options = is->release_alone = 1;
    is->multi_recv_overhead = is->version < FI_VERSION(2, 0) ? 64 : 192;
    is->array_is_descriptor = 1;
    is->cache = is->needs_monitor = is->version >= FI_VERSION(1, 19);
}

/* libpsm2 is no part of libfabric, so this assumes the worst of it. */
static void psm2(settings_t *is)
{
    is->inject_size = is->longest_gather = 64;
    is->cq_data_size = 8;
    is->connect_seconds = 5;
    is->bounce_percent = 5;
}

static void psm3(settings_t *is)
{
    is->inject_size = is->longest_gather = 64;
    is->cq_data_size = 8;
    is->connect_seconds = 10;
    is->receive_thread = 1;
}

static const profile_t profiles[] = {
    {"strict", "strict", "strict0", NULL, NULL},
    {"efa", "efa", "rdmap0s6-rdm,rdmap0s7-rdm", "efa", efa},
    {"efa-direct", "efa", "rdmap0s6-rdm,rdmap0s7-rdm", "efa", efa_direct},
    {"cxi", "cxi", "cxi0,cxi1", "cxi_ss1", cxi},
    {"opx", "opx", "hfi1_0,hfi1_1", "hfi1", opx},
    {"psm2", "psm2", "hfi1_0,hfi1_1", NULL, psm2},
    {"psm3", "psm3", "hfi1_0,hfi1_1", "hfi1", psm3},
};

const profile_t *profile_named(const char *name)
{
    for (size_t i = 0; i < sizeof profiles / sizeof *profiles; i++)
        if (strcmp(profiles[i].name, name) == 0)
            return &profiles[i];
    broken("there is no profile %s", name);
}

static size_t setting(const char *variable, size_t preset)
{
    const char *value = getenv(variable);
    return value ? strtoul(value, NULL, 0) : preset;
}

settings_t settings_of(const profile_t *profile)
{
#define PRESET(name, preset) .name = (preset),
#define READ_SETTING(name, preset) is.name = setting("STRICT_" #name, is.name);
    settings_t is = {SETTINGS(PRESET)};
    is.version = setting("STRICT_version", is.version);
    if (profile->apply) {
        is.departs_at_once = 1;
        profile->apply(&is);
    }
    SETTINGS(READ_SETTING)
    return is;
}
