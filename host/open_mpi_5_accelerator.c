/* The accelerator framework of Open MPI 5.0 and 6.0. */
#include <dlfcn.h>

#include "host/memcpy_2d.h"
#include "host/page_cache.h"
#include "opal/mca/accelerator/base/base.h"

static opal_accelerator_base_module_check_addr_fn_t replaced_check;

static const char *selected(void)
{
    return opal_accelerator_base_selected_component.base_version.mca_component_name;
}

const char *tern_host_accelerator_open(void)
{
    if (strcmp(selected(), "null") == 0)
        return NULL;
    /* The handle also finds what the component's library is linked with. It is never closed, since
     * streams and events outlive a session. */
    Dl_info component;
    void *library = dladdr((void *)opal_accelerator.mem_copy, &component)
                        ? dlopen(component.dli_fname, RTLD_LAZY | RTLD_NOLOAD)
                        : NULL;
    tern_memcpy_2d_open(library, selected());
    return selected();
}

tern_memtype_t tern_host_memtype(const void *address, int *device)
{
    uint64_t flags = 0;
    *device = MCA_ACCELERATOR_NO_DEVICE_ID;
    int result = (replaced_check ?: opal_accelerator.check_addr)(address, device, &flags);
    return result > 0 ? TERN_DEVICE_MEMORY : result ? TERN_UNKNOWN_MEMORY : TERN_HOST_MEMORY;
}

/* The host also asks about addresses beside a buffer, and about those of empty ones. */
static int check_with_cache(const void *address, int *device, uint64_t *flags)
{
    *device = MCA_ACCELERATOR_NO_DEVICE_ID;
    *flags = 0;
    if (tern_page_cache_has(address))
        return 0;
    int result = replaced_check(address, device, flags);
    if (!result)
        tern_page_cache_add_if_readable(address);
    return result;
}

void tern_host_share_page_cache(bool shares)
{
    if (replaced_check)
        opal_accelerator.check_addr = replaced_check;
    replaced_check = shares ? opal_accelerator.check_addr : NULL;
    if (shares)
        opal_accelerator.check_addr = check_with_cache;
}

int tern_host_device_range(int device, const void *address, char **base, size_t *size)
{
    return opal_accelerator.get_address_range(device, address, (void **)base, size);
}

/* The component for Level Zero resets neither a stream nor an event, so each works only once. */
int tern_host_stream_create(int device, tern_host_stream_t **stream)
{
    *stream = NULL;
    return strcmp(selected(), "ze") == 0 ? OPAL_SUCCESS
                                         : opal_accelerator.create_stream(device, stream);
}

int tern_host_event_create(int device, tern_host_stream_t *stream, tern_host_event_t **event)
{
    *event = NULL;
#if OMPI_MAJOR_VERSION >= 6
    return stream ? opal_accelerator.create_event(device, event, false) : OPAL_SUCCESS;
#else
    return stream ? opal_accelerator.create_event(device, event) : OPAL_SUCCESS;
#endif
}

int tern_host_event_record(int device, tern_host_event_t *event, tern_host_stream_t *stream)
{
    return event ? opal_accelerator.record_event(device, event, stream) : OPAL_SUCCESS;
}

int tern_host_event_query(int device, tern_host_event_t *event)
{
    return event ? opal_accelerator.query_event(device, event) : OPAL_SUCCESS;
}

void tern_host_pin(int device, void *address, size_t size)
{
    opal_accelerator.host_register(device, address, size);
}

/* Given a direction, the component for ROCm would make a short copy with the CPU. */
int tern_host_device_copy(int device, const tern_device_blocks_t *blocks, bool packs,
                          tern_host_stream_t *stream)
{
    int to_device = packs ? MCA_ACCELERATOR_NO_DEVICE_ID : device;
    int from_device = packs ? device : MCA_ACCELERATOR_NO_DEVICE_ID;
    char *to = packs ? blocks->packed : blocks->place;
    const char *from = packs ? blocks->place : blocks->packed;
    return stream ? opal_accelerator.mem_copy_async(to_device, from_device, to, from, blocks->size,
                                                    stream, MCA_ACCELERATOR_TRANSFER_UNSPEC)
                  : opal_accelerator.mem_copy(to_device, from_device, to, from, blocks->size,
                                              MCA_ACCELERATOR_TRANSFER_UNSPEC);
}

/* The components for CUDA and ROCm both point to the driver's handle. */
bool tern_host_device_copy_2d(const tern_device_blocks_t *blocks, bool packs,
                              tern_host_stream_t *stream)
{
    return stream && stream->stream &&
           tern_memcpy_2d_async(blocks, packs, *(void **)stream->stream);
}
