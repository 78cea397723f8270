/* The thread that rings the doorbell for the networks. A futex and a descriptor cannot be waited
 * for in one call, so sleepers take the first and leave the others to it. */
#pragma once

#include "pml/core/transports.h"

/* Arms the networks, so that their next work rings the doorbell, which the caller has armed before.
 * Returns false if one of them has to be polled first, or if no thread can be made. */
bool tern_watcher_arm(void);

/* Tells whether there are networks to watch, and all of them have a descriptor. */
bool tern_watcher_hears_networks(void);

/* It changes whenever a network has rung. */
unsigned tern_watcher_rings(void);

/* Ends the thread, if there is one. The BTLs are still open, and nobody waits. */
void tern_watcher_stop(void);
