/* Keeps a window's regions, and checks accesses against them. */
#include "osc/regions.h"

#include <search.h>

#include "util/memory.h"

typedef struct region {
    uint64_t base, size;
    size_t place; /* in the state's list, or past its end */
} region_t;

/* Regions that overlap compare as equal, so that one byte finds the region that holds it. */
static int compare(const void *left, const void *right)
{
    const region_t *a = left, *b = right;
    return a->base >= b->base ? a->base - b->base >= b->size : -(b->base - a->base >= a->size);
}

static region_t *region_at(const tern_osc_window_t *window, uint64_t address)
{
    region_t **node = tfind(&(region_t){.base = address, .size = 1}, &window->regions, compare);
    return node ? *node : NULL;
}

static tern_osc_state_t *own_list(const tern_osc_window_t *window)
{
    return window->state_kind == TERN_OSC_MAPPED_STATE ? tern_osc_mapped_state(window, window->rank)
                                                       : NULL;
}

int tern_osc_attach(tern_osc_window_t *window, const void *base, size_t size)
{
    if (!size) {
        window->empty_regions++;
        return OMPI_SUCCESS;
    }
    region_t *region = tern_malloc(sizeof *region);
    *region = (region_t){.base = (uintptr_t)base, .size = size};
    if (*(region_t **)tern_allocated(tsearch(region, &window->regions, compare), sizeof *region) !=
        region) {
        free(region);
        return OMPI_ERR_RMA_ATTACH;
    }
    tern_osc_state_t *list = own_list(window);
    if (!list)
        return OMPI_SUCCESS;
    while (region->place < TERN_OSC_LISTED_REGIONS && list->regions[region->place].size)
        region->place++;
    if (region->place == TERN_OSC_LISTED_REGIONS) {
        list->unlisted_regions++;
    } else {
        list->regions[region->place].base = region->base;
        list->regions[region->place].size = size;
    }
    return OMPI_SUCCESS;
}

int tern_osc_detach(tern_osc_window_t *window, const void *base)
{
    region_t *region = region_at(window, (uintptr_t)base);
    if (!region || region->base != (uintptr_t)base) {
        if (!window->empty_regions)
            return OMPI_ERR_RMA_RANGE;
        window->empty_regions--;
        return OMPI_SUCCESS;
    }
    tern_osc_state_t *list = own_list(window);
    if (list && region->place == TERN_OSC_LISTED_REGIONS)
        list->unlisted_regions--;
    else if (list)
        list->regions[region->place].size = 0;
    tdelete(region, &window->regions, compare);
    free(region);
    return OMPI_SUCCESS;
}

/* Returns how many bytes from this address on lie in one region of the rank's. */
static uint64_t room_at(const tern_osc_window_t *window, int rank, uint64_t address)
{
    if (!window->is_dynamic) {
        uint64_t size = window->addresses[rank].size;
        return address < size ? size - address : 0;
    }
    if (rank == window->rank) {
        const region_t *region = region_at(window, address);
        return region ? region->base + region->size - address : 0;
    }
    const tern_osc_state_t *list = tern_osc_mapped_state(window, rank);
    for (size_t i = 0; i < TERN_OSC_LISTED_REGIONS; i++) {
        uint64_t size = list->regions[i].size, offset = address - list->regions[i].base;
        if (offset < size)
            return size - offset;
    }
    return list->unlisted_regions ? UINT64_MAX : 0;
}

/* The bytes may go on from one region into the next. */
static bool has_range(const tern_osc_window_t *window, int rank, uint64_t address, uint64_t size)
{
    for (uint64_t room; (room = room_at(window, rank, address)) < size; size -= room) {
        if (!room)
            return false;
        address += room;
    }
    return true;
}

bool tern_osc_has_blocks(const tern_osc_window_t *window, int rank, tern_blocks_t blocks)
{
    int64_t reach;
    uint64_t span, first = (uint64_t)blocks.offset;
    if (!__builtin_mul_overflow(blocks.stride, blocks.count - 1, &reach) &&
        !__builtin_add_overflow(reach < 0 ? -(uint64_t)reach : (uint64_t)reach, blocks.size,
                                &span) &&
        has_range(window, rank, reach < 0 ? first + (uint64_t)reach : first, span))
        return true;
    /* Each block may have a region of its own. */
    for (size_t i = 0; i < blocks.count; i++)
        if (!has_range(window, rank, first + i * (uint64_t)blocks.stride, blocks.size))
            return false;
    return true;
}

void tern_osc_regions_destruct(tern_osc_window_t *window)
{
    tdestroy(window->regions, free);
}
