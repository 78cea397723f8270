/* Lists and describes this node's RDMA ports. */
#include "btl/verbs/ports.h"

#include <errno.h>
#include <ifaddrs.h>
#include <limits.h>
#include <rdma/rdma_cma.h>
#include <strings.h>

#include "btl/verbs/pkey.h"
#include "common/topology.h"
#include "util/memory.h"

static bool is_listed(const tern_port_t *port, char **names)
{
    for (; names && *names; names++)
        if (!strcasecmp(*names, port->name) || !strcasecmp(*names, port->device->name))
            return true;
    return false;
}

static tern_gid_entry_t *add_entry(tern_port_t *port)
{
    size_t size = ++port->table_size * sizeof *port->table;
    port->table = tern_allocated(realloc(port->table, size), size);
    return memset(&port->table[port->table_size - 1], 0, sizeof *port->table);
}

static bool read_gid(const tern_port_t *port, struct ibv_context *context, int index,
                     tern_gid_t *gid, unsigned *interface)
{
    static const uint8_t kinds[] = {[IBV_GID_TYPE_IB] = TERN_GID_INFINIBAND,
                                    [IBV_GID_TYPE_ROCE_V1] = TERN_GID_ROCE_1,
                                    [IBV_GID_TYPE_ROCE_V2] = TERN_GID_ROCE_2};
    struct ibv_gid_entry found;
    if (ibv_query_gid_ex(context, port->number, (uint32_t)index, &found, 0) ||
        found.gid_type >= TERN_COUNT_OF(kinds))
        return false;
    *gid = (tern_gid_t){.index = (uint16_t)index, .kind = kinds[found.gid_type]};
    memcpy(gid->address, found.gid.raw, sizeof gid->address);
    *interface = found.ndev_ifindex;
    return true;
}

/* An address handle has eight bits for the index. */
static int gid_count(const tern_port_t *port)
{
    return (int)tern_min(port->state.gid_tbl_len, UINT8_MAX + 1);
}

static bool is_same(const tern_gid_t *a, const tern_gid_t *b)
{
    return a->kind == b->kind && !memcmp(a->address, b->address, sizeof a->address);
}

uint8_t tern_port_index_of(const tern_port_t *port, struct ibv_context *context,
                           const tern_gid_t *gid)
{
    tern_gid_t found;
    unsigned interface;
    for (int tried = 0; tried < gid_count(port); tried++)
        if (read_gid(port, context, (gid->index + tried) % gid_count(port), &found, &interface) &&
            is_same(&found, gid))
            return (uint8_t)found.index;
    return (uint8_t)gid->index;
}

unsigned tern_port_interface_of(const tern_port_t *port, const tern_gid_t *gid)
{
    for (size_t i = 0; i < port->table_size; i++)
        if (is_same(&port->table[i].gid, gid))
            return if_nametoindex(port->table[i].interface);
    return 0;
}

static uint16_t read_pkey(const tern_port_t *port, struct ibv_context *context, size_t index)
{
    __be16 pkey;
    return ibv_query_pkey(context, port->number, (int)index, &pkey) ? 0 : ntohs(pkey);
}

/* Ethernet has only the default partition, whatever is set for a node's InfiniBand ports. */
static bool choose_pkey(tern_port_t *port, struct ibv_context *context,
                        const tern_verbs_settings_t *settings)
{
    if (port->state.link_layer == IBV_LINK_LAYER_ETHERNET) {
        port->pkey = TERN_PKEY_FULL_MEMBER | TERN_PKEY_PARTITION;
        return true;
    }
    uint16_t wanted = (uint16_t)tern_unless_auto(settings->pkey, 0);
    for (size_t index = 0; index < port->state.pkey_tbl_len; index++) {
        if (index != tern_unless_auto(settings->pkey_index, index))
            continue;
        uint16_t pkey = read_pkey(port, context, index);
        if (tern_pkey_merit(pkey, wanted) > tern_pkey_merit(port->pkey, wanted)) {
            port->pkey = pkey;
            port->pkey_index = (uint16_t)index;
        }
    }
    return port->pkey;
}

static void read_gid_table(tern_port_t *port, struct ibv_context *context)
{
    tern_gid_t gid;
    unsigned interface;
    for (int index = 0; index < gid_count(port); index++) {
        if (!read_gid(port, context, index, &gid, &interface))
            continue;
        tern_gid_entry_t *entry = add_entry(port);
        entry->gid = gid;
        if_indextoname(interface, entry->interface);
    }
}

