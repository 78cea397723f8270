/* btl/tern_shm: its parameters, its segment and endpoints, and its life in Open MPI. */
#include <errno.h>

#include "btl/shm/shm.h"
#include "common/params.h"
#include "host/mismatch.h"
#include "util/info.h"

static const mca_base_component_t *const component = &mca_btl_tern_shm_component.super.btl_version;

tern_shm_t tern_shm;

static struct {
    size_t cma, streaming, rings, bulk_size;
} settings;

static tern_param_t params[] = {
    {"cma", "true", 3, TERN_PARAM_SWITCH, &settings.cma,
     .help = "Whether the kernel may copy straight between two ranks (cross-memory attach)"},
    {"streaming", "auto", 5, TERN_PARAM_WORD, &settings.streaming,
     "Whether long packets bypass the sender's cache, on x86-64: auto (where that is measured to "
     "be faster), always or never",
     .words = (const char *const[]){"auto", "always", "never", NULL}},
    {"rings", "16", 5, TERN_PARAM_SIZE, &settings.rings,
     "How many of its busiest senders a rank gives a ring of their own, at 66 KiB each",
     .most = TERN_SHM_MAX_RINGS},
    {"bulk_size", "auto", 5, TERN_PARAM_SIZE, &settings.bulk_size,
     "Bytes in which a rank receives long packets, rounded down to a power of two (auto: 1 MiB, "
     "and less with more than 32 ranks on the node)",
     .least = 64 * TERN_KIB, .most = TERN_GIB},
    {0},
};

/* A medium piece and its copy fit a first-level cache together. In a long message fewer packets
 * matter more than that. */
static const tern_btl_attributes_t attributes = {.packet_overhead = 20,
                                                 .eager_limit = 16 * TERN_KIB,
                                                 .medium_limit = 64 * TERN_KIB,
                                                 .medium_piece = 16 * TERN_KIB,
                                                 .fragment_size = 32 * TERN_KIB};

static tern_doorbell_t *shm_doorbell(void)
{
    return &tern_shm.segment->doorbell;
}

static tern_segment_header_t *segment_of(tern_endpoint_t *super)
{
    tern_shm_endpoint_t *endpoint = tern_shm_endpoint_of(super);
    tern_lock(&super->lock);
    tern_shm_attach(endpoint);
    tern_unlock(&super->lock);
    return endpoint->segment;
}

static tern_wait_state_t *shm_wait_state_of(tern_endpoint_t *super)
{
    return &(super ? segment_of(super) : tern_shm.segment)->wait_state;
}

static tern_progress_state_t *shm_progress_state_of(tern_endpoint_t *super)
{
    return &(super ? segment_of(super) : tern_shm.segment)->progress_state;
}

static void shm_wake_progress_thread(tern_endpoint_t *super)
{
    tern_doorbell_ring(&tern_shm_endpoint_of(super)->segment->progress_state.doorbell);
}

static void shm_set_version(uint64_t word)
{
    tern_shm.segment->version = word;
}

static uint64_t shm_version_of(tern_endpoint_t *super)
{
    return segment_of(super)->version;
}

/* It shares the mapping, and earns a ring of its own as any sender does. */
static tern_endpoint_t *shm_new_shard(tern_endpoint_t *super)
{
    tern_shm_endpoint_t *first = tern_shm_endpoint_of(super);
    tern_shm_endpoint_t *shard = tern_calloc_lines(sizeof *shard);
    shard->super.proc = super->proc;
    shard->address = first->address;
    tern_lock(&super->lock);
    tern_shm_attach(first);
    shard->segment = first->segment;
    shard->inbox = first->inbox;
    shard->bulk = first->bulk;
    shard->bulk_area = first->bulk_area;
    shard->next_shard = first->next_shard;
    first->next_shard = shard;
    tern_unlock(&super->lock);
    return &shard->super;
}

static const tern_btl_entries_t entries = {
    TERN_BTL_CONTRACT(tern_btl_entries_t),
    .bind = tern_btl_bind,
    .poll = tern_shm_poll,
    .inject = &(const tern_btl_inject_t){TERN_BTL_CONTRACT(tern_btl_inject_t), tern_btl_lock_of,
                                         tern_shm_send, tern_shm_reserve, tern_shm_commit,
                                         shm_new_shard, tern_shm_has_room},
    .wait = &(const tern_btl_wait_t){TERN_BTL_CONTRACT(tern_btl_wait_t), .doorbell = shm_doorbell,
                                     .await = tern_shm_await},
    .peer_state =
        &(const tern_btl_peer_state_t){TERN_BTL_CONTRACT(tern_btl_peer_state_t), shm_set_version,
                                       shm_version_of, shm_wait_state_of, shm_progress_state_of},
    .rma = &(const tern_btl_rma_t){TERN_BTL_CONTRACT(tern_btl_rma_t),
                                   .is_zero_copy = tern_shm_cma_reaches},
};

