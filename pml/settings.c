#include "pml/settings.h"

#include "common/slow_path.h"
#include "pml/peer.h"

tern_settings_t tern_settings;
tern_counters_t tern_counters;

static tern_param_t params[] = {
    {.name = "protocol",
     .preset = "auto",
     .help = "How messages above the eager limit travel: auto (by size), medium (several packets, "
             "no handshake), copy, get, put, split (each side moves half) or runt (a get whose "
             "first part is sent eagerly). Where get or put is impossible, a message is copied",
     .value = &tern_settings.protocol,
     .kind = TERN_PARAM_WORD,
     .level = OPAL_INFO_LVL_5,
     .words = (const char *const[]){"auto", "medium", "copy", "get", "put", "split", "runt", NULL}},
    {.name = "eager_limit",
     .preset = "auto",
     .help = "Most bytes in a message of one packet, as far as the transport's packets allow",
     .value = &tern_settings.eager_limit,
     .level = OPAL_INFO_LVL_4,
     .most = TERN_MEDIUM_MOST},
    {.name = "medium_limit",
     .preset = "auto",
     .help = "Most bytes in a message that is sent without waiting for its receive",
     .value = &tern_settings.medium_limit,
     .level = OPAL_INFO_LVL_4,
     .most = TERN_MEDIUM_MOST},
    {.name = "fragment_size",
     .preset = "auto",
     .help = "Bytes in each packet of a longer message, as far as the transport's packets allow",
     .value = &tern_settings.fragment_size,
     .level = OPAL_INFO_LVL_5,
     .least = 64,
     .most = TERN_GIB},
    {.name = "zero_copy_from",
     .preset = "auto",
     .help = "Least bytes in a message that moves by get or put, if it is above the medium limit",
     .value = &tern_settings.zero_copy_from,
     .level = OPAL_INFO_LVL_4,
     .most = SIZE_MAX / 2},
    {.name = "runt_size",
     .preset = "auto",
     .help = "Bytes of a message that are sent eagerly while the receiver reads the rest",
     .value = &tern_settings.runt_size,
     .level = OPAL_INFO_LVL_5,
     .most = TERN_MEDIUM_MOST},
    {.name = "runt_budget",
     .preset = "256k",
     .help = "Most such bytes that are under way to one peer",
     .value = &tern_settings.runt_budget,
     .level = OPAL_INFO_LVL_5,
     .most = TERN_MEDIUM_MOST},
    {.name = "coalesce_limit",
     .preset = "auto",
     .help = "Messages below this size may share a packet when they are sent in a burst with "
             "MPI_Isend; 0 switches that off (auto: on networks only)",
     .value = &tern_settings.coalesce_limit,
     .level = OPAL_INFO_LVL_4,
     .most = TERN_MEDIUM_MOST},
    {.name = "map_entries",
     .preset = "1024",
     .help = "Size of the pool of entries for messages of which eager packets are missing. When "
             "it is empty, an entry is allocated and freed with its message",
     .value = &tern_settings.map_entries,
     .level = OPAL_INFO_LVL_6,
     .most = TERN_MIB},
    {.name = "unexpected_limit",
     .preset = "128",
     .help = "Most bytes of an unexpected message that lie inline in its record",
     .value = &tern_settings.unexpected_limit,
     .level = OPAL_INFO_LVL_5,
     .most = 16 * TERN_KIB},
    {.name = "slow_path",
     .preset = "warn",
     .help = "What a job does when it cannot use a transport that it would prefer, or cross-memory "
             "attach: warn (print one line), error (stop) or ignore",
     .value = &tern_settings.slow_path,
     .kind = TERN_PARAM_WORD,
     .level = OPAL_INFO_LVL_1,
     .words = TERN_SLOW_PATH_WORDS},
    {.name = "verbose",
     .preset = "0",
     .help = "From 1 on, a job prints the transport of each pair of nodes as it starts",
     .value = &tern_settings.verbose,
     .level = OPAL_INFO_LVL_2,
     .most = 100},
    {0},
};

static int64_t count_eager(void)
{
    return tern_count_get(&tern_counters.eager) + tern_peers_direct_sends();
}

static const tern_counter_t counters[] = {
    {"eager_messages", "Messages sent as one packet", NULL, count_eager},
    {"medium_messages", "Messages sent as several packets with no handshake", &tern_counters.medium,
     NULL},
    {"rendezvous_messages", "Messages sent that waited for their receive",
     &tern_counters.rendezvous, NULL},
    {"runt_messages", "Messages sent whose first part was eager and the rest to be read",
     &tern_counters.runts, NULL},
    {"notified_writes", "Writes that carried their own completion", &tern_counters.notified_writes,
     NULL},
    {"coalesced_messages", "Messages sent that shared their packet", &tern_counters.coalesced,
     NULL},
    {"map_overflows", "Messages of several eager packets that found the map's pool empty",
     &tern_counters.map_overflows, NULL},
    {"copied_bytes", "Bytes sent in fragments after a handshake", &tern_counters.copied_bytes,
     NULL},
    {"got_bytes", "Bytes read from senders' memory", &tern_counters.got_bytes, NULL},
    {"put_bytes", "Bytes written to receivers' memory", &tern_counters.put_bytes, NULL},
    {"out_of_order", "Messages that waited in a cant-match list", &tern_counters.out_of_order,
     NULL},
    {"retries", "Times that a transport had no room", &tern_counters.retries, NULL},
    {"parked_packets", "Packets that came while their communicator did not exist",
     &tern_counters.parked, NULL},
    {"stale_packets", "Packets dropped because their communicator had been freed",
     &tern_counters.stale, NULL},
    {0},
};

int tern_settings_register(void)
{
    tern_params_register(&mca_pml_tern_component.pmlm_version, params);
    tern_counters_register(&mca_pml_tern_component.pmlm_version, counters);
    return OMPI_SUCCESS;
}

void tern_settings_read(void)
{
    tern_params_read(&mca_pml_tern_component.pmlm_version, params);
}
