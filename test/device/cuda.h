/* The part of CUDA's driver interface that the tests use, and what only its stand-in has. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    CUDA_SUCCESS = 0,
    CUDA_INVALID_VALUE = 1,
    CUDA_NOT_INITIALIZED = 3,
    CUDA_INVALID_CONTEXT = 201,
    CUDA_NOT_READY = 600,
    CUDA_ILLEGAL_ADDRESS = 700,
    CUDA_NOT_SUPPORTED = 801,
};
enum { ATTRIBUTE_CONTEXT = 1, ATTRIBUTE_MEMORY_TYPE = 2, ATTRIBUTE_IS_MANAGED = 8 };
enum { MEMORY_HOST = 1, MEMORY_DEVICE = 2, MEMORY_UNIFIED = 4 };

typedef struct cuda_stream cuda_stream_t;
typedef struct cuda_event cuda_event_t;

typedef struct cuda_memcpy_2d {
    size_t from_x, from_y;
    int from_type;
    const void *from_host, *from_device, *from_array;
    size_t from_pitch;
    size_t to_x, to_y;
    int to_type;
    void *to_host, *to_device, *to_array;
    size_t to_pitch;
    size_t width, height;
} cuda_memcpy_2d_t;

typedef struct driver_tallies {
    size_t queries;       /* about addresses */
    size_t context_calls; /* those that would need a context */
    size_t copies, bytes_written;
    size_t most_in_flight, overtaken; /* asynchronous copies */
    size_t pinned_bytes, unpinned_copies;
} driver_tallies_t;

#pragma GCC visibility push(default)
int cuInit(unsigned flags);
int cuDevicePrimaryCtxRetain(void **context, int device);
int cuCtxSetCurrent(void *context);
int cuCtxGetCurrent(void **context);
int cuCtxSynchronize(void);
int cuPointerGetAttribute(void *value, int attribute, const void *address);
int cuMemAlloc_v2(void **address, size_t size);
int cuMemAllocManaged(void **address, size_t size, unsigned flags);
int cuMemFree_v2(void *address);
int cuMemGetAddressRange_v2(void **base, size_t *size, const void *address);
int cuMemHostRegister_v2(void *address, size_t size, unsigned flags);
int cuMemHostUnregister(void *address);
int cuMemcpy(void *to, const void *from, size_t size);
int cuMemcpyAsync(void *to, const void *from, size_t size, cuda_stream_t *stream);
int cuStreamCreate(cuda_stream_t **stream, unsigned flags);
int cuStreamSynchronize(cuda_stream_t *stream);
int cuEventCreate(cuda_event_t **event, unsigned flags);
int cuEventRecord(cuda_event_t *event, cuda_stream_t *stream);
int cuEventQuery(cuda_event_t *event);

driver_tallies_t driver_tallies(void);

/* The next allocation replaces whatever is mapped there. */
void driver_place_next(void *address);
#pragma GCC visibility pop
