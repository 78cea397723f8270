/* The pages that are known to be host memory.
 *
 * A question to a device's driver costs more than a short message. Before a device can get one of
 * these addresses, its page has to be unmapped or replaced, and the host's hooks tell of that. */
#pragma once

#include <stdatomic.h>

#include "util/base.h"

enum { TERN_PAGE_CACHE_SHIFT = 12, TERN_PAGE_CACHE_SLOTS = 8192 };

extern
    __attribute__((visibility("hidden"))) _Atomic uintptr_t tern_page_cache[TERN_PAGE_CACHE_SLOTS];

/* It overwrites the code of munmap, so it has to come before any transport starts a thread. Returns
 * false if the hooks do not work, and the cache then stays empty. */
bool tern_page_cache_open(void);
void tern_page_cache_close(void);

/* Buffers often lie a large power of two apart. */
TERN_INLINE _Atomic uintptr_t *tern_page_cache_slot(uintptr_t page)
{
    return &tern_page_cache[(page ^ page / TERN_PAGE_CACHE_SLOTS) % TERN_PAGE_CACHE_SLOTS];
}

TERN_INLINE bool tern_page_cache_has(const void *address)
{
    uintptr_t page = (uintptr_t)address >> TERN_PAGE_CACHE_SHIFT;
    return atomic_load_explicit(tern_page_cache_slot(page), memory_order_relaxed) == page;
}

/* The first takes an address that is in use. Of one that is not, no unmapping would tell. */
void tern_page_cache_add(const void *address);
void tern_page_cache_add_if_readable(const void *address);
