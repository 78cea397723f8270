/* A stand-in for libcuda.so.1, with one device.
 *
 * Its memory faults when the CPU touches it, and fails cross-memory attach. An asynchronous copy
 * reads and writes when it ends, which is late and in any order, and an event waits only for its
 * own stream. A thread needs a context, a copy must stay within one allocation, and tern's progress
 * thread must make no call at all. DRIVER_FAILS names a function that reports a broken device. */
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "test/device/cuda.h"
#include "util/clock.h"

#pragma GCC visibility push(default)

/* These are in nanoseconds. The first is about what the host's comments say of the real driver. */
enum { QUERY_TIME = 100, LONGEST_DELAY = 40000 };
enum { MOST_RANGES = 1 << 16 };

typedef struct range {
    char *base;
    size_t size;
    char *storage; /* null for pinned host memory, and `base` for managed memory */
} range_t;

struct cuda_stream {
    uint64_t last_copy;
};

struct cuda_event {
    cuda_stream_t *stream;
    uint64_t last_copy;
};

typedef struct copy {
    char *to;
    const char *from;
    size_t to_pitch, from_pitch, width, height;
    cuda_stream_t *stream;
    uint64_t number;
    int64_t due;
} copy_t;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static _Atomic bool is_initialized;
static _Thread_local void *current;
static range_t ranges[MOST_RANGES];
static size_t range_count, copy_count;
static copy_t copies[256];
static driver_tallies_t tallies;
static void *next_place;
static unsigned seed = 1;

static _Noreturn void violation(const char *what)
{
    fprintf(stderr, "driver: %s\n", what);
    abort();
}

static void unlock(const int *unused)
{
    (void)unused;
    pthread_mutex_unlock(&mutex);
}

static int lock(void)
{
    static _Thread_local char thread[16];
    if (!*thread && !pthread_getname_np(pthread_self(), thread, sizeof thread) &&
        strcmp(thread, "tern-progress") == 0)
        violation("a call from the progress thread");
    return pthread_mutex_lock(&mutex);
}

#define LOCKED __attribute__((cleanup(unlock), unused)) const int locked = lock()

static int check_context(const char *function)
{
    tallies.context_calls++;
    const char *failing = getenv("DRIVER_FAILS");
    if (failing && strcmp(failing, function) == 0)
        return CUDA_ILLEGAL_ADDRESS;
    return !is_initialized ? CUDA_NOT_INITIALIZED : current ? CUDA_SUCCESS : CUDA_INVALID_CONTEXT;
}

static range_t *range_of(const void *address)
{
    for (range_t *range = ranges + range_count; range-- > ranges;)
        if ((uintptr_t)address - (uintptr_t)range->base < range->size)
            return range;
    return NULL;
}

static void add_range(range_t range)
{
    if (range_count == MOST_RANGES)
        violation("too many allocations");
    ranges[range_count++] = range;
}

driver_tallies_t driver_tallies(void)
{
    LOCKED;
    return tallies;
}

void driver_place_next(void *address)
{
    next_place = address;
}

int cuInit(unsigned flags)
{
    is_initialized = !flags;
    return CUDA_SUCCESS;
}

int cuDevicePrimaryCtxRetain(void **context, int device)
{
    *context = &mutex;
    return device ? CUDA_INVALID_VALUE : CUDA_SUCCESS;
}

int cuCtxSetCurrent(void *context)
{
    current = context;
    return CUDA_SUCCESS;
}

int cuCtxGetCurrent(void **context)
{
    *context = current;
    return is_initialized ? CUDA_SUCCESS : CUDA_NOT_INITIALIZED;
}

int cuCtxGetDevice(int *device)
{
    *device = 0;
    return CUDA_SUCCESS;
}

int cuDeviceGet(int *device, int index)
{
    *device = index;
    return CUDA_SUCCESS;
}

int cuDeviceGetCount(int *count)
{
    *count = 1;
    return is_initialized ? CUDA_SUCCESS : CUDA_NOT_INITIALIZED;
}

int cuPointerGetAttributes(unsigned count, const int *attributes, void **values,
                           const void *address)
{
    for (int64_t end = tern_now() + QUERY_TIME; tern_now() < end;)
        continue;
    LOCKED;
    tallies.queries++;
    if (!is_initialized)
        return CUDA_NOT_INITIALIZED;
    const range_t *range = range_of(address);
    for (unsigned i = 0; i < count; i++) {
        if (attributes[i] == ATTRIBUTE_CONTEXT)
            *(void **)values[i] = range ? &mutex : NULL;
        else if (attributes[i] == ATTRIBUTE_MEMORY_TYPE)
            *(int *)values[i] = !range ? 0 : range->storage ? MEMORY_DEVICE : MEMORY_HOST;
        else if (attributes[i] == ATTRIBUTE_IS_MANAGED)
            *(int *)values[i] = range && range->storage == range->base;
        else
            return CUDA_NOT_SUPPORTED;
    }
    return CUDA_SUCCESS;
}

