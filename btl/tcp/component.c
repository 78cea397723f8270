/* btl/tern_tcp: its parameters, and its life from init to finalize. */
#include <dirent.h>
#include <errno.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "btl/tcp/tcp.h"
#include "common/params.h"
#include "host/mismatch.h"

enum { LEAST_CONNECTIONS = 4, LEAST_FOR_APPLICATION = 32 };

tern_tcp_t tern_tcp;
tern_tcp_settings_t tern_tcp_settings;
tern_tcp_counters_t tern_tcp_counters;

static const mca_base_component_t *const component = &mca_btl_tern_tcp_component.super.btl_version;
static tern_availability_t *const availability = &mca_btl_tern_tcp_component.availability;

static tern_param_t params[] = {
    {"connections", "auto", 4, TERN_PARAM_SIZE, &tern_tcp_settings.connections,
     "Most connections of a rank; the least used are closed, and made again when needed (auto: as "
     "ulimit -n allows)",
     .least = LEAST_CONNECTIONS, .most = TERN_GIB},
    {"hold", "true", 5, TERN_PARAM_SWITCH, &tern_tcp_settings.hold,
     .help = "Whether a packet may wait for the rest of its burst, where that has paid lately"},
    {"timeout", "10", 3, TERN_PARAM_SIZE, &tern_tcp_settings.timeout,
     "Seconds for which a peer's host may answer nothing before the job ends", .least = 1,
     .most = 36000},
    {0},
};

static int tcp_progress(void)
{
    return tern_tcp.btl.bound ? 0 : tern_tcp_poll(NULL);
}

static const tern_btl_entries_t entries = {
    TERN_BTL_CONTRACT(tern_btl_entries_t),
    .bind = tern_btl_bind,
    .poll = tern_tcp_poll,
    .inject = &tern_tcp_inject,
    .wait = &tern_tcp_wait,
    .notified_write = &tern_tcp_notified_write,
};

static int tcp_finalize(mca_btl_base_module_t *module)
{
    tern_tcp_thread_stop();
    tern_tcp.is_in_use = false;
    tern_tcp_endpoints_free();
    tern_tcp_transfers_free();
    tern_tcp_interfaces_close();
    tern_btl_destruct(tern_btl_of(module));
    return OPAL_SUCCESS;
}

/* A get is a put that takes a further trip. */
static void construct_module(void)
{
    static tern_cookies_t cookies;
    cookies = (tern_cookies_t){0};
    tern_tcp.btl = (tern_btl_t){
        .module.super = {.btl_component = &mca_btl_tern_tcp_component.super,
                         .btl_eager_limit = TERN_TCP_PACKET_LIMIT,
                         .btl_max_send_size = TERN_TCP_PACKET_LIMIT,
                         .btl_exclusivity = mca_btl_tern_tcp_component.exclusivity,
                         .btl_latency = 50,
                         .btl_bandwidth = 1000,
                         .btl_flags = MCA_BTL_FLAGS_RDMA_FLUSH,
                         .btl_finalize = tcp_finalize},
        .module.entries = &entries,
        .attributes = {.packet_overhead = 100,
                       .eager_limit = 64 * TERN_KIB,
                       .medium_limit = 128 * TERN_KIB,
                       .fragment_size = 64 * TERN_KIB,
                       .rndv_eager_limit = TERN_KIB,
                       .split_from = SIZE_MAX,
                       .put_from = 1},
        .endpoint_of = tern_tcp_reach,
        .perform = tern_tcp_perform,
        .cookies = &cookies,
    };
    tern_btl_construct(&tern_tcp.btl);
}

/* The application keeps an eighth of the descriptors that are free now. */
static size_t connections_within_limit(void)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    int64_t left = (int64_t)tern_min(limit.rlim_cur, TERN_GIB) - TERN_TCP_MOST_UNPROVED;
    DIR *descriptors = opendir("/proc/self/fd");
    while (descriptors && readdir(descriptors))
        left--;
    if (descriptors)
        closedir(descriptors);
    left -= left / 8 > LEAST_FOR_APPLICATION ? left / 8 : LEAST_FOR_APPLICATION;
    return left > LEAST_CONNECTIONS ? left : LEAST_CONNECTIONS;
}

