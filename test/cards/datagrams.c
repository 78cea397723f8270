/* Carries unreliable datagrams, and loses, doubles and reorders them. */
#include <netinet/ip.h>

#include "test/cards/card.h"

typedef struct datagram {
    const port_t *from;
    struct ibv_ah_attr route;
    uint32_t destination, qkey;
    uint16_t pkey;
    bool is_solicited;
    struct ibv_wc wc;
    struct {
        struct ibv_grh header;
        char payload[MTU_LIMIT];
    } bytes;
} datagram_t;

/* It waits for the next one to overtake it. */
static datagram_t held;
static int64_t held_until = NEVER;

/* What the card leaves undefined gets a pattern: all of it without a global route, and the first
 * half with IPv4. */
static void write_header(datagram_t *datagram)
{
    struct ibv_grh *header = &datagram->bytes.header;
    const struct ibv_global_route *route = &datagram->route.grh;
    memset(header, 0x55, sizeof *header);
    struct ibv_gid_entry source;
    if (!datagram->route.is_global || !gid_at(datagram->from, route->sgid_index, &source))
        return;
    datagram->wc.wc_flags |= IBV_WC_GRH;
    if (source.gid_type == IBV_GID_TYPE_ROCE_V2 && !source.gid.global.subnet_prefix) {
        struct iphdr ip = {.version = 4,
                           .ihl = sizeof ip / 4,
                           .tos = route->traffic_class,
                           .ttl = route->hop_limit,
                           .protocol = IPPROTO_UDP};
        memcpy(&ip.saddr, source.gid.raw + 12, sizeof ip.saddr);
        memcpy(&ip.daddr, route->dgid.raw + 12, sizeof ip.daddr);
        memcpy((char *)(header + 1) - sizeof ip, &ip, sizeof ip);
        return;
    }
    *header = (struct ibv_grh){
        .version_tclass_flow = htobe32(6U << 28 | route->traffic_class << 20 | route->flow_label),
        .hop_limit = route->hop_limit,
        .sgid = source.gid,
        .dgid = route->dgid};
}

static void deliver(datagram_t *datagram)
{
    endpoint_t *target = endpoint_at(route_follow(datagram->from, &datagram->route),
                                     datagram->destination, IBV_QPT_UD);
    if (!target || target->attr.qkey != datagram->qkey) {
        tally.unreachable++;
        return;
    }
    if (!partition_admits(target, datagram->pkey))
        return;
    if (!receive_is_posted(target)) {
        tally.unreceived++;
        return;
    }
    span_t data = span_at(&datagram->bytes, datagram->wc.byte_len);
    if (receive_fill(target, &data, datagram->wc, datagram->is_solicited))
        tally.bytes[(datagram->from - fabric->ports) % CARD_LIMIT] +=
            data.size - sizeof(struct ibv_grh);
}

static void release_held(void)
{
    if (held_until != NEVER)
        deliver(&held);
    held_until = NEVER;
}

void datagrams_tend(void)
{
    if (held_until <= microseconds())
        release_held();
    else if (held_until != NEVER)
        timer_wake_at(held_until);
}

/* A Q_Key with its highest bit set stands for the sender's own. */
static void compose(datagram_t *datagram, queue_pair_t *pair, request_t *request)
{
    const struct ibv_send_wr *wr = &request->wr;
    bool has_immediate = wr->opcode == IBV_WR_SEND_WITH_IMM;
    datagram->from = port_of(pair->shared);
    datagram->route = ((address_handle_t *)wr->wr.ud.ah)->route;
    datagram->destination = wr->wr.ud.remote_qpn;
    datagram->qkey = wr->wr.ud.remote_qkey >> 31 ? pair->shared->attr.qkey : wr->wr.ud.remote_qkey;
    datagram->pkey = pkey_of(pair->shared);
    datagram->is_solicited = wr->send_flags & IBV_SEND_SOLICITED;
    datagram->wc = (struct ibv_wc){.opcode = IBV_WC_RECV,
                                   .byte_len = sizeof(struct ibv_grh) + request->size,
                                   .imm_data = has_immediate ? wr->imm_data : 0,
                                   .src_qp = pair->verbs.qp_num,
                                   .wc_flags = has_immediate ? IBV_WC_WITH_IMM : 0,
                                   .slid = datagram->from->lid,
                                   .sl = datagram->route.sl};
    write_header(datagram);
    span_t data = request_span(pair, request);
    span_gather(&data, datagram->bytes.payload);
}

void datagram_send(queue_pair_t *pair, request_t *request)
{
    datagram_t datagram;
    compose(&datagram, pair, request);
    if (by_chance(settings.lost_percent)) {
        tally.lost++;
        return;
    }
    if (by_chance(settings.duplicated_percent)) {
        tally.duplicated++;
        deliver(&datagram);
    }
    if (held_until == NEVER && by_chance(settings.reordered_percent)) {
        tally.reordered++;
        held = datagram;
        timer_wake_at(held_until = microseconds() + LONGEST_HOLD);
        return;
    }
    deliver(&datagram);
    release_held();
}