struct sockaddr_storage tern_socket_address_of(const tern_gid_t *gid)
{
    struct sockaddr_in four = {.sin_family = AF_INET, .sin_port = htons(gid->index)};
    struct sockaddr_in6 six = {.sin6_family = AF_INET6, .sin6_port = htons(gid->index)};
    memcpy(&four.sin_addr, gid->address + sizeof gid->address - 4, 4);
    memcpy(&six.sin6_addr, gid->address, sizeof gid->address);
    struct sockaddr_storage address = {0};
    if (tern_gid_is_ipv4(gid))
        memcpy(&address, &four, sizeof four);
    else
        memcpy(&address, &six, sizeof six);
    return address;
}

static bool gid_of_interface(const struct ifaddrs *interface, tern_gid_t *gid)
{
    const struct sockaddr *address = interface->ifa_addr;
    *gid = (tern_gid_t){.address = {[10] = 0xff, 0xff}, .kind = TERN_GID_IWARP};
    if (!address || interface->ifa_flags & IFF_LOOPBACK)
        return false;
    if (address->sa_family == AF_INET)
        memcpy(gid->address + 12, &((const struct sockaddr_in *)address)->sin_addr, 4);
    else if (address->sa_family == AF_INET6)
        memcpy(gid->address, &((const struct sockaddr_in6 *)address)->sin6_addr, 16);
    else
        return false;
    /* A link-local IPv6 address means nothing without the peer's name for the link. */
    return tern_gid_is_ipv4(gid) || !tern_gid_is_link_local(gid);
}

static bool owns_address(const tern_port_t *port, const tern_gid_t *gid)
{
    struct rdma_cm_id *id;
    struct sockaddr_storage address = tern_socket_address_of(gid);
    if (rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP))
        return false;
    bool owns = !rdma_bind_addr(id, (struct sockaddr *)&address) && id->verbs &&
                id->port_num == port->number &&
                !strcmp(id->verbs->device->name, port->device->name);
    rdma_destroy_id(id);
    return owns;
}

/* An iWARP port's table holds only its Ethernet address. */
static void read_ip_addresses(tern_port_t *port)
{
    struct ifaddrs *interfaces;
    if (getifaddrs(&interfaces))
        return;
    tern_gid_t gid;
    for (const struct ifaddrs *interface = interfaces; interface; interface = interface->ifa_next) {
        if (!gid_of_interface(interface, &gid) || !owns_address(port, &gid))
            continue;
        tern_gid_entry_t *entry = add_entry(port);
        entry->gid = gid;
        snprintf(entry->interface, sizeof entry->interface, "%s", interface->ifa_name);
    }
    freeifaddrs(interfaces);
}

static const char *examine(tern_port_t *port, struct ibv_context *context,
                           const tern_verbs_settings_t *settings)
{
    port->is_iwarp = port->device->transport_type == IBV_TRANSPORT_IWARP;
    port->is_left_out = !port->is_iwarp && port->device->transport_type != IBV_TRANSPORT_IB;
    if (port->is_left_out)
        return "has no reliable connections";
    if ((port->error = ibv_query_port(context, port->number, &port->state)))
        return "cannot be queried";
    if (port->is_iwarp)
        read_ip_addresses(port);
    else
        read_gid_table(port, context);
    if (port->state.state != IBV_PORT_ACTIVE)
        return "is not active: check its cable, its interface and the subnet manager";
    port->is_candidate = true;
    if (!choose_pkey(port, context, settings))
        return "is in no partition that fits btl_tern_verbs_pkey and _pkey_index";
    for (size_t i = 0; i < port->table_size; i++)
        tern_gid_list_offer(&port->choices, &port->table[i].gid, &settings->filter);
    return port->choices.count ? NULL : "has no address that fits";
}

static tern_port_t *add_port(tern_ports_t *ports, struct ibv_device *device, uint8_t number)
{
    size_t size = ++ports->count * sizeof *ports->all;
    ports->all = tern_allocated(realloc(ports->all, size), size);
    tern_port_t *port = &ports->all[ports->count - 1];
    *port = (tern_port_t){.device = device,
                          .number = number,
                          .distance = tern_topology_distance_of_device(device->name)};
    snprintf(port->name, sizeof port->name, "%s:%u", device->name, number);
    return port;
}

static int compare(const void *first, const void *second)
{
    const tern_port_t *a = first, *b = second;
    if (!a->unusable != !b->unusable)
        return a->unusable ? 1 : -1;
    if (!a->unusable && tern_port_bandwidth(a) != tern_port_bandwidth(b))
        return tern_port_bandwidth(a) > tern_port_bandwidth(b) ? -1 : 1;
    if (a->distance != b->distance)
        return a->distance < b->distance ? -1 : 1;
    return strverscmp(a->name, b->name);
}

