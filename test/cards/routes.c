/* Address handles, and who can reach whom. */
#include "test/cards/card.h"

enum { FULL_MEMBER = 0x8000 };

static port_t *port_of_host(unsigned host)
{
    return &fabric->ports[(host - 1) % (NODE_LIMIT * CARD_LIMIT)];
}

port_t *port_with_address(struct in_addr address)
{
    uint32_t bits = ntohl(address.s_addr);
    port_t *port = port_of_host(bits & 0xffff);
    bool has_it = port->is_present && !port->is_infiniband &&
                  bits == (127U << 24 | (uint32_t)port->subnet << 16 | port->host);
    return has_it ? port : NULL;
}

static bool is_ipv4(const union ibv_gid *gid)
{
    return gid->raw[10] == 0xff && !gid->global.subnet_prefix;
}

static port_t *port_with_gid(const union ibv_gid *gid)
{
    if (is_ipv4(gid)) {
        struct in_addr address;
        memcpy(&address, gid->raw + 12, sizeof address);
        return port_with_address(address);
    }
    port_t *port = port_of_host(gid->raw[14] << 8 | gid->raw[15]);
    struct ibv_gid_entry entry;
    bool has_it = port->is_present && gid_at(port, 0, &entry) &&
                  !memcmp(entry.gid.raw, gid->raw, sizeof gid->raw);
    return has_it ? port : NULL;
}

/* A LID that was learnt on another plane leads to whichever port has it on this one. */
static port_t *port_with_lid(uint16_t lid, unsigned plane)
{
    size_t first = (port_of_host(lid) - fabric->ports) / CARD_LIMIT * CARD_LIMIT;
    for (port_t *port = &fabric->ports[first]; port < &fabric->ports[first + CARD_LIMIT]; port++)
        if (port->is_infiniband && port->lid == lid && port->plane == plane)
            return port;
    return NULL;
}

bool ports_meet(const port_t *from, const port_t *to)
{
    return to && to->plane == from->plane && to->is_infiniband == from->is_infiniband &&
           !to->is_down && !from->is_down;
}

port_t *route_follow(const port_t *from, const struct ibv_ah_attr *route)
{
    port_t *to = from->is_infiniband ? port_with_lid(route->dlid, from->plane)
                                     : port_with_gid(&route->grh.dgid);
    if (!ports_meet(from, to))
        return NULL;
    return !route->is_global || port_with_gid(&route->grh.dgid) == to ? to : NULL;
}

/* Returns an error number. Only Ethernet has addresses to resolve. */
int route_resolve(const context_t *context, const struct ibv_ah_attr *route, size_t *failures)
{
    const port_t *port = context->port;
    struct ibv_gid_entry source = {0};
    RULE(route->port_num == 1, "a route leaves by port %u", route->port_num);
    RULE(route->sl < 16, "a route has the service level %u", route->sl);
    RULE(route->is_global || port->is_infiniband, "a route on RoCE is not global");
    RULE(!route->is_global || gid_at(port, route->grh.sgid_index, &source),
         "a route starts at an empty entry of the GID table");
    if (port->is_infiniband) {
        RULE(route->dlid, "a route on InfiniBand has no LID");
        return 0;
    }
    RULE(is_ipv4(&source.gid) == is_ipv4(&route->grh.dgid), "a route joins IPv4 and IPv6");
    if (!*failures && (settings.arp_across_planes || route_follow(port, route)))
        return 0;
    *failures -= *failures != 0;
    tally.arp_timeouts++;
    return ETIMEDOUT;
}

port_t *port_of(const endpoint_t *endpoint)
{
    return &fabric->ports[((user_t *)at(endpoint->user))->port];
}

/* Returns only one that is ready to receive. */
endpoint_t *endpoint_at(const port_t *port, uint32_t number, enum ibv_qp_type type)
{
    uint32_t index = number - FIRST_QP_NUMBER;
    if (!port || index >= QP_LIMIT || !port->queue_pairs[index])
        return NULL;
    endpoint_t *endpoint = at(port->queue_pairs[index]);
    enum ibv_qp_state state = endpoint->attr.qp_state;
    bool is_ready = endpoint->type == type && (state == IBV_QPS_RTR || state == IBV_QPS_RTS);
    return is_ready && is_alive(((user_t *)at(endpoint->user))->process) ? endpoint : NULL;
}

uint16_t pkey_of(const endpoint_t *endpoint)
{
    uint16_t index = endpoint->attr.pkey_index;
    return index < PKEY_LIMIT ? ((user_t *)at(endpoint->user))->pkeys[index] : 0;
}

/* Two limited members of a partition cannot talk to each other. */
bool partition_admits(const endpoint_t *target, uint16_t pkey)
{
    uint16_t own = pkey_of(target);
    bool admits =
        own & ~FULL_MEMBER && !((own ^ pkey) & ~FULL_MEMBER) && (own | pkey) & FULL_MEMBER;
    tally.pkey_mismatches += !admits;
    return admits;
}

static int admit_handle(struct ibv_pd *pd, const struct ibv_ah_attr *route)
{
    HOLD_FABRIC();
    context_t *context = CONTEXT_OF(pd);
    int error = route_resolve(context, route, &settings.arp_failures_ah);
    if (error)
        return error;
    if (!resource_take(context, AHS, profile.max_ah)) {
        tally.failed_ahs++;
        return ENOMEM;
    }
    ((domain_t *)pd)->children++;
    tally.ahs++;
    raise_peak(&tally.peak_ahs, context->user->used[AHS]);
    return 0;
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
    int error = admit_handle(pd, attr);
    if (error)
        return refuse(error);
    address_handle_t *handle = zeroed(sizeof *handle);
    *handle = (address_handle_t){.verbs = {.context = pd->context, .pd = pd}, .route = *attr};
    return &handle->verbs;
}

int ibv_destroy_ah(struct ibv_ah *ah)
{
    {
        HOLD_FABRIC();
        RULE(!((address_handle_t *)ah)->users,
             "an address handle is destroyed before its send has completed");
        resource_return(CONTEXT_OF(ah), AHS);
        ((domain_t *)ah->pd)->children--;
        ah->pd = NULL;
    }
    free(ah);
    return 0;
}
