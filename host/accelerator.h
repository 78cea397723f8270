/* Device memory, through the host: its accelerator framework or, in 4.1, the CUDA support of its
 * convertor. The calls that return an int give an OPAL code. */
#pragma once

#include "host/host.h"

/* Returns the name of the accelerator, or null if the host knows only the CPU's memory. It makes no
 * device context. In 4.1 it has to come before the first convertor is prepared. */
const char *tern_host_accelerator_open(void);

typedef enum { TERN_HOST_MEMORY, TERN_DEVICE_MEMORY, TERN_UNKNOWN_MEMORY } tern_memtype_t;

/* Managed memory counts as a device's. For such an address it sets `*device`, and gives this thread
 * the device's context if the thread has none. */
tern_memtype_t tern_host_memtype(const void *address, int *device);

/* The host's collectives and datatypes ask too, several times in a short reduction. From 5.0 on,
 * this has them use page_cache.h, or stop using it. */
void tern_host_share_page_cache(bool shares);

/* Finds the allocation around a device address. No copy may reach beyond it. */
int tern_host_device_range(int device, const void *address, char **base, size_t *size);

/* Both are null where the host has no asynchronous copies that work. */
typedef struct opal_accelerator_stream_t tern_host_stream_t;
typedef struct opal_accelerator_event_t tern_host_event_t;

int tern_host_stream_create(int device, tern_host_stream_t **stream);
int tern_host_event_create(int device, tern_host_stream_t *stream, tern_host_event_t **event);
int tern_host_event_record(int device, tern_host_event_t *event, tern_host_stream_t *stream);

/* Returns OPAL_ERR_RESOURCE_BUSY until the copies before the record have ended. */
int tern_host_event_query(int device, tern_host_event_t *event);

/* Copies work without it too, only more slowly. */
void tern_host_pin(int device, void *address, size_t size);

/* These are `count` blocks of `size` bytes, with a stride on the device and one in host memory. */
typedef struct tern_device_blocks {
    char *place, *packed;
    size_t size, count;
    ptrdiff_t stride;
    size_t packed_stride;
} tern_device_blocks_t;

/* Copies the first block. Without a stream, the copy has ended on return. */
int tern_host_device_copy(int device, const tern_device_blocks_t *blocks, bool packs,
                          tern_host_stream_t *stream);

/* Copies all of them in one call of the driver's. Returns false if that is not possible. */
bool tern_host_device_copy_2d(const tern_device_blocks_t *blocks, bool packs,
                              tern_host_stream_t *stream);
