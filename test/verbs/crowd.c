/* One real rank of a large job, among modelled peers:
 *
 *     verbs_crowd RANKS
 *
 * It is the root of a gather, takes part in an all-to-all, and then has more busy peers than it may
 * have connections. It computes for a long time first, and so does every tenth peer. One datagram
 * in a hundred is lost. It prints the most that it has needed. */
#include <malloc.h>

#include "test/verbs/model.h"
#include "util/clock.h"
#include "util/memory.h"

enum {
    RANKS_ON_NODE = 128,
    MESSAGE = 2048,
    BUSY_PEERS = 600,
    STARVED_PEERS = 8,
    LATENCY = 5000, /* nanoseconds */
    FIRST_INTERVAL = 10000000,
    LEAST_TRIES = 32,
    OUTBOX = 8,
};

static const int64_t computing_time = 100 * TERN_SECOND;

/* A peer keeps to docs/protocol.md, with one datagram on its way at a time and tern's timers. */
typedef struct peer {
    uint32_t expected, acknowledged;
    uint32_t attempt, own_queue; /* of its connection, and the real rank's end of that */
    uint8_t outbox[OUTBOX];      /* kinds of connection messages, or zero for data */
    uint8_t queued, done;
    uint8_t sent, taken, delivered; /* messages */
    bool has_requested;
    uint32_t tries, timer;
    int64_t interval, silence;
} peer_t;

typedef enum { ACK, ECHO, TRANSMIT, TIMEOUT, PACKET } action_t;

typedef struct happening {
    int64_t time;
    uint32_t rank, detail;
    action_t action;
} event_t;

static tern_verbs_rail_t *rail;
static peer_t *peers;
static event_t *events; /* a heap */
static size_t event_count, event_limit, taken, delivered, most_memory, memory_before;
static int64_t computing_until; /* of the peers that do */

static void schedule(int64_t delay, uint32_t rank, action_t action, uint32_t detail)
{
    model_require(event_count < event_limit, "the model has room for its events");
    event_t event = {model.time + delay, rank, detail, action};
    size_t at = event_count++;
    for (; at && events[(at - 1) / 2].time > event.time; at = (at - 1) / 2)
        events[at] = events[(at - 1) / 2];
    events[at] = event;
}

static event_t next_event(void)
{
    event_t first = events[0], last = events[--event_count];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < event_count; at = child) {
        child += child + 1 < event_count && events[child + 1].time < events[child].time;
        if (events[child].time >= last.time)
            break;
        events[at] = events[child];
    }
    events[at] = last;
    return first;
}

static bool is_lost(void)
{
    return random() % 100 == 0;
}

static tern_verbs_address_t address_of(uint32_t rank)
{
    tern_verbs_address_t address = rail->address;
    address.secret = address.datagram_queue = rank;
    address.lid = MODEL_LID + rank / RANKS_ON_NODE;
    address.choices.gids->address[14] = address.lid >> 8;
    address.choices.gids->address[15] = (uint8_t)address.lid;
    return address;
}

static void send_datagram(uint32_t rank, tern_datagram_kind_t kind, const void *payload,
                          size_t size)
{
    tern_verbs_address_t own = address_of(rank);
    struct {
        tern_datagram_header_t header;
        char payload[MESSAGE];
    } datagram;
    datagram.header = (tern_datagram_header_t){.secret = rail->address.secret,
                                               .sender_secret = rank,
                                               .job = rail->name.jobid,
                                               .rank = rank,
                                               .sequence = peers[rank].acknowledged,
                                               .expected = peers[rank].expected,
                                               .size = size,
                                               .kind = kind,
                                               .tag = TERN_TAG_MATCH,
                                               .mtu = own.mtu,
                                               .features = own.features};
    memcpy(datagram.header.address, own.choices.gids->address, sizeof datagram.header.address);
    memcpy(datagram.payload, payload, tern_min(size, sizeof(tern_cm_message_t)));
    if (!is_lost())
        model_receive_datagram(&datagram, sizeof datagram.header + size, own.lid, rank);
}

static void transmit(uint32_t rank)
{
    peer_t *peer = &peers[rank];
    tern_cm_message_t message = {.sender_secret = rank,
                                 .attempt = peer->attempt,
                                 .queue = rank,
                                 .kind = peer->outbox[peer->done % OUTBOX]};
    send_datagram(rank, message.kind ? TERN_DATAGRAM_CM : TERN_DATAGRAM_DATA, &message,
                  message.kind ? sizeof message : MESSAGE);
    schedule(peer->interval + random() % peer->interval / 2, rank, TIMEOUT, ++peer->timer);
}

static void start_next(uint32_t rank)
{
    peers[rank].interval = FIRST_INTERVAL;
    peers[rank].timer++;
    if (peers[rank].done != peers[rank].queued)
        schedule(LATENCY, rank, TRANSMIT, peers[rank].timer);
}

