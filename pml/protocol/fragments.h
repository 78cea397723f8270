/* The copy of a range, after the handshake. */
#pragma once

#include "pml/engine/operation.h"

/* Queues the fragments for a range of a send. With the receiver's region on the first rail, what is
 * left is put there if the receiver stops taking them. */
void tern_fragments_send(tern_request_t *request, tern_ack_header_t range,
                         const tern_region_t *region);
