/* The life of --report in a rank, from the decision for it to rank 0's files. */
#pragma once

#include "pml/core/context.h"
#include "pml/report/record.h"

/* All ranks take part in the report or none does, so the setting of rank 0 decides. This is for the
 * time between the modex and the first message. Returns true once, if there is to be a report. */
bool tern_report_join(void);

/* All ranks call it, at the end of MPI_Init. */
void tern_report_begin(void);

/* This precedes a communicator's end. With MPI_COMM_WORLD all ranks take part, and rank 0 writes
 * the files. */
void tern_report_conclude(ompi_communicator_t *comm);

/* The record is zeros before, and stays so if there is no report. */
void tern_report_describe(tern_rank_record_t *record, int64_t end, size_t most_samples);

void tern_report_close(void);