/* The sum of the rank's digits is spread evenly also over every second or fourth rank, which are
 * those of one socket when ranks are placed by socket. */
static size_t turn_of(size_t local_rank, size_t count)
{
    size_t sum = 0;
    for (; count > 1 && local_rank; local_rank /= count)
        sum += local_rank % count;
    return sum % count;
}

/* A peer's first rail carries its packets, so equal ports take turns at being first. */
static void share_out(tern_ports_t *ports, size_t local_rank)
{
    tern_port_t *all = ports->all;
    for (size_t i = 0; i < ports->usable_count; i++)
        for (size_t k = 0; k < ports->usable_count; k++)
            all[i].position += strverscmp(all[k].name, all[i].name) < 0;
    for (size_t first = 0, end = 0; first < ports->usable_count; first = end) {
        while (end < ports->usable_count && all[end].distance == all[first].distance &&
               tern_port_bandwidth(&all[end]) == tern_port_bandwidth(&all[first]))
            end++;
        for (size_t turn = turn_of(local_rank, end - first); turn; turn--) {
            tern_port_t moved = all[first];
            memmove(&all[first], &all[first + 1], (end - first - 1) * sizeof *all);
            all[end - 1] = moved;
        }
    }
}

tern_ports_t tern_ports_query(const tern_verbs_settings_t *settings, size_t local_rank)
{
    char **include = settings->if_include, **exclude = settings->if_exclude;
    tern_ports_t ports = {.devices = ibv_get_device_list(NULL)};
    for (struct ibv_device **device = ports.devices; device && *device; device++) {
        struct ibv_context *context = ibv_open_device(*device);
        struct ibv_device_attr limits = {.phys_port_cnt = 1};
        int error = context ? ibv_query_device(context, &limits) : errno;
        for (unsigned number = 1; number <= limits.phys_port_cnt; number++) {
            tern_port_t *port = add_port(&ports, *device, (uint8_t)number);
            port->limits = limits;
            port->is_left_out = (include && !is_listed(port, include)) || is_listed(port, exclude);
            if (port->is_left_out)
                port->unusable = "is left out by if_include or if_exclude";
            else if ((port->error = error) || !context)
                port->unusable = "cannot be opened: check the rights on /dev/infiniband";
            else
                port->unusable = examine(port, context, settings);
            ports.usable_count += !port->unusable;
        }
        if (context)
            ibv_close_device(context);
    }
    if (ports.all) {
        qsort(ports.all, ports.count, sizeof *ports.all, compare);
        share_out(&ports, local_rank);
    }
    return ports;
}

void tern_ports_destruct(tern_ports_t *ports)
{
    for (size_t i = 0; i < ports->count; i++)
        free(ports->all[i].table);
    free(ports->all);
    if (ports->devices)
        ibv_free_device_list(ports->devices);
    *ports = (tern_ports_t){0};
}

char *tern_ports_describe(const tern_ports_t *ports)
{
    char *text;
    size_t size;
    FILE *stream = tern_allocated(open_memstream(&text, &size), BUFSIZ);
    if (!ports->count)
        fputs("  none: libibverbs finds no device. Is its driver loaded, and the package\n"
              "  ibverbs-providers (rdma-core) installed?\n",
              stream);
    for (const tern_port_t *port = ports->all; port && port < ports->all + ports->count; port++) {
        fprintf(stream, "  %s %s", port->name, port->unusable ? port->unusable : "is usable");
        fprintf(stream, port->error ? " (%s)\n" : "\n", strerror(port->error));
        for (size_t i = 0; i < port->table_size; i++) {
            const tern_gid_entry_t *entry = &port->table[i];
            fprintf(stream, "    index %-3zu %-26s %-10s %s\n",
                    port->is_iwarp ? i : entry->gid.index, tern_gid_text(&entry->gid).text,
                    tern_gid_kind_name(&entry->gid), entry->interface);
        }
    }
    fclose(stream);
    return text;
}

uint32_t tern_port_bandwidth(const tern_port_t *port)
{
    /* Each of the two fields has one bit set. */
    static const uint32_t lanes[] = {1, 4, 8, 12, 2, 1, 1, 1};
    static const uint32_t speeds[] = {2000, 4000, 8000, 10000, 14000, 25000, 50000, 100000};
    return lanes[tern_log2(port->state.active_width | 1)] *
           speeds[tern_log2(port->state.active_speed | 1)];
}
