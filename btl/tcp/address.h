/* Addresses, and the order in which a peer's are tried. It is plain C. */
#pragma once

#include <netinet/in.h>

#include "btl/tcp/wire.h"
#include "util/base.h"

typedef union tern_tcp_socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} tern_tcp_socket_address_t;

/* The result has the bytes and the port, and a subnet of its own. */
tern_tcp_address_t tern_tcp_address_of(const struct sockaddr *address);

/* Returns the size of the socket address. */
socklen_t tern_tcp_socket_address_of(const tern_tcp_address_t *address,
                                     tern_tcp_socket_address_t *result);

/* Reads an address of either family, with or without "/BITS". */
bool tern_tcp_address_parse(const char *text, tern_tcp_address_t *subnet);

typedef struct tern_tcp_address_text {
    char text[INET6_ADDRSTRLEN + 8];
} tern_tcp_address_text_t;

/* A port of zero is left out. */
tern_tcp_address_text_t tern_tcp_address_text(const tern_tcp_address_t *address);

bool tern_tcp_address_is_v4(const tern_tcp_address_t *address);
bool tern_tcp_address_is_loopback(const tern_tcp_address_t *address);
bool tern_tcp_address_equals(const tern_tcp_address_t *one, const tern_tcp_address_t *other);
bool tern_tcp_subnet_has(const tern_tcp_address_t *subnet, const tern_tcp_address_t *address);

enum {
    TERN_TCP_ROUTED = UINT8_MAX,
    TERN_TCP_MAX_ROUTES = TERN_TCP_MAX_ADDRESSES * TERN_TCP_MAX_ADDRESSES
};

/* The two sides of a route give it the same speed and order. */
typedef struct tern_tcp_route {
    uint8_t local; /* the own address in the same subnet, or TERN_TCP_ROUTED */
    uint8_t remote;
    uint16_t order;
    uint32_t speed; /* zero if it is routed */
} tern_tcp_route_t;

/* Tells whether a connection on one route is to be preferred to one on the other. */
static inline bool tern_tcp_route_is_better(tern_tcp_route_t one, tern_tcp_route_t other)
{
    return one.speed != other.speed ? one.speed > other.speed : one.order < other.order;
}

/* Lists the ways to a peer, the best first, and returns their number. `local` has all the addresses
 * of this node, used or not. */
size_t tern_tcp_routes(const tern_tcp_modex_t *own, const tern_tcp_address_t *local,
                       size_t local_count, const tern_tcp_modex_t *peer,
                       tern_tcp_route_t routes[TERN_TCP_MAX_ROUTES]);
