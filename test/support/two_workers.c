/* The test transport, and the communicators that it joins. */
#include "test/support/two_workers.h"

#include "pml/protocol/communicator.h"
#include "pml/report/stall.h"
#include "test/support/inject.h"

enum { FIRST_ID = 1000, PACKET_SIZE = FRAGMENT_SIZE + 512, DEADLINE_SECONDS = 60 };

ompi_communicator_t sides[SIDES];
struct wire wire;

/* It is a packet, or else a put or get. */
typedef struct item {
    tern_fifo_item_t link;
    uint8_t tag;
    size_t size;
    void *to, *local;
    const void *from;
    mca_btl_base_rdma_completion_fn_t done;
    void *context, *data;
    _Alignas(8) char packet[PACKET_SIZE];
} item_t;

struct mca_btl_base_endpoint_t {
    tern_lock_t lock;
    item_t reserved;
};

static tern_btl_module_t module;
static struct transport {
    tern_callback_table_t callbacks;
    tern_fifo_t items;
    size_t item_count, endpoint_count;
    tern_endpoint_t endpoints[1 + SIDES];
    const char *last_word;
    size_t last_word_at, repeats;
} transport;

static void trace(const char *word)
{
    if (word != transport.last_word) {
        transport.last_word = word;
        transport.last_word_at = strlen(wire.trace);
        transport.repeats = 0;
    }
    size_t at = transport.last_word_at;
    transport.repeats++;
    snprintf(wire.trace + at, sizeof wire.trace - at, transport.repeats > 1 ? "%s%s*%zu" : "%s%s",
             at ? " " : "", word, transport.repeats);
}

static void queue(const item_t *item, const char *word)
{
    item_t *copy = memcpy(tern_malloc(sizeof *copy), item, sizeof *copy);
    tern_fifo_push(&transport.items, &copy->link);
    transport.item_count++;
    trace(word);
}

static void *reserve(tern_endpoint_t *endpoint, size_t size)
{
    assert_true(size <= PACKET_SIZE);
    return transport.item_count < wire.room ? endpoint->reserved.packet : NULL;
}

/* Two ranks would have the same id for their communicator, which two sides of a process cannot. So
 * the transport readdresses each packet that begins with one. */
static void commit(tern_endpoint_t *endpoint, uint8_t tag, size_t size)
{
    static const struct {
        const char *name;
        bool has_context;
    } tags[TERN_TAG_END] = {[TERN_TAG_MATCH] = {"match", true},
                            [TERN_TAG_RENDEZVOUS] = {"rendezvous", true},
                            [TERN_TAG_GET_REQUEST] = {"get_request", true},
                            [TERN_TAG_ACK] = {"ack"},
                            [TERN_TAG_FRAGMENT] = {"fragment"},
                            [TERN_TAG_PUT] = {"put_request"},
                            [TERN_TAG_FIN] = {"fin"},
                            [TERN_TAG_CREDIT_REQUEST] = {"credit_request", true},
                            [TERN_TAG_CREDIT_GRANT] = {"credit_grant", true},
                            [TERN_TAG_CANCEL] = {"cancel", true},
                            [TERN_TAG_CANCELLED] = {"cancelled"},
                            [TERN_TAG_BUFFER_REQUEST] = {"buffer_request", true},
                            [TERN_TAG_BUFFER_GRANT] = {"buffer_grant"},
                            [TERN_TAG_TIMING] = {"timing", true}};
    assert_non_null(tags[tag].name);
    item_t *item = &endpoint->reserved;
    item->tag = tag;
    item->size = size;
    if (tags[tag].has_context) {
        uint32_t id;
        memcpy(&id, item->packet, sizeof id);
        memcpy(item->packet, &tern_contexts[id ^ 1]->header, offsetof(tern_match_header_t, flags));
    }
    queue(item, tags[tag].name);
}

static int start_rdma(const char *word, item_t *item)
{
    if (transport.item_count >= wire.room)
        return OPAL_ERR_OUT_OF_RESOURCE;
    queue(item, word);
    return OPAL_SUCCESS;
}

// NOLINTBEGIN(performance-no-int-to-ptr)
static int put(mca_btl_base_module_t *btl, tern_endpoint_t *endpoint, void *local, uint64_t remote,
               mca_btl_base_registration_handle_t *local_key,
               mca_btl_base_registration_handle_t *remote_key, size_t size, int flags, int order,
               mca_btl_base_rdma_completion_fn_t done, void *context, void *data)
{
    (void)btl, (void)endpoint, (void)local_key, (void)remote_key, (void)flags, (void)order;
    return start_rdma("put",
                      &(item_t){.size = size, (void *)remote, local, local, done, context, data});
}

