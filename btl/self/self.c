/* btl/tern_self: a process's messages to itself. A send is its own arrival. */
#include "btl/common/rma.h"
#include "common/params.h"
#include "host/mismatch.h"
#include "util/memory.h"

enum { PACKET_LIMIT = 16 << 10, EAGER_LIMIT = 8 << 10 };

TERN_EXPORT extern tern_btl_component_t mca_btl_tern_self_component;

static tern_btl_t self;
static tern_count_t bytes_moved;

/* Each shard has its own packet to reserve and its own count, under its own lock. */
typedef struct shard {
    tern_endpoint_t super;
    struct shard *next;
    tern_count_t packets;
    _Alignas(TERN_CACHE_LINE) char reserved[PACKET_LIMIT];
} shard_t;
static shard_t *_Atomic shards;
static tern_endpoint_t *first_endpoint;

static bool self_send(tern_endpoint_t *endpoint, uint8_t tag, const void *header,
                      size_t header_size, const void *payload, size_t payload_size)
{
    /* The count is exact for a caller that holds the endpoint's lock. */
    tern_count_add_alone(&((shard_t *)endpoint)->packets, 1);
    tern_btl_deliver(&self, endpoint, tag, (tern_segment_t){header, header_size},
                     (tern_segment_t){payload, payload_size});
    return true;
}

static void *self_reserve(tern_endpoint_t *endpoint, size_t size)
{
    (void)size;
    return ((shard_t *)endpoint)->reserved;
}

static void self_commit(tern_endpoint_t *endpoint, uint8_t tag, size_t size)
{
    self_send(endpoint, tag, self_reserve(endpoint, size), size, NULL, 0);
}

static tern_endpoint_t *self_new_shard(tern_endpoint_t *first)
{
    (void)first;
    shard_t *shard = tern_calloc_lines(sizeof *shard);
    shard->super.proc = tern_host_self();
    while (!atomic_compare_exchange_weak(&shards, &shard->next, shard))
        continue;
    return &shard->super;
}

static int64_t count_packets(const void *unused)
{
    (void)unused;
    int64_t sum = 0;
    for (const shard_t *shard = shards; shard; shard = shard->next)
        sum += tern_count_get(&shard->packets);
    return sum;
}

static const tern_btl_entries_t entries = {
    TERN_BTL_CONTRACT(tern_btl_entries_t),
    .bind = tern_btl_bind,
    .inject = &(const tern_btl_inject_t){TERN_BTL_CONTRACT(tern_btl_inject_t), tern_btl_lock_of,
                                         self_send, self_reserve, self_commit, self_new_shard},
};

static tern_rma_outcome_t self_perform(const tern_rma_t *rma)
{
    /* The address is one of this process's own. */
    void *remote = (void *)(uintptr_t)rma->remote; // NOLINT(performance-no-int-to-ptr)
    uint64_t discarded;
    if (rma->kind == TERN_RMA_PUT)
        memmove(remote, rma->local, rma->size);
    else if (rma->kind == TERN_RMA_GET)
        memmove(rma->local, remote, rma->size);
    else
        tern_atomic_apply(&rma->atomic, remote, rma->local ? rma->local : (char *)&discarded);
    tern_count_add(&bytes_moved, (int64_t)rma->size);
    return TERN_RMA_DONE;
}

static tern_endpoint_t *self_endpoint_of(tern_btl_t *btl, opal_proc_t *proc)
{
    (void)btl;
    return proc == tern_host_self() ? first_endpoint : NULL;
}

static int self_finalize(mca_btl_base_module_t *module)
{
    for (shard_t *shard; (shard = shards); free(shard))
        shards = shard->next;
    tern_btl_destruct(tern_btl_of(module));
    return OPAL_SUCCESS;
}

static mca_btl_base_module_t **self_init(int *count, bool progress_threads, bool mpi_threads)
{
    (void)progress_threads, (void)mpi_threads;
    self = (tern_btl_t){
        .module.super = {.btl_component = &mca_btl_tern_self_component.super,
                         .btl_eager_limit = 4 * TERN_KIB,
                         .btl_max_send_size = PACKET_LIMIT,
                         .btl_exclusivity = TERN_EXCLUSIVITY_SELF,
                         .btl_bandwidth = 100000,
                         .btl_finalize = self_finalize},
        .module.entries = &entries,
        .attributes = {.packet_overhead = 10,
                       .eager_limit = EAGER_LIMIT,
                       .fragment_size = EAGER_LIMIT,
                       .zero_copy_from = EAGER_LIMIT + 1,
                       .split_from = SIZE_MAX},
        .endpoint_of = self_endpoint_of,
        .perform = self_perform,
        .sends_inline = true,
    };
    tern_btl_construct(&self);
    first_endpoint = self_new_shard(NULL);
    return tern_btl_modules(&self, count);
}

static int self_register(void)
{
    tern_host_refuse_mismatch();
    static const tern_counter_t counters[] = {
        {"packets", "Packets that this rank sent to itself", .compute = count_packets},
        {"rma_bytes", "Bytes that this rank put, got or updated in its own memory",
         .value = &bytes_moved},
        {0},
    };
    tern_counters_register(&mca_btl_tern_self_component.super.btl_version, counters);
    return OPAL_SUCCESS;
}

static bool self_query(tern_info_t *info)
{
    (void)info;
    return true;
}

tern_btl_component_t mca_btl_tern_self_component = {
    .super = {.btl_version = {TERN_HOST_BTL("tern_self"),
                              .mca_register_component_params = self_register},
              .btl_init = self_init},
    TERN_BTL_CONTRACT(tern_btl_component_t),
    .exclusivity = TERN_EXCLUSIVITY_SELF,
    .query = self_query,
    .availability.state = TERN_AVAILABLE,
};
