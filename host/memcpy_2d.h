/* The two-dimensional copies of CUDA's and ROCm's drivers, for which the host has no call. They are
 * looked up in a library that the host has loaded. */
#pragma once

#include "host/accelerator.h"

/* `library` is a handle from dlopen, and `accelerator` the name of the host's component. */
void tern_memcpy_2d_open(void *library, const char *accelerator);

/* The stream is the driver's own. Returns false if nothing has been copied. */
bool tern_memcpy_2d_async(const tern_device_blocks_t *blocks, bool packs, void *stream);
