/* Makes a peer: chooses its rails, and works out its limits from their attributes. */
#include "pml/core/peer.h"

#include "common/help.h"
#include "pml/core/settings.h"
#include "pml/core/wire.h"
#include "util/memory.h"

/* This has room for the longest header, and for enough payload that a convertor gets on. */
enum { LEAST_PACKET = sizeof(tern_get_header_t) + 64 };

/* A packet that costs fewer nanoseconds is not worth the clock and queue that sharing takes. */
enum { COALESCE_FROM_OVERHEAD = 500 };

/* Memcheck sees no byte that another process or a device writes, and calls it uninitialised. */
static bool runs_under_memcheck(void)
{
    const char *libraries = getenv("LD_PRELOAD");
    return libraries && strstr(libraries, "vgpreload_memcheck");
}

static void construct_rail(tern_rail_t *rail, const mca_bml_base_btl_t *route,
                           tern_lock_t *own_lock, bool wants_shard)
{
    mca_btl_base_module_t *btl = route->btl;
    if (tern_min(btl->btl_eager_limit, btl->btl_max_send_size) < sizeof(tern_rendezvous_header_t) ||
        btl->btl_max_send_size < LEAST_PACKET)
        tern_fatal("packets-too-small", tern_transport_name(btl), btl->btl_eager_limit,
                   btl->btl_max_send_size, sizeof(tern_rendezvous_header_t), (size_t)LEAST_PACKET);
    rail->btl = btl;
    rail->endpoint = route->btl_endpoint;
    rail->transport = tern_transport_of(btl);
    if (wants_shard && rail->transport->inject.new_shard)
        rail->endpoint = rail->transport->inject.new_shard(rail->endpoint);
    rail->lock =
        tern_rail_can_inject(rail) ? rail->transport->inject.lock_of(rail->endpoint) : own_lock;
    rail->can_get = route->btl_flags & MCA_BTL_FLAGS_GET && btl->btl_get_alignment <= 1;
    rail->can_put = route->btl_flags & MCA_BTL_FLAGS_PUT && btl->btl_put_alignment <= 1;
    if (runs_under_memcheck())
        rail->can_get = rail->can_put = false;
    tern_transports_use(btl);
}

static bool is_forced(void)
{
    return tern_settings.protocol != TERN_PROTOCOL_AUTO &&
           tern_settings.protocol != TERN_PROTOCOL_ALTERNATE;
}

static size_t tuned_above(const tern_peer_t *peer)
{
    if (!peer->wait_state || is_forced() || tern_settings.zero_copy_from != TERN_AUTO)
        return SIZE_MAX;
    bool has_own_limit =
        tern_settings.eager_limit != TERN_AUTO || tern_settings.medium_limit != TERN_AUTO;
    return has_own_limit ? tern_max(peer->tuning.eager_limit, peer->tuning.medium_limit)
                         : peer->deferred_above;
}

static void force_protocol(tern_peer_t *peer, tern_protocol_t protocol)
{
    tern_btl_attributes_t *tuning = &peer->tuning;
    tuning->medium_limit = protocol == TERN_PROTOCOL_MEDIUM ? TERN_MEDIUM_MOST : 0;
    tuning->zero_copy_from = protocol == TERN_PROTOCOL_COPY ? SIZE_MAX : 0;
    tuning->split_from = protocol == TERN_PROTOCOL_SPLIT ? 0 : SIZE_MAX;
    tuning->put_from = 0;
    peer->runt_size = protocol == TERN_PROTOCOL_RUNT
                          ? tern_unless_auto(tern_settings.runt_size, 2 * tuning->fragment_size)
                          : 0;
    for (size_t i = 0; i < peer->rail_count; i++) {
        peer->rails[i].can_get &= protocol != TERN_PROTOCOL_PUT;
        peer->rails[i].can_put &= protocol != TERN_PROTOCOL_GET && protocol != TERN_PROTOCOL_RUNT;
    }
}

