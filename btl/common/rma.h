/* Open MPI's put, get and atomics for a tern BTL. What the transport cannot do itself is emulated
 * with packets, which the target carries out when it polls. */
#pragma once

#include "btl/common/atomics.h"
#include "btl/common/btl.h"

/* This is what a device needs to reach a region of another process's. */
typedef struct tern_device_key {
    uint64_t key;
    uint64_t origin; /* the address that the device counts from */
} tern_device_key_t;

/* This is the origin of a region that only the emulation reaches. */
#define TERN_NOT_PINNED UINT64_MAX

/* The key travels and, if the transport pins memory, the device's key too. For an emulated access
 * the target looks the key up, and checks the range against its own record. */
struct mca_btl_base_registration_handle_t {
    uint64_t key;
    tern_device_key_t device;
    char *base;
    size_t size;
    struct tern_registration *pinned;
    tern_btl_t *owner;
};

typedef enum { TERN_RMA_PUT = 1, TERN_RMA_GET, TERN_RMA_ATOMIC } tern_rma_kind_t;

typedef struct tern_rma {
    tern_rma_kind_t kind;
    tern_endpoint_t *endpoint;
    char *local; /* null for an atomic that fetches nothing */
    mca_btl_base_registration_handle_t *local_handle;
    uint64_t remote;
    mca_btl_base_rdma_completion_fn_t callback;
    void *context, *data;
    uint64_t key;
    tern_device_key_t device;
    uint32_t cookie; /* of a notified write */
    size_t size;
    tern_atomic_t atomic;
} tern_rma_t;

/* Fills in the module's RMA interface. The transport's btl_put_limit, if it has one, is the most
 * that `perform` is given, for gets too. */
void tern_rma_construct(tern_btl_t *btl);
void tern_rma_destruct(tern_btl_t *btl);

/* Returns an OPAL code. The callback may run before it does. */
int tern_rma_start(tern_btl_t *btl, tern_rma_t rma,
                   const mca_btl_base_registration_handle_t *remote_handle);
void tern_rma_complete(tern_btl_t *btl, const tern_rma_t *rma);

/* Hands one operation to the transport or the emulation. Returns false if there is no room. */
bool tern_rma_issue(tern_btl_t *btl, const tern_rma_t *rma);

/* pieces.c */
void tern_rma_divide(tern_btl_t *btl, const tern_rma_t *rma);
int tern_rma_retry_waiting(tern_btl_t *btl);

/* A transport whose `perform` can lack room calls this in its poll. */
TERN_INLINE int tern_rma_retry(tern_btl_t *btl)
{
    return TERN_UNLIKELY(tern_count_get(&btl->waiting_rma_count)) ? tern_rma_retry_waiting(btl) : 0;
}

/* Returns false if the packet is not one of the emulation's. */
bool tern_rma_deliver(tern_btl_t *btl, const tern_receive_descriptor_t *arrival);

/* Returns where a peer's access lies, and sets `*found`, unless that is null, to its region. It
 * ends the job if the access is outside the registered memory. */
char *tern_rma_locate(tern_btl_t *btl, uint64_t key, uint64_t address, size_t size,
                      const mca_btl_base_registration_handle_t **found);
