/* Registers the parameters of btl/tern_verbs, and checks their values. */
#include "btl/verbs/settings.h"

#include "btl/common/btl.h"
#include "util/memory.h"

tern_verbs_settings_t tern_verbs_settings;

tern_param_t tern_verbs_params[] = {
    {"use", "auto", 3, TERN_PARAM_WORD, &tern_verbs_settings.use,
     "always: in any job, and stop if no port is usable; hardware: only in a job on several nodes "
     "that has an active port; auto: always if the parameter btl names tern_verbs, otherwise "
     "hardware",
     .words = TERN_USE_WORDS},
    {"if_include", "", 1, TERN_PARAM_LIST, &tern_verbs_settings.if_include,
     .help = "The devices or ports to choose from, as in mlx5_0,mlx5_1:1. Each active port is a "
             "rail, up to the nearest eight (empty: all)"},
    {"if_exclude", "", 1, TERN_PARAM_LIST, &tern_verbs_settings.if_exclude,
     .help = "The devices or ports not to use"},
    {"gid", "", 1, TERN_PARAM_LIST, &tern_verbs_settings.gid,
     .help = "The addresses to choose from: GIDs, IPv4 addresses or subnets, as in 192.0.2.0/24 "
             "(empty: the best that the peer can reach)"},
    {"roce_version", "auto", 2, TERN_PARAM_WORD, &tern_verbs_settings.roce_version,
     "The version of RoCE, 1 or 2 (auto: 2 where both ends have it)",
     .words = (const char *const[]){"auto", "1", "2", "v1", "v2", NULL}},
    {"service_level", "0", 2, TERN_PARAM_SIZE, &tern_verbs_settings.service_level,
     "The service level; on Ethernet, the priority that flow control (PFC) acts on", .most = 15},
    {"traffic_class", "0", 2, TERN_PARAM_SIZE, &tern_verbs_settings.traffic_class,
     "The whole ToS byte of each packet: four times the DSCP, plus the bits for ECN",
     .most = UINT8_MAX},
    {"pkey", "auto", 2, TERN_PARAM_SIZE, &tern_verbs_settings.pkey,
     "The job's InfiniBand partition, as in 0x8001 (auto: of those in which the port is a full "
     "member, the default one or else the lowest)",
     .least = 1, .most = UINT16_MAX},
    {"pkey_index", "auto", 4, TERN_PARAM_SIZE, &tern_verbs_settings.pkey_index,
     "The position of that partition in the ports' tables (auto: wherever it is)",
     .most = UINT16_MAX},
    {"max_connections", "auto", 4, TERN_PARAM_SIZE, &tern_verbs_settings.max_connections,
     "Most reliable connections of a rank to others; datagrams reach the rest (auto: its share of "
     "the device's queue pairs, up to 192)",
     .most = 64 * TERN_KIB},
    {"packet_size", "8k", 5, TERN_PARAM_SIZE, &tern_verbs_settings.packet_size,
     "Most bytes of payload in a packet; the same on all ranks", .least = TERN_KIB,
     .most = TERN_MIB},
    {"shared_receives", "512", 5, TERN_PARAM_SIZE, &tern_verbs_settings.shared_receives,
     "Most receive buffers that a rail gives to its busy peers, beyond the six that each "
     "connection has",
     .most = 16 * TERN_KIB},
    {"read_depth", "16", 5, TERN_PARAM_SIZE, &tern_verbs_settings.read_depth,
     "Most reads and atomics outstanding in each direction of a connection, as far as both devices "
     "allow (0: none)",
     .most = UINT8_MAX},
    {"notified_write", "true", 5, TERN_PARAM_SWITCH, &tern_verbs_settings.notified_write,
     .help = "Whether a write may carry its own completion, in place of a packet after it"},
    {"atomics", "true", 5, TERN_PARAM_SWITCH, &tern_verbs_settings.atomics,
     .help = "Whether to use the device's atomics; without them the target's CPU carries them out"},
    {"ack_timeout", "auto", 4, TERN_PARAM_SIZE, &tern_verbs_settings.ack_timeout,
     "A packet is sent again, six times, after 4.096 microseconds times two to this power "
     "(auto: the least with which the tries outlast btl_tern_verbs_timeout)",
     .least = 1, .most = 31},
    {"timeout", "15", 3, TERN_PARAM_SIZE, &tern_verbs_settings.timeout,
     "Seconds that a peer may leave probes or datagrams unanswered, or a port in use may "
     "be down, before verbs gives up. A peer that computes does not count",
     .least = 1, .most = 86400},
    {"verbose", "false", 2, TERN_PARAM_SWITCH, &tern_verbs_settings.verbose,
     .help = "Whether to print each connection, as ibv_query_qp reports it"},
    {0},
};

void tern_verbs_settings_read(const mca_base_component_t *component)
{
    tern_params_read(component, tern_verbs_params);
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
