/* The PML's packet handlers. The PML talks to itself over a transport that delivers its packets in
 * any order, twice, damaged or cut short, and makes up others.
 *
 * Packets and buffers have their exact sizes, and a buffer is freed as soon as its request is
 * complete, so that ASan sees any access that should not be. */
#include "pml/api/calls.h"
#include "pml/protocol/communicator.h"
#include "pml/report/stall.h"
#include "test/support/fuzz.h"
#include "test/support/inject.h"
#include "util/memory.h"

enum { PACKETS = 16, PACKET_SIZE = 512, OPERATIONS = 4 };

static struct packet {
    uint8_t tag;
    size_t size;
    char bytes[PACKET_SIZE];
} packets[PACKETS];
static size_t packet_count;

static struct operation {
    ompi_request_t *request;
    char *buffer;
} operations[OPERATIONS];

static tern_peer_t peer;
static bool rdma_fails;

static void *reserve(struct mca_btl_base_endpoint_t *endpoint, size_t size)
{
    (void)endpoint;
    fuzz_require(size <= PACKET_SIZE, "a packet fits its transport");
    return packet_count < PACKETS ? packets[packet_count].bytes : NULL;
}

static void commit(struct mca_btl_base_endpoint_t *endpoint, uint8_t tag, size_t size)
{
    (void)endpoint;
    packets[packet_count].tag = tag;
    packets[packet_count++].size = size;
}

/* The remote address is for a real transport to check. */
static int put_or_get(mca_btl_base_module_t *btl, struct mca_btl_base_endpoint_t *endpoint,
                      void *local, uint64_t remote, mca_btl_base_registration_handle_t *local_key,
                      mca_btl_base_registration_handle_t *remote_key, size_t size, int flags,
                      int order, mca_btl_base_rdma_completion_fn_t done, void *context, void *data)
{
    (void)remote, (void)remote_key, (void)flags, (void)order;
    memset(local, 1, size);
    done(btl, endpoint, local, local_key, context, data, rdma_fails ? OPAL_ERROR : OPAL_SUCCESS);
    return OPAL_SUCCESS;
}

static mca_btl_base_component_t component = {.btl_version.mca_component_name = "fuzz"};
static mca_btl_base_module_t btl = {.btl_component = &component,
                                    .btl_max_send_size = PACKET_SIZE,
                                    .btl_put_limit = 4096,
                                    .btl_get_limit = 4096,
                                    .btl_put = put_or_get,
                                    .btl_get = put_or_get};

static void set_up(void)
{
    static const tern_transport_t transport = {
        .inject = {.send = send_packet, .reserve = reserve, .commit = commit}};
    uint8_t choice = fuzz_byte();
    static const tern_wait_state_t wait_state;
    free(peer.tuners);
    tern_settings = (tern_settings_t){.protocol = TERN_PROTOCOL_ALTERNATE,
                                      .runt_budget = 256,
                                      .unexpected_limit = 16,
                                      .unexpected_budget = 256,
                                      .map_entries = 1};
    peer = (tern_peer_t){
        .lock = &peer.own_lock,
        .proc = ompi_proc_local(),
        .tuning = {.eager_limit = 128,
                   .medium_limit = 256,
                   .fragment_size = 101,
                   .zero_copy_from = choice & 1 ? SIZE_MAX : 0},
        .runt_size = choice & 2 ? 128 : 0,
        .coalesce_limit = 16,
        .tuned_above = choice & 16 ? 64 : SIZE_MAX,
        .wait_state = &wait_state,
        .rail_count = 1,
        .rails = {{&btl, NULL, &transport, &peer.own_lock, 0, choice & 4, choice & 8}}};
    rdma_fails = choice >= 224;
    static tern_doorbell_t doorbell;
    tern_transports.doorbell = &doorbell;
    tern_transports.callbacks = &tern_callbacks;
    tern_protocols_construct(1);
    peer.worker = tern_worker_for(0);
    tern_table_claim(&peer.worker->peer_table, (uintptr_t)peer.proc)->value = &peer;
    tern_stall_open();
    tern_communicator_add(MPI_COMM_SELF);
}

