/* hook/tern: refuses an Open MPI of another series. tern's other components cannot be loaded there,
 * and the host would only say that it has not found them. This one needs no symbol of the host's,
 * and its framework is the first that MPI opens. */
#include "host/host.h"
#include "host/mismatch.h"

#include "ompi/mca/hook/hook.h"

static int hook_register(void)
{
    tern_host_refuse_mismatch();
    return OPAL_ERR_NOT_AVAILABLE; /* The host then drops the component without a word. */
}

__attribute__((visibility("default"))) ompi_hook_base_component_1_0_0_t mca_hook_tern_component = {
    .hookm_version = {OMPI_HOOK_BASE_VERSION_1_0_0, TERN_HOST_COMPONENT("tern"),
                      .mca_register_component_params = hook_register},
};
