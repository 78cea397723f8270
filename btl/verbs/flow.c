/* Makes datagrams reliable: each packet arrives once, whole and in order.
 *
 * A packet is cut into numbered datagrams. The receiver takes only the next in turn, and says which
 * that is. After a gap or a timeout the sender goes back to it. */
#include "btl/verbs/datagram.h"
#include "util/clock.h"
#include "util/copy.h"
#include "util/memory.h"

enum {
    MOST_WINDOW = 32, /* datagrams on their way to one peer */
    MOST_QUEUED = 64 << 10,
    PACKET_OVERHEAD = 64,      /* bytes that a packet counts beyond its size */
    BUDGET = 2 << 20,          /* of a rail, in each direction */
    MOST_FLOWS = 4096,         /* that this rank begins; as many again may begin at its peers */
    FIRST_INTERVAL = 10000000, /* nanoseconds */
    TIMEOUT_STEP = 1000000,
    /* So many losses in a row are no chance, even where a crowd sends to one rank. */
    LEAST_TRIES = 32,
};

/* This is what is under way between two endpoints. */
typedef struct tern_verbs_flow {
    tern_fifo_item_t ready_link;
    LIST_ENTRY(tern_verbs_flow) link;
    tern_verbs_endpoint_t *endpoint;
    tern_fifo_t packets; /* not yet acknowledged */
    size_t bytes;
    uint32_t acknowledged, cursor, furthest; /* numbers of datagrams */
    uint32_t window, tries;
    int64_t deadline, interval, silence;
    tern_verbs_packet_t *partial;
    bool is_ready, has_gone_back, owes_ack, saw_gap;
} flow_t;

static size_t room_in_datagram(const tern_verbs_endpoint_t *endpoint)
{
    return tern_verbs_mtu_bytes(endpoint->mtu) - sizeof(tern_datagram_header_t);
}

static uint32_t end_of(const tern_verbs_endpoint_t *endpoint, const tern_verbs_packet_t *packet)
{
    return packet->sequence + (packet->size ? (packet->size - 1) / room_in_datagram(endpoint) : 0) +
           1;
}

static bool precedes(uint32_t a, uint32_t b)
{
    return (int32_t)(a - b) < 0;
}

static flow_t *flow_of(tern_verbs_endpoint_t *endpoint)
{
    if (endpoint->flow)
        return endpoint->flow;
    tern_verbs_datagrams_t *datagrams = &endpoint->rail->datagrams;
    flow_t *flow = endpoint->flow = tern_malloc(sizeof *flow);
    *flow = (flow_t){.endpoint = endpoint,
                     .acknowledged = endpoint->next_sequence,
                     .cursor = endpoint->next_sequence,
                     .furthest = endpoint->next_sequence,
                     .window = MOST_WINDOW,
                     .interval = FIRST_INTERVAL};
    LIST_INSERT_HEAD(&datagrams->flows, flow, link);
    datagrams->flow_count++;
    tern_verbs_listener_wake(endpoint->rail);
    return flow;
}

static void make_ready(flow_t *flow)
{
    if (!flow->is_ready)
        tern_fifo_push(&flow->endpoint->rail->datagrams.ready, &flow->ready_link);
    flow->is_ready = true;
}

static void release(flow_t *flow)
{
    LIST_REMOVE(flow, link);
    flow->endpoint->rail->datagrams.flow_count--;
    flow->endpoint->flow = NULL;
    free(flow);
}

/* Jitter keeps senders that have lost their datagrams together from coming back together. */
static void start_timer(flow_t *flow)
{
    uint64_t random = tern_hash(++flow->endpoint->rail->datagrams.random) >> 32;
    flow->deadline = tern_now() + flow->interval + (int64_t)(random % (uint64_t)flow->interval) / 2;
}

static bool transmit(flow_t *flow, tern_datagram_header_t header, tern_segment_t payload)
{
    tern_verbs_endpoint_t *endpoint = flow->endpoint;
    header.expected = endpoint->expected;
    header.saw_gap = flow->saw_gap;
    if (!tern_verbs_transmit(endpoint->rail, tern_verbs_destination_of(endpoint), header, payload))
        return false;
    flow->owes_ack = flow->saw_gap = false;
    return true;
}

