/* What hwloc knows about this node. */
#pragma once

/* Tells how far a PCI device is from the cores that this process may run on. Less is nearer, and
 * devices that hwloc does not know are all equally far. */
unsigned tern_topology_distance(unsigned domain, unsigned bus, unsigned device, unsigned function);

/* It does the same for an RDMA device, such as mlx5_0. */
unsigned tern_topology_distance_of_device(const char *name);
