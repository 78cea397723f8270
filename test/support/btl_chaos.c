/* A BTL for tests. It passes the PML's packets, puts and gets through tern_shm, looks like a stock
 * BTL from above, and misbehaves as its parameters say. Programs steer these through MPI_T.
 * Packets are delayed where they arrive. It serves one thread, and so needs a job
 * without the progress thread. */
#include "host/host.h"
#include "pml/core/wire.h"
#include "tern/btl.h"
#include "util/base.h"
#include "util/clock.h"
#include "util/fifo.h"

typedef mca_btl_base_module_t module_t;
typedef mca_btl_base_descriptor_t descriptor_t;
typedef mca_btl_base_registration_handle_t handle_t;
typedef struct mca_btl_base_endpoint_t endpoint_t;

enum {
    MOST_RAILS = 2,
    TAGS_PER_RAIL = TERN_TAG_END - TERN_TAG_FIRST,
    FIRST_TUNNEL_TAG = 0xc0, /* on shm, the tag stands for a rail and one of the PML's tags */
    SLOW_RAIL_DELAY = 64,
    WHEEL_SIZE = 256,
};

typedef struct packet {
    tern_fifo_item_t link;
    int tunnel;
    size_t size;
    char data[];
} packet_t;

TERN_EXPORT extern mca_btl_base_component_t mca_btl_chaos_component;

static int seed = 1, rail_count = 1, slow_rail = -1, reorder, lag, withhold_tag, withhold_for;
static int scarcity, failing_registrations, failing_operations, operation_limit = INT_MAX;
static int slowed_packets, operations, failures, open_registrations;

static const struct {
    const char *name, *help;
    int *value;
} parameters[] = {
    {"seed", "Of all random choices", &seed},
    {"rails", "Modules to offer, 1 or 2", &rail_count},
    {"slow_rail", "The rail whose packets all come late", &slow_rail},
    {"reorder", "Each packet waits for up to so many polls", &reorder},
    {"lag", "Milliseconds after an arrival in which nothing is handed up", &lag},
    {"withhold_tag", "The next message with this MPI tag is withheld (0: none)", &withhold_tag},
    {"withhold_for", "Packets that have yet to pass the withheld one", &withhold_for},
    {"scarcity", "Percentage of calls that find no resources", &scarcity},
    {"failing_registrations", "Percentage of registrations that fail", &failing_registrations},
    {"failing_operations", "Percentage of puts and gets that fail", &failing_operations},
    {"operation_limit", "Most bytes in one put or get", &operation_limit},
    {"slowed_packets", "Tally: packets on the slow rail", &slowed_packets},
    {"operations", "Tally: puts and gets carried out", &operations},
    {"failures", "Tally: registrations, puts and gets made to fail", &failures},
    {"open_registrations", "Tally: registrations not yet undone", &open_registrations},
};

static module_t rails[MOST_RAILS], *shm;
static unsigned random_state, polls;
static tern_fifo_t wheel[WHEEL_SIZE]; /* the packets that are due at each of the next polls */
static packet_t *withheld;
static int64_t last_arrival;

static bool chance(int percent)
{
    return rand_r(&random_state) % 100 < percent;
}

static void deliver(packet_t *packet)
{
    tern_host_deliver(
        &(tern_receive_descriptor_t){.btl = &rails[packet->tunnel / TAGS_PER_RAIL],
                                     .segments = {{packet->data, packet->size}},
                                     .tag = TERN_TAG_FIRST + packet->tunnel % TAGS_PER_RAIL});
    free(packet);
}

static bool is_to_be_withheld(const packet_t *packet)
{
    int tag = TERN_TAG_FIRST + packet->tunnel % TAGS_PER_RAIL;
    if (!withhold_tag || withheld ||
        (tag != TERN_TAG_MATCH && tag != TERN_TAG_RENDEZVOUS && tag != TERN_TAG_GET_REQUEST))
        return false;
    tern_match_header_t header;
    memcpy(&header, packet->data, sizeof header);
    return header.tag == withhold_tag;
}

