/* Asks the accelerator about the addresses that are not in the cache. */
#include "pml/core/memtype.h"

#include "host/cursor.h"
#include "pml/core/settings.h"

const char *tern_accelerator;

void tern_memtypes_open(void)
{
    tern_accelerator = tern_host_accelerator_open();
    tern_host_share_page_cache(tern_accelerator && tern_settings.memtype_cache &&
                               tern_page_cache_open());
}

void tern_memtypes_close(void)
{
    tern_host_share_page_cache(false);
    tern_page_cache_close();
}

/* A driver that cannot answer has no device to offer, and the job must run without. */
bool tern_is_device_address(const void *address, tern_device_address_t *found)
{
    if (tern_page_cache_has(address))
        return false;
    tern_count_add(&tern_counters.memtype_queries, 1);
    *found = (tern_device_address_t){.address = address};
    tern_memtype_t memtype = tern_host_memtype(address, &found->device);
    if (memtype == TERN_HOST_MEMORY)
        tern_page_cache_add(address);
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
