/* Sorts the datagrams that arrive, and hands their packets to the application. */
#include "btl/verbs/datagram.h"

#include <errno.h>

#include "btl/verbs/connection.h"
#include "util/clock.h"

enum {
    EAGER_POLLS = 4096, /* after some traffic, each of so many polls looks for more */
    /* A job's ranks together repeat no more than one datagram in so many nanoseconds. */
    CROWD_INTERVAL = 20000,
    DRAIN_SECONDS = 60,
    LEAVES = 3,
};

const char *tern_verbs_datagrams_open(tern_verbs_rail_t *rail)
{
    tern_verbs_datagrams_t *datagrams = &rail->datagrams;
    datagrams->random = rail->address.secret;
    datagrams->longest_interval =
        (int64_t)tern_max(TERN_SECOND / 10, CROWD_INTERVAL * tern_host_job_size());
    if (!rail->port->is_iwarp) {
        datagrams->carrier = &tern_verbs_ud_carrier;
        const char *failed = datagrams->carrier->open(rail);
        /* No attribute tells whether a device has unreliable queue pairs. */
        if (!failed || rail->port->state.link_layer != IBV_LINK_LAYER_ETHERNET ||
            (errno != EOPNOTSUPP && errno != EINVAL && errno != ENOSYS))
            return failed;
        datagrams->carrier->close(rail);
    }
    rail->address.features |= TERN_VERBS_FEATURE_UDP;
    datagrams->carrier = &tern_verbs_udp_carrier;
    return datagrams->carrier->open(rail);
}

void tern_verbs_datagrams_close(tern_verbs_rail_t *rail)
{
    tern_verbs_listener_stop(rail);
    tern_verbs_flows_destruct(rail);
    if (rail->datagrams.carrier)
        rail->datagrams.carrier->close(rail);
}

bool tern_verbs_transmit(tern_verbs_rail_t *rail, tern_verbs_destination_t to,
                         tern_datagram_header_t header, tern_segment_t payload)
{
    header.secret = to.secret;
    header.sender_secret = rail->address.secret;
    header.job = rail->name.jobid;
    header.rank = rail->name.vpid;
    memcpy(header.address, tern_verbs_own_gid(rail, to.path)->address, sizeof header.address);
    header.choice = to.path->peer_choice;
    header.sender_choice = to.path->own_choice;
    header.rail = (uint8_t)rail->index;
    header.mtu = rail->address.mtu;
    header.features = rail->address.features;
    bool sent = rail->datagrams.carrier->send(rail, to, &header, payload);
    rail->datagrams.traffic += sent;
    atomic_fetch_add_explicit(&tern_verbs_counters.datagrams, sent, memory_order_relaxed);
    return sent;
}

static bool is_sound(const tern_verbs_rail_t *rail, const tern_datagram_header_t *header)
{
    return header->secret == rail->address.secret && header->kind >= TERN_DATAGRAM_DATA &&
           header->kind <= TERN_DATAGRAM_LEAVE && header->choice < rail->address.choices.count &&
           header->sender_choice < TERN_GID_CHOICES && header->mtu >= IBV_MTU_256 &&
           header->mtu <= IBV_MTU_4096;
}

void tern_verbs_on_datagram(tern_verbs_rail_t *rail, tern_segment_t datagram, uint16_t lid,
                            uint32_t queue)
{
    tern_datagram_header_t header;
    if (datagram.size < sizeof header)
        return;
    memcpy(&header, datagram.data, sizeof header);
    if (!is_sound(rail, &header))
        return;
    rail->datagrams.traffic++;
    tern_verbs_path_t back = {.lid = lid,
                              .own_choice = header.choice,
                              .peer_choice = header.sender_choice,
                              .needs_grh = header.features & TERN_VERBS_FEATURE_NEEDS_GRH};
    memcpy(back.peer_gid.address, header.address, sizeof header.address);
    tern_verbs_path_t *path = tern_verbs_path_to(rail, back);
    if (header.kind == TERN_DATAGRAM_PROBE) {
        tern_verbs_transmit(rail, (tern_verbs_destination_t){path, header.sender_secret, queue},
                            (tern_datagram_header_t){.kind = TERN_DATAGRAM_ECHO},
                            (tern_segment_t){0});
        return;
    }
    /* Anything else answers this rank, or comes from one whose probe this rank has answered. */
    path->state = TERN_PATH_ANSWERS;
    if (header.kind == TERN_DATAGRAM_ECHO)
        return;
    tern_verbs_endpoint_t *endpoint = tern_verbs_endpoint_for(rail, path, &header, queue);
    if (header.kind == TERN_DATAGRAM_LEAVE) {
        atomic_store(&endpoint->has_left, true);
        tern_verbs_flow_forget(endpoint);
        return;
    }
    tern_verbs_flow_on_arrival(endpoint, &header,
                               (tern_segment_t){(const char *)datagram.data + sizeof header,
                                                datagram.size - sizeof header});
}

