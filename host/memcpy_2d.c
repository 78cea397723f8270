/* Calls cuMemcpy2DAsync or hipMemcpy2DAsync. */
#include "host/memcpy_2d.h"

#include <dlfcn.h>

/* With these, CU_MEMORYTYPE_UNIFIED and hipMemcpyDefault, a driver tells memory by its address. */
enum { CUDA_UNIFIED = 4, HIP_DEFAULT = 4 };

/* CUDA_MEMCPY2D is one of these for the source, one for the destination, and the two sizes. */
typedef struct cuda_side {
    size_t x, y;
    int memory_type;
    const void *host, *device, *array;
    size_t pitch;
} cuda_side_t;

typedef struct cuda_copy {
    cuda_side_t from, to;
    size_t width, height;
} cuda_copy_t;

static int (*cuda_memcpy)(const cuda_copy_t *copy, void *stream);
static int (*hip_memcpy)(void *to, size_t to_pitch, const void *from, size_t from_pitch,
                         size_t width, size_t height, int kind, void *stream);

void tern_memcpy_2d_open(void *library, const char *accelerator)
{
    cuda_memcpy = strcmp(accelerator, "cuda") == 0 ? dlsym(library, "cuMemcpy2DAsync_v2") : NULL;
    hip_memcpy = strcmp(accelerator, "rocm") == 0 ? dlsym(library, "hipMemcpy2DAsync") : NULL;
}

bool tern_memcpy_2d_async(const tern_device_blocks_t *blocks, bool packs, void *stream)
{
    /* Rows can neither overlap nor run backwards, and devices keep a pitch in 31 bits. */
    if (blocks->stride < (ptrdiff_t)blocks->size || blocks->stride > INT32_MAX)
        return false;
    cuda_side_t place = {
        .memory_type = CUDA_UNIFIED, .device = blocks->place, .pitch = (size_t)blocks->stride};
    cuda_side_t packed = {
        .memory_type = CUDA_UNIFIED, .device = blocks->packed, .pitch = blocks->packed_stride};
    cuda_copy_t copy = {packs ? place : packed, packs ? packed : place, blocks->size,
                        blocks->count};
    if (cuda_memcpy)
        return !cuda_memcpy(&copy, stream);
    return hip_memcpy && !hip_memcpy((void *)copy.to.device, copy.to.pitch, copy.from.device,
                                     copy.from.pitch, copy.width, copy.height, HIP_DEFAULT, stream);
}
