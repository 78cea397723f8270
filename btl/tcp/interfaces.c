/* Chooses this process's addresses by the settings of Open MPI's own tcp, and listens on them. */
#include <errno.h>
#include <ifaddrs.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

#include "btl/tcp/tcp.h"
#include "common/params.h"
#include "host/stock_params.h"
#include "util/info.h"

/* These are in Mbit/s. Virtual devices that state a speed all state the first. */
enum { ASSUMED_SPEED = 10000, WIRELESS_SPEED = 100, NO_CARRIER_SPEED = 1 };

enum { FIRST_FREE_PORT = 1024, PORTS = 1 << 16, DEFER_SECONDS = 5, LONGEST_BACKLOG = 1 << 16 };

typedef struct choice {
    struct ifaddrs *all;
    char **include, **exclude;
    int disabled_family;
    const char *links[TERN_TCP_MAX_ADDRESSES];
    int error; /* of the last address on which it could not listen */
    tern_tcp_address_t failed;
    char full_range[64]; /* the ports of which none was free, or empty */
} choice_t;

static bool is_ip(const struct ifaddrs *each)
{
    return each->ifa_addr &&
           (each->ifa_addr->sa_family == AF_INET || each->ifa_addr->sa_family == AF_INET6);
}

static tern_tcp_address_t address_of(const struct ifaddrs *each)
{
    tern_tcp_address_t address = tern_tcp_address_of(each->ifa_addr);
    tern_tcp_address_t mask = each->ifa_netmask ? tern_tcp_address_of(each->ifa_netmask) : address;
    for (size_t i = tern_tcp_address_is_v4(&address) ? 12 : 0; each->ifa_netmask && i < 16; i++)
        address.prefix -= __builtin_popcount((uint8_t)~mask.bytes[i]);
    return address;
}

static bool is_in_subnet(const char *entry, const struct ifaddrs *each)
{
    tern_tcp_address_t subnet, address = address_of(each);
    return tern_tcp_address_parse(entry, &subnet) && tern_tcp_subnet_has(&subnet, &address);
}

static bool is_included(const choice_t *choice, const struct ifaddrs *each)
{
    /* An alias such as eth0:1 belongs to its interface. */
    size_t length = strcspn(each->ifa_name, ":");
    for (char **entry = choice->include; entry && *entry; entry++)
        if (strcasecmp(*entry, each->ifa_name) == 0 || is_in_subnet(*entry, each) ||
            (strlen(*entry) == length && strncasecmp(*entry, each->ifa_name, length) == 0))
            return true;
    return !choice->include;
}

/* As in Open MPI, a name excludes all that begin with it, and a subnet the whole interface. */
static bool is_excluded(const choice_t *choice, const char *name)
{
    for (char **entry = choice->exclude; entry && *entry; entry++) {
        if (strncasecmp(*entry, name, strlen(*entry)) == 0)
            return true;
        for (const struct ifaddrs *each = choice->all; each; each = each->ifa_next)
            if (is_ip(each) && strcmp(each->ifa_name, name) == 0 && is_in_subnet(*entry, each))
                return true;
    }
    return false;
}

static const char *malformed_entry(char **list)
{
    tern_tcp_address_t subnet;
    for (; list && *list; list++) {
        bool is_address = strchr(*list, '/') || strspn(*list, "0123456789.") == strlen(*list);
        if (is_address && !tern_tcp_address_parse(*list, &subnet))
            return *list;
    }
    return NULL;
}

/* Returns why the address is not used, or null. */
static const char *objection(const choice_t *choice, const struct ifaddrs *each)
{
    const tern_tcp_modex_t *modex = &tern_tcp.modex;
    tern_tcp_address_t address = address_of(each);
    bool is_v4 = tern_tcp_address_is_v4(&address);
    if (!(each->ifa_flags & IFF_UP))
        return "down";
    if (!is_included(choice, each))
        return "not in btl_tcp_if_include";
    if (is_excluded(choice, each->ifa_name))
        return "in btl_tcp_if_exclude";
    if (choice->disabled_family == (is_v4 ? 4 : 6))
        return "btl_tcp_disable_family";
    if (!is_v4 && IN6_IS_ADDR_LINKLOCAL(&((struct sockaddr_in6 *)each->ifa_addr)->sin6_addr))
        return "link-local";
    for (size_t i = 0; tern_tcp_address_is_loopback(&address) && i < modex->count; i++)
        if (tern_tcp_address_is_loopback(&modex->addresses[i]))
            return "a second loopback";
    return modex->count == TERN_TCP_MAX_ADDRESSES ? "too many addresses" : NULL;
}

