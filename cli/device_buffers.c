/* Says whether the host has an accelerator, and otherwise why not. */
#include "cli/device_buffers.h"

#include "cli/text.h"
#include "host/accelerator.h"

/* Returns null if the host has no such parameter. */
static const void *value_of(const char *parameter)
{
    const void *value = NULL;
    int index;
    if (mca_base_var_find_by_name(parameter, &index) == OPAL_SUCCESS)
        mca_base_var_get_value(index, &value, NULL, NULL);
    return value;
}

static bool is_set(const char *parameter)
{
    const bool *value = value_of(parameter);
    return value && *value;
}

static void explain(tern_info_t *info, const char *cause, const char *remedy)
{
    tern_info_text(info, "cause", cause);
    tern_info_text(info, "remedy", remedy);
}

void tern_query_device_buffers(tern_info_t *info)
{
    const char *accelerator = tern_host_accelerator_open();
    const char *const *selection = value_of("accelerator");
    bool has_cuda = is_set("opal_built_with_cuda_support");
    tern_info_flag(info, "usable", accelerator);
    tern_info_text(info, "accelerator", accelerator);
    if (accelerator) {
        explain(info, NULL, NULL);
    } else if (selection && *selection && **selection) {
        TERN_SCOPED char *cause = tern_format("the parameter accelerator is \"%s\"", *selection);
        explain(info, cause, "Leave the parameter accelerator unset.");
    } else if (has_cuda && !is_set("opal_cuda_support")) {
        explain(info, "the parameter opal_cuda_support is off",
                "Run with \"--mca opal_cuda_support 1\". conda-forge's Open MPI has it off by "
                "default.");
    } else if (has_cuda) {
        explain(info, "Open MPI cannot load libcuda.so.1, or its own support for CUDA",
                "Install NVIDIA's driver. In a container, pass the GPU in.");
    } else if (OMPI_MAJOR_VERSION == 4) {
        explain(info, "this Open MPI was built without CUDA",
                "For a GPU, use an Open MPI that was built for it, and build tern for that.");
    } else {
        explain(info, "this Open MPI was built without support for a GPU that is here",
                "Check that \"ompi_info | grep accelerator\" shows a component for your GPU, and "
                "that its driver is installed.");
    }
}