static int get(mca_btl_base_module_t *btl, tern_endpoint_t *endpoint, void *local, uint64_t remote,
               mca_btl_base_registration_handle_t *local_key,
               mca_btl_base_registration_handle_t *remote_key, size_t size, int flags, int order,
               mca_btl_base_rdma_completion_fn_t done, void *context, void *data)
{
    (void)btl, (void)endpoint, (void)local_key, (void)remote_key, (void)flags, (void)order;
    return start_rdma("get",
                      &(item_t){.size = size, local, local, (void *)remote, done, context, data});
}
// NOLINTEND(performance-no-int-to-ptr)

static int deliver(tern_until_t until)
{
    (void)until;
    int count = 0;
    if (wire.is_paused)
        return 0;
    for (item_t *item; (item = tern_fifo_pop(&transport.items)); free(item), count++) {
        transport.item_count--;
        if (!item->done) {
            tern_callbacks_find(&transport.callbacks, item->tag)(&(tern_receive_descriptor_t){
                .btl = &module.super, .segments = {{item->packet, item->size}}, .tag = item->tag});
            continue;
        }
        if (!wire.fails_rdma)
            memcpy(item->to, item->from, item->size);
        item->done(&module.super, transport.endpoints, item->local, NULL, item->context, item->data,
                   wire.fails_rdma ? OPAL_ERROR : OPAL_SUCCESS);
    }
    return count;
}

static bool bind_callbacks(mca_btl_base_module_t *btl, const tern_contract_t *callbacks,
                           tern_refusal_t *refusal)
{
    (void)btl;
    return tern_callbacks_adopt(&transport.callbacks, callbacks, refusal);
}

static tern_lock_t *lock_of(tern_endpoint_t *endpoint)
{
    return &endpoint->lock;
}

static tern_endpoint_t *new_shard(tern_endpoint_t *endpoint)
{
    (void)endpoint;
    assert_true(transport.endpoint_count < SIDES);
    return &transport.endpoints[++transport.endpoint_count];
}

static uint64_t version_of(tern_endpoint_t *endpoint)
{
    (void)endpoint;
    const tern_version_t version = {
        TERN_WIRE_VERSION,
        .release = {TERN_VERSION_MAJOR, TERN_VERSION_MINOR, TERN_VERSION_RELEASE}};
    uint64_t word;
    memcpy(&word, &version, sizeof word);
    return word;
}

static const tern_btl_inject_t inject = {
    TERN_BTL_CONTRACT(tern_btl_inject_t), lock_of, send_packet, reserve, commit, new_shard};
static const tern_btl_peer_state_t peer_state = {TERN_BTL_CONTRACT(tern_btl_peer_state_t),
                                                 .version_of = version_of};
static const tern_btl_entries_t entries = {TERN_BTL_CONTRACT(tern_btl_entries_t), bind_callbacks,
                                           deliver, &inject, .peer_state = &peer_state};
static const tern_btl_attributes_t attributes = {TERN_BTL_CONTRACT(tern_btl_attributes_t),
                                                 .eager_limit = EAGER_LIMIT,
                                                 .medium_limit = MEDIUM_LIMIT,
                                                 .fragment_size = FRAGMENT_SIZE,
                                                 .zero_copy_from = ZERO_COPY_FROM,
                                                 .split_from = SIZE_MAX};
static mca_btl_base_component_t component = {.btl_version.mca_component_name = "tern_test"};
static tern_btl_module_t module = {{.btl_component = &component,
                                    .btl_eager_limit = PACKET_SIZE,
                                    .btl_max_send_size = PACKET_SIZE,
                                    .btl_put_limit = TERN_GIB,
                                    .btl_get_limit = TERN_GIB,
                                    .btl_put = put,
                                    .btl_get = get},
                                   &entries,
                                   &attributes};

static void construct_transports(void)
{
    opal_list_t modules;
    mca_btl_base_selected_module_t selected = {.btl_module = &module.super};
    OBJ_CONSTRUCT(&modules, opal_list_t);
    OBJ_CONSTRUCT(&selected.super, opal_list_item_t);
    opal_list_append(&modules, &selected.super);
    tern_transports_construct(&modules, &tern_callbacks);
}

