/* Finds out why verbs cannot be used, and describes its ports for tern-info. */
#include "btl/verbs/verbs.h"
#include "util/info.h"

tern_availability_t tern_verbs_availability_of_ports(const tern_ports_t *ports)
{
    if (ports->usable_count)
        return (tern_availability_t){.state = TERN_AVAILABLE};
    for (size_t i = 0; i < ports->count; i++)
        if (!ports->all[i].is_left_out)
            return tern_availability(TERN_FAULTY,
                                     "Mend that, or leave it out with btl_tern_verbs_if_exclude.",
                                     "the port %s %s", ports->all[i].name, ports->all[i].unusable);
    if (!ports->count && tern_system_has("/sys/class/infiniband/*"))
        return tern_availability(
            TERN_FAULTY,
            "Install the package ibverbs-providers (rdma-core), load the module "
            "ib_uverbs, and give a container /dev/infiniband.",
            "the kernel has an RDMA device that libibverbs does not find");
    if (tern_verbs_settings.if_include)
        return tern_availability(TERN_FAULTY, "Name one that tern-info shows, or leave it unset.",
                                 "btl_tern_verbs_if_include leaves no port");
    if (ports->count)
        return tern_availability(TERN_ABSENT, "Check btl_tern_verbs_if_exclude.",
                                 "every port is excluded or has no reliable connections");
    return tern_availability(TERN_ABSENT, "If there is an RDMA card, load its driver.",
                             "there is no RDMA device");
}

static bool is_rail(const tern_port_t *port)
{
    for (size_t i = 0; i < tern_verbs_rail_count; i++)
        if (tern_verbs_rails[i].port == port)
            return true;
    return false;
}

/* The first choice is the one that a peer with the same kinds of address gets. */
static void list_gids(tern_info_t *list, const tern_port_t *port)
{
    for (size_t i = 0; i < port->table_size; i++) {
        const tern_gid_t *gid = &port->table[i].gid;
        tern_info_t *entry = tern_info_record(list, NULL);
        tern_info_add(entry, "index", TERN_INFO_NUMBER, port->is_iwarp ? i : gid->index);
        tern_info_text(entry, "address", tern_gid_text(gid).text);
        tern_info_text(entry, "type", tern_gid_kind_name(gid));
        tern_info_text(entry, "interface", port->table[i].interface);
        tern_info_flag(entry, "chosen",
                       port->choices.count && !memcmp(gid, port->choices.gids, sizeof *gid));
    }
}

void tern_verbs_list_ports(tern_info_t *info, const tern_ports_t *ports)
{
    tern_info_t *list = tern_info_list(info, "ports");
    for (size_t i = 0; i < ports->count; i++) {
        const tern_port_t *port = &ports->all[i];
        tern_info_t *entry = tern_info_record(list, NULL);
        tern_info_text(entry, "port", port->name);
        tern_info_flag(entry, "chosen", is_rail(port));
        tern_info_text(entry, "cause", port->unusable);
        tern_info_text(entry, "error", port->error ? strerror(port->error) : NULL);
        char pkey[8];
        snprintf(pkey, sizeof pkey, "%#06x", port->pkey);
        bool has_partition = port->pkey && port->state.link_layer != IBV_LINK_LAYER_ETHERNET;
        tern_info_text(entry, "pkey", has_partition ? pkey : NULL);
        list_gids(tern_info_list(entry, "gids"), port);
    }
}