int cuPointerGetAttribute(void *value, int attribute, const void *address)
{
    return cuPointerGetAttributes(1, &attribute, &value, address);
}

/* A driver need not go through the C library, so no memory hook hears of this or of its end. */
static int allocate(void **address, size_t size, bool is_managed)
{
    LOCKED;
    int result = check_context(__func__);
    if (result)
        return result;
    long mapping =
        syscall(SYS_mmap, next_place, size, is_managed ? PROT_READ | PROT_WRITE : PROT_NONE,
                MAP_PRIVATE | MAP_ANONYMOUS | (next_place ? MAP_FIXED : 0), -1, 0);
    *address = (void *)mapping; // NOLINT(performance-no-int-to-ptr)
    if (*address == MAP_FAILED)
        return CUDA_INVALID_VALUE;
    next_place = NULL;
    char *storage =
        is_managed ? *address
                   : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    add_range((range_t){*address, size, storage});
    return CUDA_SUCCESS;
}

int cuMemAlloc_v2(void **address, size_t size)
{
    return allocate(address, size, false);
}

int cuMemAllocManaged(void **address, size_t size, unsigned flags)
{
    return allocate(address, size, flags);
}

int cuMemFree_v2(void *address)
{
    LOCKED;
    range_t *range = range_of(address);
    if (!range || range->base != address || !range->storage)
        return CUDA_INVALID_VALUE;
    for (size_t i = 0; i < copy_count; i++)
        if ((uintptr_t)copies[i].to - (uintptr_t)range->storage < range->size ||
            (uintptr_t)copies[i].from - (uintptr_t)range->storage < range->size)
            violation("a copy has outlived its buffer");
    if (range->storage != range->base)
        munmap(range->storage, range->size);
    syscall(SYS_munmap, range->base, range->size);
    *range = ranges[--range_count];
    return CUDA_SUCCESS;
}

int cuMemGetAddressRange_v2(void **base, size_t *size, const void *address)
{
    LOCKED;
    const range_t *range = range_of(address);
    if (!range || !range->storage)
        return CUDA_INVALID_VALUE;
    *base = range->base;
    *size = range->size;
    return check_context(__func__);
}

int cuMemHostRegister_v2(void *address, size_t size, unsigned flags)
{
    LOCKED;
    int result = flags ? CUDA_NOT_SUPPORTED : check_context(__func__);
    if (!result) {
        add_range((range_t){address, size, NULL});
        tallies.pinned_bytes += size;
    }
    return result;
}

int cuMemHostUnregister(void *address)
{
    LOCKED;
    range_t *range = range_of(address);
    if (!range || range->storage)
        return CUDA_INVALID_VALUE;
    *range = ranges[--range_count];
    return CUDA_SUCCESS;
}

static void perform(const copy_t *copy)
{
    for (size_t row = 0; row < copy->height; row++)
        memcpy(copy->to + row * copy->to_pitch, copy->from + row * copy->from_pitch, copy->width);
}

static void end_copy(size_t index)
{
    perform(&copies[index]);
    for (size_t i = 0; i < copy_count; i++)
        tallies.overtaken += copies[i].number < copies[index].number;
    copies[index] = copies[--copy_count];
}

/* Returns whether the stream has got to this copy. */
static bool end_due_copies(const cuda_stream_t *stream, uint64_t number)
{
    bool has_got_there = true;
    int64_t now = tern_now();
    for (size_t i = copy_count; i--;)
        if (copies[i].due <= now)
            end_copy(i);
        else
            has_got_there &= copies[i].stream != stream || copies[i].number > number;
    return has_got_there;
}

/* Returns where the bytes really are, or null if they reach beyond their allocation. */
static char *resolve(const char *address, size_t reach, bool *is_pageable)
{
    const range_t *range = range_of(address);
    *is_pageable |= !range;
    if (!range)
        return (char *)address;
    size_t offset = (size_t)(address - range->base);
    return reach > range->size - offset ? NULL : (range->storage ?: range->base) + offset;
}

static size_t reach_of(const copy_t *copy, size_t pitch)
{
    return (copy->height - 1) * pitch + copy->width;
}

static bool overlap(const char *one, size_t size, const char *other, size_t other_size)
{
    return (uintptr_t)one - (uintptr_t)other < other_size ||
           (uintptr_t)other - (uintptr_t)one < size;
}

/* A stream's order counts where one copy reads what another has written. */
static void end_copies_before(const copy_t *copy)
{
    for (size_t i = copy_count; i--;)
        if (copies[i].stream == copy->stream &&
            overlap(copies[i].to, reach_of(&copies[i], copies[i].to_pitch), copy->from,
                    reach_of(copy, copy->from_pitch)))
            end_copy(i);
}