static void on_arrival(const tern_receive_descriptor_t *arrival)
{
    const tern_segment_t *segments = arrival->segments;
    size_t first = segments[0].size, second = segments[1].size;
    packet_t *packet = malloc(sizeof *packet + first + second);
    if (!packet)
        abort();
    *packet = (packet_t){.tunnel = arrival->tag - FIRST_TUNNEL_TAG, .size = first + second};
    memcpy(packet->data, segments[0].data, first);
    if (second)
        memcpy(packet->data + first, segments[1].data, second);

    last_arrival = tern_now();
    if (is_to_be_withheld(packet)) {
        withheld = packet;
        withhold_tag = 0;
        return;
    }
    withhold_for -= withheld != NULL;
    unsigned delay = rand_r(&random_state) % (reorder + 1);
    if (packet->tunnel / TAGS_PER_RAIL == slow_rail) {
        delay += SLOW_RAIL_DELAY;
        slowed_packets++;
    }
    tern_fifo_push(&wheel[(polls + delay) % WHEEL_SIZE], &packet->link);
}

static int chaos_progress(void)
{
    if (lag && tern_now() - last_arrival < lag * (TERN_SECOND / 1000))
        return 0;
    tern_fifo_t due = tern_fifo_take_all(&wheel[polls++ % WHEEL_SIZE]);
    if (withheld && withhold_for <= 0) {
        tern_fifo_push(&due, &withheld->link);
        withheld = NULL;
    }
    int count = 0;
    for (packet_t *packet; (packet = tern_fifo_pop(&due)); count++)
        deliver(packet);
    return count;
}

/* shm is looked up only now, since it may be initialized after this component. */
static int chaos_add_procs(module_t *rail, size_t count, opal_proc_t **procs,
                           endpoint_t **endpoints, opal_bitmap_t *reachable)
{
    (void)rail;
    for (int i = 0; i < rail_count * TAGS_PER_RAIL; i++)
        tern_host_register_tag(FIRST_TUNNEL_TAG + i, on_arrival);
    mca_btl_base_selected_module_t *selected;
    OPAL_LIST_FOREACH (selected, &mca_btl_base_modules_initialized, mca_btl_base_selected_module_t)
        if (strcmp(selected->btl_component->btl_version.mca_component_name, "tern_shm") == 0)
            shm = selected->btl_module;
    return shm ? shm->btl_add_procs(shm, count, procs, endpoints, reachable) : OPAL_ERR_UNREACH;
}

static int chaos_del_procs(module_t *rail, size_t count, opal_proc_t **procs,
                           endpoint_t **endpoints)
{
    (void)rail, (void)count, (void)procs, (void)endpoints;
    return OPAL_SUCCESS;
}

static int chaos_finalize(module_t *rail)
{
    (void)rail;
    return OPAL_SUCCESS;
}

static descriptor_t *chaos_alloc(module_t *rail, endpoint_t *endpoint, uint8_t order, size_t size,
                                 uint32_t flags)
{
    if (size > rail->btl_max_send_size)
        abort();
    return chance(scarcity) ? NULL : shm->btl_alloc(shm, endpoint, order, size, flags);
}

static int chaos_free(module_t *rail, descriptor_t *descriptor)
{
    (void)rail;
    return shm->btl_free(shm, descriptor);
}

static descriptor_t *chaos_prepare(module_t *rail, endpoint_t *endpoint,
                                   opal_convertor_t *convertor, uint8_t order, size_t reserve,
                                   size_t *size, uint32_t flags)
{
    if (reserve + *size > rail->btl_max_send_size)
        abort();
    if (chance(scarcity))
        return NULL;
    return shm->btl_prepare_src(shm, endpoint, convertor, order, reserve, size, flags);
}

static int chaos_send(module_t *rail, endpoint_t *endpoint, descriptor_t *descriptor,
                      mca_btl_base_tag_t tag)
{
    if (chance(scarcity))
        return OPAL_ERR_OUT_OF_RESOURCE;
    return shm->btl_send(shm, endpoint, descriptor,
                         FIRST_TUNNEL_TAG + (rail - rails) * TAGS_PER_RAIL + tag - TERN_TAG_FIRST);
}

static handle_t *chaos_register(module_t *rail, endpoint_t *endpoint, void *base, size_t size,
                                uint32_t flags)
{
    (void)rail;
    if (chance(failing_registrations)) {
        failures++;
        return NULL;
    }
    open_registrations++;
    return shm->btl_register_mem(shm, endpoint, base, size, flags);
}

static int chaos_deregister(module_t *rail, handle_t *handle)
{
    (void)rail;
    open_registrations--;
    return shm->btl_deregister_mem(shm, handle);
}