/* Without /proc all processes seem to share one, which only costs tries that fail. */
static uint64_t network_namespace(void)
{
    uint64_t boot[5] = {0};
    struct stat namespace = {0};
    FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
    if (file && fread(boot, 1, sizeof boot, file))
        stat("/proc/self/ns/net", &namespace);
    if (file)
        fclose(file);
    uint64_t digest = namespace.st_ino;
    for (size_t i = 0; i < TERN_COUNT_OF(boot); i++)
        digest = tern_mix(digest ^ boot[i]);
    return digest;
}

static void start(void)
{
    tern_tcp_modex_t *modex = &tern_tcp.modex;
    tern_tcp.name = tern_host_key_of(tern_host_self()->proc_name);
    tern_tcp.connection_limit =
        tern_unless_auto(tern_tcp_settings.connections, connections_within_limit());
    modex->layout = TERN_TCP_LAYOUT;
    modex->network_namespace = network_namespace();
    const char *failed =
        getentropy(modex->key, sizeof modex->key) ? "its key" : tern_tcp_thread_start();
    if (failed)
        *availability = tern_availability(
            TERN_FAULTY, "Check the limits on open files and on processes (ulimit -n and -u).",
            "it cannot make %s (%s)", failed, strerror(errno));
}

static mca_btl_base_module_t **tcp_init(int *count, bool progress_threads, bool mpi_threads)
{
    (void)progress_threads, (void)mpi_threads;
    tern_params_read(component, params);
    tern_tcp = (tern_tcp_t){0};
    *availability = tern_tcp_interfaces_open(NULL);
    if (availability->state == TERN_AVAILABLE)
        start();
    *count = availability->state == TERN_AVAILABLE;
    mca_btl_base_module_t **modules =
        tern_btl_conclude(&mca_btl_tern_tcp_component, (size_t)*count,
                          tern_btl_is_required(TERN_USE_AUTO, "tern_tcp"));
    if (!*count) {
        tern_tcp_interfaces_close();
        return modules;
    }
    construct_module();
    modules[0] = &tern_tcp.btl.module.super;
    tern_host_publish(component, true, &tern_tcp.modex,
                      offsetof(tern_tcp_modex_t, addresses) +
                          tern_tcp.modex.count * sizeof(tern_tcp_address_t));
    return modules;
}

static int tcp_register(void)
{
    tern_host_refuse_mismatch();
    static const tern_counter_t counters[] = {
        {"packets", "Packets that this rank received over TCP",
         .value = &tern_tcp_counters.packets},
        {"rma_bytes", "Bytes that this rank put or got over TCP",
         .value = &tern_tcp_counters.rma_bytes},
        {"writes", "System calls with which this rank wrote to a connection",
         .value = &tern_tcp_counters.writes},
        {"held", "Packets that waited for the rest of their burst",
         .value = &tern_tcp_counters.held},
        {"connections", "Connections that this rank has made or accepted",
         .value = &tern_tcp_counters.connections},
        {"open_connections", "Connections that this rank has now",
         .value = &tern_tcp_counters.open_connections, .is_level = true},
        {"evictions", "Connections that this rank closed to make room for others",
         .value = &tern_tcp_counters.evictions},
        {"strangers", "Connections that did not prove to be of this job, and were dropped",
         .value = &tern_tcp_counters.strangers},
        {"unusable_addresses", "Tries to connect to a peer's address that failed",
         .value = &tern_tcp_counters.unusable_addresses},
        {0},
    };
    tern_params_register(component, params);
    tern_counters_register(component, counters);
    return OPAL_SUCCESS;
}

static bool tcp_query(tern_info_t *info)
{
    tern_params_read(component, params);
    tern_tcp = (tern_tcp_t){0};
    *availability = tern_tcp_interfaces_open(info);
    tern_tcp_interfaces_close();
    return availability->state == TERN_AVAILABLE;
}

tern_btl_component_t mca_btl_tern_tcp_component = {
    .super = {.btl_version = {TERN_HOST_BTL("tern_tcp"),
                              .mca_register_component_params = tcp_register},
              .btl_init = tcp_init,
              .btl_progress = tcp_progress},
    TERN_BTL_CONTRACT(tern_btl_component_t),
    .exclusivity = MCA_BTL_EXCLUSIVITY_LOW + 200, /* just above Open MPI's own tcp */
    .is_network = true,
    .no_route = "every address that the one has chosen is the other's too, or of a family that the "
                "other lacks. Run tern-info on both nodes to see them.",
    .query = tcp_query,
};