/* Rank 0 is this process, to which the answers to credit requests and cancels are addressed. */
static void add_sides(void)
{
    static mca_bml_base_btl_t route = {
        .btl_flags = MCA_BTL_FLAGS_RDMA, .btl = &module.super, .btl_endpoint = transport.endpoints};
    static mca_bml_base_endpoint_t routes = {.btl_send = {.arr_size = 1, .bml_btls = &route}};
    static ompi_proc_t other, *members[2] = {NULL, &other};
    static ompi_group_t group;
    members[0] = ompi_proc_local();
    members[0]->proc_endpoints[OMPI_PROC_ENDPOINT_TAG_BML] = &routes;
    other = *members[0];
    other.super.proc_name.vpid++;
    group = *ompi_mpi_comm_self.comm.c_local_group;
    group.grp_proc_count = 2;
    group.grp_proc_pointers = members;
    for (int side = 0; side < SIDES; side++) {
        sides[side] = ompi_mpi_comm_self.comm;
        sides[side].c_local_group = sides[side].c_remote_group = &group;
        sides[side].c_my_rank = side % 2;
        sides[side].TERN_HOST_COMM_INDEX = FIRST_ID + side;
        assert_int_equal(tern_communicator_add(&sides[side]), OMPI_SUCCESS);
    }
}

void start_pml(void)
{
    wire = (struct wire){.room = SIZE_MAX};
    transport = (struct transport){0};
    tern_params_register(&mca_pml_tern_component.pmlm_version, tern_pml_params);
    tern_params_read(&mca_pml_tern_component.pmlm_version, tern_pml_params);
    tern_settings.slow_path = TERN_SLOW_PATH_IGNORE;
    construct_transports();
    tern_protocols_construct(SIDES);
    tern_stall_open();
    add_sides();
}

void stop_pml(void)
{
    for (item_t *item; (item = tern_fifo_pop(&transport.items));)
        free(item);
    tern_stall_close();
    tern_protocols_destruct();
    tern_transports_destruct();
}

void poll_until_idle(void)
{
    for (int idle = 0; idle < 3;)
        idle = tern_progress() ? 0 : idle + 1;
}

ompi_request_t *start_send(int side, const void *buffer, size_t size, int tag)
{
    ompi_request_t *request;
    assert_int_equal(tern_isend(buffer, size, MPI_BYTE, !(side % 2), tag,
                                MCA_PML_BASE_SEND_STANDARD, &sides[side], &request),
                     OMPI_SUCCESS);
    return request;
}

ompi_request_t *start_receive(int side, void *buffer, size_t size, int tag)
{
    ompi_request_t *request;
    assert_int_equal(tern_irecv(buffer, size, MPI_BYTE, !(side % 2), tag, &sides[side], &request),
                     OMPI_SUCCESS);
    return request;
}

ompi_status_public_t finish(ompi_request_t *request)
{
    while (!tern_is_complete(request))
        tern_progress();
    ompi_status_public_t status = request->req_status;
    ompi_request_free(&request);
    return status;
}

void exchange(int side, size_t size, bool is_expected)
{
    char *sent = tern_malloc(size + 1), *received = tern_calloc(size + 1, 1);
    for (size_t i = 0; i < size; i++)
        sent[i] = (char)(1 + i % 251);
    ompi_request_t *receive = is_expected ? start_receive(side ^ 1, received, size, 7) : NULL;
    ompi_request_t *send = start_send(side, sent, size, 7);
    poll_until_idle();
    ompi_status_public_t status = finish(receive ?: start_receive(side ^ 1, received, size, 7));
    assert_int_equal(finish(send).MPI_ERROR, MPI_SUCCESS);
    assert_int_equal(status.MPI_ERROR, MPI_SUCCESS);
    assert_int_equal(status.MPI_SOURCE, side % 2);
    assert_int_equal(status._ucount, size);
    assert_memory_equal(sent, received, size);
    free(sent);
    free(received);
}

static void *routes_of_ob1;

static void finalize(void)
{
    ompi_proc_local()->proc_endpoints[OMPI_PROC_ENDPOINT_TAG_BML] = routes_of_ob1;
    MPI_Finalize();
}

/* With threads, the PML takes its locks. The alarm ends a test that waits for ever. */
int set_up_pml(void **state)
{
    reseed(state);
    int is_initialized, level;
    MPI_Initialized(&is_initialized);
    if (!is_initialized) {
        setenv("OMPI_MCA_pml", "ob1", 1);
        setenv("OMPI_MCA_btl", "self", 1);
        MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &level);
        routes_of_ob1 = ompi_proc_local()->proc_endpoints[OMPI_PROC_ENDPOINT_TAG_BML];
        atexit(finalize);
    }
    alarm(DEADLINE_SECONDS);
    start_pml();
    return 0;
}

int tear_down_pml(void **state)
{
    (void)state;
    stop_pml();
    return 0;
}
