/* Filled and checked buffers in device memory. */
#pragma once

#include "test/device/memory.h"
#include "test/support/pair.h"

enum { KIB = 1 << 10, MIB = 1 << 20 };

/* It is zeroed for seed 0. */
static inline char *device_filled(size_t size, uint64_t seed)
{
    char *image = seed ? filled(size, seed) : zeroed(size), *memory = device_alloc(size + !size);
    device_copy(memory, image, size);
    free(image);
    return memory;
}

static inline void *host_image(const void *memory, size_t size)
{
    void *image = zeroed(size);
    device_copy(image, memory, size);
    return image;
}

static inline void expect_device_filled(const void *memory, size_t size, uint64_t seed)
{
    void *image = host_image(memory, size);
    expect_filled(image, size, seed);
    free(image);
}

/* With real CUDA, the checks that need the stand-in's tallies see zeros. */
static inline bool has_stand_in(void)
{
    return !getenv("REAL_CUDA");
}

static inline driver_tallies_t tallies(void)
{
    return has_stand_in() ? DRIVER(driver_tallies)() : (driver_tallies_t){0};
}

/* Ranks 0 and 1 call it. */
static inline void pass_on_device(char *memory, int size, int sender, uint64_t seed)
{
    if (rank == sender) {
        char *image = filled(size, seed);
        device_copy(memory, image, size);
        free(image);
        MPI_Send(memory, size, MPI_BYTE, !rank, 1, WORLD);
    } else {
        MPI_Recv(memory, size, MPI_BYTE, !rank, 1, WORLD, MPI_STATUS_IGNORE);
        expect_device_filled(memory, size, seed);
    }
}
