/* tern-info's finding on buffers in device memory. */
#pragma once

#include "util/info.h"

/* MPI has been initialized. */
void tern_query_device_buffers(tern_info_t *info);
