/* Asks the accelerator about addresses, and keeps the cache of host pages true. */
#include "pml/core/memtype.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "host/cursor.h"
#include "host/memory_hooks.h"
#include "pml/core/settings.h"

tern_memtypes_t tern_memtypes;

static bool has_hooks;

TERN_RELEASE_HOOK static void on_release(void *base, size_t size)
{
    uintptr_t first = (uintptr_t)base >> TERN_MEMTYPE_PAGE_SHIFT;
    size_t pages = size ? (((uintptr_t)base + size - 1) >> TERN_MEMTYPE_PAGE_SHIFT) - first + 1 : 0;
    for (size_t i = 0; i < tern_min(pages, TERN_MEMTYPE_SLOTS); i++) {
        _Atomic uintptr_t *slot = pages < TERN_MEMTYPE_SLOTS ? tern_memtype_slot(first + i)
                                                             : &tern_memtypes.host_pages[i];
        if (atomic_load_explicit(slot, memory_order_relaxed) - first < pages)
            atomic_store_explicit(slot, 0, memory_order_relaxed);
    }
}

static bool has_page(const void *address)
{
    return tern_is_cached_as_host(address);
}

static void add_page(const void *address)
{
    uintptr_t page = (uintptr_t)address >> TERN_MEMTYPE_PAGE_SHIFT;
    atomic_store_explicit(tern_memtype_slot(page), page, memory_order_relaxed);
}

/* The host also asks about addresses beside a buffer, and about those of empty ones. A device could
 * get such a page with nothing being unmapped. The kernel reads the word before it refuses the
 * call.
 */
static void add_page_if_readable(const void *address)
{
    int saved = errno;
    uintptr_t word = (uintptr_t)address & -sizeof(uint64_t);
    if (syscall(SYS_rt_sigprocmask, -1, word, NULL, sizeof(uint64_t)) && errno == EINVAL)
        add_page(address);
    errno = saved;
}

void tern_memtypes_open(void)
{
    tern_memtypes.accelerator = tern_host_accelerator_open();
    has_hooks = tern_memtypes.accelerator && tern_settings.memtype_cache &&
                tern_host_hooks_open(on_release);
    if (has_hooks)
        tern_host_hooks_watch_remapping();
    tern_memtypes.is_caching = has_hooks && tern_host_hooks_hear_of(true);
    if (tern_memtypes.is_caching)
        tern_host_share_page_cache(&(tern_host_page_cache_t){has_page, add_page_if_readable});
}

void tern_memtypes_close(void)
{
    if (tern_memtypes.is_caching)
        tern_host_share_page_cache(NULL);
    if (has_hooks) {
        tern_host_hooks_close();
        on_release(NULL, SIZE_MAX);
    }
    has_hooks = tern_memtypes.is_caching = false;
}

/* A driver that cannot answer has no device to offer, and the job must run without. */
bool tern_is_device_address(const void *address, tern_device_address_t *found)
{
    if (tern_is_cached_as_host(address))
        return false;
    tern_count_add(&tern_counters.memtype_queries, 1);
    *found = (tern_device_address_t){.address = address};
    tern_memtype_t memtype = tern_host_memtype(address, &found->device);
    if (memtype == TERN_HOST_MEMORY && tern_memtypes.is_caching)
        add_page(address);
    return memtype == TERN_DEVICE_MEMORY;
}

/* Absolute addresses may lie anywhere. */
static bool find_among_blocks(const ompi_datatype_t *datatype, tern_device_address_t *found)
{
    tern_cursor_t cursor;
    tern_cursor_construct(&cursor, datatype, 1);
    bool is_found = false;
    for (size_t left = datatype->super.size; left && !is_found;) {
        tern_blocks_t blocks = tern_cursor_take(&cursor, left);
        for (size_t i = 0; i < blocks.count && !is_found; i++)
            is_found = tern_is_device_address(
                tern_displace(MPI_BOTTOM, blocks.offset + (ptrdiff_t)i * blocks.stride), found);
        left -= blocks.size * blocks.count;
    }
    tern_cursor_destruct(&cursor);
    return is_found;
}

bool tern_find_device_memory(const void *address, size_t count, const ompi_datatype_t *datatype,
                             tern_device_address_t *found)
{
    if (!count || !datatype->super.size)
        return false;
    return address == MPI_BOTTOM
               ? find_among_blocks(datatype, found)
               : tern_is_device_address(tern_displace(address, datatype->super.true_lb), found);
}
