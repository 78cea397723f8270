/* btl/tern_ofi: its parameters, and its life from init to finalize. */
#include <unistd.h>

#include "btl/ofi/ofi.h"
#include "host/mismatch.h"
#include "util/info.h"

enum {
    /* Until a rail has carried something, it gets one poll in so many. */
    UNUSED_POLL_TURN = 16,
    LEAST_PACKET = 1024,
};

tern_ofi_settings_t tern_ofi_settings;
tern_ofi_counters_t tern_ofi_counters;
tern_activity_t tern_ofi_activity;

static const mca_base_component_t *const component = &mca_btl_tern_ofi_component.super.btl_version;
static tern_availability_t *const availability = &mca_btl_tern_ofi_component.availability;
static tern_ofi_rail_t rails[TERN_OFI_MAX_RAILS];
static size_t rail_count;
static int descriptor = -1;

static tern_param_t params[] = {
    {"use", "auto", 3, TERN_PARAM_WORD, &tern_ofi_settings.use,
     "always: on any provider, and stop if there is none; hardware: only in a job on several "
     "nodes, and on a provider with hardware of its own; auto: always if the parameter btl names "
     "tern_ofi, otherwise hardware",
     .words = TERN_USE_WORDS},
    {"provider_include", "", 1, TERN_PARAM_LIST, &tern_ofi_settings.provider_include,
     .help = "The libfabric providers to choose from, with commas between them (empty: all)"},
    {"provider_exclude", "", 1, TERN_PARAM_LIST, &tern_ofi_settings.provider_exclude,
     .help = "The libfabric providers not to use"},
    {"if_include", "", 1, TERN_PARAM_LIST, &tern_ofi_settings.if_include,
     .help = "The devices to use, as the domains that fi_info shows. Each is a rail, up to four, "
             "and talks to the peer's of the same position (empty: the nearest)"},
    {"packet_size", "auto", 5, TERN_PARAM_SIZE, &tern_ofi_settings.packet_size,
     "Most bytes in a packet, headers included; the same on all ranks", .least = LEAST_PACKET,
     .most = 4 * TERN_MIB},
    {"operations", "128", 5, TERN_PARAM_SIZE, &tern_ofi_settings.operations,
     "Most sends, reads and writes under way on a rail, each with a packet's buffer", .least = 1,
     .most = 64 * TERN_KIB},
    {"multi_receive", "true", 5, TERN_PARAM_SWITCH, &tern_ofi_settings.multi_receive,
     .help = "Whether to receive many packets in one buffer, where the provider can"},
    {"rma", "true", 5, TERN_PARAM_SWITCH, &tern_ofi_settings.rma,
     .help = "Whether to use the provider's reads and writes; without them all data is in packets"},
    {"notified_write", "true", 5, TERN_PARAM_SWITCH, &tern_ofi_settings.notified_write,
     .help = "Whether a write may carry its own completion, in place of a packet after it"},
    {"inject", "true", 5, TERN_PARAM_SWITCH, &tern_ofi_settings.inject,
     .help = "Whether a short send completes at once, on providers that then deliver it unaided"},
    {"wait_object", "auto", 5, TERN_PARAM_WORD, &tern_ofi_settings.wait_object,
     "Whether to ask the provider for a wait object, without which a blocked rank cannot sleep; "
     "auto: where one is known to work",
     .words = (const char *const[]){"auto", "always", "never", NULL}},
    {"timeout", "5", 3, TERN_PARAM_SIZE, &tern_ofi_settings.timeout,
     "On providers over TCP: seconds that a stalled peer's host has to accept a test connection "
     "before the job ends (0: make no such test)",
     .most = 86400},
    {0},
};

static int ofi_poll(tern_until_t until)
{
    (void)until;
    static _Thread_local unsigned turn;
    bool all = ++turn % UNUSED_POLL_TURN == 0;
    int count = 0;
    for (size_t i = 0; i < rail_count; i++)
        if (all || atomic_load_explicit(&rails[i].in_use, memory_order_relaxed))
            count += tern_ofi_rail_poll(&rails[i]);
    return tern_activity_after_poll(&tern_ofi_activity, count);
}

static int ofi_descriptor(void)
{
    if (descriptor < 0)
        descriptor = tern_ofi_join_wait_objects(rails, rail_count);
    return descriptor;
}

static bool ofi_arm(void)
{
    bool is_armed = true;
    for (size_t i = 0; i < rail_count; i++)
        is_armed &= tern_ofi_rail_arm(&rails[i]);
    return is_armed;
}

static int ofi_progress(void)
{
    return rails[0].btl.bound ? 0 : ofi_poll(NULL);
}

/* Over TCP every packet is a system call and a read is a round trip, so a notified write soon wins.
 * Elsewhere a read needs nothing of the sender. */
