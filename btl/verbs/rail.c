/* A rail as a whole: its sizes, its opening, its poll and its end. */
#include <errno.h>
#include <fcntl.h>
#include <sys/random.h>

#include "btl/verbs/connection.h"
#include "btl/verbs/datagram.h"
#include "util/clock.h"

enum {
    HEADER_ROOM = 128, /* in a packet, beside its payload */
    MOST_SLOTS = 2048, /* of all send queues together */
    ENTRY_SIZE = 64,   /* about, in a completion or receive queue */
    QUEUE_PAIR_SIZE = TERN_VERBS_QUEUE_DEPTH * 512,
    DRAIN_SECONDS = 10,
    INTEL_CARD = 0x8086,
};

static void plan_queues(tern_verbs_rail_t *rail)
{
    const struct ibv_device_attr *limits = &rail->port->limits;
    rail->queue_depth = tern_min(TERN_VERBS_QUEUE_DEPTH, limits->max_qp_wr);
    rail->slot_limit = tern_min(MOST_SLOTS, limits->max_cqe / 4);
    size_t most =
        limits->max_cqe - tern_min(limits->max_cqe, rail->slot_limit + TERN_VERBS_QUEUE_DEPTH);
    /* bnxt_re refuses the very size that it reports. */
    if (limits->max_srq > 0)
        most = tern_min(most, limits->max_srq_wr - 1);
    rail->surplus = rail->whole_surplus = tern_min(tern_verbs_settings.shared_receives, most / 4);
    size_t each = TERN_VERBS_FIRST_RECEIVES + TERN_VERBS_OWN_BATCH;
    rail->receive_limit = tern_min(
        each * (tern_verbs_connection_limit() + 1) + rail->surplus + TERN_VERBS_SHARED_BATCH, most);
    /* Before rdma-core 44, irdma and i40iw send only the first piece of an inline request. */
    bool gathers = limits->max_sge >= TERN_VERBS_MOST_PIECES && limits->vendor_id != INTEL_CARD;
    rail->most_pieces = gathers ? TERN_VERBS_MOST_PIECES : 1;
    rail->prefix = rail->port->is_iwarp ? TERN_VERBS_PREFIX : 0;
}

static void plan(tern_verbs_rail_t *rail)
{
    const tern_verbs_settings_t *settings = &tern_verbs_settings;
    const tern_port_t *port = rail->port;
    rail->depths = tern_depths_of_device(port->limits.max_qp_init_rd_atom,
                                         port->limits.max_qp_rd_atom, settings->read_depth);
    bool notifies = settings->notified_write && !port->is_iwarp;
    bool has_atomics = settings->atomics && !port->is_iwarp && rail->depths.outgoing &&
                       rail->depths.incoming && port->limits.atomic_cap != IBV_ATOMIC_NONE;
    bool needs_grh = port->state.link_layer == IBV_LINK_LAYER_ETHERNET ||
                     port->state.flags & IBV_QPF_GRH_REQUIRED;
    rail->address = (tern_verbs_address_t){
        .layout = TERN_VERBS_LAYOUT,
        .packet_size = tern_round_up(settings->packet_size, TERN_CACHE_LINE) + HEADER_ROOM,
        .largest_rma = tern_min(port->state.max_msg_sz, TERN_GIB),
        .lid = port->state.lid,
        .pkey = port->pkey,
        .features = (notifies ? TERN_VERBS_FEATURE_NOTIFIED_WRITE : 0) |
                    (has_atomics ? TERN_VERBS_FEATURE_ATOMICS : 0) |
                    (needs_grh ? TERN_VERBS_FEATURE_NEEDS_GRH : 0),
        .mtu = (uint8_t)tern_min(tern_max(port->state.active_mtu, IBV_MTU_256), IBV_MTU_4096),
        .port = port->position,
        .choices = port->choices};
    plan_queues(rail);
    rail->transfers = (tern_pool_t){.item_size = sizeof(tern_verbs_work_t)};
}

size_t tern_verbs_rail_need(const tern_verbs_rail_t *rail)
{
    size_t buffers = TERN_VERBS_SEND_BUFFERS + 3 * (size_t)TERN_VERBS_SHARED_BATCH;
    return tern_verbs_ud_need(rail) + buffers * rail->address.packet_size +
           2 * (size_t)QUEUE_PAIR_SIZE +
           2 * (2 * rail->receive_limit + rail->slot_limit) * ENTRY_SIZE;
}

const char *tern_verbs_rail_open(tern_verbs_rail_t *rail)
{
    plan(rail);
    pthread_mutex_init(&rail->datagrams.lock, NULL);
    if (getentropy(&rail->address.secret, sizeof rail->address.secret))
        return "getentropy";
    const char *failed = NULL;
    if (rail->port->is_iwarp)
        failed = tern_verbs_iwarp_open(rail);
    else if (!(rail->context = ibv_open_device(rail->port->device)))
        failed = "ibv_open_device";
    if (failed)
        return failed;
    fcntl(rail->context->async_fd, F_SETFL, O_NONBLOCK);
    if (!(rail->domain = ibv_alloc_pd(rail->context)))
        return "ibv_alloc_pd";
    if (!(rail->channel = ibv_create_comp_channel(rail->context)))
        return "ibv_create_comp_channel";
    fcntl(rail->channel->fd, F_SETFL, O_NONBLOCK);
    if ((failed = tern_verbs_datagrams_open(rail)))
        return failed;
    tern_verbs_pair_with_self(rail);
    tern_cache_open(&rail->btl);
    return tern_verbs_listener_start(rail);
}

int tern_verbs_rail_poll(tern_verbs_rail_t *rail)
{
    if (!tern_enter(&rail->polling))
        return 0;
    int count = tern_verbs_datagrams_poll(rail);
    tern_lock(&rail->lock);
    int completions = tern_verbs_read_completions(rail);
    if (!completions) {
        rail->was_found_empty = true;
        tern_verbs_watch(rail);
    }
    if (TERN_UNLIKELY(rail->handshakes && rail->events))
        tern_verbs_iwarp_poll(rail);
    if (rail->owing.first)
        tern_verbs_send_owed(rail);
    tern_unlock(&rail->lock);
    tern_unlock(&rail->polling);
    return count + completions + tern_btl_retry(&rail->btl) + tern_rma_retry(&rail->btl);
}

void tern_verbs_rail_drain(tern_verbs_rail_t *rail)
{
    int64_t deadline = tern_now() + DRAIN_SECONDS * TERN_SECOND;
    tern_lock(&rail->lock);
    rail->is_draining = true;
    for (;; sched_yield()) {
        while (tern_verbs_read_completions(rail))
            continue;
        if (tern_verbs_take_leave(rail) || tern_now() > deadline)
            break;
    }
    tern_unlock(&rail->lock);
    tern_verbs_datagrams_drain(rail);
}

void tern_verbs_rail_close(tern_verbs_rail_t *rail)
{
    tern_verbs_datagrams_close(rail);
    tern_verbs_close_queues(rail);
    tern_verbs_free_peers(rail);
    tern_cache_close(&rail->btl);
    tern_verbs_free_chunks(rail);
    if (rail->channel)
        ibv_destroy_comp_channel(rail->channel);
    if (rail->domain)
        ibv_dealloc_pd(rail->domain);
    if (rail->port->is_iwarp)
        tern_verbs_iwarp_close(rail);
    else if (rail->context)
        ibv_close_device(rail->context);
    pthread_mutex_destroy(&rail->datagrams.lock);
}
