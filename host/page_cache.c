/* Adds pages to the cache, and drops those that are released. */
#include "host/page_cache.h"

#include <dlfcn.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "host/memory_hooks.h"

_Atomic uintptr_t tern_page_cache[TERN_PAGE_CACHE_SLOTS];

static bool has_hooks, is_listening;

TERN_RELEASE_HOOK static void on_release(void *base, size_t size)
{
    uintptr_t first = (uintptr_t)base >> TERN_PAGE_CACHE_SHIFT;
    size_t pages = size ? (((uintptr_t)base + size - 1) >> TERN_PAGE_CACHE_SHIFT) - first + 1 : 0;
    for (size_t i = 0; i < tern_min(pages, TERN_PAGE_CACHE_SLOTS); i++) {
        _Atomic uintptr_t *slot =
            pages < TERN_PAGE_CACHE_SLOTS ? tern_page_cache_slot(first + i) : &tern_page_cache[i];
        if (atomic_load_explicit(slot, memory_order_relaxed) - first < pages)
            atomic_store_explicit(slot, 0, memory_order_relaxed);
    }
}

/* A sanitizer's allocator unmaps memory by system calls of its own, of which no hook hears. */
bool tern_page_cache_open(void)
{
    has_hooks =
        !dlsym(RTLD_DEFAULT, "__sanitizer_get_allocated_size") && tern_host_hooks_open(on_release);
    if (has_hooks)
        tern_host_hooks_watch_remapping();
    is_listening = has_hooks && tern_host_hooks_hear_of(true);
    return is_listening;
}

void tern_page_cache_close(void)
{
    if (has_hooks) {
        tern_host_hooks_close();
        on_release(NULL, SIZE_MAX);
    }
    has_hooks = is_listening = false;
}

void tern_page_cache_add(const void *address)
{
    uintptr_t page = (uintptr_t)address >> TERN_PAGE_CACHE_SHIFT;
    if (is_listening)
        atomic_store_explicit(tern_page_cache_slot(page), page, memory_order_relaxed);
}

/* The kernel reads the word before it refuses the first argument. */
void tern_page_cache_add_if_readable(const void *address)
{
    int saved = errno;
    uintptr_t word = (uintptr_t)address & -sizeof(uint64_t);
    if (syscall(SYS_rt_sigprocmask, -1, word, NULL, sizeof(uint64_t)) && errno == EINVAL)
        tern_page_cache_add(address);
    errno = saved;
}