/* Whether a put or get goes ahead. If not, it is refused or completes with an error. */
static bool admit(size_t size, int *result, bool *fails_late)
{
    if (size > (size_t)operation_limit)
        abort();
    *fails_late = false;
    if (chance(scarcity)) {
        *result = OPAL_ERR_OUT_OF_RESOURCE;
        return false;
    }
    if (chance(failing_operations)) {
        *fails_late = failures++ % 2;
        *result = *fails_late ? OPAL_SUCCESS : OPAL_ERROR;
        return false;
    }
    operations++;
    return true;
}

static int chaos_put(module_t *rail, endpoint_t *endpoint, void *local, uint64_t remote,
                     handle_t *local_handle, handle_t *remote_handle, size_t size, int flags,
                     int order, mca_btl_base_rdma_completion_fn_t done, void *context, void *data)
{
    int result;
    bool fails_late;
    if (admit(size, &result, &fails_late))
        return shm->btl_put(shm, endpoint, local, remote, local_handle, remote_handle, size, flags,
                            order, done, context, data);
    if (fails_late)
        done(rail, endpoint, local, local_handle, context, data, OPAL_ERROR);
    return result;
}

static int chaos_get(module_t *rail, endpoint_t *endpoint, void *local, uint64_t remote,
                     handle_t *local_handle, handle_t *remote_handle, size_t size, int flags,
                     int order, mca_btl_base_rdma_completion_fn_t done, void *context, void *data)
{
    int result;
    bool fails_late;
    if (admit(size, &result, &fails_late))
        return shm->btl_get(shm, endpoint, local, remote, local_handle, remote_handle, size, flags,
                            order, done, context, data);
    if (fails_late)
        done(rail, endpoint, local, local_handle, context, data, OPAL_ERROR);
    return result;
}

static module_t **chaos_init(int *count, bool progress_threads, bool mpi_threads)
{
    (void)progress_threads, (void)mpi_threads;
    module_t **modules = calloc(MOST_RAILS, sizeof(module_t *));
    if (!modules || rail_count > MOST_RAILS || reorder + SLOW_RAIL_DELAY >= WHEEL_SIZE)
        abort();
    random_state = (unsigned)seed * 1000 + opal_proc_local_get()->proc_name.vpid;
    for (int i = 0; i < rail_count; i++) {
        rails[i] = (module_t){
            .btl_component = &mca_btl_chaos_component,
            .btl_eager_limit = 2048,
            .btl_max_send_size = 8192,
            .btl_exclusivity = MCA_BTL_EXCLUSIVITY_HIGH + 50,
            .btl_latency = 1,
            .btl_bandwidth = 1000,
            .btl_flags = MCA_BTL_FLAGS_SEND | MCA_BTL_FLAGS_RDMA,
            .btl_registration_handle_size = sizeof(uint64_t),
            .btl_get_limit = (size_t)operation_limit,
            .btl_put_limit = (size_t)operation_limit,
            .btl_add_procs = chaos_add_procs,
            .btl_del_procs = chaos_del_procs,
            .btl_finalize = chaos_finalize,
            .btl_alloc = chaos_alloc,
            .btl_free = chaos_free,
            .btl_prepare_src = chaos_prepare,
            .btl_send = chaos_send,
            .btl_put = chaos_put,
            .btl_get = chaos_get,
            .btl_register_mem = chaos_register,
            .btl_deregister_mem = chaos_deregister,
        };
        modules[i] = &rails[i];
    }
    *count = rail_count;
    return modules;
}

static int chaos_register_parameters(void)
{
    for (size_t i = 0; i < sizeof parameters / sizeof *parameters; i++)
        mca_base_component_var_register(&mca_btl_chaos_component.btl_version, parameters[i].name,
                                        parameters[i].help, MCA_BASE_VAR_TYPE_INT, NULL, 0,
                                        MCA_BASE_VAR_FLAG_SETTABLE, OPAL_INFO_LVL_9,
                                        MCA_BASE_VAR_SCOPE_LOCAL, parameters[i].value);
    return OPAL_SUCCESS;
}

mca_btl_base_component_t mca_btl_chaos_component = {
    .btl_version = {TERN_HOST_BTL("chaos"),
                    .mca_register_component_params = chaos_register_parameters},
    .btl_init = chaos_init,
    .btl_progress = chaos_progress,
};
