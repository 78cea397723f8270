/* Tells the application's buffers in device memory from those in host memory. Nothing tells when
 * device memory is freed, so a device's address is asked about each time. */
#pragma once

#include "host/accelerator.h"
#include "host/page_cache.h"
#include "pml/core/plan.h"

/* This is its name, or null if all memory is the CPU's. */
extern __attribute__((visibility("hidden"))) const char *tern_accelerator;

/* This is an address within a buffer, and the device that has it. */
typedef struct tern_device_address {
    const char *address;
    int device;
} tern_device_address_t;

/* It has to come before any transport starts a thread. */
void tern_memtypes_open(void);
void tern_memtypes_close(void);

/* It costs ten instructions. If it returns false, tern_find_device_memory has to tell. */
TERN_INLINE bool tern_is_known_host_buffer(const void *address, const ompi_datatype_t *datatype)
{
    return TERN_LIKELY(address != MPI_BOTTOM &&
                       tern_page_cache_has(tern_displace(address, datatype->super.true_lb)));
}

/* These two need an accelerator, and set `*found` if they return true. The first takes the address
 * of a byte that exists. */
bool tern_is_device_address(const void *address, tern_device_address_t *found);
bool tern_find_device_memory(const void *address, size_t count, const ompi_datatype_t *datatype,
                             tern_device_address_t *found);
