#include "btl/verbs/settings.h"

#include "btl/common/btl.h"
#include "common/help.h"
#include "util/memory.h"

tern_verbs_settings_t tern_verbs_settings;

static tern_param_t params[] = {
    {.name = "use",
     .default_text = "auto",
     .help =
         "always: in any job, and stop if no port is usable; hardware: only in a job on several "
         "nodes that has an active port; auto: always if the parameter btl names tern_verbs, "
         "otherwise hardware",
     .value = &tern_verbs_settings.use,
     .kind = TERN_PARAM_WORD,
     .level = OPAL_INFO_LVL_3,
     .words = TERN_USE_WORDS},
    {.name = "if_include",
     .default_text = "",
     .help = "The devices or ports to choose from, as in mlx5_0,mlx5_1:1. Each active port is a "
             "rail, up to the nearest four (empty: all)",
     .list = &tern_verbs_settings.if_include,
     .kind = TERN_PARAM_LIST,
     .level = OPAL_INFO_LVL_1},
    {.name = "if_exclude",
     .default_text = "",
     .help = "The devices or ports not to use",
     .list = &tern_verbs_settings.if_exclude,
     .kind = TERN_PARAM_LIST,
     .level = OPAL_INFO_LVL_1},
    {.name = "gid",
     .default_text = "",
     .help = "The addresses to choose from: GIDs, IPv4 addresses or subnets, as in 192.0.2.0/24 "
             "(empty: the best that the peer can reach)",
     .list = &tern_verbs_settings.gid,
     .kind = TERN_PARAM_LIST,
     .level = OPAL_INFO_LVL_1},
    {.name = "roce_version",
     .default_text = "auto",
     .help = "The version of RoCE, 1 or 2 (auto: 2 where both ends have it)",
     .value = &tern_verbs_settings.roce_version,
     .kind = TERN_PARAM_WORD,
     .level = OPAL_INFO_LVL_2,
     .words = (const char *const[]){"auto", "1", "2", "v1", "v2", NULL}},
    {.name = "service_level",
     .default_text = "0",
     .help = "The service level; on Ethernet, the priority that flow control (PFC) acts on",
     .value = &tern_verbs_settings.service_level,
     .level = OPAL_INFO_LVL_2,
     .most = 15},
    {.name = "traffic_class",
     .default_text = "0",
     .help = "The whole ToS byte of each packet: four times the DSCP, plus the bits for ECN",
     .value = &tern_verbs_settings.traffic_class,
     .level = OPAL_INFO_LVL_2,
     .most = UINT8_MAX},
    {.name = "pkey_index",
     .default_text = "0",
     .help = "The position of the job's InfiniBand partition in the ports' tables",
     .value = &tern_verbs_settings.pkey_index,
     .level = OPAL_INFO_LVL_4,
     .most = UINT16_MAX},
    {.name = "packet_size",
     .default_text = "8k",
     .help = "Most bytes of payload in a packet; the same on all ranks",
     .value = &tern_verbs_settings.packet_size,
     .level = OPAL_INFO_LVL_5,
     .least = TERN_KIB,
     .most = TERN_MIB},
    {.name = "shared_receives",
     .default_text = "512",
     .help = "Most receive buffers that a rail gives to its busy peers, beyond the six that each "
             "connection has",
     .value = &tern_verbs_settings.shared_receives,
     .level = OPAL_INFO_LVL_5,
     .most = 16 * TERN_KIB},
    {.name = "read_depth",
     .default_text = "16",
     .help = "Most reads and atomics outstanding in each direction of a connection, as far as both "
             "devices allow (0: none)",
     .value = &tern_verbs_settings.read_depth,
     .level = OPAL_INFO_LVL_5,
     .most = UINT8_MAX},
    {.name = "notified_write",
     .default_text = "true",
     .help = "Whether a write may carry its own completion, in place of a packet after it",
     .value = &tern_verbs_settings.notified_write,
     .kind = TERN_PARAM_SWITCH,
     .level = OPAL_INFO_LVL_5},
    {.name = "atomics",
     .default_text = "true",
     .help = "Whether to use the device's atomics; without them the target's CPU carries them out",
     .value = &tern_verbs_settings.atomics,
     .kind = TERN_PARAM_SWITCH,
     .level = OPAL_INFO_LVL_5},
    {.name = "ack_timeout",
     .default_text = "18",
     .help = "A packet is sent again, six times, after 4.096 microseconds times two to this power",
     .value = &tern_verbs_settings.ack_timeout,
     .level = OPAL_INFO_LVL_4,
     .least = 1,
     .most = 31},
    {.name = "timeout",
     .default_text = "15",
     .help = "Seconds that a peer's host may leave a connection request unanswered, or a port in "
             "use may be down, before the job ends. A peer that computes does not count",
     .value = &tern_verbs_settings.timeout,
     .level = OPAL_INFO_LVL_3,
     .least = 1,
     .most = 86400},
    {.name = "verbose",
     .default_text = "false",
     .help = "Whether to print each connection, as ibv_query_qp reports it",
     .value = &tern_verbs_settings.verbose,
     .kind = TERN_PARAM_SWITCH,
     .level = OPAL_INFO_LVL_2},
    {0},
};

void tern_verbs_settings_register(const mca_base_component_t *component)
{
    tern_params_register(component, params);
}

void tern_verbs_settings_read(const mca_base_component_t *component)
{
    tern_params_read(component, params);
    tern_verbs_settings_t *settings = &tern_verbs_settings;
    size_t count = (size_t)opal_argv_count(settings->gid);
    tern_subnet_t *subnets = tern_calloc(count + 1, sizeof *subnets);
    for (size_t i = 0; i < count; i++)
        if (!tern_subnet_parse(settings->gid[i], &subnets[i]))
            tern_fatal("bad-parameter", "btl", "tern_verbs", "gid", settings->gid[i],
                       "a GID, an IPv4 address or a subnet such as 192.0.2.0/24\n(not an index, "
                       "which differs from host to host)",
                       "");
    size_t version = settings->roce_version;
    settings->filter = (tern_gid_filter_t){.subnets = subnets,
                                           .subnet_count = count,
                                           .roce_version = version > 2 ? version - 2 : version};
}

void tern_verbs_settings_destruct(void)
{
    tern_verbs_settings_t *settings = &tern_verbs_settings;
    opal_argv_free(settings->if_include);
    opal_argv_free(settings->if_exclude);
    opal_argv_free(settings->gid);
    free((void *)settings->filter.subnets);
    *settings = (tern_verbs_settings_t){0};
}