static tern_btl_attributes_t attributes_of(const tern_ofi_rail_t *rail, size_t room)
{
    bool notifies = rail->address.features & TERN_OFI_FEATURE_NOTIFIED_WRITE;
    bool over_tcp = tern_ofi_has(rail, TERN_OFI_OVER_TCP);
    size_t injected = rail->inject_size ? rail->inject_size - sizeof(tern_ofi_header_t) : 0;
    return (tern_btl_attributes_t){.packet_overhead = over_tcp ? 5000 : 500,
                                   .eager_limit = room,
                                   .medium_limit = (over_tcp ? 40 : 64) * TERN_KIB,
                                   .fragment_size = room,
                                   .split_from = SIZE_MAX,
                                   .put_from = over_tcp && notifies,
                                   .short_limit = injected};
}

static const tern_btl_entries_t entries = {
    TERN_BTL_CONTRACT(tern_btl_entries_t),
    .bind = tern_btl_bind,
    .poll = ofi_poll,
    .wait =
        &(const tern_btl_wait_t){TERN_BTL_CONTRACT(tern_btl_wait_t), .descriptor = ofi_descriptor,
                                 .arm = ofi_arm, .is_active = &tern_ofi_activity.is_active},
    .notified_write = &tern_notified_write,
    .rma = &(const tern_btl_rma_t){TERN_BTL_CONTRACT(tern_btl_rma_t),
                                   .is_zero_copy = tern_ofi_has_rma},
    .inject_short = tern_ofi_inject,
};

static int ofi_finalize(mca_btl_base_module_t *module)
{
    tern_ofi_rail_t *rail = tern_ofi_rail_of(tern_btl_of(module));
    rail_count = 0;
    if (descriptor >= 0)
        close(descriptor);
    descriptor = -1;
    tern_ofi_rail_drain(rail);
    tern_ofi_rail_close(rail);
    tern_btl_destruct(&rail->btl);
    return OPAL_SUCCESS;
}

static void construct_module(tern_ofi_rail_t *rail)
{
    size_t room = rail->address.packet_size - sizeof(tern_ofi_header_t);
    size_t largest = rail->info->ep_attr->max_msg_size;
    rail->btl = (tern_btl_t){
        .module.super = {.btl_component = &mca_btl_tern_ofi_component.super,
                         .btl_eager_limit = room,
                         .btl_max_send_size = room,
                         .btl_exclusivity = mca_btl_tern_ofi_component.exclusivity,
                         .btl_latency = 5,
                         .btl_bandwidth = 10000,
                         .btl_flags = MCA_BTL_FLAGS_RDMA_FLUSH,
                         .btl_put_limit = largest,
                         .btl_finalize = ofi_finalize},
        .module.entries = &entries,
        .attributes = attributes_of(rail, room),
        .endpoint_of = tern_ofi_reach,
        .perform = tern_ofi_perform,
        .submit = tern_ofi_submit,
        .register_memory = tern_ofi_register_memory,
        .deregister_memory = tern_ofi_deregister_memory,
        .cache = rail->btl.cache,
        .cookies = &rail->cookies,
    };
    tern_btl_construct(&rail->btl);
    if (tern_ofi_needs(rail, FI_MR_LOCAL)) {
        rail->btl.module.super.btl_get_local_registration_threshold = 0;
        rail->btl.module.super.btl_put_local_registration_threshold = 0;
    }
}

static void add_rail(struct fi_info *info)
{
    tern_ofi_rail_t *rail = &rails[rail_count];
    *rail = (tern_ofi_rail_t){.index = rail_count};
    int error = 0;
    const char *failed = tern_ofi_rail_open(rail, info, &error);
    if (!failed) {
        construct_module(rail);
        rail_count++;
        return;
    }
    *availability = tern_availability(
        TERN_FAULTY,
        "Check it with fi_info and FI_LOG_LEVEL=warn, and check the limit on locked "
        "memory (ulimit -l), or choose another with btl_tern_ofi_provider_include.",
        "the device %s of the provider %s does not open (%s: %s)", info->domain_attr->name,
        tern_ofi_provider(info), failed, tern_libfabric.strerror(-error));
    tern_ofi_rail_close(rail);
}

/* Opens the best provider of which any device opens, and sets the availability. Returns the number
 * of providers that it has tried. */
static int open_rails(bool on_any_provider)
{
    struct fi_info *chosen[TERN_OFI_MAX_RAILS];
    char **tried = NULL;
    tern_availability_t first = {0};
    bool is_loaded = !tern_libfabric_load();
    for (size_t count;
         is_loaded && !rail_count && (count = tern_ofi_choose(on_any_provider, tried, chosen));) {
        tern_ofi_monitor_open();
        opal_argv_append_nosize(&tried, tern_ofi_provider(chosen[0]));
        *availability = (tern_availability_t){.state = TERN_AVAILABLE};
        for (size_t i = 0; i < count; i++)
            add_rail(chosen[i]);
        if (!tried[1])
            first = *availability;
    }
    int providers = opal_argv_count(tried);
    opal_argv_free(tried);
    *availability = providers ? first : tern_ofi_why_none();
    if (providers > 1 && rail_count)
        *availability = tern_availability(TERN_FAULTY, first.remedy, "%s, so it takes %s",
                                          first.cause, rails[0].address.provider);
    return providers;
}

