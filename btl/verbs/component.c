/* btl/tern_verbs: its modules, and its life from init to finalize. */
#include <errno.h>

#include "btl/verbs/connection.h"
#include "common/help.h"
#include "host/mismatch.h"

/* Until a rail has carried something, it gets one poll in so many. */
enum { UNUSED_POLL_TURN = 16 };

tern_verbs_counters_t tern_verbs_counters;
tern_activity_t tern_verbs_activity;
tern_verbs_rail_t tern_verbs_rails[TERN_VERBS_MAX_RAILS];
size_t tern_verbs_rail_count;

static const mca_base_component_t *const component =
    &mca_btl_tern_verbs_component.super.btl_version;
static tern_availability_t *const availability = &mca_btl_tern_verbs_component.availability;
static tern_ports_t ports;
static bool is_running;
static int descriptor = -1;

static int verbs_poll(tern_until_t until)
{
    (void)until;
    static _Thread_local unsigned turn;
    bool all = ++turn % UNUSED_POLL_TURN == 0;
    int count = 0;
    for (size_t i = 0; i < tern_verbs_rail_count; i++)
        if (all || atomic_load_explicit(&tern_verbs_rails[i].in_use, memory_order_relaxed))
            count += tern_verbs_rail_poll(&tern_verbs_rails[i]);
    return tern_activity_after_poll(&tern_verbs_activity, count);
}

static int verbs_descriptor(void)
{
    if (descriptor < 0)
        descriptor = tern_verbs_join_descriptors();
    return descriptor;
}

static bool verbs_arm(void)
{
    bool is_armed = true;
    for (size_t i = 0; i < tern_verbs_rail_count; i++)
        is_armed &= tern_verbs_rail_arm(&tern_verbs_rails[i]);
    return is_armed;
}

static int verbs_progress(void)
{
    return tern_verbs_rails[0].btl.bound ? 0 : verbs_poll(NULL);
}

static bool verbs_reaches_first_module(tern_endpoint_t *super)
{
    return tern_verbs_detour(tern_verbs_endpoint_of(super), 0);
}

static bool verbs_has_device_atomics(tern_endpoint_t *super)
{
    const tern_verbs_endpoint_t *first = tern_verbs_detour(tern_verbs_endpoint_of(super), 0);
    return first && first->features & TERN_VERBS_FEATURE_ATOMICS;
}

static const tern_btl_entries_t entries = {
    TERN_BTL_CONTRACT(tern_btl_entries_t),
    .bind = tern_btl_bind,
    .poll = verbs_poll,
    .inject = &(const tern_btl_inject_t){TERN_BTL_CONTRACT(tern_btl_inject_t), tern_btl_lock_of,
                                         tern_verbs_send, tern_verbs_reserve,
                                         .commit = tern_verbs_commit},
    .wait =
        &(const tern_btl_wait_t){TERN_BTL_CONTRACT(tern_btl_wait_t), .descriptor = verbs_descriptor,
                                 .arm = verbs_arm, .is_active = &tern_verbs_activity.is_active},
    .notified_write = &tern_notified_write,
    .rma = &(const tern_btl_rma_t){TERN_BTL_CONTRACT(tern_btl_rma_t), tern_verbs_is_zero_copy,
                                   verbs_reaches_first_module, verbs_has_device_atomics},
};

/* The first module to go ends them all, so that no peer waits on one rail for another's end. */
static int verbs_finalize(mca_btl_base_module_t *module)
{
    (void)module;
    if (!is_running)
        return OPAL_SUCCESS;
    is_running = false;
    if (descriptor >= 0)
        close(descriptor);
    descriptor = -1;
    for (size_t i = 0; i < tern_verbs_rail_count; i++)
        tern_verbs_rail_drain(&tern_verbs_rails[i]);
    while (tern_verbs_rail_count) {
        tern_verbs_rail_t *rail = &tern_verbs_rails[--tern_verbs_rail_count];
        tern_verbs_rail_close(rail);
        tern_btl_destruct(&rail->btl);
    }
    tern_ports_destruct(&ports);
    tern_verbs_settings_destruct();
    return OPAL_SUCCESS;
}