bool tern_verbs_datagrams_serve(tern_verbs_rail_t *rail)
{
    bool has_arrivals = rail->datagrams.carrier->receive(rail);
    tern_verbs_flows_advance(rail);
    return has_arrivals;
}

static void deliver(tern_verbs_rail_t *rail, const tern_verbs_packet_t *packet)
{
    if (packet->kind == TERN_DATAGRAM_DATA) {
        tern_count_add(&tern_verbs_counters.packets, 1);
        tern_btl_deliver(&rail->btl, &packet->endpoint->super, packet->tag,
                         (tern_segment_t){packet->data, packet->size}, (tern_segment_t){0});
        return;
    }
    tern_cm_message_t message;
    if (packet->size != sizeof message)
        tern_malformed(&rail->btl.module.super, "a connection message of the wrong length");
    memcpy(&message, packet->data, sizeof message);
    tern_lock(&rail->lock);
    tern_verbs_on_cm_message(packet->endpoint, &message);
    tern_unlock(&rail->lock);
}

static bool is_due(tern_verbs_rail_t *rail)
{
    tern_verbs_datagrams_t *datagrams = &rail->datagrams;
    return datagrams->eager_polls ||
           atomic_load_explicit(&datagrams->needs_application, memory_order_relaxed) ||
           ++datagrams->lazy_polls % datagrams->carrier->lazy_turn == 0;
}

int tern_verbs_datagrams_poll(tern_verbs_rail_t *rail)
{
    tern_verbs_datagrams_t *datagrams = &rail->datagrams;
    if (TERN_LIKELY(!is_due(rail)))
        return 0;
    /* The listener may have been preempted with the lock, on this very core. */
    if (pthread_mutex_trylock(&datagrams->lock)) {
        sched_yield();
        return 0;
    }
    /* An acknowledgement waits until the next poll, so that an answer can carry it. */
    tern_verbs_flows_advance(rail);
    bool is_busy = datagrams->carrier->receive(rail);
    is_busy |= atomic_exchange(&datagrams->needs_application, false);
    datagrams->eager_polls =
        is_busy ? EAGER_POLLS : datagrams->eager_polls - !!datagrams->eager_polls;
    datagrams->polls++;
    /* Whoever sleeps next arms the listener again. */
    datagrams->has_sleeper &= !is_busy;
    tern_fifo_t packets = tern_verbs_flows_take_packets(rail);
    const tern_verbs_endpoint_t *silent = datagrams->silent;
    bool is_dead = silent && tern_verbs_flow_is_dead(silent);
    datagrams->silent = NULL;
    pthread_mutex_unlock(&datagrams->lock);

    if (is_dead && !tern_host_is_finalizing())
        tern_verbs_fail(rail, silent, "its datagrams got no answer", NULL);
    if (is_busy)
        atomic_store_explicit(&rail->in_use, true, memory_order_relaxed);
    int count = 0;
    for (tern_verbs_packet_t *packet; (packet = tern_fifo_pop(&packets)); free(packet), count++)
        deliver(rail, packet);
    return count;
}

/* A process of another job goes on, and must not take this one's silence for a failure. One with a
 * connection may be waiting for a queue pair that was never ready. The table can grow meanwhile, so
 * the endpoints are listed first, by a link that nothing needs any more. */
static void say_goodbye(tern_verbs_rail_t *rail, int64_t deadline)
{
    const tern_table_t *peers = &rail->datagrams.peers;
    tern_fifo_t others = {0};
    for (size_t at = 0; at < peers->capacity; at++) {
        tern_verbs_endpoint_t *endpoint = peers->slots[at].value;
        if (endpoint && endpoint != rail->self &&
            (endpoint->name.jobid != rail->name.jobid || endpoint->connection))
            tern_fifo_push(&others, &endpoint->super.blocked_link);
    }
    for (tern_verbs_endpoint_t *endpoint; (endpoint = tern_fifo_pop(&others));)
        for (int sent = 0; sent < LEAVES && !endpoint->has_left && tern_now() < deadline;
             rail->datagrams.carrier->receive(rail))
            sent += tern_verbs_transmit(rail, tern_verbs_destination_of(endpoint),
                                        (tern_datagram_header_t){.kind = TERN_DATAGRAM_LEAVE},
                                        (tern_segment_t){0});
}

void tern_verbs_datagrams_drain(tern_verbs_rail_t *rail)
{
    tern_verbs_listener_stop(rail);
    int64_t deadline = tern_now() + DRAIN_SECONDS * TERN_SECOND;
    pthread_mutex_lock(&rail->datagrams.lock);
    for (; tern_verbs_flows_are_awaited(rail) && tern_now() < deadline; sched_yield()) {
        tern_verbs_datagrams_serve(rail);
        for (tern_fifo_t packets = tern_verbs_flows_take_packets(rail); packets.first;)
            free(tern_fifo_pop(&packets));
    }
    say_goodbye(rail, deadline);
    pthread_mutex_unlock(&rail->datagrams.lock);
}
