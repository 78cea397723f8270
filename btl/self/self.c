/* btl/tern_self: a process's messages to itself. A send is its own arrival. */
#include "btl/common/rma.h"
#include "common/params.h"

enum { PACKET_LIMIT = 16 << 10 };

TERN_EXPORT extern tern_btl_component_t mca_btl_tern_self_component;

static tern_btl_t self;
static tern_endpoint_t only_endpoint;
static _Alignas(TERN_CACHE_LINE) char reserved[PACKET_LIMIT];
static tern_count_t packets, bytes_moved;

static bool self_send(tern_endpoint_t *endpoint, uint8_t tag, const void *header,
                      size_t header_size, const void *payload, size_t payload_size)
{
    /* Exact under tern's PML, which holds the endpoint's lock. */
    tern_count_add_alone(&packets, 1);
    tern_btl_deliver(&self, endpoint, tag, (tern_segment_t){header, header_size},
                     (tern_segment_t){payload, payload_size});
    return true;
}

static void *self_reserve(tern_endpoint_t *endpoint, size_t size)
{
    (void)endpoint, (void)size;
    return reserved;
}

static void self_commit(tern_endpoint_t *endpoint, uint8_t tag, size_t size)
{
    self_send(endpoint, tag, reserved, size, NULL, 0);
}

static void self_tune(mca_btl_base_module_t *module, tern_tuning_t *tuning)
{
    (void)module;
    const size_t eager_limit = 8 * TERN_KIB;
    *tuning = (tern_tuning_t){.eager_limit = eager_limit,
                              .fragment_size = eager_limit,
                              .zero_copy_from = eager_limit + 1,
                              .split_from = SIZE_MAX};
}

static const tern_btl_entries_t entries = {
    .contract = TERN_BTL_CONTRACT,
    .bind = tern_btl_bind,
    .tune = self_tune,
    .lock_of = tern_btl_lock_of,
    .send = self_send,
    .reserve = self_reserve,
    .commit = self_commit,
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
    if (proc != tern_host_self())
        return NULL;
    only_endpoint.proc = proc;
    return &only_endpoint;
}

static int self_finalize(mca_btl_base_module_t *module)
{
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
        .entries = &entries,
        .endpoint_of = self_endpoint_of,
        .perform = self_perform,
        .sends_inline = true,
    };
    tern_btl_construct(&self);
    return tern_btl_offer(&self, count);
}

static int self_register(void)
{
    static const tern_counter_t counters[] = {
        {"packets", "Packets that this rank sent to itself", .value = &packets},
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
    .contract = TERN_COMPONENT_CONTRACT,
    .exclusivity = TERN_EXCLUSIVITY_SELF,
    .query = self_query,
    .availability.state = TERN_AVAILABLE,
};
