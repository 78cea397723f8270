/* Registered memory, and the checks on every access to it. */
#include <unistd.h>

#include "test/ofi/strict.h"

static region_t *region_with_key(device_t *device, uint64_t key)
{
    region_t *region = LIST_FIRST(&device->regions);
    while (region && region->key != key)
        region = LIST_NEXT(region, link);
    return region;
}

static int region_close(struct fid *fid)
{
    region_t *region = (region_t *)fid;
    ENTER(region->device);
    RULE(!region->users, "a region is closed while an operation uses it");
    LIST_REMOVE(region, link);
    device->open_objects--;
    free(region);
    return 0;
}

static int region_bind(struct fid *fid, struct fid *to, uint64_t flags)
{
    region_t *region = (region_t *)fid;
    ENTER(region->device);
    RULE(strict.mr_endpoint && to == &device->ep.fid && !flags && !region->enabled,
         "a region is bound needlessly, late or to the wrong object");
    region->bound = true;
    return 0;
}

static int region_control(struct fid *fid, int command, void *argument)
{
    (void)argument;
    region_t *region = (region_t *)fid;
    ENTER(region->device);
    if (command != FI_ENABLE)
        return -FI_ENOSYS;
    RULE(region->bound, "a region is enabled before it is bound");
    region->enabled = true;
    region->fid.key = region->key;
    device->tally.enabled_regions++;
    return 0;
}

static int region_open(struct fid *fid, const void *base, size_t size, uint64_t access,
                       uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **mr,
                       void *context)
{
    static struct fi_ops calls = {.size = sizeof calls,
                                  .close = region_close,
                                  .bind = region_bind,
                                  .control = region_control};
    ENTER(DEVICE_OF(fid, domain));
    RULE(size && !offset && !flags, "a registration is empty, or has an offset or flags");
    /* Where a provider supports fork, a child lacks every page that a region touches. */
    RULE(!(access & FI_RECV) || ((uintptr_t)base | size) % (size_t)getpagesize() == 0,
         "the packet buffers share a page with other memory");
    /* Without its packet buffers a rail could not even open. */
    if (!(access & FI_RECV) && by_chance(device, strict.unregistered_percent)) {
        device->tally.failed_registrations++;
        return -FI_ENOMEM;
    }
    uint64_t largest_key = UINT64_MAX >> (64 - 8 * strict.key_size);
    if (strict.mr_prov_key)
        key = (device->tally.registrations + 1) * 0x9e3779b97f4a7c15 & largest_key;
    RULE(key <= largest_key, "a key is longer than mr_key_size");
    if (region_with_key(device, key)) {
        device->tally.key_clashes++;
        return -FI_ENOKEY;
    }
    region_t *region = zeroed(sizeof *region);
    *region = (region_t){.fid = {.fid = {FI_CLASS_MR, context, &calls},
                                 .mem_desc = &region->link,
                                 .key = strict.mr_endpoint ? FI_KEY_NOTAVAIL : key},
                         .device = device,
                         .base = (char *)base,
                         .size = size,
                         .access = access,
                         .key = key,
                         .enabled = !strict.mr_endpoint};
    LIST_INSERT_HEAD(&device->regions, region, link);
    device->open_objects++;
    device->tally.registrations++;
    *mr = &region->fid;
    return 0;
}

struct fi_ops_mr region_calls = {.size = sizeof region_calls, .reg = region_open};

static void check_access(const region_t *region, uint64_t offset, size_t size, uint64_t access)
{
    RULE(region->enabled, "a region is used before it is enabled");
    RULE(offset <= region->size && size <= region->size - offset,
         "an access is outside its region");
    RULE(region->access & access, "a region lacks the right %#llx", (unsigned long long)access);
}

region_t *local_region(device_t *device, void *descriptor, struct iovec piece, uint64_t access)
{
    if (!descriptor && !(strict.mr_local && piece.iov_len))
        return NULL;
    region_t *region = LIST_FIRST(&device->regions);
    while (region && region->fid.mem_desc != descriptor)
        region = LIST_NEXT(region, link);
    RULE(region, "a buffer has no valid descriptor");
    check_access(region, (uintptr_t)piece.iov_base - (uintptr_t)region->base, piece.iov_len,
                 access);
    device->tally.descriptor_checks++;
    return region;
}

char *remote_memory(device_t *device, const packet_t *packet, size_t size, uint64_t access)
{
    const region_t *region = region_with_key(device, packet->key);
    RULE(region, "a peer uses the key of no region");
    uint64_t offset = packet->address - (strict.mr_virt_addr ? (uintptr_t)region->base : 0);
    check_access(region, offset, size, access);
    device->tally.remote_accesses++;
    return region->base + offset;
}
