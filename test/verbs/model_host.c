/* The job, the port and the clock of model.h. The linker sends the calls here. */
#include "test/verbs/model.h"
#include "util/clock.h"
#include "util/memory.h"

model_t model;

void model_require(bool holds, const char *rule)
{
    if (!holds) {
        fprintf(stderr, "broken: %s\n", rule);
        abort();
    }
}

static const char *open_nothing(tern_verbs_rail_t *rail)
{
    (void)rail;
    return NULL;
}

static void close_nothing(tern_verbs_rail_t *rail)
{
    (void)rail;
}

static bool lose(tern_verbs_rail_t *rail, tern_verbs_destination_t to,
                 const tern_datagram_header_t *header, tern_segment_t payload)
{
    (void)rail, (void)to, (void)header, (void)payload;
    return true;
}

static size_t receive_nothing(tern_verbs_rail_t *rail)
{
    (void)rail;
    return 0;
}

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
#pragma GCC diagnostic ignored "-Wunused-parameter"
#pragma GCC diagnostic ignored "-Wmissing-prototypes"

/* No datagram may reach a real socket, since a fuzzer chooses its address. */
const tern_verbs_carrier_t tern_verbs_udp_carrier = {
    open_nothing, close_nothing, NULL, lose, receive_nothing, NULL, .lazy_turn = 1};

int __wrap_clock_gettime(clockid_t clock, struct timespec *time)
{
    model.time += model.tick;
    *time = (struct timespec){model.time / TERN_SECOND, model.time % TERN_SECOND};
    return 0;
}

int __wrap_nanosleep(const struct timespec *time, struct timespec *left)
{
    model.time += time->tv_nsec;
    return 0;
}

const char *__wrap_tern_verbs_listener_start(tern_verbs_rail_t *rail)
{
    return NULL;
}

size_t __wrap_tern_host_job_size(void)
{
    return model.job_size;
}

size_t __wrap_tern_host_local_count(void)
{
    return model.ranks_on_node;
}

bool __wrap_tern_host_job_spans_nodes(void)
{
    return true;
}

bool __wrap_tern_host_is_on_node(const opal_proc_t *proc)
{
    return proc->proc_name.vpid < model.ranks_on_node;
}

bool __wrap_tern_host_is_neighbour(const opal_proc_t *proc)
{
    return __wrap_tern_host_is_on_node(proc);
}

const char *__wrap_tern_host_name(const opal_proc_t *proc)
{
    return "a modelled node";
}

static opal_proc_t *no_proc(opal_process_name_t name)
{
    return NULL;
}

/* The handlers of ob1, on which the program runs, would trust a packet. */
bool __wrap_tern_host_deliver(const tern_receive_descriptor_t *arrival)
{
    return false;
}

void __wrap_tern_host_publish(const mca_base_component_t *component, bool beyond_node,
                              const void *data, size_t size)
{
}

void *__wrap_tern_host_lookup(const mca_base_component_t *component, const opal_proc_t *proc,
                              size_t *size)
{
    tern_verbs_address_t address = model.address_of(proc->proc_name.vpid);
    *size = sizeof address;
    return memcpy(tern_malloc(*size), &address, *size);
}

/* The limits are mlx5's. */
tern_ports_t __wrap_tern_ports_query(const tern_verbs_settings_t *settings, size_t local_rank)
{
    static struct ibv_device device = {.name = "model"};
    tern_port_t *port = tern_malloc(sizeof *port);
    *port = (tern_port_t){
        .device = &device,
        .number = 1,
        .name = "model:1",
        .is_iwarp = model.is_iwarp,
        .pkey = UINT16_MAX,
        .limits = {.max_qp = MODEL_MAX_QP,
                   .max_qp_wr = 32768,
                   .max_sge = 30,
                   .max_cqe = 4194303,
                   .max_srq = model.has_srq,
                   .max_srq_wr = 32767,
                   .max_qp_rd_atom = MODEL_DEPTH,
                   .max_qp_init_rd_atom = MODEL_DEPTH,
                   .atomic_cap = IBV_ATOMIC_HCA,
                   .phys_port_cnt = 1},
        .state = {.active_mtu = IBV_MTU_4096,
                  .max_msg_sz = 1 << 30,
                  .lid = MODEL_LID,
                  .link_layer = IBV_LINK_LAYER_INFINIBAND},
        .choices = {1, {{{0xfe, 0x80, [15] = MODEL_LID}, .kind = TERN_GID_INFINIBAND}}}};
    return (tern_ports_t){.all = port, .count = 1, .usable_count = 1};
}
// NOLINTEND(bugprone-reserved-identifier)

static void ignore_slow_path(const char *subject, bool is_repeat, const char *line)
{
}

static opal_proc_t *(*proc_for_name)(opal_process_name_t name);

tern_verbs_rail_t *model_open(tern_handler_t handler)
{
    mca_btl_base_component_t *component = &mca_btl_tern_verbs_component.super;
    if (!proc_for_name)
        component->btl_version.mca_register_component_params();
    proc_for_name = opal_proc_for_name;
    opal_proc_for_name = no_proc;
    mca_btl_tern_verbs_component.on_slow_path = ignore_slow_path;
    model.time = TERN_SECOND;
    int count;
    free(component->btl_init(&count, false, false));
    model_require(count == 1, "the rail opens");
    tern_callback_table_t callbacks = {TERN_CALLBACKS_CONTRACT, .match = handler};
    tern_refusal_t refusal;
    tern_btl_bind(&tern_verbs_rails->btl.module.super, &callbacks.contract, &refusal);
    return tern_verbs_rails;
}

void model_close(void)
{
    mca_btl_base_module_t *module = &tern_verbs_rails->btl.module.super;
    model.tick = TERN_SECOND / 4;
    module->btl_finalize(module);
    opal_proc_for_name = proc_for_name;
    model_require(!model.objects, "each of the device's objects is destroyed");
    model_require(!tern_verbs_counters.open_connections, "each connection gives up its place");
}
