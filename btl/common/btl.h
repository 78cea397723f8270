/* What every tern BTL is made of. A transport supplies the entries of tern/btl.h, and this layer
 * builds Open MPI's descriptor interface on them. */
#pragma once

#include "btl/common/availability.h"
#include "common/help.h"
#include "common/ids.h"
#include "common/pool.h"
#include "tern/btl.h"
#include "util/fifo.h"

/* These rank above stock self and shared memory. */
enum {
    TERN_EXCLUSIVITY_SHM = MCA_BTL_EXCLUSIVITY_HIGH + 1,
    TERN_EXCLUSIVITY_SELF = MCA_BTL_EXCLUSIVITY_HIGH + 100
};

/* This is the first member of each transport's endpoint. */
struct mca_btl_base_endpoint_t {
    tern_fifo_item_t blocked_link;
    tern_fifo_t unsent;  /* descriptors for which the transport had no room */
    atomic_bool blocked; /* on its BTL's list */
    tern_lock_t lock;
    opal_proc_t *proc;
    struct tern_btl *btl; /* only if the peer takes notified writes */
};

struct tern_registration;
struct tern_rma;

typedef enum {
    TERN_RMA_DONE,
    TERN_RMA_STARTED, /* tern_rma_complete will follow */
    TERN_RMA_NO_ROOM,
    TERN_RMA_EMULATE,
} tern_rma_outcome_t;

typedef struct tern_btl {
    tern_btl_module_t module;
    tern_btl_attributes_t attributes;
    /* Returns null for a peer that the transport does not reach. */
    tern_endpoint_t *(*endpoint_of)(struct tern_btl *btl, opal_proc_t *proc);
    tern_rma_outcome_t (*perform)(const struct tern_rma *rma);
    /* A transport without `send` has this. Returns false if there is no room; otherwise the
     * segments stay as they are until it calls tern_btl_sent with the token. */
    bool (*submit)(tern_endpoint_t *endpoint, uint8_t tag, const tern_segment_t segments[2],
                   void *token);
    /* A transport with `progress_state_of` has this, for the packets that the PML does not see. The
     * endpoint is locked. */
    void (*wake_progress_thread)(tern_endpoint_t *endpoint);
    /* Only a transport whose device needs to know the memory has these. A failure sets errno. */
    bool (*register_memory)(struct tern_btl *btl, void *base, size_t size, bool writable,
                            struct tern_registration *registration);
    void (*deregister_memory)(struct tern_btl *btl, struct tern_registration *registration);
    /* The device's atomics are not coherent with the CPU's, so the emulation must use them too. */
    bool relays_atomics;
    bool sends_inline; /* `send` runs the handlers itself, never fails and needs no lock */

    bool bound;
    tern_callback_table_t callbacks;
    tern_pool_t small_descriptors, large_descriptors;
    tern_count_t descriptors; /* in use */
    tern_lock_t blocked_lock;
    tern_fifo_t blocked;
    tern_count_t blocked_count;
    tern_fifo_t waiting_rma; /* under the same lock */
    tern_count_t waiting_rma_count, rma_under_way;
    mca_rcache_base_module_t *cache;
    struct tern_cookies *cookies; /* if it takes notified writes */
    tern_ids_t operations;        /* of emulated RMA */
} tern_btl_t;

static inline tern_btl_t *tern_btl_of(mca_btl_base_module_t *module)
{
    return (tern_btl_t *)module;
}

/* Completes the module. The transport has set its own members and the size limits. */
void tern_btl_construct(tern_btl_t *btl);
void tern_btl_destruct(tern_btl_t *btl);

/* Returns what the init of a component with this one module returns. */
mca_btl_base_module_t **tern_btl_modules(tern_btl_t *btl, int *count);

/* These go into the transport's table of entries. */
bool tern_btl_bind(mca_btl_base_module_t *module, const tern_contract_t *callbacks,
                   tern_refusal_t *refusal);
tern_lock_t *tern_btl_lock_of(tern_endpoint_t *endpoint);

/* Sends now or when there is room. The payload must stay as it is until the peer has answered. */
void tern_btl_post(tern_btl_t *btl, tern_endpoint_t *endpoint, uint8_t tag, const void *header,
                   size_t header_size, const void *payload, size_t payload_size);

/* The caller holds no lock. */
void tern_btl_sent(tern_btl_t *btl, tern_endpoint_t *endpoint, void *token);

int tern_btl_retry_blocked(tern_btl_t *btl);

/* The transport's poll calls this. Returns the number of descriptors that left. */
TERN_INLINE int tern_btl_retry(tern_btl_t *btl)
{
    return TERN_UNLIKELY(tern_count_get(&btl->blocked_count)) ? tern_btl_retry_blocked(btl) : 0;
}

void tern_btl_deliver_elsewhere(tern_btl_t *btl, const tern_receive_descriptor_t *arrival);

TERN_INLINE void tern_btl_deliver(tern_btl_t *btl, tern_endpoint_t *endpoint, uint8_t tag,
                                  tern_segment_t first, tern_segment_t second)
{
    const tern_receive_descriptor_t arrival = {.btl = &btl->module.super,
                                               .endpoint = endpoint,
                                               .segments = {first, second},
                                               .callback_data = btl->callbacks.callback_data,
                                               .tag = tag};
    tern_handler_t handler = tern_callbacks_find(&btl->callbacks, tag);
    if (TERN_LIKELY(handler))
        handler(&arrival);
    else
        tern_btl_deliver_elsewhere(btl, &arrival);
}
