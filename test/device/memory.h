/* Device memory for a test program, from whichever libcuda.so.1 it finds. */
#pragma once

#include <dlfcn.h>

#include "test/device/cuda.h"
#include "test/support/harness.h"

static inline void *driver_symbol(const char *name)
{
    static void *_Atomic library;
    if (!library)
        library = dlopen("libcuda.so.1", RTLD_LAZY);
    void *symbol = library ? dlsym(library, name) : NULL;
    EXPECT(symbol, "%s in libcuda.so.1", name);
    return symbol;
}

#define DRIVER(name) ((__typeof__(name) *)driver_symbol(#name))

static inline void expect_success(int result)
{
    EXPECT(!result, "error %d of the driver", result);
}

/* Gives this thread a context. */
static inline void device_use(void)
{
    static _Thread_local void *context;
    if (context)
        return;
    expect_success(DRIVER(cuInit)(0));
    expect_success(DRIVER(cuDevicePrimaryCtxRetain)(&context, 0));
    expect_success(DRIVER(cuCtxSetCurrent)(context));
}

/* A copy from pageable memory may return before it has reached the device. */
static inline void device_copy(void *to, const void *from, size_t size)
{
    device_use();
    expect_success(DRIVER(cuMemcpy)(to, from, size));
    expect_success(DRIVER(cuCtxSynchronize)());
}

/* It is managed memory if MANAGED_MEMORY is set. */
static inline char *device_alloc(size_t size)
{
    void *memory;
    device_use();
    expect_success(getenv("MANAGED_MEMORY") ? DRIVER(cuMemAllocManaged)(&memory, size, 1)
                                            : DRIVER(cuMemAlloc_v2)(&memory, size));
    return memory;
}

static inline void device_free(void *memory)
{
    device_use();
    expect_success(DRIVER(cuMemFree_v2)(memory));
}
