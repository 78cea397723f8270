/* What pml_tern_report records, and how it gets to rank 0.
 *
 * A job with that setting makes no injected sends, so the others pay nothing for it. */
#pragma once

#include "pml/core/context.h"

/* Ends the job at once if the page could not be written. */
void tern_traffic_open(void);

/* All ranks take part in the report or none does, so the setting of rank 0 decides. This is for the
 * time between the modex and the first message. */
void tern_traffic_join(void);

void tern_traffic_count(tern_context_t *context, size_t size);

/* This precedes a communicator's end. With MPI_COMM_WORLD all ranks take part, and write the
 * page. */
void tern_traffic_conclude(ompi_communicator_t *comm);

void tern_traffic_close(void);
