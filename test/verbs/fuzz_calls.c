/* All that a peer can send to verbs: datagrams, the connection messages in them, rdma_cm's private
 * data, the packets of a connection, and emulated accesses. The device refuses calls now and then.
 */
#include "test/support/fuzz.h"
#include "test/verbs/model.h"
#include "util/clock.h"

enum { PEERS = 4, OTHER_JOB = 7, LIMIT = 3, LONGEST = 1024, ACCESS_TAG = 0x3e };

static tern_verbs_rail_t *rail;
static mca_btl_base_registration_handle_t *region;

static bool fails(void)
{
    return fuzz_byte() > 245;
}

/* Half of the peers lead when requests cross. */
static uint64_t secret_of(size_t peer)
{
    return peer % 2 ? peer : UINT64_MAX - peer;
}

static tern_verbs_endpoint_t *endpoint_of(size_t peer)
{
    tern_slot_t *slot = tern_table_find(&rail->datagrams.peers, secret_of(peer));
    return slot ? slot->value : NULL;
}

static tern_verbs_connection_t *connection_of(size_t peer)
{
    return endpoint_of(peer) ? endpoint_of(peer)->connection : NULL;
}

static void on_packet(const tern_receive_descriptor_t *arrival)
{
    static char copy[16 << 10];
    fuzz_require(arrival->segments[0].size <= rail->address.packet_size, "a packet has its size");
    memcpy(copy, arrival->segments[0].data, arrival->segments[0].size);
    __asm__ volatile("" : : "r"(copy) : "memory");
}

static tern_cm_message_t cm_message_of(size_t peer)
{
    tern_cm_message_t message = {.secret = rail->address.secret,
                                 .sender_secret = secret_of(peer),
                                 .attempt = connection_of(peer) ? connection_of(peer)->attempt : 0,
                                 .kind = TERN_CM_REQUEST + fuzz_byte() % 4,
                                 .is_busy = fuzz_byte() % 2};
    fuzz_bytes(&message.depths, sizeof message.depths);
    fuzz_damage(&message, sizeof message);
    return message;
}

/* This is an emulated access, as docs/protocol.md has it. Returns its size. */
static size_t make_access(char *to)
{
    struct {
        uint64_t id, key, address;
        uint32_t size, kind;
        tern_atomic_t atomic;
    } access = {.key = region->key,
                .address = (uintptr_t)region->base + fuzz_byte() / 64 * sizeof(uint64_t),
                .size = sizeof(uint64_t),
                .kind = TERN_RMA_PUT + fuzz_byte() % 3,
                .atomic = tern_atomic_of(MCA_BTL_ATOMIC_SWAP, 0, 0, 0)};
    tern_endpoint_t *self = &rail->self->super;
    if (access.kind == TERN_RMA_PUT && fuzz_byte() % 2)
        access.atomic.operand = tern_notified_write.expect(self, TERN_TAG_MATCH, "", 1);
    fuzz_damage(&access, sizeof access);
    memcpy(to, &access, sizeof access);
    return sizeof access + (access.kind == TERN_RMA_PUT ? sizeof(uint64_t) : 0);
}

static void receive_datagram(size_t peer, bool is_cm)
{
    const tern_verbs_endpoint_t *endpoint = endpoint_of(peer);
    struct {
        tern_datagram_header_t header;
        union {
            tern_cm_message_t message;
            char bytes[LONGEST];
        };
    } datagram = {{.secret = rail->address.secret,
                   .sender_secret = secret_of(peer),
                   .job = OTHER_JOB,
                   .rank = peer,
                   .sequence = endpoint ? endpoint->expected : TERN_FIRST_DATAGRAM,
                   .expected = endpoint ? endpoint->next_sequence - fuzz_byte() / 128 : 0,
                   .size = sizeof(tern_cm_message_t),
                   .kind = TERN_DATAGRAM_CM,
                   .tag = TERN_TAG_MATCH,
                   .mtu = IBV_MTU_256 + peer,
                   .features = UINT8_MAX},
                  .message = cm_message_of(peer)};
    size_t size = datagram.header.size;
    if (!is_cm) {
        static const uint8_t kinds[] = {TERN_DATAGRAM_ACK, TERN_DATAGRAM_PROBE, TERN_DATAGRAM_ECHO,
                                        TERN_DATAGRAM_LEAVE};
        uint8_t choice = fuzz_byte();
        datagram.header.kind = choice < 32 ? kinds[choice / 10] : TERN_DATAGRAM_DATA;
        datagram.header.saw_gap = choice % 2;
        size = 4 * (size_t)fuzz_byte();
        if (choice > 200) {
            datagram.header.tag = ACCESS_TAG;
            size = make_access(datagram.bytes);
        }
        datagram.header.size = size << fuzz_byte() / 240;
    }
    fuzz_damage(&datagram.header, sizeof datagram.header);
    size = fuzz_byte() < 250 ? sizeof datagram.header + size : fuzz_byte() % sizeof datagram.header;
    size_t peers = rail->datagrams.peers.count, paths = rail->datagrams.paths.count;
    pthread_mutex_lock(&rail->datagrams.lock);
    tern_verbs_on_datagram(rail, (tern_segment_t){&datagram, size}, peer, 1);
    pthread_mutex_unlock(&rail->datagrams.lock);
    fuzz_require(datagram.header.secret == rail->address.secret ||
                     (rail->datagrams.peers.count == peers && rail->datagrams.paths.count == paths),
                 "a datagram of another job is turned away");
}

