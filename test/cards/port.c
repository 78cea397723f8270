/* The one port of each card: its state, its addresses and its partitions, and their changes.
 *
 * Card c of node n is host 8n + c + 1, on RoCE in the subnet 127.(10 + plane).0.0/16, or in
 * 127.10.0.0/16 if the fabric is flat. On InfiniBand each plane hands out the same LIDs. */
#include <net/if.h>

#include "test/cards/card.h"

#undef ibv_query_port

enum { FIRST_SUBNET = 10, RENUMBERING = NODE_LIMIT * CARD_LIMIT };

void port_plug(context_t *context)
{
    uint16_t planes[CARD_LIMIT];
    list_read(settings.planes, planes, CARD_LIMIT);
    size_t first = own_node * CARD_LIMIT, card = context->card, on_plane = 0;
    for (size_t i = 0; i < card; i++)
        on_plane += planes[i] == planes[card];
    port_t *port = context->port = &fabric->ports[first + card];
    if (!port->is_present) {
        port->is_infiniband = profile.is_infiniband;
        port->plane = planes[card];
        port->subnet = FIRST_SUBNET + (settings.flat ? 0 : planes[card]);
        port->host = first + card + 1;
        port->lid = profile.is_infiniband ? first + on_plane + 1 : 0;
        port->is_present = true;
    }
    if (port->plane != planes[card] || port->is_infiniband != profile.is_infiniband)
        give_up("the ranks of one node disagree about card %zu", card);
}

/* As in the kernel's tables, link-local entries come first, and version 1 before version 2. */
bool gid_at(const port_t *port, size_t index, struct ibv_gid_entry *entry)
{
    size_t versions = profile.has_roce_1 ? 2 : 1;
    if (index >= (port->is_infiniband ? 1 : 2 * versions))
        return false;
    *entry = (struct ibv_gid_entry){.gid.raw = {0xfe, 0x80, [8] = 2},
                                    .gid_index = index,
                                    .port_num = 1,
                                    .gid_type = IBV_GID_TYPE_IB};
    if (index >= versions)
        entry->gid = (union ibv_gid){.raw = {[10] = 0xff, 0xff, 127, port->subnet}};
    entry->gid.raw[14] = port->host >> 8;
    entry->gid.raw[15] = port->host & 0xff;
    if (!port->is_infiniband)
        entry->gid_type =
            index % versions == versions - 1 ? IBV_GID_TYPE_ROCE_V2 : IBV_GID_TYPE_ROCE_V1;
    return true;
}

int ibv_query_port(struct ibv_context *context, uint8_t port_num,
                   struct _compat_ibv_port_attr *port_attr)
{
    enum { LINK_UP = 5, DISABLED = 3, FOUR_LANES = 2, EDR = 32 };
    if (port_num != 1)
        return EINVAL;
    HOLD_FABRIC();
    const port_t *port = ((context_t *)context)->port;
    struct ibv_port_attr state = {.state = port->is_down ? IBV_PORT_DOWN : IBV_PORT_ACTIVE,
                                  .max_mtu = IBV_MTU_4096,
                                  .active_mtu = __builtin_ctzl(profile.mtu / 128),
                                  .gid_tbl_len = profile.gid_table_size,
                                  .max_msg_sz = profile.max_msg_sz,
                                  .pkey_tbl_len = profile.pkey_table_size,
                                  .lid = port->lid,
                                  .sm_lid = port->is_infiniband,
                                  .active_width = FOUR_LANES,
                                  .active_speed = EDR,
                                  .phys_state = port->is_down ? DISABLED : LINK_UP,
                                  .link_layer = port->is_infiniband ? IBV_LINK_LAYER_INFINIBAND
                                                                    : IBV_LINK_LAYER_ETHERNET,
                                  .flags = port->is_infiniband ? 0 : IBV_QPF_GRH_REQUIRED};
    /* This entry point has the structure of old releases, which ends there. */
    memcpy(port_attr, &state, offsetof(struct ibv_port_attr, port_cap_flags2));
    return 0;
}

int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port_num, uint32_t gid_index,
                      struct ibv_gid_entry *entry, uint32_t flags, size_t entry_size)
{
    if (port_num != 1 || flags || entry_size < sizeof *entry ||
        gid_index >= (uint32_t)profile.gid_table_size)
        return EINVAL;
    HOLD_FABRIC();
    if (!gid_at(((context_t *)context)->port, gid_index, entry))
        return ENODATA;
    entry->ndev_ifindex = profile.is_infiniband ? 0 : if_nametoindex("lo");
    return 0;
}

int ibv_query_gid(struct ibv_context *context, uint8_t port_num, int index, union ibv_gid *gid)
{
    struct ibv_gid_entry entry = {0};
    int error = ibv_query_gid_ex(context, port_num, index, &entry, 0);
    *gid = entry.gid;
    return error && error != ENODATA ? -1 : 0;
}

int ibv_query_pkey(struct ibv_context *context, uint8_t port_num, int index, __be16 *pkey)
{
    if (port_num != 1 || index < 0 || index >= profile.pkey_table_size) {
        errno = ENOENT;
        return -1;
    }
    HOLD_FABRIC();
    *pkey = index < PKEY_LIMIT ? htobe16(((context_t *)context)->user->pkeys[index]) : 0;
    return 0;
}

/* The bit of membership counts, as it does in the library. */
int ibv_get_pkey_index(struct ibv_context *context, uint8_t port_num, __be16 pkey)
{
    __be16 found;
    for (int index = 0; !ibv_query_pkey(context, port_num, index, &found); index++)
        if (found == pkey)
            return index;
    return -1;
}

static enum ibv_event_type apply_change(port_t *port, const char *what)
{
    if (!strcmp(what, "gid")) {
        port->host += RENUMBERING;
        return IBV_EVENT_GID_CHANGE;
    }
    if (!strcmp(what, "lid") && port->is_infiniband) {
        port->lid += RENUMBERING;
        return IBV_EVENT_LID_CHANGE;
    }
    if (!strcmp(what, "pkey"))
        return IBV_EVENT_PKEY_CHANGE;
    if (strcmp(what, "down") != 0 && strcmp(what, "up") != 0)
        give_up("this port has no change \"%s\"", what);
    port->is_down = !strcmp(what, "down");
    return port->is_down ? IBV_EVENT_PORT_ERR : IBV_EVENT_PORT_ACTIVE;
}

void port_change(const char *what, size_t card)
{
    if (card >= settings.cards)
        give_up("there is no card %zu to change", card);
    port_t *port = &fabric->ports[own_node * CARD_LIMIT + card];
    struct ibv_async_event event = {.element.port_num = 1, .event_type = apply_change(port, what)};
    for (ref_t ref = port->first_user; ref; ref = ((user_t *)at(ref))->next) {
        user_t *user = at(ref);
        if (event.event_type == IBV_EVENT_PKEY_CHANGE)
            list_read(settings.later_pkeys, user->pkeys, PKEY_LIMIT);
        mailbox_put(&user->events, event);
    }
    tally.changes++;
}

/* A test program finds this with dlsym, to choose the moment itself. */
EXPORT void card_change(const char *what, int card)
{
    HOLD_FABRIC();
    port_change(what, card);
}
