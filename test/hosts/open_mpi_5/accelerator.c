/* An accelerator that Open MPI selects as it would CUDA's, and that owns no memory. */
#include "host/host.h"
#include "util/base.h"

#include "opal/mca/accelerator/accelerator.h"

static int check_address(const void *address, int *device, uint64_t *flags)
{
    (void)address;
    *device = MCA_ACCELERATOR_NO_DEVICE_ID;
    *flags = 0;
    return 0;
}

static opal_accelerator_base_module_t *pretend_init(void)
{
    static opal_accelerator_base_module_t module = {.check_addr = check_address};
    return &module;
}

static void pretend_finalize(opal_accelerator_base_module_t *module)
{
    (void)module;
}

TERN_EXPORT opal_accelerator_base_component_t mca_accelerator_pretend_component = {
    .base_version = {OPAL_ACCELERATOR_BASE_VERSION_1_0_0, TERN_HOST_COMPONENT("pretend")},
    .accelerator_init = pretend_init,
    .accelerator_finalize = pretend_finalize,
};
