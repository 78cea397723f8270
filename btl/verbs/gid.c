/* Ranks a port's addresses, and pairs the ports of two nodes. */
#include "btl/verbs/gid.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>

enum { ADDRESS_BITS = 128, IPV4_OFFSET = 12, SUBNET_PREFIX_BYTES = 8 };

static const uint8_t ipv4_prefix[IPV4_OFFSET] = {[10] = 0xff, 0xff};

bool tern_gid_is_ipv4(const tern_gid_t *gid)
{
    return memcmp(gid->address, ipv4_prefix, sizeof ipv4_prefix) == 0;
}

bool tern_gid_is_link_local(const tern_gid_t *gid)
{
    const uint8_t *address = gid->address;
    return tern_gid_is_ipv4(gid) ? address[IPV4_OFFSET] == 169 && address[IPV4_OFFSET + 1] == 254
                                 : address[0] == 0xfe && (address[1] & 0xc0) == 0x80;
}

static unsigned common_bits(const uint8_t *a, const uint8_t *b)
{
    unsigned bits = 0;
    while (bits < ADDRESS_BITS && !((a[bits / 8] ^ b[bits / 8]) & 0x80 >> bits % 8))
        bits++;
    return bits;
}

bool tern_subnet_parse(const char *text, tern_subnet_t *subnet)
{
    char address[INET6_ADDRSTRLEN];
    size_t length = strcspn(text, "/");
    if (length >= sizeof address)
        return false;
    memcpy(address, text, length);
    address[length] = '\0';
    memcpy(subnet->address, ipv4_prefix, sizeof ipv4_prefix);
    bool is_ipv4 = inet_pton(AF_INET, address, subnet->address + IPV4_OFFSET) == 1;
    if (!is_ipv4 && inet_pton(AF_INET6, address, subnet->address) != 1)
        return false;
    subnet->bits = ADDRESS_BITS;
    if (!text[length])
        return true;
    const char *digits = text + length + 1;
    size_t digit_count = strspn(digits, "0123456789");
    if (!digit_count || digit_count > 3 || digits[digit_count])
        return false;
    subnet->bits = (is_ipv4 ? 8 * IPV4_OFFSET : 0) + (unsigned)strtoul(digits, NULL, 10);
    return subnet->bits <= ADDRESS_BITS;
}

static bool passes(const tern_gid_t *gid, const tern_gid_filter_t *filter)
{
    static const uint8_t hole[16];
    bool is_roce = gid->kind == TERN_GID_ROCE_1 || gid->kind == TERN_GID_ROCE_2;
    if (memcmp(gid->address, hole, sizeof hole) == 0 ||
        (is_roce && filter->roce_version && gid->kind != filter->roce_version))
        return false;
    for (size_t i = 0; i < filter->subnet_count; i++)
        if (common_bits(gid->address, filter->subnets[i].address) >= filter->subnets[i].bits)
            return true;
    return !filter->subnet_count;
}

/* Higher is better. Two addresses can talk only if theirs are equal. */
static unsigned class_of(const tern_gid_t *gid)
{
    static const unsigned kinds[] = {[TERN_GID_ROCE_1] = 1,
                                     [TERN_GID_IWARP] = 2,
                                     [TERN_GID_ROCE_2] = 3,
                                     [TERN_GID_INFINIBAND] = 4};
    unsigned kind = gid->kind < TERN_COUNT_OF(kinds) ? kinds[gid->kind] : 0;
    return kind << 2 | (unsigned)!tern_gid_is_link_local(gid) << 1 | tern_gid_is_ipv4(gid);
}

/* They are compared by value, so that the order of the table does not matter. On InfiniBand the
 * first entry is the port's own, and the others are aliases. */
static bool precedes(const tern_gid_t *a, const tern_gid_t *b)
{
    if (class_of(a) != class_of(b))
        return class_of(a) > class_of(b);
    int order = memcmp(a->address, b->address, sizeof a->address);
    return order && a->kind != TERN_GID_INFINIBAND ? order < 0 : a->index < b->index;
}

void tern_gid_list_offer(tern_gid_list_t *list, const tern_gid_t *gid,
                         const tern_gid_filter_t *filter)
{
    size_t place = 0;
    while (place < list->count && !precedes(gid, &list->gids[place]))
        place++;
    if (place == TERN_GID_CHOICES || !passes(gid, filter))
        return;
    list->count = tern_min(list->count + 1, TERN_GID_CHOICES);
    memmove(&list->gids[place + 1], &list->gids[place], (list->count - 1 - place) * sizeof *gid);
    list->gids[place] = *gid;
}