static void enqueue(uint32_t rank, uint8_t kind)
{
    peer_t *peer = &peers[rank];
    model_require((uint8_t)(peer->queued - peer->done) < OUTBOX,
                  "the model has room for its messages");
    peer->outbox[peer->queued++ % OUTBOX] = kind;
    if ((uint8_t)(peer->queued - peer->done) == 1)
        start_next(rank);
}

static void on_timeout(uint32_t rank)
{
    peer_t *peer = &peers[rank];
    peer->silence += peer->interval;
    model_require(++peer->tries < LEAST_TRIES ||
                      peer->silence <= (int64_t)tern_verbs_settings.timeout * TERN_SECOND,
                  "no peer takes this rank for dead");
    peer->interval = (int64_t)tern_min(2 * peer->interval, rail->datagrams.longest_interval);
    transmit(rank);
}

static void send_packet(uint32_t rank, tern_verbs_header_t header)
{
    uint32_t word;
    memcpy(&word, &header, sizeof word);
    schedule(LATENCY, rank, PACKET, word);
}

static void on_time(void)
{
    while (event_count && events->time <= model.time) {
        event_t event = next_event();
        if (event.action == PACKET)
            model_receive_packet((struct ibv_wc){.opcode = IBV_WC_RECV,
                                                 .imm_data = event.detail,
                                                 .qp_num = peers[event.rank].own_queue,
                                                 .wc_flags = IBV_WC_WITH_IMM},
                                 "");
        else if (event.action <= ECHO)
            send_datagram(event.rank, event.action == ACK ? TERN_DATAGRAM_ACK : TERN_DATAGRAM_ECHO,
                          "", 0);
        else if (event.detail == peers[event.rank].timer)
            (event.action == TRANSMIT ? transmit : on_timeout)(event.rank);
    }
}

static void on_cm_message(uint32_t rank, const tern_cm_message_t *message)
{
    peer_t *peer = &peers[rank];
    if (message->kind == TERN_CM_REQUEST && !(peer->has_requested && rank > rail->address.secret)) {
        peer->attempt = message->attempt;
        peer->own_queue = message->queue;
        enqueue(rank, TERN_CM_REPLY);
    } else if (message->kind == TERN_CM_REPLY) {
        peer->own_queue = message->queue;
        send_packet(rank, (tern_verbs_header_t){.kind = TERN_VERBS_RTU});
    }
    peer->has_requested = false;
}

static void take_message(uint32_t rank, size_t size)
{
    model_require(size == MESSAGE && ++peers[rank].taken == 1, "a peer gets its message once");
    taken++;
}

/* A peer that computes has stored all that it can, and takes nothing. */
static void on_datagram(uint32_t rank, const char *bytes, size_t size)
{
    peer_t *peer = &peers[rank];
    tern_datagram_header_t header;
    tern_cm_message_t message;
    memcpy(&header, bytes, sizeof header);
    memcpy(&message, bytes + sizeof header, sizeof message);
    if (is_lost() || header.kind == TERN_DATAGRAM_LEAVE)
        return;
    if (header.kind != TERN_DATAGRAM_ACK)
        schedule(LATENCY, rank, header.kind == TERN_DATAGRAM_PROBE ? ECHO : ACK, 0);
    if (header.kind == TERN_DATAGRAM_PROBE)
        return;
    peer->silence = peer->tries = 0;
    if (header.expected == peer->acknowledged + 1) {
        peer->acknowledged++;
        peer->done++;
        start_next(rank);
    }
    if (header.kind == TERN_DATAGRAM_ACK || header.sequence != peer->expected ||
        (rank % 10 == 0 && model.time < computing_until))
        return;
    peer->expected++;
    if (header.kind == TERN_DATAGRAM_CM)
        on_cm_message(rank, &message);
    else
        take_message(rank, size - sizeof header);
}

static void on_packet(uint32_t queue, uint32_t rank, tern_verbs_header_t header, const char *bytes,
                      size_t size)
{
    (void)queue, (void)bytes;
    if (header.kind == TERN_VERBS_DATA)
        take_message(rank, size);
    if (header.kind != TERN_VERBS_CLOSE)
        return;
    send_packet(rank, (tern_verbs_header_t){.kind = TERN_VERBS_CLOSE});
    enqueue(rank, TERN_CM_CLOSED);
}

static void on_delivery(const tern_receive_descriptor_t *arrival)
{
    tern_cm_message_t start;
    if (!arrival->segments[0].size)
        return;
    memcpy(&start, arrival->segments[0].data, sizeof start);
    peer_t *peer = &peers[tern_verbs_endpoint_of(arrival->endpoint)->name.vpid];
    model_require(peer == &peers[start.sender_secret] && ++peer->delivered <= peer->sent,
                  "this rank gets each message once");
    delivered++;
}

static size_t allocated(void)
{
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd + model.queue_bytes;
}

