/* A rail's objects in libibverbs, and their sizes. */
#include <errno.h>
#include <fcntl.h>
#include <sys/random.h>

#include "btl/verbs/verbs.h"

enum {
    HEADER_ROOM = 128, /* in a packet, beside its payload */
    LATER_PEERS = 256, /* of spawned and connected jobs */
    RECEIVES_EACH = TERN_FIRST_WINDOW + TERN_SPARE_RECEIVES,
    ENTRY_SIZE = 64, /* about, in a completion or receive queue */
    QUEUE_PAIR_SIZE = TERN_VERBS_QUEUE_DEPTH * 512,
};

/* A request that is flushed completes even if it did not ask to, so the completion queue has an
 * entry for every receive and for every slot that the rail lets its connections take together. */
static void plan_queues(tern_verbs_rail_t *rail)
{
    const struct ibv_device_attr *limits = &rail->port->limits;
    size_t peers = tern_host_job_size() + LATER_PEERS;
    rail->queue_depth = tern_min(TERN_VERBS_QUEUE_DEPTH, limits->max_qp_wr);
    rail->slot_limit = tern_min(tern_min(8 * peers, 16 * TERN_KIB), limits->max_cqe / 4);
    size_t most = tern_min(limits->max_srq_wr, limits->max_cqe - rail->slot_limit);
    rail->surplus = tern_min(tern_verbs_settings.shared_receives, most / 4);
    rail->receive_limit = tern_min(RECEIVES_EACH * peers + rail->surplus, most);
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
    rail->address = (tern_verbs_address_t){
        .layout = TERN_VERBS_LAYOUT,
        .features = (notifies ? TERN_VERBS_FEATURE_NOTIFIED_WRITE : 0) |
                    (has_atomics ? TERN_VERBS_FEATURE_ATOMICS : 0),
        .packet_size = tern_round_up(settings->packet_size, TERN_CACHE_LINE) + HEADER_ROOM,
        .largest_rma = tern_min(port->state.max_msg_sz, TERN_GIB),
        .lid = port->state.lid,
        .mtu = (uint8_t)port->state.active_mtu,
        .needs_grh = port->state.link_layer == IBV_LINK_LAYER_ETHERNET ||
                     port->state.flags & IBV_QPF_GRH_REQUIRED,
        .choices = port->choices};
    plan_queues(rail);
    rail->transfers = (tern_pool_t){.item_size = sizeof(tern_verbs_work_t)};
}

size_t tern_verbs_rail_need(const tern_verbs_rail_t *rail, size_t connections)
{
    size_t buffers = TERN_VERBS_SEND_BUFFERS + 16 + connections * RECEIVES_EACH;
    return buffers * rail->address.packet_size + connections * QUEUE_PAIR_SIZE +
           2 * (2 * rail->receive_limit + rail->slot_limit) * ENTRY_SIZE;
}

const char *tern_verbs_rail_open(tern_verbs_rail_t *rail)
{
    plan(rail);
    if (getentropy(&rail->address.secret, sizeof rail->address.secret))
        return "getentropy";
    const char *failed = tern_verbs_method(rail)->open(rail);
    if (failed)
        return failed;
    fcntl(rail->context->async_fd, F_SETFL, O_NONBLOCK);
    rail->completions =
        ibv_create_cq(rail->context, (int)(rail->receive_limit + rail->slot_limit), NULL, NULL, 0);
    if (!rail->completions)
        return "ibv_create_cq";
    struct ibv_srq_init_attr receives = {.attr = {.max_wr = rail->receive_limit, .max_sge = 1}};
    rail->receives = ibv_create_srq(rail->domain, &receives);
    if (!rail->receives)
        return "ibv_create_srq";
    /* The first connection's receives are posted, so that a rail that cannot work fails here. */
    if (!tern_verbs_make_send_buffers(rail) || !tern_verbs_take_receives(rail, RECEIVES_EACH))
        return "ibv_reg_mr";
    rail->spare_receives += RECEIVES_EACH;
    tern_cache_open(&rail->btl);
    return tern_verbs_listener_start(rail);
}

static void destroy(tern_verbs_endpoint_t *endpoint)
{
    tern_verbs_drop_queue(endpoint);
    if (endpoint->route)
        ibv_destroy_ah(endpoint->route);
    free(endpoint);
}

void tern_verbs_rail_close(tern_verbs_rail_t *rail)
{
    tern_verbs_listener_stop(rail);
    for (size_t at = 0; at < rail->peers.capacity; at++) {
        tern_verbs_endpoint_t *endpoint = rail->peers.slots[at].value;
        if (endpoint && endpoint->loopback)
            destroy(endpoint->loopback);
        if (endpoint)
            destroy(endpoint);
    }
    tern_table_destruct(&rail->peers);
    tern_table_destruct(&rail->queues);
    tern_pool_destruct(&rail->transfers);
    if (rail->receives)
        ibv_destroy_srq(rail->receives);
    if (rail->completions)
        ibv_destroy_cq(rail->completions);
    tern_cache_close(&rail->btl);
    tern_verbs_free_buffers(rail);
    tern_verbs_method(rail)->close(rail);
}