/* As in CUDA, a copy to or from pageable memory is not asynchronous. */
static int submit(const char *function, copy_t copy)
{
    LOCKED;
    static uint64_t last_number;
    int result = check_context(function);
    if (result || !copy.width)
        return result;
    bool is_pageable = false, is_write = range_of(copy.to) && range_of(copy.to)->storage;
    copy.to = resolve(copy.to, reach_of(&copy, copy.to_pitch), &is_pageable);
    copy.from = resolve(copy.from, reach_of(&copy, copy.from_pitch), &is_pageable);
    if (!copy.to || !copy.from || copy.to_pitch < copy.width || copy.from_pitch < copy.width)
        return CUDA_INVALID_VALUE;
    tallies.copies += copy.stream != NULL;
    tallies.bytes_written += copy.stream && is_write ? copy.width * copy.height : 0;
    tallies.unpinned_copies += copy.stream && is_pageable;
    end_copies_before(&copy);
    if (!copy.stream || is_pageable) {
        perform(&copy);
        return CUDA_SUCCESS;
    }
    if (copy_count == sizeof copies / sizeof *copies)
        end_copy(rand_r(&seed) % copy_count);
    copy.number = copy.stream->last_copy = ++last_number;
    copy.due = tern_now() + rand_r(&seed) % LONGEST_DELAY;
    copies[copy_count++] = copy;
    tallies.most_in_flight =
        copy_count > tallies.most_in_flight ? copy_count : tallies.most_in_flight;
    return CUDA_SUCCESS;
}

/* It waits for no stream, so that a receive that has completed too soon shows. */
int cuMemcpy(void *to, const void *from, size_t size)
{
    return submit(__func__, (copy_t){to, from, size, size, size, .height = 1});
}

int cuMemcpyAsync(void *to, const void *from, size_t size, cuda_stream_t *stream)
{
    return submit(__func__, (copy_t){to, from, size, size, size, 1, .stream = stream});
}

int cuMemcpy2DAsync_v2(const cuda_memcpy_2d_t *copy, cuda_stream_t *stream)
{
    if (copy->from_type != MEMORY_UNIFIED || copy->to_type != MEMORY_UNIFIED || copy->from_x ||
        copy->from_y || copy->to_x || copy->to_y)
        return CUDA_NOT_SUPPORTED;
    return submit(__func__,
                  (copy_t){copy->to_device, copy->from_device, copy->to_pitch, copy->from_pitch,
                           copy->width, copy->height, .stream = stream});
}

int hipMemcpy2DAsync(void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width,
                     size_t height, int kind, cuda_stream_t *stream)
{
    return kind != MEMORY_UNIFIED ? CUDA_NOT_SUPPORTED
                                  : submit(__func__, (copy_t){to, from, to_pitch, from_pitch, width,
                                                              height, .stream = stream});
}

/* Streams and events are never freed. */
static int create(void *handle, size_t size, const char *function)
{
    LOCKED;
    int result = check_context(function);
    *(void **)handle = result ? NULL : calloc(1, size);
    return result;
}

int cuStreamCreate(cuda_stream_t **stream, unsigned flags)
{
    (void)flags;
    return create(stream, sizeof **stream, __func__);
}

int cuEventCreate(cuda_event_t **event, unsigned flags)
{
    (void)flags;
    return create(event, sizeof **event, __func__);
}

int cuStreamSynchronize(cuda_stream_t *stream)
{
    LOCKED;
    for (size_t i = copy_count; i--;)
        if (copies[i].stream == stream)
            end_copy(i);
    return check_context(__func__);
}

int cuEventRecord(cuda_event_t *event, cuda_stream_t *stream)
{
    LOCKED;
    *event = (cuda_event_t){stream, stream->last_copy};
    return check_context(__func__);
}

int cuEventQuery(cuda_event_t *event)
{
    LOCKED;
    return check_context(__func__)
               ?: end_due_copies(event->stream, event->last_copy) ? CUDA_SUCCESS
                                                                  : CUDA_NOT_READY;
}

/* Open MPI's own components for CUDA need the rest to exist. */
int driver_succeed(void)
{
    return CUDA_SUCCESS;
}

int driver_refuse(void)
{
    return CUDA_NOT_SUPPORTED;
}

#define SUCCEEDS __attribute__((alias("driver_succeed")))
#define REFUSES __attribute__((alias("driver_refuse")))
SUCCEEDS int cuCtxPopCurrent_v2(void), cuCtxPushCurrent_v2(void), cuCtxSynchronize(void),
    cuEventDestroy_v2(void), cuPointerSetAttribute(void), cuStreamDestroy_v2(void);
REFUSES int cuDeviceCanAccessPeer(void), cuDeviceGetPCIBusId(void), cuEventSynchronize(void),
    cuIpcCloseMemHandle(void), cuIpcGetEventHandle(void), cuIpcGetMemHandle(void),
    cuIpcOpenEventHandle(void), cuIpcOpenMemHandle(void), cuIpcOpenMemHandle_v2(void),
    cuStreamWaitEvent(void);
