/* Finds the ranks that a launcher has on this node. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

/* Fills `ranks` with the ids of processes that listen for tern-info, and that descend from this one
 * or that it has started as srun. Returns how many there are, up to `most`. */
size_t tern_find_ranks_of(pid_t launcher, pid_t *ranks, size_t most);