static bool is_usable(const tern_shm_address_t *address, size_t size)
{
    return size == sizeof *address && address->layout == TERN_SHM_LAYOUT &&
           address->local_rank < tern_shm.endpoint_count &&
           address->ring_count <= TERN_SHM_MAX_RINGS &&
           address->bulk_lines > TERN_SHM_MAX_PACKET / TERN_CACHE_LINE &&
           !(address->bulk_lines & (address->bulk_lines - 1)) &&
           address->segment.size == tern_segment_size(address);
}

/* Both ranks must come to the same answer. A trial shows only one direction, which is enough if
 * both segments are of one kind. */
static bool shares_memory_with(const tern_shm_address_t *address)
{
    if (address->scope && address->scope == tern_shm.address.scope)
        return true;
    void *segment = address->segment.kind == tern_shm.address.segment.kind
                        ? tern_shared_attach(&address->segment)
                        : NULL;
    if (segment)
        tern_shared_detach(&address->segment, segment);
    return segment;
}

/* The rank itself is reached too: a window needs one BTL for all its ranks. */
static tern_endpoint_t *shm_endpoint_of(tern_btl_t *btl, opal_proc_t *proc)
{
    (void)btl;
    if (!tern_host_is_neighbour(proc))
        return NULL;
    size_t size = sizeof tern_shm.address;
    tern_shm_address_t *found =
        proc == tern_host_self() ? NULL : tern_host_lookup(component, proc, &size);
    const tern_shm_address_t *address = proc == tern_host_self() ? &tern_shm.address : found;
    tern_endpoint_t *endpoint = NULL;
    if (address && is_usable(address, size) && shares_memory_with(address)) {
        tern_shm_endpoint_t **known = &tern_shm.endpoints[address->local_rank];
        if (!*known) {
            *known = tern_calloc_lines(sizeof **known);
            (*known)->super.proc = proc;
            (*known)->address = *address;
        }
        endpoint = &(*known)->super;
    }
    free(found);
    return endpoint;
}

static void destroy_segment(const tern_shm_address_t *address, tern_segment_header_t *segment)
{
    tern_shared_unlink(&address->segment);
    tern_shared_detach(&address->segment, segment);
}

static int shm_finalize(mca_btl_base_module_t *module)
{
    for (size_t i = 0; i < tern_shm.endpoint_count; i++) {
        if (tern_shm.endpoints[i] && tern_shm.endpoints[i]->segment)
            tern_shared_detach(&tern_shm.endpoints[i]->address.segment,
                               tern_shm.endpoints[i]->segment);
        for (tern_shm_endpoint_t *next, *endpoint = tern_shm.endpoints[i]; endpoint;
             endpoint = next) {
            next = endpoint->next_shard;
            free(endpoint->stage);
            free(endpoint->variants);
            free(endpoint->accesses.tuners);
            free(endpoint);
        }
    }
    free(tern_shm.endpoints);
    free(tern_shm.bulk.early);
    destroy_segment(&tern_shm.address, tern_shm.segment);
    tern_btl_destruct(tern_btl_of(module));
    return OPAL_SUCCESS;
}

/* A larger area falls out of a Xeon's second-level cache, and a smaller one is overwritten while an
 * EPYC's still holds it. On a full node each rank has less of the shared cache and of the memory.
 */
static size_t automatic_bulk_size(void)
{
    return tern_min(tern_max(32 * TERN_MIB / tern_host_local_count(), 256 * TERN_KIB), TERN_MIB);
}

static unsigned copy_variants(void)
{
    unsigned all = tern_copy_variants(), streaming = all & 1 << TERN_COPY_STREAMING;
    if (settings.streaming == TERN_STREAMING_ALWAYS && streaming)
        return streaming;
    return settings.streaming == TERN_STREAMING_NEVER ? all & ~streaming : all;
}

/* Sets the availability, and returns null if that is faulty. */
static tern_segment_header_t *create_segment(tern_shm_address_t *address)
{
    size_t bulk_size = tern_unless_auto(settings.bulk_size, automatic_bulk_size());
    address->layout = TERN_SHM_LAYOUT;
    address->scope = tern_shared_scope();
    address->pid = (uint64_t)getpid();
    address->pid_namespace = tern_namespace_id("pid");
    address->token_address = (uintptr_t)&address->segment.token;
    address->local_rank = tern_host_local_rank();
    /* Threads may send on several shards. A ring that nobody takes costs no memory. */
    address->ring_count = settings.rings;
    address->bulk_lines = ((size_t)1 << tern_log2(bulk_size)) / TERN_CACHE_LINE;
    tern_segment_header_t *segment =
        tern_shared_create(&address->segment, tern_segment_size(address));
    mca_btl_tern_shm_component.availability =
        segment ? (tern_availability_t){.state = TERN_AVAILABLE}
                : tern_availability(
                      TERN_FAULTY,
                      "Raise the limits kernel.shmmax, kernel.shmall and kernel.shmmni, or "
                      "make room in /dev/shm, or do without shared memory: "
                      "\"tern-run --transports self,tcp\".",
                      "a rank cannot get %zu bytes of System V shared memory (%s), nor a file "
                      "of that size in /dev/shm or the job's session directory",
                      tern_segment_size(address), strerror(errno));
    return segment;
}