static void deliver(struct packet packet)
{
    static char *exact;
    free(exact);
    exact = tern_malloc(packet.size + !packet.size);
    memcpy(exact, packet.bytes, packet.size);
    tern_callbacks_find(&tern_callbacks, packet.tag)(&(tern_receive_descriptor_t){
        .btl = &btl, .segments = {{exact, packet.size}}, .tag = packet.tag});
}

static void deliver_sent(bool keeps_copy)
{
    if (!packet_count)
        return;
    size_t at = fuzz_byte() % packet_count;
    struct packet packet = packets[at];
    if (!keeps_copy)
        memmove(&packets[at], &packets[at + 1], (--packet_count - at) * sizeof packet);
    fuzz_damage(packet.bytes, tern_min(packet.size, sizeof(tern_get_header_t)));
    uint8_t change = fuzz_byte();
    if (change >= 250)
        packet.tag = TERN_TAG_FIRST + fuzz_byte() % (TERN_TAG_END - TERN_TAG_FIRST);
    else if (change >= 244)
        packet.size = fuzz_byte() % (packet.size + 1);
    deliver(packet);
}

static void deliver_made_up(void)
{
    struct packet packet = {TERN_TAG_FIRST + fuzz_byte() % (TERN_TAG_END - TERN_TAG_FIRST),
                            8 * (size_t)(fuzz_byte() % 40), ""};
    fuzz_bytes(packet.bytes, fuzz_byte() % (packet.size + 1));
    if (fuzz_byte() % 2)
        memcpy(packet.bytes, &tern_context_of(MPI_COMM_SELF)->header, sizeof(uint64_t));
    deliver(packet);
}

static void start(struct operation *operation, bool sends)
{
    static MPI_Datatype gapped;
    if (!gapped) {
        MPI_Type_create_resized(MPI_BYTE, 0, 2, &gapped);
        MPI_Type_commit(&gapped);
    }
    if (operation->request)
        return;
    uint8_t choice = fuzz_byte();
    size_t count = (size_t)fuzz_byte() << 2 * (choice % 4);
    MPI_Datatype type = choice & 4 ? gapped : MPI_BYTE;
    operation->buffer = tern_calloc(count ? count : 1, type == gapped ? 2 : 1);
    if (sends)
        tern_isend(operation->buffer, count, type, 0, choice >> 7,
                   choice & 8 ? MCA_PML_BASE_SEND_SYNCHRONOUS : MCA_PML_BASE_SEND_STANDARD,
                   MPI_COMM_SELF, &operation->request);
    else
        tern_irecv(operation->buffer, count, type, choice & 8 ? MPI_ANY_SOURCE : 0,
                   choice & 16 ? MPI_ANY_TAG : choice >> 7, MPI_COMM_SELF, &operation->request);
}

static void reap(void)
{
    for (struct operation *at = operations; at < operations + OPERATIONS; at++) {
        if (!at->request || !tern_is_complete(at->request))
            continue;
        ompi_request_free(&at->request);
        free(at->buffer);
        *at = (struct operation){0};
    }
}

static struct mca_pml_comm_t *of_ob1;

void fuzz_run(void)
{
    of_ob1 = ompi_mpi_comm_self.comm.c_pml_comm;
    for (set_up(); fuzz_has_input(); reap()) {
        uint8_t step = fuzz_byte();
        struct operation *operation = &operations[step / 16 % OPERATIONS];
        if (step % 16 < 4)
            start(operation, step % 2);
        else if (step % 16 < 11)
            deliver_sent(step % 16 == 10);
        else if (step % 16 < 14)
            tern_progress();
        else if (step % 16 == 14 && operation->request)
            ompi_request_cancel(operation->request);
        else if (step >= 192)
            deliver_made_up();
    }
}

void fuzz_reset(void)
{
    tern_stall_close();
    tern_protocols_destruct();
    for (size_t i = 0; i < OPERATIONS; i++)
        free(operations[i].buffer);
    memset(operations, 0, sizeof operations);
    packet_count = 0;
    ompi_mpi_comm_self.comm.c_pml_comm = of_ob1;
}
