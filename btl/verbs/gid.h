/* Which of a port's addresses to use. Plain C: both ends run it on the same lists, and agree. */
#pragma once

#include <netinet/in.h>

#include "util/base.h"

typedef enum {
    TERN_GID_ROCE_1 = 1,
    TERN_GID_ROCE_2,
    TERN_GID_INFINIBAND,
    TERN_GID_IWARP, /* an IP address of the port's interface */
} tern_gid_kind_t;

/* This is the form in which it is published. An IPv4 address has the form ::ffff:a.b.c.d. */
typedef struct tern_gid {
    uint8_t address[16];
    uint16_t index; /* in the port's table; on iWARP, the TCP port that listens */
    uint8_t kind;
    uint8_t reserved;
} tern_gid_t;

enum {
    TERN_GID_CHOICES = 8,
    TERN_GID_MOST_LISTS = 8,
    TERN_GID_MOST_ROUTES = TERN_GID_MOST_LISTS * TERN_GID_MOST_LISTS,
};

/* The best come first. */
typedef struct tern_gid_list {
    uint32_t count;
    tern_gid_t gids[TERN_GID_CHOICES];
} tern_gid_list_t;

typedef struct tern_subnet {
    uint8_t address[16];
    unsigned bits;
} tern_subnet_t;

/* It reads "192.0.2.1", "192.0.2.0/24", "fe80::1" or "2001:db8::/32". */
bool tern_subnet_parse(const char *text, tern_subnet_t *subnet);

/* This is what the user has asked for. All zeros takes anything. */
typedef struct tern_gid_filter {
    const tern_subnet_t *subnets;
    size_t subnet_count;
    unsigned roce_version;
} tern_gid_filter_t;

/* Adds an entry of the table, if it passes the filter and is among the best. */
void tern_gid_list_offer(tern_gid_list_t *list, const tern_gid_t *gid,
                         const tern_gid_filter_t *filter);

/* These are the positions of two ports, and of an address in the list of each. */
typedef struct tern_gid_route {
    size_t own_port, peer_port;
    size_t own_gid, peer_gid;
    size_t affinity;
} tern_gid_route_t;

/* Lists each pair of ports whose addresses may talk, the best first, and returns their number. The
 * peer gets the same list if it passes the opposite for `leads`. */
size_t tern_gid_routes(const tern_gid_list_t *const *own, size_t own_count,
                       const tern_gid_list_t *const *peer, size_t peer_count, bool leads,
                       tern_gid_route_t routes[TERN_GID_MOST_ROUTES]);

/* Chooses the best of the usable routes, and no port twice. A set has a bit for each route. */
uint64_t tern_gid_match(const tern_gid_route_t *routes, size_t count, uint64_t usable, size_t most);

bool tern_gid_is_ipv4(const tern_gid_t *gid);
bool tern_gid_is_link_local(const tern_gid_t *gid);

typedef struct tern_gid_text {
    char text[INET6_ADDRSTRLEN];
} tern_gid_text_t;

tern_gid_text_t tern_gid_text(const tern_gid_t *gid);
const char *tern_gid_kind_name(const tern_gid_t *gid);