static void tune(tern_peer_t *peer)
{
    tern_btl_attributes_t *tuning = &peer->tuning;
    const tern_rail_t *first = &peer->rails[0];
    *tuning = first->transport->attributes;
    tuning->eager_limit = tern_unless_auto(tern_settings.eager_limit, tuning->eager_limit);
    tuning->medium_limit = tern_unless_auto(tern_settings.medium_limit, tuning->medium_limit);
    tuning->fragment_size = tern_unless_auto(tern_settings.fragment_size, tuning->fragment_size);
    if (!tuning->medium_piece || tern_settings.fragment_size != TERN_AUTO)
        tuning->medium_piece = SIZE_MAX;
    tuning->zero_copy_from = tern_unless_auto(tern_settings.zero_copy_from, tuning->zero_copy_from);
    peer->runt_size = tern_unless_auto(tern_settings.runt_size, 0);
    peer->coalesce_limit =
        tern_unless_auto(tern_settings.coalesce_limit,
                         tuning->packet_overhead >= COALESCE_FROM_OVERHEAD ? TERN_KIB : 0);
    if (is_forced())
        force_protocol(peer, tern_settings.protocol);

    for (size_t i = 0; i < peer->rail_count; i++) {
        size_t room = peer->rails[i].btl->btl_max_send_size - sizeof(tern_rendezvous_header_t);
        tuning->eager_limit = tern_min(tuning->eager_limit, room);
        tuning->fragment_size = tern_min(tuning->fragment_size, room);
    }
    tuning->medium_piece = tern_min(tuning->medium_piece, tuning->fragment_size);
    /* Programs rely on the buffering of what ob1 would send eagerly on this transport. */
    peer->deferred_above = tern_min(first->btl->btl_eager_limit, tuning->eager_limit);
    if (first->transport->peer_state.wait_state_of)
        peer->wait_state = first->transport->peer_state.wait_state_of(first->endpoint);
    if (first->transport->peer_state.progress_state_of)
        peer->progress_state = first->transport->peer_state.progress_state_of(first->endpoint);
    peer->tuned_above = tuned_above(peer);
}

tern_peer_t *tern_peer_new(ompi_proc_t *proc, const mca_bml_base_btl_t *routes, size_t count,
                           bool wants_shard)
{
    tern_peer_t *peer = tern_calloc_lines(sizeof *peer);
    peer->proc = proc;
    /* The fastest come first. An equal share on a slower one would hold every message up. */
    for (size_t i = 0; i < count && peer->rail_count < TERN_MAX_RAILS; i++) {
        if (routes[i].btl->btl_bandwidth < routes[0].btl->btl_bandwidth)
            continue;
        tern_rail_t *rail = &peer->rails[peer->rail_count++];
        construct_rail(rail, &routes[i], &peer->own_lock, wants_shard);
        peer->has_stock_rail |= tern_transport_is_stock(rail->transport);
    }
    tune(peer);

    const tern_rail_t *first = &peer->rails[0];
    peer->lock = first->lock;
    peer->endpoint = first->endpoint;
    size_t most = tern_min(peer->tuning.eager_limit, peer->tuned_above);
    if (tern_rail_can_inject(first)) {
        peer->send = first->transport->inject.send;
        peer->inject_below = most + 1;
    } else if (peer->tuning.short_limit >= sizeof(tern_match_header_t)) {
        peer->send = first->transport->entries.inject_short;
        most = tern_min(most, peer->tuning.short_limit - sizeof(tern_match_header_t));
        peer->short_below = most + 1;
    }
    return peer;
}

void tern_peer_free(tern_peer_t *peer)
{
    free(peer->tuners);
    free(peer);
}

tern_endpoint_t *tern_peer_rdma_endpoint(ompi_proc_t *proc, mca_btl_base_module_t *btl)
{
    mca_bml_base_endpoint_t *routes = mca_bml_base_get_endpoint(proc);
    const mca_bml_base_btl_t *route =
        routes ? mca_bml_base_btl_array_find(&routes->btl_rdma, btl) : NULL;
    return route && !runs_under_memcheck() ? route->btl_endpoint : NULL;
}
