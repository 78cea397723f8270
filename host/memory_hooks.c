/* Opens the host's memory hooks, and keeps its monitor for libfabric alive. */
#include "host/memory_hooks.h"

#include <dlfcn.h>

#include "opal/mca/memory/base/base.h"

bool tern_host_hooks_open(opal_mem_hooks_callback_fn_t *callback)
{
    if (mca_base_framework_open(&opal_memory_base_framework, 0) != OPAL_SUCCESS)
        return false;
    if (opal_mem_hooks_register_release(callback, NULL) == OPAL_SUCCESS)
        return true;
    mca_base_framework_close(&opal_memory_base_framework);
    return false;
}

void tern_host_hooks_close(opal_mem_hooks_callback_fn_t *callback)
{
    opal_mem_hooks_unregister_release(callback);
    mca_base_framework_close(&opal_memory_base_framework);
}

static int (*close_common_ofi)(void);

bool tern_host_ofi_monitor_retain(void)
{
    int (*open_common_ofi)(void) = dlsym(RTLD_DEFAULT, "opal_common_ofi_open");
    close_common_ofi = dlsym(RTLD_DEFAULT, "opal_common_ofi_close");
    /* In 4.1 the code is in a library of its own, which would be unloaded with the components. */
    Dl_info library;
    return open_common_ofi && close_common_ofi && dladdr((void *)open_common_ofi, &library) &&
           dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD) && open_common_ofi() == OPAL_SUCCESS;
}

void tern_host_ofi_monitor_release(void)
{
    close_common_ofi();
}