/* Returns false if the carrier has had no room. */
static bool send_window(flow_t *flow)
{
    tern_verbs_endpoint_t *endpoint = flow->endpoint;
    size_t room = room_in_datagram(endpoint);
    const tern_verbs_packet_t *packet = (tern_verbs_packet_t *)flow->packets.first;
    while (packet && flow->cursor - flow->acknowledged < flow->window) {
        if (!precedes(flow->cursor, end_of(endpoint, packet))) {
            packet = (tern_verbs_packet_t *)packet->link.next;
            continue;
        }
        size_t offset = (flow->cursor - packet->sequence) * room;
        tern_datagram_header_t header = {.sequence = flow->cursor,
                                         .size = packet->size,
                                         .kind = packet->kind,
                                         .tag = packet->tag};
        if (!transmit(
                flow, header,
                (tern_segment_t){packet->data + offset, tern_min(room, packet->size - offset)}))
            return false;
        if (flow->cursor == flow->acknowledged)
            start_timer(flow);
        if (flow->cursor++ == flow->furthest)
            flow->furthest++;
        else
            atomic_fetch_add(packet->kind == TERN_DATAGRAM_CM
                                 ? &tern_verbs_counters.repeated_calls
                                 : &tern_verbs_counters.resent_datagrams,
                             1);
    }
    return true;
}

static tern_verbs_packet_t *packet_new(size_t size, uint8_t kind, uint8_t tag)
{
    tern_verbs_packet_t *packet = tern_malloc(sizeof *packet + size);
    *packet = (tern_verbs_packet_t){.size = (uint32_t)size, .kind = kind, .tag = tag};
    return packet;
}

/* Peers that compute and have stored all they can must leave room for the others. */
static bool has_room(const tern_verbs_endpoint_t *endpoint)
{
    const tern_verbs_datagrams_t *datagrams = &endpoint->rail->datagrams;
    const flow_t *flow = endpoint->flow;
    if (flow && flow->bytes)
        return flow->bytes < MOST_QUEUED && datagrams->unacknowledged_bytes < BUDGET;
    return datagrams->unacknowledged_bytes < 2 * (size_t)BUDGET &&
           (flow || datagrams->flow_count < MOST_FLOWS);
}

tern_verbs_packet_t *tern_verbs_flow_reserve(tern_verbs_endpoint_t *endpoint, size_t size)
{
    pthread_mutex_lock(&endpoint->rail->datagrams.lock);
    bool fits = has_room(endpoint);
    pthread_mutex_unlock(&endpoint->rail->datagrams.lock);
    return fits ? packet_new(size, TERN_DATAGRAM_DATA, 0) : NULL;
}

void tern_verbs_flow_commit(tern_verbs_endpoint_t *endpoint, tern_verbs_packet_t *packet)
{
    tern_verbs_datagrams_t *datagrams = &endpoint->rail->datagrams;
    pthread_mutex_lock(&datagrams->lock);
    flow_t *flow = flow_of(endpoint);
    packet->sequence = endpoint->next_sequence;
    endpoint->next_sequence = end_of(endpoint, packet);
    tern_fifo_push(&flow->packets, &packet->link);
    flow->bytes += packet->size + PACKET_OVERHEAD;
    datagrams->unacknowledged_bytes += packet->size + PACKET_OVERHEAD;
    /* An application that only sends would otherwise leave the carrier's room to the listener. */
    if (!send_window(flow)) {
        make_ready(flow);
        tern_verbs_datagrams_serve(endpoint->rail);
    }
    atomic_store(&datagrams->needs_application, true);
    pthread_mutex_unlock(&datagrams->lock);
    atomic_store(&endpoint->rail->in_use, true);
    tern_activity_note(&tern_verbs_activity);
}

