/* Notices an MPI other than the Open MPI that tern was built for. */
#pragma once

#include <stdbool.h>

/* Refuses if tern's mpirun has been removed, or replaced by another release. */
void tern_check_own_mpirun(void);

/* Refuses a program that would load another MPI, calling it `name`. Returns false if it cannot be
 * found, or is not linked with any. */
bool tern_check_program(const char *program, const char *name);

/* Returns a message to be freed, or null if the mpirun on PATH fits or there is none. */
char *tern_conflict_on_path(void);

/* Has what this process starts find tern's MPI library where it finds no other, as mpirun does. */
void tern_offer_mpi_library(void);
