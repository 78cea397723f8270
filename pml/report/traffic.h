/* Counts what this rank sends, for the report. */
#pragma once

#include "pml/core/context.h"
#include "pml/report/record.h"

void tern_traffic_count(ompi_communicator_t *comm, int destination, size_t size);

/* The communicator is the window's own. */
void tern_traffic_count_access(ompi_communicator_t *comm, int target, size_t size,
                               tern_access_kind_t kind);

/* This precedes a communicator's end. */
void tern_traffic_keep_name(ompi_communicator_t *comm);

/* The record is zeros before. */
void tern_traffic_describe(tern_rank_traffic_t *own);

void tern_traffic_close(void);
