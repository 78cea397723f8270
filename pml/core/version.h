/* The wire version and the features that each process publishes. */
#pragma once

#include "host/host.h"

void tern_version_publish(void);

/* Returns the features of the process. It ends the job if that has another version, or no tern. */
uint32_t tern_version_check(const ompi_proc_t *peer);
