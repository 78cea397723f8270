/* Open MPI's put, get and atomics for a tern BTL. What the transport cannot do itself is emulated
 * with packets, which the target carries out when it polls. */
#pragma once

#include "btl/common/atomics.h"
#include "btl/common/btl.h"

/* Only the key travels. The target looks it up, and checks each access against its own record. */
struct mca_btl_base_registration_handle_t {
    uint64_t key;
    char *base;
    size_t size;
};

typedef enum { TERN_RMA_PUT = 1, TERN_RMA_GET, TERN_RMA_ATOMIC } tern_rma_kind_t;

typedef struct tern_rma {
    tern_rma_kind_t kind;
    tern_endpoint_t *endpoint;
    char *local; /* null for an atomic that fetches nothing */
    mca_btl_base_registration_handle_t *local_handle;
    uint64_t remote;
    uint64_t key;
    size_t size;
    tern_atomic_t atomic;
    mca_btl_base_rdma_completion_fn_t callback;
    void *context, *data;
} tern_rma_t;

/* Fills in the module's RMA interface. */
void tern_rma_construct(tern_btl_t *btl);

/* False if the packet is not one of the emulation's. */
bool tern_rma_deliver(tern_btl_t *btl, const tern_receive_descriptor_t *arrival);
