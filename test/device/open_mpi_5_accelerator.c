/* An accelerator component over the stand-in driver, for an Open MPI that has none of its own.
 *
 * It is the component after which its file is named. As "cuda" or "rocm" it lets tern find the
 * driver's 2D copy, and as "pretend" it does not. As "ze" it has no streams that work. */
#include "host/host.h"
#include "test/device/cuda.h"

#include "opal/mca/accelerator/accelerator.h"

static int code_of(int result)
{
    return result == CUDA_NOT_READY ? OPAL_ERR_RESOURCE_BUSY : result ? OPAL_ERROR : OPAL_SUCCESS;
}

/* Like the host's component for CUDA, it gives a thread without a context that of the buffer. */
static int check_address(const void *address, int *device, uint64_t *flags)
{
    *device = MCA_ACCELERATOR_NO_DEVICE_ID;
    *flags = 0;
    int type, is_managed;
    if (!address)
        return OPAL_ERR_BAD_PARAM;
    if (cuPointerGetAttribute(&type, ATTRIBUTE_MEMORY_TYPE, address) || type != MEMORY_DEVICE)
        return 0;
    void *context;
    cuPointerGetAttribute(&is_managed, ATTRIBUTE_IS_MANAGED, address);
    cuPointerGetAttribute(&context, ATTRIBUTE_CONTEXT, address);
    cuCtxSetCurrent(context);
    *device = 0;
    *flags = is_managed ? MCA_ACCELERATOR_FLAGS_UNIFIED_MEMORY : 0;
    return 1;
}

static int create_stream(int device, opal_accelerator_stream_t **stream)
{
    (void)device;
    *stream = OBJ_NEW(opal_accelerator_stream_t);
    (*stream)->stream = calloc(1, sizeof(cuda_stream_t *));
    return code_of(cuStreamCreate((*stream)->stream, 0));
}

static cuda_stream_t *handle_of(opal_accelerator_stream_t *stream)
{
    return *(cuda_stream_t **)stream->stream;
}

#if OMPI_MAJOR_VERSION >= 6
static int create_event(int device, opal_accelerator_event_t **event,
                        __attribute__((unused)) bool is_for_ipc)
#else
static int create_event(int device, opal_accelerator_event_t **event)
#endif
{
    (void)device;
    *event = OBJ_NEW(opal_accelerator_event_t);
    return code_of(cuEventCreate((cuda_event_t **)&(*event)->event, 0));
}

static int record_event(int device, opal_accelerator_event_t *event,
                        opal_accelerator_stream_t *stream)
{
    (void)device;
    return code_of(cuEventRecord(event->event, handle_of(stream)));
}

static int query_event(int device, opal_accelerator_event_t *event)
{
    (void)device;
    return code_of(cuEventQuery(event->event));
}

static int copy_async(int to_device, int from_device, void *to, const void *from, size_t size,
                      opal_accelerator_stream_t *stream, opal_accelerator_transfer_type_t type)
{
    (void)to_device, (void)from_device, (void)type;
    return code_of(cuMemcpyAsync(to, from, size, handle_of(stream)));
}

static int copy(int to_device, int from_device, void *to, const void *from, size_t size,
                opal_accelerator_transfer_type_t type)
{
    (void)to_device, (void)from_device, (void)type;
    static _Thread_local cuda_stream_t *stream;
    return code_of((stream ? 0 : cuStreamCreate(&stream, 0))
                       ?: cuMemcpyAsync(to, from, size, stream) ?: cuStreamSynchronize(stream));
}

static int allocate(int device, void **address, size_t size)
{
    (void)device;
    return code_of(cuMemAlloc_v2(address, size));
}

static int release(int device, void *address)
{
    (void)device;
    return code_of(cuMemFree_v2(address));
}

static int get_range(int device, const void *address, void **base, size_t *size)
{
    (void)device;
    return code_of(cuMemGetAddressRange_v2(base, size, address));
}

static int pin(int device, void *address, size_t size)
{
    (void)device;
    return code_of(cuMemHostRegister_v2(address, size, 0));
}

static int unpin(int device, void *address)
{
    (void)device;
    return code_of(cuMemHostUnregister(address));
}

static int get_device(int *device)
{
    *device = 0;
    return OPAL_SUCCESS;
}

static int get_pci_attributes(int device, opal_accelerator_pci_attr_t *attributes)
{
    (void)device, (void)attributes;
    return OPAL_ERR_NOT_IMPLEMENTED;
}

#if OMPI_MAJOR_VERSION >= 6
static bool has_ipc(void)
{
    return false;
}

static void get_memkind(ompi_memkind_t *memkind)
{
    *memkind = (ompi_memkind_t){.im_name = strdup("cuda")};
}
#endif

static opal_accelerator_base_module_t module = {
    .check_addr = check_address,
    .create_stream = create_stream,
    .create_event = create_event,
    .record_event = record_event,
    .query_event = query_event,
    .mem_copy_async = copy_async,
    .mem_copy = copy,
    .mem_move = copy,
    .mem_alloc = allocate,
    .mem_release = release,
    .get_address_range = get_range,
    .host_register = pin,
    .host_unregister = unpin,
    .get_device = get_device,
    .get_device_pci_attr = get_pci_attributes,
#if OMPI_MAJOR_VERSION >= 6
    .is_ipc_enabled = has_ipc,
    .get_memkind = get_memkind,
#endif
};

static opal_accelerator_base_module_t *init(void)
{
    return &module;
}

static opal_accelerator_base_module_t *init_without_events(void)
{
    module.record_event = NULL;
    return &module;
}

static void finalize(opal_accelerator_base_module_t *unused)
{
    (void)unused;
}

#define COMPONENT(name, open)                                                                      \
    {                                                                                              \
        .base_version = {OPAL_ACCELERATOR_BASE_VERSION_1_0_0, TERN_HOST_COMPONENT(name)},          \
        .accelerator_init = (open), .accelerator_finalize = finalize                               \
    }

TERN_EXPORT opal_accelerator_base_component_t
    mca_accelerator_cuda_component = COMPONENT("cuda", init),
    mca_accelerator_rocm_component = COMPONENT("rocm", init),
    mca_accelerator_pretend_component = COMPONENT("pretend", init),
    mca_accelerator_ze_component = COMPONENT("ze", init_without_events);
