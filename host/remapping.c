/* A mapping at a fixed address replaces the pages that were there. The host's memory hooks miss
 * that, and a cache would go on trusting what it knows of the old ones. */
#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "host/memory_hooks.h"
#include "opal/mca/patcher/base/base.h"
#include "opal/memoryhooks/memory_internal.h"

/* It is null where the patcher overwrites the function itself. */
static long (*next_mmap)(void *, size_t, int, int, int, off_t);
static long (*next_mremap)(void *, size_t, size_t, int, void *);

static long on_mmap(void *address, size_t size, int protection, int flags, int file, off_t offset)
{
    OPAL_PATCHER_BEGIN
    if (flags & MAP_FIXED)
        opal_mem_hooks_release_hook(address, size, true);
    long result = next_mmap ? next_mmap(address, size, protection, flags, file, offset)
                            : syscall(SYS_mmap, address, size, protection, flags, file, offset);
    OPAL_PATCHER_END
    return result;
}

static long on_mremap(void *from, size_t old_size, size_t size, int flags, void *to)
{
    OPAL_PATCHER_BEGIN
    if (old_size)
        opal_mem_hooks_release_hook(from, old_size, true);
    if (flags & MREMAP_FIXED)
        opal_mem_hooks_release_hook(to, size, true);
    else
        to = NULL;
    long result = next_mremap ? next_mremap(from, old_size, size, flags, to)
                              : syscall(SYS_mremap, from, old_size, size, flags, to);
    OPAL_PATCHER_END
    return result;
}

/* Newer patchers leave alone a function that they have patched, so their own patch goes first. */
static void patch(const char *name, uintptr_t hook, uintptr_t *next)
{
    uintptr_t function = (uintptr_t)dlsym(RTLD_NEXT, name);
    mca_patcher_base_patch_t *earlier;
    OPAL_LIST_FOREACH_REV (earlier, &opal_patcher->patch_list, mca_patcher_base_patch_t)
        if (earlier->patch_orig == function && earlier->patch_data_size)
            earlier->patch_restore(earlier);
    opal_patcher->patch_symbol(name, hook, next);
}

/* The patches go when the host closes its hooks, as at the end of a session. */
static bool is_watching(void)
{
    mca_patcher_base_patch_t *each;
    OPAL_LIST_FOREACH (each, &opal_patcher->patch_list, mca_patcher_base_patch_t)
        if (each->patch_value == (uintptr_t)on_mmap)
            return true;
    return false;
}

void tern_host_hooks_watch_remapping(void)
{
    /* Without the host's hooks a cache keeps nothing. */
    if (!tern_host_hooks_are_in_place() || is_watching())
        return;
    patch("mmap", (uintptr_t)on_mmap, (uintptr_t *)&next_mmap);
    patch("mremap", (uintptr_t)on_mremap, (uintptr_t *)&next_mremap);
}
