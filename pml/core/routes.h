/* Which transport leads where, as the user gets to know it. */
#pragma once

#include "pml/core/transports.h"

/* Takes the BTLs' availability, and publishes those on networks. */
void tern_routes_open(void);

/* Tells of a slow path if a better transport than `used` should have reached the peer. */
void tern_routes_check(const opal_proc_t *peer, const mca_btl_base_module_t *used);

/* Ends the job, and says why each network that it has loaded does not reach the peer. */
_Noreturn TERN_COLD void tern_unreachable(const opal_proc_t *peer);

/* Under pml_tern_verbose, the first call has each node print its transport to every node. */
void tern_routes_show(void);