/* Time in which nothing happens is skipped. */
static void take_turn(bool is_computing)
{
    static int64_t next_look;
    int64_t before = model.time;
    uint64_t traffic = rail->datagrams.traffic;
    if (is_computing) {
        pthread_mutex_lock(&rail->datagrams.lock);
        tern_verbs_datagrams_serve(rail);
        pthread_mutex_unlock(&rail->datagrams.lock);
    } else {
        rail->datagrams.eager_polls = 1;
        tern_verbs_rail_poll(rail);
    }
    if (rail->datagrams.traffic == traffic && !rail->datagrams.ready.first)
        model.time =
            (int64_t)tern_max(model.time, tern_min(before + TERN_SECOND / 1000,
                                                   event_count ? events->time : INT64_MAX));
    model_require(model.time < 10 * computing_time, "the job ends");
    if (model.time < next_look)
        return;
    next_look = model.time + TERN_SECOND / 10;
    most_memory = tern_max(most_memory, allocated() - memory_before);
}

static void run_for(int64_t time, bool is_computing)
{
    for (int64_t end = model.time + time; model.time < end;)
        take_turn(is_computing);
}

static tern_endpoint_t *reach(uint32_t rank)
{
    opal_proc_t proc = {.proc_name = {rail->name.jobid, rank}};
    tern_endpoint_t *endpoint = tern_verbs_reach(&rail->btl, &proc);
    model_require(endpoint, "each peer is reached");
    return endpoint;
}

static void have_all_send(bool ask_for_connections)
{
    for (uint32_t rank = 1; rank < model.job_size; rank++) {
        if ((peers[rank].has_requested = ask_for_connections))
            enqueue(rank, TERN_CM_REQUEST);
        peers[rank].sent++;
        enqueue(rank, 0);
    }
    delivered = 0;
}

static void gather(void)
{
    have_all_send(true);
    run_for(computing_time, true);
    while (delivered < model.job_size - 1)
        take_turn(false);
    run_for(10 * TERN_SECOND, false);
}

static void all_to_all(void)
{
    static const char message[MESSAGE];
    computing_until = model.time + computing_time;
    have_all_send(false);
    for (uint32_t rank = 1; rank < model.job_size; rank++)
        for (tern_endpoint_t *endpoint = reach(rank);
             !tern_verbs_send(endpoint, TERN_TAG_MATCH, message, 8, message, MESSAGE - 8);)
            take_turn(false);
    while (delivered < model.job_size - 1 || taken < model.job_size - 1)
        take_turn(false);
}

/* Each peer in turn has long messages. The first also take all the credits that there are. */
static void be_busy(void)
{
    for (uint32_t rank = 1; rank < tern_min(model.job_size, BUSY_PEERS); rank++) {
        tern_verbs_endpoint_t *endpoint = tern_verbs_endpoint_of(reach(rank));
        while (!tern_verbs_is_zero_copy(&endpoint->super) ||
               endpoint->connection->state != TERN_VERBS_CONNECTED)
            take_turn(false);
        for (int i = 0; rank <= STARVED_PEERS && i < 5; i++) {
            send_packet(rank,
                        (tern_verbs_header_t){.tag = TERN_TAG_MATCH, .flags = TERN_CREDIT_STARVED});
            run_for(TERN_SECOND / 1000, false);
        }
    }
    run_for(TERN_SECOND, false);
}

int main(int count, char **words)
{
    MPI_Init(NULL, NULL);
    model = (model_t){.job_size = count > 1 ? strtoul(words[1], NULL, 10) : 1000,
                      .ranks_on_node = RANKS_ON_NODE,
                      .has_srq = true,
                      .on_datagram = on_datagram,
                      .on_packet = on_packet,
                      .on_time = on_time,
                      .address_of = address_of,
                      .tick = 20};
    peers = tern_calloc(model.job_size, sizeof *peers);
    for (size_t rank = 0; rank < model.job_size; rank++)
        peers[rank].expected = peers[rank].acknowledged = TERN_FIRST_DATAGRAM;
    event_limit = 8 * model.job_size + 100000;
    events = tern_calloc(event_limit, sizeof *events);
    memory_before = allocated();
    rail = model_open(on_delivery);
    gather();
    all_to_all();
    be_busy();
    printf("ranks %zu\nkibibytes %zu\nqueue_pairs_on_card %zu\nrefused_queue_pairs %zu\n"
           "connections %lld\nclosed_connections %lld\nresent_datagrams %lld\n",
           model.job_size, most_memory / TERN_KIB, model.most_queue_pairs * RANKS_ON_NODE,
           model.refused_queue_pairs, (long long)tern_verbs_counters.connections,
           (long long)tern_verbs_counters.closed_connections,
           (long long)tern_verbs_counters.resent_datagrams);
    model.on_time = NULL;
    model_close();
    return MPI_Finalize();
}