/* Returns zero if they cannot talk. Within a class, a longer common prefix suggests the same
 * subnet; it is counted in bytes, so that the hosts' own bits seldom decide. */
static unsigned affinity(const tern_gid_t *a, const tern_gid_t *b)
{
    unsigned bytes = common_bits(a->address, b->address) / 8;
    if (class_of(a) != class_of(b))
        return 0;
    if (a->kind == TERN_GID_INFINIBAND)
        return bytes >= SUBNET_PREFIX_BYTES ? class_of(a) << 8 | (bytes == sizeof a->address) : 0;
    return class_of(a) << 8 | (tern_gid_is_ipv4(a) ? bytes : tern_min(bytes, SUBNET_PREFIX_BYTES));
}

static void find_best_pair(const tern_gid_list_t *own, const tern_gid_list_t *peer,
                           tern_gid_route_t *route)
{
    for (size_t i = 0; i < own->count; i++) {
        for (size_t k = 0; k < peer->count; k++) {
            unsigned score = affinity(&own->gids[i], &peer->gids[k]);
            if (score > route->affinity) {
                route->affinity = score;
                route->own_gid = i;
                route->peer_gid = k;
            }
        }
    }
}

/* Each rank lists its ports as it prefers them. Among equals, ports of like positions pair. */
static int compare_routes(const void *first, const void *second)
{
    const tern_gid_route_t *a = first, *b = second;
    if (a->affinity != b->affinity)
        return a->affinity > b->affinity ? -1 : 1;
    int order = (int)(a->own_port + a->peer_port) - (int)(b->own_port + b->peer_port);
    return order ? order : (int)a->own_port - (int)b->own_port;
}

static size_t routes_of_leader(const tern_gid_list_t *const *own, size_t own_count,
                               const tern_gid_list_t *const *peer, size_t peer_count,
                               tern_gid_route_t *routes)
{
    size_t count = 0;
    for (size_t i = 0; i < own_count; i++) {
        for (size_t k = 0; k < peer_count; k++) {
            routes[count] = (tern_gid_route_t){.own_port = i, .peer_port = k};
            find_best_pair(own[i], peer[k], &routes[count]);
            count += routes[count].affinity != 0;
        }
    }
    qsort(routes, count, sizeof *routes, compare_routes);
    return count;
}

size_t tern_gid_routes(const tern_gid_list_t *const *own, size_t own_count,
                       const tern_gid_list_t *const *peer, size_t peer_count, bool leads,
                       tern_gid_route_t routes[TERN_GID_MOST_ROUTES])
{
    if (leads)
        return routes_of_leader(own, own_count, peer, peer_count, routes);
    // NOLINTNEXTLINE(readability-suspicious-call-argument): as the peer sees it
    size_t count = routes_of_leader(peer, peer_count, own, own_count, routes);
    for (size_t i = 0; i < count; i++)
        routes[i] = (tern_gid_route_t){.own_port = routes[i].peer_port,
                                       .peer_port = routes[i].own_port,
                                       .own_gid = routes[i].peer_gid,
                                       .peer_gid = routes[i].own_gid,
                                       .affinity = routes[i].affinity};
    return count;
}

uint64_t tern_gid_match(const tern_gid_route_t *routes, size_t count, uint64_t usable, size_t most)
{
    bool own_taken[TERN_GID_MOST_LISTS] = {0}, peer_taken[TERN_GID_MOST_LISTS] = {0};
    uint64_t chosen = 0;
    for (size_t i = 0; i < count && most; i++) {
        if (!(usable >> i & 1) || own_taken[routes[i].own_port] || peer_taken[routes[i].peer_port])
            continue;
        own_taken[routes[i].own_port] = peer_taken[routes[i].peer_port] = true;
        chosen |= (uint64_t)1 << i;
        most--;
    }
    return chosen;
}

tern_gid_text_t tern_gid_text(const tern_gid_t *gid)
{
    tern_gid_text_t result;
    bool is_ipv4 = tern_gid_is_ipv4(gid);
    inet_ntop(is_ipv4 ? AF_INET : AF_INET6, gid->address + (is_ipv4 ? IPV4_OFFSET : 0), result.text,
              sizeof result.text);
    return result;
}

const char *tern_gid_kind_name(const tern_gid_t *gid)
{
    static const char *const names[] = {"unknown", "RoCE v1", "RoCE v2", "InfiniBand", "iWARP"};
    return names[gid->kind < TERN_COUNT_OF(names) ? gid->kind : 0];
}
