/* Registration of memory with a device, cached by the host, which hears when memory is unmapped. */
#pragma once

#include "btl/common/rma.h"

typedef struct tern_registration {
    mca_rcache_base_registration_t super;
    void *region, *descriptor; /* the transport's */
    tern_device_key_t device;
} tern_registration_t;

/* It fails if the host has no cache. The first one overwrites the code of mmap and munmap, which
 * would crash a thread that is in them: open it before a transport starts any thread. */
bool tern_cache_open(tern_btl_t *btl);
void tern_cache_close(tern_btl_t *btl);

/* Gives up one idle registration, to make room under the limit on locked memory. Returns false if
 * there is none. */
bool tern_cache_evict(tern_btl_t *btl);

/* Returns false if the device refuses the memory even with the cache empty. */
bool tern_cache_pin(tern_btl_t *btl, mca_btl_base_registration_handle_t *region, uint32_t access);
void tern_cache_unpin(tern_btl_t *btl, mca_btl_base_registration_handle_t *region);

/* Returns null for memory that the device does not know. */
static inline const tern_registration_t *tern_local_registration(const tern_rma_t *rma)
{
    return rma->local_handle ? rma->local_handle->pinned : NULL;
}