static void construct_module(tern_verbs_rail_t *rail)
{
    size_t room = rail->address.packet_size - TERN_VERBS_PREFIX;
    rail->btl = (tern_btl_t){
        .module.super = {.btl_component = &mca_btl_tern_verbs_component.super,
                         .btl_eager_limit = room,
                         .btl_max_send_size = room,
                         .btl_exclusivity = mca_btl_tern_verbs_component.exclusivity,
                         .btl_latency = 2,
                         .btl_bandwidth = tern_port_bandwidth(rail->port),
                         .btl_flags = MCA_BTL_FLAGS_RDMA_FLUSH,
                         .btl_put_limit = rail->address.largest_rma,
                         .btl_finalize = verbs_finalize},
        .cache = rail->btl.cache,
        .cookies = &rail->cookies,
        .module.entries = &entries,
        /* A read needs nothing of the sender, so puts are for devices that cannot read. */
        .attributes = {.packet_overhead = 100,
                       .eager_limit = tern_verbs_settings.packet_size,
                       .medium_limit = 16 * TERN_KIB,
                       .fragment_size = tern_verbs_settings.packet_size,
                       .split_from = SIZE_MAX,
                       .put_from = !rail->depths.outgoing},
        .endpoint_of = tern_verbs_reach,
        .perform = tern_verbs_perform,
        .register_memory = tern_verbs_register_memory,
        .deregister_memory = tern_verbs_deregister_memory,
        .relays_atomics = rail->address.features & TERN_VERBS_FEATURE_ATOMICS,
    };
    tern_btl_construct(&rail->btl);
    rail->btl.module.super.btl_get_local_registration_threshold = 0;
    rail->btl.module.super.btl_put_local_registration_threshold = 0;
}

static void add_rail(const tern_port_t *port)
{
    tern_verbs_rail_t *rail = &tern_verbs_rails[tern_verbs_rail_count];
    *rail = (tern_verbs_rail_t){
        .index = tern_verbs_rail_count, .name = tern_host_self()->proc_name, .port = port};
    const char *failed = tern_verbs_rail_open(rail);
    if (failed) {
        *availability = tern_verbs_rail_fault(rail, failed, errno);
        tern_verbs_rail_close(rail);
        return;
    }
    construct_module(rail);
    tern_verbs_rail_count++;
}

static _Noreturn void report_none(void)
{
    static const char *const versions[] = {"auto", "1", "2"};
    const tern_verbs_settings_t *settings = &tern_verbs_settings;
    char pkey[24] = "auto";
    if (settings->pkey != TERN_AUTO)
        snprintf(pkey, sizeof pkey, "%#06zx", settings->pkey);
    tern_wait_for_first_rank();
    tern_fatal("verbs-no-port", tern_host_name(tern_host_self()),
               tern_list_text(settings->if_include), tern_list_text(settings->if_exclude),
               tern_list_text(settings->gid), versions[settings->filter.roce_version], pkey,
               tern_ports_describe(&ports));
}

/* A choice of address or partition that leaves nothing is a mistake, even where verbs is only a
 * default. */
static bool is_filtered_out(void)
{
    const tern_gid_filter_t *filter = &tern_verbs_settings.filter;
    for (size_t i = 0; i < ports.count; i++)
        if (ports.all[i].is_candidate)
            return filter->subnet_count || filter->roce_version ||
                   tern_verbs_settings.pkey != TERN_AUTO;
    return false;
}

/* Sets the availability. */
static void open_rails(void)
{
    ports = tern_ports_query(&tern_verbs_settings, tern_host_local_rank());
    tern_verbs_set_connection_limit(&ports);
    *availability = tern_verbs_availability_of_ports(&ports);
    /* Kernels before 5.12 would let the child of a fork take pinned pages from its parent. */
    if (ports.usable_count && ibv_is_fork_initialized() == IBV_FORK_DISABLED)
        ibv_fork_init();
    for (size_t i = 0; i < ports.usable_count && tern_verbs_rail_count < TERN_VERBS_MAX_RAILS; i++)
        add_rail(&ports.all[i]);
}

static mca_btl_base_module_t **verbs_init(int *count, bool progress_threads, bool mpi_threads)
{
    (void)progress_threads, (void)mpi_threads;
    tern_verbs_settings_read(component);
    *availability = (tern_availability_t){.state = TERN_ABSENT};
    bool required = tern_btl_is_required(tern_verbs_settings.use, "tern_verbs");
    if (required || tern_host_job_spans_nodes())
        open_rails();
    if (!ports.usable_count && (required || is_filtered_out()))
        report_none();
    mca_btl_base_module_t **modules =
        tern_btl_conclude(&mca_btl_tern_verbs_component, tern_verbs_rail_count, required);
    *count = (int)tern_verbs_rail_count;
    if (!*count) {
        tern_ports_destruct(&ports);
        tern_verbs_settings_destruct();
        return modules;
    }
    is_running = true;
    tern_verbs_address_t addresses[TERN_VERBS_MAX_RAILS];
    for (int i = 0; i < *count; i++) {
        addresses[i] = tern_verbs_rails[i].address;
        modules[i] = &tern_verbs_rails[i].btl.module.super;
    }
    tern_host_publish(component, true, addresses, *count * sizeof *addresses);
    return modules;
}

