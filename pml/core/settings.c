#include "pml/core/settings.h"

tern_settings_t tern_settings;
tern_counters_t tern_counters;

static tern_param_t params[] = {
    {.name = "protocol",
     .default_text = "auto",
     .help = "How messages above the eager limit travel: auto (by size), medium (several packets, "
             "no handshake), copy, get, put, split (each side moves half) or runt (a get whose "
             "first part is sent eagerly). Where get or put is impossible, a message is copied",
     .value = &tern_settings.protocol,
     .kind = TERN_PARAM_WORD,
     .level = OPAL_INFO_LVL_5,
     .words = (const char *const[]){"auto", "medium", "copy", "get", "put", "split", "runt", NULL}},
    {.name = "eager_limit",
     .default_text = "auto",
     .help = "Most bytes in a message of one packet, as far as the transport's packets allow",
     .value = &tern_settings.eager_limit,
     .level = OPAL_INFO_LVL_4,
     .most = TERN_MEDIUM_MOST},
    {.name = "medium_limit",
     .default_text = "auto",
     .help = "Most bytes in a message that is sent without waiting for its receive",
     .value = &tern_settings.medium_limit,
     .level = OPAL_INFO_LVL_4,
     .most = TERN_MEDIUM_MOST},
    {.name = "fragment_size",
     .default_text = "auto",
     .help = "Bytes in each packet of a longer message, as far as the transport's packets allow",
     .value = &tern_settings.fragment_size,
     .level = OPAL_INFO_LVL_5,
     .least = 64,
     .most = TERN_GIB},
    {.name = "zero_copy_from",
     .default_text = "auto",
     .help = "Least bytes in a message that moves by get or put, if it is above the medium limit",
     .value = &tern_settings.zero_copy_from,
     .level = OPAL_INFO_LVL_4,
     .most = SIZE_MAX / 2},
    {.name = "runt_size",
     .default_text = "auto",
     .help = "Bytes of a message that are sent eagerly while the receiver reads the rest",
     .value = &tern_settings.runt_size,
     .level = OPAL_INFO_LVL_5,
     .most = TERN_MEDIUM_MOST},
    {.name = "runt_budget",
     .default_text = "256k",
     .help = "Most such bytes that are under way to one peer",
     .value = &tern_settings.runt_budget,
     .level = OPAL_INFO_LVL_5,
     .most = TERN_MEDIUM_MOST},
    {.name = "coalesce_limit",
     .default_text = "auto",
     .help = "Messages below this size may share a packet when they are sent in a burst with "
             "MPI_Isend; 0 switches that off (auto: on networks only)",
     .value = &tern_settings.coalesce_limit,
     .level = OPAL_INFO_LVL_4,
     .most = TERN_MEDIUM_MOST},
    {.name = "map_entries",
     .default_text = "1024",
     .help = "Size of the pool of entries for messages of which eager packets are missing. When "
             "it is empty, an entry is allocated and freed with its message",
     .value = &tern_settings.map_entries,
     .level = OPAL_INFO_LVL_6,
     .most = TERN_MIB},
    {.name = "unexpected_budget",
     .default_text = "8m",
     .help = "Bytes that a rank keeps of messages which have no receive yet, before it slows their "
             "senders. It grows while the rank waits in vain. 0 slows nobody",
     .value = &tern_settings.unexpected_budget,
     .level = OPAL_INFO_LVL_4,
     .most = 8 * TERN_GIB},
    {.name = "stall",
     .default_text = "0",
     .help = "Seconds without progress after which a rank says what it waits for. 0 is never",
     .value = &tern_settings.stall,
     .kind = TERN_PARAM_TIME,
     .level = OPAL_INFO_LVL_1},
    {.name = "report",
     .default_text = "",
     .help = "File to which rank 0 writes a page about the job's traffic, in MPI_Finalize",
     .string = &tern_settings.report,
     .kind = TERN_PARAM_TEXT,
     .level = OPAL_INFO_LVL_1},
    {.name = "unexpected_limit",
     .default_text = "128",
     .help = "Most bytes of an unexpected message that lie inline in its record",
     .value = &tern_settings.unexpected_limit,
     .level = OPAL_INFO_LVL_5,
     .most = 16 * TERN_KIB},
    {.name = "slow_path",
     .default_text = "warn",
     .help = "What a job does when it cannot use a transport that it would prefer, or cross-memory "
             "attach: warn (print one line), error (stop) or ignore",
     .value = &tern_settings.slow_path,
     .kind = TERN_PARAM_WORD,
     .level = OPAL_INFO_LVL_1,
     .words = (const char *const[]){"warn", "error", "ignore", NULL}},
    {.name = "verbose",
     .default_text = "0",
     .help = "From 1 on, a job prints the transport of each pair of nodes as it starts",
     .value = &tern_settings.verbose,
     .level = OPAL_INFO_LVL_2,
     .most = 100},
    {0},
};

void tern_settings_register(void)
{
    tern_params_register(&mca_pml_tern_component.pmlm_version, params);
}

void tern_settings_read(void)
{
    tern_settings = (tern_settings_t){0};
    tern_params_read(&mca_pml_tern_component.pmlm_version, params);
}