static uint32_t speed_of(const struct ifaddrs *each, int socket)
{
    char wireless[64];
    snprintf(wireless, sizeof wireless, "/sys/class/net/%s/wireless", each->ifa_name);
    if (!(each->ifa_flags & IFF_RUNNING))
        return NO_CARRIER_SPEED;
    if (access(wireless, F_OK) == 0)
        return WIRELESS_SPEED;
    struct ethtool_cmd command = {.cmd = ETHTOOL_GSET};
    struct ifreq request = {.ifr_data = (void *)&command};
    snprintf(request.ifr_name, sizeof request.ifr_name, "%s", each->ifa_name);
    uint32_t speed =
        ioctl(socket, SIOCETHTOOL, &request) ? 0 : command.speed | (uint32_t)command.speed_hi << 16;
    return speed && speed != (uint32_t)SPEED_UNKNOWN ? speed : ASSUMED_SPEED;
}

int tern_tcp_socket(const tern_tcp_address_t *address)
{
    int result = socket(tern_tcp_address_is_v4(address) ? AF_INET : AF_INET6,
                        SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    /* Any value here ends the kernel's own tuning. */
    if (result >= 0 && tern_tcp.send_buffer > 0)
        setsockopt(result, SOL_SOCKET, SO_SNDBUF, &tern_tcp.send_buffer, sizeof(int));
    if (result >= 0 && tern_tcp.receive_buffer > 0)
        setsockopt(result, SOL_SOCKET, SO_RCVBUF, &tern_tcp.receive_buffer, sizeof(int));
    return result;
}

/* Returns the socket, or -1. The kernel chooses the port if that is zero. */
static int listen_at(tern_tcp_address_t *address)
{
    int socket = tern_tcp_socket(address);
    if (socket < 0)
        return -1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    setsockopt(socket, IPPROTO_TCP, TCP_DEFER_ACCEPT, &(int){DEFER_SECONDS}, sizeof(int));
    tern_tcp_socket_address_t bound;
    socklen_t size = tern_tcp_socket_address_of(address, &bound);
    if (!bind(socket, &bound.any, size) && !listen(socket, LONGEST_BACKLOG) &&
        !getsockname(socket, &bound.any, &size)) {
        address->port = tern_tcp_address_of(&bound.any).port;
        return socket;
    }
    int error = errno;
    close(socket);
    errno = error;
    return -1;
}

/* A site that has opened a range for IPv4 and said nothing of IPv6 most likely means both. */
static int port_setting(const char *v4_name, const char *v6_name, bool is_v4)
{
    int for_v4 = tern_host_stock_number("tcp", v4_name, 0);
    return is_v4 ? for_v4 : tern_host_stock_number("tcp", v6_name, for_v4);
}

static int listen_in_range(choice_t *choice, tern_tcp_address_t *address)
{
    bool is_v4 = tern_tcp_address_is_v4(address);
    int first = port_setting("port_min_v4", "port_min_v6", is_v4);
    int count = port_setting("port_range_v4", "port_range_v6", is_v4);
    if (!first && !count)
        return listen_at(address);
    first = first ? first : FIRST_FREE_PORT;
    for (int i = 0; first > 0 && first + i < PORTS && (!count || i < count); i++) {
        address->port = (uint16_t)(first + i);
        int socket = listen_at(address);
        if (socket >= 0 || (errno != EADDRINUSE && errno != EACCES))
            return socket;
    }
    snprintf(choice->full_range, sizeof choice->full_range, "from %d to %ld", first,
             count ? (long)first + count - 1 : PORTS - 1);
    errno = EADDRINUSE;
    return -1;
}

static const char *add_address(choice_t *choice, const struct ifaddrs *each)
{
    tern_tcp_modex_t *modex = &tern_tcp.modex;
    tern_tcp_address_t address = address_of(each);
    int socket = listen_in_range(choice, &address);
    if (socket < 0) {
        choice->error = errno;
        choice->failed = address_of(each);
        return strerror(errno);
    }
    address.speed = speed_of(each, socket);
    choice->links[modex->count] = each->ifa_name;
    size_t length = strcspn(each->ifa_name, ":");
    while (strcspn(choice->links[address.link], ":") != length ||
           strncmp(choice->links[address.link], each->ifa_name, length) != 0)
        address.link++;
    tern_tcp.listeners[modex->count] = (tern_tcp_watched_t){socket, tern_tcp_on_listener};
    modex->addresses[modex->count++] = address;
    return NULL;
}

static void describe(tern_info_t *list, const struct ifaddrs *each, const char *cause)
{
    tern_tcp_address_t address = address_of(each);
    char text[sizeof(tern_tcp_address_text_t) + 8];
    snprintf(text, sizeof text, "%s/%d", tern_tcp_address_text(&address).text,
             address.prefix - (tern_tcp_address_is_v4(&address) ? 96 : 0));
    tern_info_t *entry = tern_info_record(list, NULL);
    tern_info_text(entry, "name", each->ifa_name);
    tern_info_text(entry, "address", text);
    tern_info_flag(entry, "chosen", !cause);
    char speed[32] = "";
    if (!cause)
        snprintf(speed, sizeof speed, "%u Mbit/s",
                 tern_tcp.modex.addresses[tern_tcp.modex.count - 1].speed);
    tern_info_text(entry, "speed", speed);
    tern_info_text(entry, "cause", cause);
}

/* The C library lists all IPv4 addresses first, each family in the order of its interfaces. */
static void choose(choice_t *choice, tern_info_t *list)
{
    for (const struct ifaddrs *each = choice->all; each; each = each->ifa_next) {
        if (!is_ip(each))
            continue;
        tern_tcp.local =
            tern_realloc(tern_tcp.local, (tern_tcp.local_count + 1) * sizeof *tern_tcp.local);
        tern_tcp.local[tern_tcp.local_count++] = address_of(each);
        const char *cause = objection(choice, each);
        if (!cause)
            cause = add_address(choice, each);
        if (list)
            describe(list, each, cause);
    }
}

static tern_availability_t open_chosen(choice_t *choice, tern_info_t *list)
{
    const char *entry = malformed_entry(choice->include ? choice->include : choice->exclude);
    const char *setting = choice->include ? "btl_tcp_if_include" : "btl_tcp_if_exclude";
    if (choice->include && choice->exclude)
        return tern_availability(TERN_FAULTY, "Take one of them out.",
                                 "btl_tcp_if_include and btl_tcp_if_exclude are both set");
    if (entry)
        return tern_availability(
            TERN_FAULTY, "Give it names such as eth0, or subnets such as 192.168.0.0/16.",
            "%s has \"%.100s\", which is neither a name nor a subnet", setting, entry);
    if (getifaddrs(&choice->all))
        return tern_availability(TERN_FAULTY, "", "its interfaces cannot be listed (%s)",
                                 strerror(errno));
    choose(choice, list);
    freeifaddrs(choice->all);
    /* A rank that went on with the addresses that had a port left would only fail later. */
    if (choice->full_range[0])
        return tern_availability(
            TERN_FAULTY,
            "btl_tcp_port_min_v4 and btl_tcp_port_range_v4 must leave a port below 65536 "
            "for each rank of a node.",
            "no port %s is free", choice->full_range);
    if (choice->error && !tern_tcp.modex.count)
        return tern_availability(TERN_FAULTY,
                                 "Check the limit on open files (ulimit -n), or choose another "
                                 "interface with btl_tcp_if_include.",
                                 "it cannot listen on %s (%s)",
                                 tern_tcp_address_text(&choice->failed).text,
                                 strerror(choice->error));
    if (tern_tcp.modex.count)
        return (tern_availability_t){.state = TERN_AVAILABLE};
    char *text = opal_argv_join(choice->include ? choice->include : choice->exclude, ',');
    tern_availability_t none =
        tern_availability(TERN_FAULTY, "tern-info lists the interfaces, and why each is not used.",
                          "no interface is up and left by %s \"%.200s\"", setting, text);
    free(text);
    return none;
}

static char **list_setting(const char *name)
{
    char *text = tern_host_stock_text("tcp", name);
    char **list = text ? tern_list_split(text) : NULL;
    free(text);
    return list;
}

tern_availability_t tern_tcp_interfaces_open(tern_info_t *info)
{
    tern_tcp.send_buffer = tern_host_stock_number("tcp", "sndbuf", 0);
    tern_tcp.receive_buffer = tern_host_stock_number("tcp", "rcvbuf", 0);
    choice_t choice = {.include = list_setting("if_include"),
                       .exclude = list_setting("if_exclude"),
                       .disabled_family = tern_host_stock_number("tcp", "disable_family", 0)};
    tern_availability_t availability =
        open_chosen(&choice, info ? tern_info_list(info, "interfaces") : NULL);
    opal_argv_free(choice.include);
    opal_argv_free(choice.exclude);
    return availability;
}

void tern_tcp_interfaces_close(void)
{
    for (size_t i = 0; i < tern_tcp.modex.count; i++)
        if (tern_tcp.listeners[i].socket >= 0)
            close(tern_tcp.listeners[i].socket);
    free(tern_tcp.local);
}