static mca_btl_base_module_t **ofi_init(int *count, bool progress_threads, bool mpi_threads)
{
    (void)progress_threads, (void)mpi_threads;
    tern_params_read(component, params);
    rail_count = 0;
    *availability = (tern_availability_t){.state = TERN_ABSENT};
    bool required = tern_btl_is_required(tern_ofi_settings.use, "tern_ofi");
    int providers = required || tern_host_job_spans_nodes() ? open_rails(required) : 0;
    if (required && !providers && tern_libfabric.getinfo)
        tern_ofi_report_none();
    bool is_fallback = providers > 1 && rail_count;
    opal_argv_free(tern_ofi_settings.provider_include);
    opal_argv_free(tern_ofi_settings.provider_exclude);
    opal_argv_free(tern_ofi_settings.if_include);
    mca_btl_base_module_t **modules =
        tern_btl_conclude(&mca_btl_tern_ofi_component, rail_count, required && !is_fallback);
    *count = (int)rail_count;
    if (!rail_count)
        return modules;

    tern_ofi_address_t addresses[TERN_OFI_MAX_RAILS];
    for (size_t i = 0; i < rail_count; i++) {
        if (is_fallback && !required)
            rails[i].address.features |= TERN_OFI_FEATURE_FALLBACK;
        addresses[i] = rails[i].address;
        modules[i] = &rails[i].btl.module.super;
    }
    tern_host_publish(component, true, addresses, rail_count * sizeof *addresses);
    return modules;
}

static int ofi_register(void)
{
    tern_host_refuse_mismatch();
    static const tern_counter_t counters[] = {
        {"packets", "Packets that this rank received through libfabric",
         .value = &tern_ofi_counters.packets},
        {"injections", "Packets that this rank sent without waiting for their completion",
         .value = &tern_ofi_counters.injections},
        {"rma_bytes", "Bytes that this rank read or wrote through libfabric",
         .value = &tern_ofi_counters.rma_bytes},
        {"notifications", "Writes to this rank that carried their own completion",
         .value = &tern_ofi_counters.notifications},
        {"refusals", "Times that the provider answered -FI_EAGAIN",
         .value = &tern_ofi_counters.refusals},
        {"strays", "Packets that were not of this job, and were dropped",
         .value = &tern_ofi_counters.foreign_packets},
        {"rail0_bytes", "Bytes sent or written on the first rail", .value = &rails[0].bytes_sent},
        {"rail1_bytes", "Bytes sent or written on the second rail", .value = &rails[1].bytes_sent},
        {"rail2_bytes", "Bytes sent or written on the third rail", .value = &rails[2].bytes_sent},
        {"rail3_bytes", "Bytes sent or written on the fourth rail", .value = &rails[3].bytes_sent},
        {0},
    };
    tern_params_register(component, params);
    tern_counters_register(component, counters);
    return OPAL_SUCCESS;
}

static int ofi_close(void)
{
    tern_ofi_monitor_close();
    return OPAL_SUCCESS;
}

static bool ofi_query(tern_info_t *info)
{
    tern_params_read(component, params);
    open_rails(true);
    bool is_default = rail_count && (tern_ofi_has(&rails[0], TERN_OFI_HARDWARE) ||
                                     tern_ofi_settings.use == TERN_USE_ALWAYS);
    if (!is_default && availability->state == TERN_AVAILABLE)
        *availability = tern_ofi_why_none();
    if (rail_count)
        availability->state = TERN_AVAILABLE;
    tern_info_t *providers = tern_info_list(info, "providers");
    if (tern_libfabric.getinfo)
        tern_ofi_list_offers(providers, rails, rail_count);
    for (size_t i = rail_count; i > 0; i--)
        ofi_finalize(&rails[i - 1].btl.module.super);
    return is_default;
}

tern_btl_component_t mca_btl_tern_ofi_component = {
    .super = {.btl_version = {TERN_HOST_BTL("tern_ofi"), .mca_close_component = ofi_close,
                              .mca_register_component_params = ofi_register},
              .btl_init = ofi_init,
              .btl_progress = ofi_progress},
    TERN_BTL_CONTRACT(tern_btl_component_t),
    .exclusivity = MCA_BTL_EXCLUSIVITY_DEFAULT + 1,
    .is_network = true,
    .no_route = "its provider does not reach other nodes. Choose another with "
                "btl_tern_ofi_provider_include.",
    .query = ofi_query,
};
