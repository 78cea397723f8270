/* What hwloc knows about this node. */
#pragma once

#include <stddef.h>

typedef struct tern_caches {
    size_t first_size;   /* the level-1 data cache of one core */
    size_t private_size; /* the level-2 cache of one core */
    size_t shared_size;  /* all last-level caches together */
} tern_caches_t;

tern_caches_t tern_topology_caches(void);

/* Tells how far a PCI device is from the cores that this process may run on. Less is nearer, and
 * devices that hwloc does not know are all equally far. */
unsigned tern_topology_distance(unsigned domain, unsigned bus, unsigned device, unsigned function);

/* It does the same for an RDMA device, such as mlx5_0. */
unsigned tern_topology_distance_of_device(const char *name);
