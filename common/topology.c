/* Asks hwloc for the sizes of caches and the distances of devices. */
#include "common/topology.h"

#include "host/host.h"

static size_t cache_size(hwloc_topology_t topology, hwloc_obj_type_t level)
{
    hwloc_obj_t cache = hwloc_get_obj_by_type(topology, level, 0);
    return cache ? cache->attr->cache.size : 0;
}

tern_caches_t tern_topology_caches(void)
{
    /* Some virtual machines report no caches. */
    tern_caches_t caches = {
        .first_size = 32 * TERN_KIB, .private_size = TERN_MIB, .shared_size = 16 * TERN_MIB};
    hwloc_topology_t topology = tern_host_topology();
    size_t second = topology ? cache_size(topology, HWLOC_OBJ_L2CACHE) : 0;
    if (topology && cache_size(topology, HWLOC_OBJ_L1CACHE))
        caches.first_size = cache_size(topology, HWLOC_OBJ_L1CACHE);
    if (second) {
        hwloc_obj_type_t last =
            cache_size(topology, HWLOC_OBJ_L3CACHE) ? HWLOC_OBJ_L3CACHE : HWLOC_OBJ_L2CACHE;
        caches.private_size = second;
        caches.shared_size =
            cache_size(topology, last) * (size_t)hwloc_get_nbobjs_by_type(topology, last);
    }
    return caches;
}

static unsigned distance_of(hwloc_topology_t topology, hwloc_obj_t device)
{
    hwloc_bitmap_t cores = hwloc_bitmap_alloc();
    unsigned distance = UINT_MAX;
    if (device && cores && hwloc_get_cpubind(topology, cores, HWLOC_CPUBIND_PROCESS) == 0) {
        /* The lower the first part of the machine that holds both, the nearer they are. */
        hwloc_obj_t part = hwloc_get_non_io_ancestor_obj(topology, device);
        while (part->parent && !hwloc_bitmap_intersects(part->cpuset, cores))
            part = part->parent;
        distance = (unsigned)hwloc_bitmap_weight(part->cpuset);
    }
    hwloc_bitmap_free(cores);
    return distance;
}

unsigned tern_topology_distance(unsigned domain, unsigned bus, unsigned device, unsigned function)
{
    hwloc_topology_t topology = tern_host_topology();
    return distance_of(topology,
                       topology ? hwloc_get_pcidev_by_busid(topology, domain, bus, device, function)
                                : NULL);
}

unsigned tern_topology_distance_of_device(const char *name)
{
    hwloc_topology_t topology = tern_host_topology();
    hwloc_obj_t device = topology ? hwloc_get_next_osdev(topology, NULL) : NULL;
    while (device && !(device->name && strcmp(device->name, name) == 0))
        device = hwloc_get_next_osdev(topology, device);
    return distance_of(topology, device);
}
