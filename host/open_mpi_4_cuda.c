/* The CUDA support of Open MPI 4.1: the check and the copy of its convertor, which is synchronous
 * and ends the process itself if it fails. Only a build with CUDA has these symbols. */
#include <dlfcn.h>

#include "host/memcpy_2d.h"
#include "opal/mca/installdirs/installdirs.h"
#include "opal/runtime/opal_params.h"

static struct {
    bool (*is_on_device)(const void *address, opal_convertor_t *convertor);
    void *(*copy)(void *to, const void *from, size_t size);
    int (*get_device)(int *device);
    int (*get_address_range)(void *base, size_t *size, const void *address);
    void (*pin)(void *address, size_t size, const char *user);
    void *(*get_stream)(void);
    int (*synchronize)(void *stream);
} cuda;

/* The host leaves this to its BTLs. Where its components are built in, so is that library. */
const char *tern_host_accelerator_open(void)
{
    void *driver = opal_cuda_support ? dlopen("libcuda.so.1", RTLD_LAZY) : NULL;
    if (!driver)
        return NULL;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/libmca_common_cuda.so.40", opal_install_dirs.libdir);
    void *common = dlopen(path, RTLD_LAZY) ?: RTLD_DEFAULT;
    int (*init)(void) = dlsym(common, "mca_common_cuda_stage_one_init");
    if (!init || init())
        return NULL;
    cuda.is_on_device = dlsym(RTLD_DEFAULT, "opal_cuda_check_one_buf");
    cuda.copy = dlsym(RTLD_DEFAULT, "opal_cuda_memcpy_sync");
    cuda.get_device = dlsym(common, "mca_common_cuda_get_device");
    cuda.get_address_range = dlsym(common, "mca_common_cuda_get_address_range");
    cuda.pin = dlsym(common, "mca_common_cuda_register");
    cuda.get_stream = dlsym(common, "mca_common_cuda_get_htod_stream");
    cuda.synchronize = dlsym(driver, "cuStreamSynchronize");
    tern_memcpy_2d_open(driver, "cuda");
    return "cuda";
}

tern_memtype_t tern_host_memtype(const void *address, int *device)
{
    if (!cuda.is_on_device(address, NULL))
        return TERN_HOST_MEMORY;
    cuda.get_device(device);
    return TERN_DEVICE_MEMORY;
}

void tern_host_share_page_cache(bool shares)
{
    (void)shares;
}

int tern_host_device_range(int device, const void *address, char **base, size_t *size)
{
    (void)device;
    return cuda.get_address_range(base, size, address);
}

int tern_host_stream_create(int device, tern_host_stream_t **stream)
{
    (void)device;
    *stream = NULL;
    return OPAL_SUCCESS;
}

int tern_host_event_create(int device, tern_host_stream_t *stream, tern_host_event_t **event)
{
    (void)device, (void)stream;
    *event = NULL;
    return OPAL_SUCCESS;
}

int tern_host_event_record(int device, tern_host_event_t *event, tern_host_stream_t *stream)
{
    (void)device, (void)event, (void)stream;
    return OPAL_SUCCESS;
}

int tern_host_event_query(int device, tern_host_event_t *event)
{
    (void)device, (void)event;
    return OPAL_SUCCESS;
}

void tern_host_pin(int device, void *address, size_t size)
{
    (void)device;
    cuda.pin(address, size, "tern");
}

int tern_host_device_copy(int device, const tern_device_blocks_t *blocks, bool packs,
                          tern_host_stream_t *stream)
{
    (void)device, (void)stream;
    cuda.copy(packs ? blocks->packed : blocks->place, packs ? blocks->place : blocks->packed,
              blocks->size);
    return OPAL_SUCCESS;
}

bool tern_host_device_copy_2d(const tern_device_blocks_t *blocks, bool packs,
                              tern_host_stream_t *stream)
{
    (void)stream;
    return tern_memcpy_2d_async(blocks, packs, cuda.get_stream()) &&
           !cuda.synchronize(cuda.get_stream());
}
