#include "common/topology.h"

#include "common/base.h"
#include "host/host.h"

static size_t cache_size(hwloc_topology_t topology, hwloc_obj_type_t level)
{
    hwloc_obj_t cache = hwloc_get_obj_by_type(topology, level, 0);
    return cache ? cache->attr->cache.size : 0;
}

tern_caches_t tern_topology_caches(void)
{
    /* Some virtual machines report no caches. */
    tern_caches_t caches = {.private_size = TERN_MIB, .shared_size = 16 * TERN_MIB};
    hwloc_topology_t topology = tern_host_topology();
    size_t second = topology ? cache_size(topology, HWLOC_OBJ_L2CACHE) : 0;
    if (second) {
        hwloc_obj_type_t last =
            cache_size(topology, HWLOC_OBJ_L3CACHE) ? HWLOC_OBJ_L3CACHE : HWLOC_OBJ_L2CACHE;
        caches.private_size = second;
        caches.shared_size =
            cache_size(topology, last) * (size_t)hwloc_get_nbobjs_by_type(topology, last);
    }
    return caches;
}
