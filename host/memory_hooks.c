/* Opens the host's memory hooks, and keeps its monitor for libfabric alive. */
#include "host/memory_hooks.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "opal/mca/memory/base/base.h"
#include "opal/mca/patcher/base/base.h"
#include "opal/mca/rcache/base/rcache_base_mem_cb.h"
#include "opal/runtime/opal_params.h"

static void (*listener)(void *base, size_t size);
static void *_Atomic probed;

TERN_RELEASE_HOOK static void on_release(void *base, size_t size, void *data, bool from_allocator)
{
    (void)data, (void)from_allocator;
    if (base == probed)
        probed = NULL;
    listener(base, size);
}

bool tern_host_hooks_open(void (*callback)(void *base, size_t size))
{
    listener = callback;
    if (mca_base_framework_open(&opal_memory_base_framework, 0) != OPAL_SUCCESS)
        return false;
    if (opal_mem_hooks_register_release(on_release, NULL) == OPAL_SUCCESS)
        return true;
    mca_base_framework_close(&opal_memory_base_framework);
    return false;
}

void tern_host_hooks_close(void)
{
    opal_mem_hooks_unregister_release(on_release);
    mca_base_framework_close(&opal_memory_base_framework);
}

bool tern_host_hooks_are_in_place(void)
{
    return opal_patcher->patch_symbol && opal_list_get_size(&opal_patcher->patch_list);
}

bool tern_host_hooks_hear_of(bool replacement)
{
    enum { SIZE = 4096, FLAGS = MAP_PRIVATE | MAP_ANONYMOUS };
    void *page = mmap(NULL, SIZE, PROT_NONE, FLAGS, -1, 0);
    if (page == MAP_FAILED)
        return false;
    probed = page;
    bool missed =
        replacement && (mmap(page, SIZE, PROT_NONE, FLAGS | MAP_FIXED, -1, 0) != page || probed);
    munmap(page, SIZE);
    return !atomic_exchange(&probed, NULL) && !missed;
}

/* The host removes its cache's callback at the end of a session, but remembers having added it. */
static void forget_earlier_session(void)
{
    if (opal_mem_hooks_register_release(mca_rcache_base_mem_cb, NULL) != OPAL_SUCCESS)
        return;
    opal_mem_hooks_unregister_release(mca_rcache_base_mem_cb);
    mca_rcache_base_used_mem_hooks = 0;
}

mca_rcache_base_module_t *tern_host_cache_create(void *user_data,
                                                 mca_rcache_base_resources_t *resources)
{
    forget_earlier_session();
    bool is_open = (opal_leave_pinned || opal_leave_pinned_pipeline) &&
                   mca_base_framework_open(&opal_memory_base_framework, 0) == OPAL_SUCCESS;
    if (!tern_host_hooks_are_in_place()) {
        opal_leave_pinned = 0;
        opal_leave_pinned_pipeline = false;
    }
    mca_rcache_base_module_t *cache = mca_rcache_base_module_create("grdma", user_data, resources);
    /* The cache has opened the framework too, if it wants the hooks. */
    if (is_open)
        mca_base_framework_close(&opal_memory_base_framework);
    return cache;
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
