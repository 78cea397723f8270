/* Converts, compares and pairs addresses. */
#include "btl/tcp/address.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BITS = 128, V4_BITS = 32, V4_OFFSET = 12 };

static const uint8_t v4_mapping[V4_OFFSET] = {[10] = 0xff, [11] = 0xff};

bool tern_tcp_address_is_v4(const tern_tcp_address_t *address)
{
    return memcmp(address->bytes, v4_mapping, V4_OFFSET) == 0;
}

bool tern_tcp_address_is_loopback(const tern_tcp_address_t *address)
{
    return tern_tcp_address_is_v4(address)
               ? address->bytes[V4_OFFSET] == IN_LOOPBACKNET
               : memcmp(address->bytes, &in6addr_loopback, sizeof address->bytes) == 0;
}

bool tern_tcp_address_equals(const tern_tcp_address_t *one, const tern_tcp_address_t *other)
{
    return memcmp(one->bytes, other->bytes, sizeof one->bytes) == 0;
}

bool tern_tcp_subnet_has(const tern_tcp_address_t *subnet, const tern_tcp_address_t *address)
{
    size_t bits = tern_min(subnet->prefix, BITS), whole = bits / 8;
    return tern_tcp_address_is_v4(subnet) == tern_tcp_address_is_v4(address) &&
           memcmp(subnet->bytes, address->bytes, whole) == 0 &&
           !(bits % 8 && (subnet->bytes[whole] ^ address->bytes[whole]) >> (8 - bits % 8));
}

tern_tcp_address_t tern_tcp_address_of(const struct sockaddr *address)
{
    tern_tcp_address_t result = {.prefix = BITS};
    if (address->sa_family == AF_INET) {
        const struct sockaddr_in *v4 = (const struct sockaddr_in *)address;
        memcpy(result.bytes, v4_mapping, V4_OFFSET);
        memcpy(result.bytes + V4_OFFSET, &v4->sin_addr, sizeof v4->sin_addr);
        result.port = ntohs(v4->sin_port);
    } else if (address->sa_family == AF_INET6) {
        const struct sockaddr_in6 *v6 = (const struct sockaddr_in6 *)address;
        memcpy(result.bytes, &v6->sin6_addr, sizeof result.bytes);
        result.port = ntohs(v6->sin6_port);
    }
    return result;
}

socklen_t tern_tcp_socket_address_of(const tern_tcp_address_t *address,
                                     tern_tcp_socket_address_t *result)
{
    if (tern_tcp_address_is_v4(address)) {
        result->v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(address->port)};
        memcpy(&result->v4.sin_addr, address->bytes + V4_OFFSET, sizeof result->v4.sin_addr);
        return sizeof result->v4;
    }
    result->v6 = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htons(address->port)};
    memcpy(&result->v6.sin6_addr, address->bytes, sizeof address->bytes);
    return sizeof result->v6;
}

bool tern_tcp_address_parse(const char *text, tern_tcp_address_t *subnet)
{
    char front[INET6_ADDRSTRLEN];
    size_t length = strcspn(text, "/");
    if (length >= sizeof front)
        return false;
    snprintf(front, sizeof front, "%.*s", (int)length, text);
    *subnet = (tern_tcp_address_t){.prefix = BITS};
    bool is_v4 = inet_pton(AF_INET, front, subnet->bytes + V4_OFFSET) == 1;
    if (is_v4)
        memcpy(subnet->bytes, v4_mapping, V4_OFFSET);
    else if (inet_pton(AF_INET6, front, subnet->bytes) != 1)
        return false;
    if (!text[length])
        return true;
    char *end;
    unsigned long bits = strtoul(text + length + 1, &end, 10), most = is_v4 ? V4_BITS : BITS;
    subnet->prefix = (uint8_t)(BITS - most + bits);
    return end > text + length + 1 && !*end && bits <= most;
}

tern_tcp_address_text_t tern_tcp_address_text(const tern_tcp_address_t *address)
{
    bool is_v4 = tern_tcp_address_is_v4(address);
    char bare[INET6_ADDRSTRLEN];
    inet_ntop(is_v4 ? AF_INET : AF_INET6, address->bytes + (is_v4 ? V4_OFFSET : 0), bare,
              sizeof bare);
    tern_tcp_address_text_t result;
    if (address->port)
        snprintf(result.text, sizeof result.text, is_v4 ? "%s:%u" : "[%s]:%u", bare, address->port);
    else
        snprintf(result.text, sizeof result.text, "%s", bare);
    return result;
}

static size_t insert(tern_tcp_route_t *routes, size_t count, tern_tcp_route_t route)
{
    size_t at = count;
    for (; at > 0 && tern_tcp_route_is_better(route, routes[at - 1]); at--)
        routes[at] = routes[at - 1];
    routes[at] = route;
    return count + 1;
}

/* Another node may well have an address that this one has too, such as docker0's. A connection to
 * it would never leave this node. */
static bool ends_here(const tern_tcp_address_t *address, const tern_tcp_address_t *local,
                      size_t local_count)
{
    for (size_t i = 0; i < local_count; i++)
        if (tern_tcp_address_equals(address, &local[i]))
            return true;
    return tern_tcp_address_is_loopback(address);
}

size_t tern_tcp_routes(const tern_tcp_modex_t *own, const tern_tcp_address_t *local,
                       size_t local_count, const tern_tcp_modex_t *peer,
                       tern_tcp_route_t routes[TERN_TCP_MAX_ROUTES])
{
    size_t count = 0;
    for (unsigned to = 0; to < peer->count; to++) {
        const tern_tcp_address_t *remote = &peer->addresses[to];
        if (own->network_namespace == peer->network_namespace) {
            count = insert(routes, count, (tern_tcp_route_t){TERN_TCP_ROUTED, to, to, 0});
            continue;
        }
        if (ends_here(remote, local, local_count))
            continue;
        size_t before = count;
        bool has_family = false;
        for (unsigned from = 0; from < own->count; from++) {
            const tern_tcp_address_t *source = &own->addresses[from];
            has_family |= tern_tcp_address_is_v4(source) == tern_tcp_address_is_v4(remote) &&
                          !tern_tcp_address_is_loopback(source);
            if (tern_tcp_subnet_has(source, remote))
                count = insert(routes, count,
                               (tern_tcp_route_t){from, to, from + to,
                                                  tern_min(source->speed, remote->speed)});
        }
        /* The speeds say nothing of a router's way, and the kernel lists real devices first. */
        if (count == before && has_family)
            count = insert(routes, count, (tern_tcp_route_t){TERN_TCP_ROUTED, to, to, 0});
    }
    return count;
}
