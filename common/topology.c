/* Asks hwloc for the distances of devices. */
#include "common/topology.h"

#include "host/host.h"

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
