/* Whether this job's own ranks and threads have to take turns on this rank's cores. */
#pragma once

#include "util/base.h"

/* Publishes the cores that this rank may run on. It is for pml_init. */
void tern_cores_publish(void);

size_t tern_cores_count(void);

/* The first call looks up the node's other ranks. */
TERN_COLD bool tern_cores_are_shared(size_t threads);