void tern_verbs_flow_send_cm(tern_verbs_endpoint_t *endpoint, const tern_cm_message_t *message)
{
    if (atomic_load(&endpoint->has_left))
        return;
    tern_verbs_packet_t *packet = packet_new(sizeof *message, TERN_DATAGRAM_CM, 0);
    memcpy(packet->data, message, sizeof *message);
    tern_verbs_flow_commit(endpoint, packet);
}

static void acknowledge(flow_t *flow, uint32_t expected)
{
    tern_verbs_endpoint_t *endpoint = flow->endpoint;
    flow->window = tern_min(flow->window + (expected - flow->acknowledged), MOST_WINDOW);
    flow->acknowledged = expected;
    if (precedes(flow->cursor, expected))
        flow->cursor = expected;
    flow->has_gone_back = false;
    flow->interval = FIRST_INTERVAL;
    if (flow->cursor != expected)
        start_timer(flow);
    while (flow->packets.first &&
           !precedes(expected, end_of(endpoint, (tern_verbs_packet_t *)flow->packets.first))) {
        tern_verbs_packet_t *packet = tern_fifo_pop(&flow->packets);
        flow->bytes -= packet->size + PACKET_OVERHEAD;
        endpoint->rail->datagrams.unacknowledged_bytes -= packet->size + PACKET_OVERHEAD;
        free(packet);
    }
}

static void on_news_of_sent(flow_t *flow, const tern_datagram_header_t *header)
{
    /* Even a peer that takes nothing has shown that it is there. */
    flow->silence = flow->tries = 0;
    uint32_t taken = header->expected - flow->acknowledged;
    if (taken > flow->furthest - flow->acknowledged)
        return;
    if (taken)
        acknowledge(flow, header->expected);
    if (header->saw_gap && !flow->has_gone_back) {
        flow->has_gone_back = true;
        flow->cursor = flow->acknowledged;
        flow->window = (flow->window + 1) / 2;
    }
}

static void store(flow_t *flow, const tern_datagram_header_t *header, tern_segment_t payload)
{
    tern_verbs_endpoint_t *endpoint = flow->endpoint;
    tern_verbs_datagrams_t *datagrams = &endpoint->rail->datagrams;
    if (!flow->partial) {
        /* The sender keeps what does not fit, until the application has taken the rest. */
        if (datagrams->stored_bytes >= BUDGET || header->size > endpoint->rail->address.packet_size)
            return;
        flow->partial = packet_new(header->size, header->kind, header->tag);
        flow->partial->endpoint = endpoint;
        datagrams->stored_bytes += header->size + PACKET_OVERHEAD;
    }
    tern_verbs_packet_t *packet = flow->partial;
    if (payload.size > packet->size - packet->filled)
        return;
    tern_copy(packet->data + packet->filled, payload.data, payload.size);
    packet->filled += payload.size;
    endpoint->expected++;
    if (packet->filled < packet->size)
        return;
    flow->partial = NULL;
    tern_fifo_push(&datagrams->inbox, &packet->link);
    atomic_store(&datagrams->needs_application, true);
}

void tern_verbs_flow_on_arrival(tern_verbs_endpoint_t *endpoint,
                                const tern_datagram_header_t *header, tern_segment_t payload)
{
    bool is_numbered = header->kind != TERN_DATAGRAM_ACK;
    if (!endpoint->flow &&
        (!is_numbered || endpoint->rail->datagrams.flow_count >= 2 * (size_t)MOST_FLOWS))
        return;
    flow_t *flow = flow_of(endpoint);
    on_news_of_sent(flow, header);
    make_ready(flow);
    if (!is_numbered)
        return;
    flow->owes_ack = true;
    flow->saw_gap = precedes(endpoint->expected, header->sequence);
    if (header->sequence == endpoint->expected)
        store(flow, header, payload);
}

void tern_verbs_flow_forget(tern_verbs_endpoint_t *endpoint)
{
    flow_t *flow = endpoint->flow;
    if (!flow)
        return;
    flow->furthest = endpoint->next_sequence;
    acknowledge(flow, endpoint->next_sequence);
    make_ready(flow);
}