static void receive_packet(size_t peer)
{
    const tern_verbs_connection_t *connection = connection_of(peer);
    if (!connection || !connection->queue)
        return;
    tern_verbs_header_t packet[LONGEST / sizeof(tern_verbs_header_t)] = {
        {.kind = fuzz_byte() % (TERN_VERBS_DISCONNECT + 1),
         .flags = fuzz_byte() % 4,
         .credits = fuzz_byte() % 4}};
    packet->tag = packet->kind == TERN_VERBS_DATA ? TERN_TAG_MATCH : fuzz_byte() % 8;
    fuzz_damage(packet, sizeof *packet);
    uint8_t choice = fuzz_byte();
    struct ibv_wc completion = {.status = choice == 255 ? IBV_WC_WR_FLUSH_ERR : IBV_WC_SUCCESS,
                                .opcode = choice == 254 ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV,
                                .byte_len = 4 * (uint32_t)fuzz_byte(),
                                .qp_num = connection->queue->qp_num,
                                .wc_flags = choice == 253 ? 0 : IBV_WC_WITH_IMM};
    memcpy(&completion.imm_data, packet, sizeof *packet);
    model_receive_packet(completion, packet);
}

/* The kernel's own events come in their order, whatever a peer sends. */
static void receive_event(size_t peer)
{
    static const enum rdma_cm_event_type replies[] = {
        RDMA_CM_EVENT_ESTABLISHED, RDMA_CM_EVENT_ESTABLISHED, RDMA_CM_EVENT_REJECTED,
        RDMA_CM_EVENT_DISCONNECTED};
    const tern_verbs_connection_t *connection = connection_of(peer);
    tern_cm_message_t message = cm_message_of(peer);
    uint8_t choice = fuzz_byte();
    size_t size = fuzz_byte() < 250 ? sizeof message : fuzz_byte() % sizeof message;
    if (connection && connection->id && choice % 4)
        model_raise_event(connection->queue ? replies[choice / 4 % 4]
                                            : RDMA_CM_EVENT_ROUTE_RESOLVED,
                          connection->id, &message, size);
    else
        model_raise_event(RDMA_CM_EVENT_CONNECT_REQUEST, NULL, &message, size);
    tern_verbs_iwarp_poll(rail);
}

static void take_step(uint8_t step, size_t peer)
{
    static const char payload[8 * LONGEST];
    if (step < 3)
        receive_datagram(peer, step);
    else if (step < 5)
        receive_packet(peer);
    else if (step == 5 && model.is_iwarp)
        receive_event(peer);
    else if (step == 6 && endpoint_of(peer))
        tern_verbs_send(&endpoint_of(peer)->super, TERN_TAG_MATCH, payload, 8, payload,
                        32 * (size_t)fuzz_byte());
    else
        model.time += fuzz_byte() * TERN_SECOND / 1000;
    /* One poll in 256 looks after idle and lost connections. */
    rail->idle_polls = step == 7 ? UINT8_MAX : 0;
    if (fuzz_byte() < 200)
        tern_verbs_rail_poll(rail);
}

void fuzz_run(void)
{
    uint8_t kind = fuzz_byte();
    model = (model_t){.job_size = PEERS,
                      .ranks_on_node = MODEL_MAX_QP / 8 * 7 / (LIMIT + 2),
                      .is_iwarp = kind % 2,
                      .has_srq = kind / 2 % 2,
                      .fails = fails};
    static uint64_t window[4];
    rail = model_open(on_packet);
    mca_btl_base_module_t *module = &rail->btl.module.super;
    region =
        module->btl_register_mem(module, NULL, window, sizeof window, MCA_BTL_REG_FLAG_ACCESS_ANY);
    while (fuzz_has_input()) {
        uint8_t step = fuzz_byte();
        take_step(step % 8, step / 8 % PEERS);
        fuzz_require(!model.refused_queue_pairs && tern_verbs_counters.open_connections <= LIMIT,
                     "the connections are within their limit");
    }
}

void fuzz_reset(void)
{
    /* What is still in the queue would be refused outside the run. */
    model.time += TERN_SECOND;
    tern_verbs_connection_t *each;
    LIST_FOREACH (each, &rail->connections, link)
        if (each->queue)
            tern_table_remove(&rail->queues, tern_table_find(&rail->queues, each->queue->qp_num));
    while (tern_verbs_read_completions(rail))
        continue;
    LIST_FOREACH (each, &rail->connections, link)
        if (each->queue)
            tern_table_claim(&rail->queues, each->queue->qp_num)->value = each;
    rail->btl.module.super.btl_deregister_mem(&rail->btl.module.super, region);
    model_close();
}
