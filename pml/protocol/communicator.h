/* What happens when the host makes or frees a communicator. */
#pragma once

#include "host/host.h"

int tern_communicator_add(ompi_communicator_t *comm);
void tern_communicator_delete(ompi_communicator_t *comm);

/* These make and destroy all that the protocols need, with so many workers. The transports and the
 * settings come first. */
void tern_protocols_construct(size_t worker_count);
void tern_protocols_destruct(void);
