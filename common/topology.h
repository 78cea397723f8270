/* What hwloc knows about this node. */
#pragma once

#include <stddef.h>

typedef struct tern_caches {
    size_t private_size; /* the level-2 cache of one core */
    size_t shared_size;  /* all last-level caches together */
} tern_caches_t;

tern_caches_t tern_topology_caches(void);
