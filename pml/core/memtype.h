/* Tells the application's buffers in device memory from those in host memory.
 *
 * A question to the driver costs more than a short message, so pages of host memory are cached
 * until they are unmapped or replaced. Nothing tells when device memory is freed, so a device
 * address is asked about each time. */
#pragma once

#include "common/threads.h"
#include "host/accelerator.h"
#include "pml/core/plan.h"

enum { TERN_MEMTYPE_PAGE_SHIFT = 12, TERN_MEMTYPE_SLOTS = 8192 };

typedef struct tern_memtypes {
    const char *accelerator; /* null if all memory is the CPU's */
    bool is_caching;
    _Atomic uintptr_t host_pages[TERN_MEMTYPE_SLOTS];
} tern_memtypes_t;

extern __attribute__((visibility("hidden"))) tern_memtypes_t tern_memtypes;

/* This is an address within a buffer, and the device that has it. */
typedef struct tern_device_address {
    const char *address;
    int device;
} tern_device_address_t;

/* It overwrites the code of munmap, so it has to come before any transport starts a thread. */
void tern_memtypes_open(void);
void tern_memtypes_close(void);

/* Buffers often lie a large power of two apart. */
TERN_INLINE _Atomic uintptr_t *tern_memtype_slot(uintptr_t page)
{
    return &tern_memtypes.host_pages[(page ^ page / TERN_MEMTYPE_SLOTS) % TERN_MEMTYPE_SLOTS];
}

TERN_INLINE bool tern_is_cached_as_host(const void *address)
{
    uintptr_t page = (uintptr_t)address >> TERN_MEMTYPE_PAGE_SHIFT;
    return atomic_load_explicit(tern_memtype_slot(page), memory_order_relaxed) == page;
}

/* It costs ten instructions. If it returns false, tern_find_device_memory has to tell. */
TERN_INLINE bool tern_is_known_host_buffer(const void *address, const ompi_datatype_t *datatype)
{
    return TERN_LIKELY(address != MPI_BOTTOM &&
                       tern_is_cached_as_host(tern_displace(address, datatype->super.true_lb)));
}

/* These two need an accelerator, and set `*found` if they return true. The first takes the address
 * of a byte that exists. */
bool tern_is_device_address(const void *address, tern_device_address_t *found);
bool tern_find_device_memory(const void *address, size_t count, const ompi_datatype_t *datatype,
                             tern_device_address_t *found);
