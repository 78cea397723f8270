/* What tern says of a pair through MPI_T: its route, and the protocols that have run. */
#pragma once

#include <mpi.h>

#include "cli/check/findings.h"

enum { TERN_COUNTED_PROTOCOLS = 5 };

typedef struct tern_protocol_counts {
    unsigned long long values[TERN_COUNTED_PROTOCOLS];
} tern_protocol_counts_t;

/* Returns false if the job does not run on tern. It is to be closed either way. */
bool tern_variables_open(void);
void tern_variables_close(void);

/* The communicator has two ranks, and this one has sent the other a message on it. */
tern_route_t tern_route_to(MPI_Comm comm, int rank);

tern_protocol_counts_t tern_protocol_counts(void);

/* Returns a bit for each protocol whose count has grown. */
unsigned tern_protocols_since(const tern_protocol_counts_t *before);

const char *tern_protocol_name(int protocol);
