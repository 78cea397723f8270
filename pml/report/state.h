/* Ways to see the PML's state from outside: counters, a dump, and the cause of a lack of memory. */
#pragma once

#include "host/host.h"

/* Which transports there are is known only later than the rest. */
void tern_counters_of_pml_register(void);
void tern_counters_of_transports_register(void);

/* It is for a PML that has been chosen, so that a program can tell by them that it runs on tern. */
void tern_peer_variables_register(void);

int tern_dump(ompi_communicator_t *comm, int verbose);
void tern_report_memory(void);
