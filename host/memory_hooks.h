/* The host's hooks on munmap and its relatives, for a library with a cache of registrations. */
#pragma once

#include "host/host.h"

#include "opal/memoryhooks/memory.h"

/* Has the host patch those calls, which would crash another thread that is in them, and report each
 * release to `callback`. That does not prove that the patches are in place. */
bool tern_host_hooks_open(opal_mem_hooks_callback_fn_t *callback);
void tern_host_hooks_close(opal_mem_hooks_callback_fn_t *callback);

/* Tells whether the host has patched those calls. It claims so also when it has failed to, and
 * before 5.0.7 it cannot patch them again once it has closed the hooks. */
bool tern_host_hooks_are_in_place(void);

/* Makes a module of the host's cache of registrations, which keeps them only if it hears of
 * releases. Returns null on failure. */
mca_rcache_base_module_t *tern_host_cache_create(void *user_data,
                                                 mca_rcache_base_resources_t *resources);

/* The host's own components for libfabric give it a memory monitor, and take that away when the
 * last of them closes, even from under an open domain. This counts as one more of them. It returns
 * false if none is loaded. */
bool tern_host_ofi_monitor_retain(void);
void tern_host_ofi_monitor_release(void);