static void open_segment(void)
{
    tern_shm_address_t *address = &tern_shm.address;
    tern_segment_header_t *segment = create_segment(address);
    if (!segment)
        tern_btl_refuse(&mca_btl_tern_shm_component, &mca_btl_tern_shm_component.availability);
    tern_shm.segment = segment;
    tern_shm_open_channels();
    tern_shm.bulk_area = tern_segment_bulk(segment, address);
    tern_shm.bulk = (tern_releaser_t){.space = &segment->bulk_space,
                                      .capacity = address->bulk_lines,
                                      .early = tern_calloc(address->bulk_lines, sizeof(uint16_t))};
}

static mca_btl_base_module_t **shm_init(int *count, bool progress_threads, bool mpi_threads)
{
    (void)progress_threads, (void)mpi_threads;
    tern_params_read(component, params);
    *count = 0;
    if (tern_host_local_count() < 2)
        return NULL;
    tern_shm = (tern_shm_t){
        .endpoints = tern_calloc(tern_host_local_count(), sizeof(tern_shm_endpoint_t *)),
        .endpoint_count = tern_host_local_count(),
        .copy_variants = copy_variants(),
        .btl = {.module.super = {.btl_component = &mca_btl_tern_shm_component.super,
                                 .btl_eager_limit = 4 * TERN_KIB,
                                 .btl_max_send_size = TERN_SHM_MAX_PACKET,
                                 .btl_exclusivity = TERN_EXCLUSIVITY_SHM,
                                 .btl_latency = 1,
                                 .btl_bandwidth = 80000,
                                 .btl_finalize = shm_finalize},
                .module.entries = &entries,
                .attributes = attributes,
                .endpoint_of = shm_endpoint_of,
                .perform = tern_shm_perform,
                .wake_progress_thread = shm_wake_progress_thread},
    };
    open_segment();
    if (settings.cma)
        tern_shm_cma_enable();
    tern_btl_construct(&tern_shm.btl);
    tern_host_publish(component, false, &tern_shm.address, sizeof tern_shm.address);
    return tern_btl_modules(&tern_shm.btl, count);
}

static int shm_progress(void)
{
    return tern_shm.btl.bound ? 0 : tern_shm_poll(NULL);
}

static int shm_register(void)
{
    tern_host_refuse_mismatch();
    static const tern_counter_t counters[] = {
        {"packets", "Packets that this rank received through shared memory",
         .compute = tern_shm_packets},
        {"taken_packets", "Packets that a blocking receive took straight from a ring",
         .compute = tern_shm_packets, .argument = "only taken"},
        {"streamed_packets", "Packets received that had bypassed their sender's cache",
         .value = &tern_shm.streamed_packets},
        {"cma_bytes", "Bytes that this rank moved by cross-memory attach",
         .value = &tern_shm.cma_bytes},
        {"served_accesses", "Pieces of puts and gets that this rank carried out for its neighbours",
         .value = &tern_shm.served_accesses},
        {"rings_opened", "Times that a sender took one of this rank's rings",
         .value = &tern_shm.rings_opened},
        {0},
    };
    tern_params_register(component, params);
    tern_counters_register(component, counters);
    return OPAL_SUCCESS;
}

static bool shm_query(tern_info_t *info)
{
    tern_params_read(component, params);
    tern_shm_address_t address = {0};
    tern_segment_header_t *segment = create_segment(&address);
    if (segment)
        destroy_segment(&address, segment);
    tern_info_add(info, "most_per_rank", TERN_INFO_BYTES, tern_segment_size(&address));

    tern_availability_t availability =
        settings.cma
            ? tern_shm_cma_try()
            : tern_availability(TERN_ABSENT, "Leave it unset.", "btl_tern_shm_cma is false");
    tern_info_t *cma = tern_info_record(info, "cma");
    tern_info_flag(cma, "allowed", availability.state == TERN_AVAILABLE);
    tern_info_text(cma, "cause", availability.cause);
    tern_info_text(cma, "remedy", availability.remedy);
    return true;
}

tern_btl_component_t mca_btl_tern_shm_component = {
    .super = {.btl_version = {TERN_HOST_BTL("tern_shm"),
                              .mca_register_component_params = shm_register},
              .btl_init = shm_init,
              .btl_progress = shm_progress},
    TERN_BTL_CONTRACT(tern_btl_component_t),
    .exclusivity = TERN_EXCLUSIVITY_SHM,
    .no_route =
        "they share no IPC namespace, or one has left shm out. Start containers with the "
        "host's namespace (docker run --ipc=host, apptainer without --ipc or --containall).",
    .query = shm_query,
};
