/* Copies a long payload into a contiguous receive, by the variant that its worker's tuners choose.
 */
#pragma once

#include "pml/engine/worker.h"

/* In bytes. The variants do not differ for less. */
enum { TERN_LANDING_ABOVE = 2048 };

/* With `may_stream`, so much is arriving that it would leave the caches before it is read. */
void tern_land(tern_worker_t *worker, char *to, tern_segment_t payload, bool may_stream);