bool tern_verbs_flow_is_dead(const tern_verbs_endpoint_t *endpoint)
{
    const flow_t *flow = endpoint->flow;
    return flow && flow->bytes && flow->tries >= LEAST_TRIES &&
           flow->silence > (int64_t)tern_verbs_settings.timeout * TERN_SECOND;
}

/* Silence is the sum of the waits for datagrams that have really left. So it grows neither while
 * this rank's own carrier is full, nor while this process is stopped. */
static void on_timeout(flow_t *flow)
{
    tern_verbs_datagrams_t *datagrams = &flow->endpoint->rail->datagrams;
    if (atomic_load(&flow->endpoint->has_left)) {
        tern_verbs_flow_forget(flow->endpoint);
        return;
    }
    flow->silence += flow->interval;
    flow->tries++;
    flow->interval = (int64_t)tern_min(2 * flow->interval, datagrams->longest_interval);
    flow->cursor = flow->acknowledged;
    flow->window = 1;
    make_ready(flow);
    if (tern_verbs_flow_is_dead(flow->endpoint)) {
        datagrams->silent = flow->endpoint;
        atomic_store(&datagrams->needs_application, true);
    }
}

static void look_for_timeouts(tern_verbs_datagrams_t *datagrams)
{
    int64_t time = tern_now();
    if (time - datagrams->last_timeouts < TIMEOUT_STEP)
        return;
    datagrams->last_timeouts = time;
    flow_t *flow;
    LIST_FOREACH (flow, &datagrams->flows, link)
        if (flow->cursor != flow->acknowledged && time >= flow->deadline)
            on_timeout(flow);
}

void tern_verbs_flows_advance(tern_verbs_rail_t *rail)
{
    tern_verbs_datagrams_t *datagrams = &rail->datagrams;
    if (!datagrams->flow_count)
        return;
    look_for_timeouts(datagrams);
    for (flow_t *flow; (flow = tern_fifo_pop(&datagrams->ready));) {
        flow->is_ready = false;
        if (!send_window(flow) ||
            (flow->owes_ack && !transmit(flow, (tern_datagram_header_t){.kind = TERN_DATAGRAM_ACK},
                                         (tern_segment_t){0}))) {
            make_ready(flow);
            return;
        }
        if (!flow->bytes && !flow->partial)
            release(flow);
    }
}

tern_fifo_t tern_verbs_flows_take_packets(tern_verbs_rail_t *rail)
{
    tern_verbs_datagrams_t *datagrams = &rail->datagrams;
    for (const tern_fifo_item_t *link = datagrams->inbox.first; link; link = link->next)
        datagrams->stored_bytes -= ((const tern_verbs_packet_t *)link)->size + PACKET_OVERHEAD;
    return tern_fifo_take_all(&datagrams->inbox);
}

/* The ranks of one job leave together, when they need nothing more of each other. So one that is
 * silent now has left, and its last acknowledgement was lost. */
bool tern_verbs_flows_are_awaited(const tern_verbs_rail_t *rail)
{
    const flow_t *flow;
    LIST_FOREACH (flow, &rail->datagrams.flows, link) {
        bool is_of_job = flow->endpoint->name.jobid == rail->name.jobid;
        if (flow->owes_ack ||
            (flow->bytes && (is_of_job ? flow->silence < TERN_SECOND / 8
                                       : !tern_verbs_flow_is_dead(flow->endpoint))))
            return true;
    }
    return false;
}

void tern_verbs_flows_destruct(tern_verbs_rail_t *rail)
{
    tern_verbs_datagrams_t *datagrams = &rail->datagrams;
    for (flow_t *flow = LIST_FIRST(&datagrams->flows), *next; flow; flow = next) {
        next = LIST_NEXT(flow, link);
        while (flow->packets.first)
            free(tern_fifo_pop(&flow->packets));
        free(flow->partial);
        free(flow);
    }
    while (datagrams->inbox.first)
        free(tern_fifo_pop(&datagrams->inbox));
}
