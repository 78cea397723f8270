/* The host's hooks on munmap and its relatives, for whatever caches facts about memory. */
#pragma once

#include "host/host.h"

#include "opal/memoryhooks/memory.h"

/* glibc releases the stack of an ending thread after ThreadSanitizer has dropped that thread. */
#define TERN_RELEASE_HOOK __attribute__((no_sanitize_thread))

/* Has the host patch those calls, which would crash another thread that is in them, and report each
 * release to `callback`, of which a component has one. That does not prove that the patches are in
 * place. */
bool tern_host_hooks_open(void (*callback)(void *base, size_t size));
void tern_host_hooks_close(void);

/* Tells whether the host has patched those calls. It claims so also when it has failed to, and
 * before 5.0.7 it cannot patch them again once it has closed the hooks. */
bool tern_host_hooks_are_in_place(void);

/* Has them report a mapping at a fixed address too. It leaves jumps into the component, which must
 * therefore never be unloaded. */
void tern_host_hooks_watch_remapping(void);

/* Tries whether open hooks report an unmapping, and with `replacement` a mapping at a fixed address
 * too. The host claims its hooks even where it has not put them back for a second session. */
bool tern_host_hooks_hear_of(bool replacement);

/* Makes a module of the host's cache of registrations, which keeps them only if it hears of
 * releases. Returns null on failure. */
mca_rcache_base_module_t *tern_host_cache_create(void *user_data,
                                                 mca_rcache_base_resources_t *resources);

/* The host's own components for libfabric give it a memory monitor, and take that away when the
 * last of them closes, even from under an open domain. This counts as one more of them. It returns
 * false if none is loaded. */
bool tern_host_ofi_monitor_retain(void);
void tern_host_ofi_monitor_release(void);