static int verbs_register(void)
{
    tern_host_refuse_mismatch();
    static const tern_counter_t counters[] = {
        {"packets", "Packets that this rank received through verbs",
         .value = &tern_verbs_counters.packets},
        {"rma_bytes", "Bytes that this rank's devices read or wrote",
         .value = &tern_verbs_counters.rma_bytes},
        {"device_atomics", "Atomics that this rank's devices issued",
         .value = &tern_verbs_counters.atomics},
        {"notifications", "Writes to this rank that carried their own completion",
         .value = &tern_verbs_counters.notifications},
        {"work_requests", "Work requests posted to the send queues of connections",
         .value = &tern_verbs_counters.work_requests},
        {"inline_sends", "Those of them that had their data inline",
         .value = &tern_verbs_counters.inline_sends},
        {"completions", "Those of them that asked for a completion",
         .value = &tern_verbs_counters.completions},
        {"notes", "Those of them that only returned credits",
         .value = &tern_verbs_counters.updates},
        {"copied_sends", "Those of them whose packet was first copied into a send buffer",
         .value = &tern_verbs_counters.copied_sends},
        {"receive_posts", "Calls that posted receives for connections",
         .value = &tern_verbs_counters.receive_posts},
        {"recalled_credits", "Credits that came back from silent peers",
         .value = &tern_verbs_counters.recalled_credits},
        {"connections", "Connections that this rank has made",
         .value = &tern_verbs_counters.connections},
        {"closed_connections", "Those of them that were closed, to make room for others",
         .value = &tern_verbs_counters.closed_connections},
        {"open_connections", "Connections that this rank has now",
         .value = &tern_verbs_counters.open_connections, .is_level = true},
        {"datagrams", "Datagrams that this rank sent", .value = &tern_verbs_counters.datagrams},
        {"resent_datagrams", "Those of them that repeated a part of a packet",
         .value = &tern_verbs_counters.resent_datagrams},
        {"repeated_calls", "Those of them that repeated a probe or a connection message",
         .value = &tern_verbs_counters.repeated_calls},
        {"rail0_bytes", "Bytes sent or written on the first rail",
         .value = &tern_verbs_rails[0].bytes_sent},
        {"rail1_bytes", "Bytes sent or written on the second rail",
         .value = &tern_verbs_rails[1].bytes_sent},
        {"rail2_bytes", "Bytes sent or written on the third rail",
         .value = &tern_verbs_rails[2].bytes_sent},
        {"rail3_bytes", "Bytes sent or written on the fourth rail",
         .value = &tern_verbs_rails[3].bytes_sent},
        {"rail4_bytes", "Bytes sent or written on the fifth rail",
         .value = &tern_verbs_rails[4].bytes_sent},
        {"rail5_bytes", "Bytes sent or written on the sixth rail",
         .value = &tern_verbs_rails[5].bytes_sent},
        {"rail6_bytes", "Bytes sent or written on the seventh rail",
         .value = &tern_verbs_rails[6].bytes_sent},
        {"rail7_bytes", "Bytes sent or written on the eighth rail",
         .value = &tern_verbs_rails[7].bytes_sent},
        {0},
    };
    tern_params_register(component, tern_verbs_params);
    tern_counters_register(component, counters);
    return OPAL_SUCCESS;
}

static bool verbs_query(tern_info_t *info)
{
    tern_verbs_settings_read(component);
    open_rails();
    if (tern_verbs_rail_count)
        availability->state = TERN_AVAILABLE;
    tern_verbs_list_ports(info, &ports);
    is_running = true;
    verbs_finalize(NULL);
    return true;
}

tern_btl_component_t mca_btl_tern_verbs_component = {
    .super = {.btl_version = {TERN_HOST_BTL("tern_verbs"),
                              .mca_register_component_params = verbs_register},
              .btl_init = verbs_init,
              .btl_progress = verbs_progress},
    TERN_BTL_CONTRACT(tern_btl_component_t),
    .exclusivity = MCA_BTL_EXCLUSIVITY_DEFAULT,
    .is_network = true,
    .no_route =
        "no pair of their ports answers, or has addresses and a partition in common. Compare "
        "what tern-info shows on both, and check the network between those ports.",
    .query = verbs_query,
};
