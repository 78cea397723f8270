/* What becomes of the replies to a query that is over. */
#pragma once

#include "pml/report/query.h"
#include "pml/report/words.h"

/* mpirun passes this status on. No signal, shell or part of Open MPI uses it. */
enum { TERN_HANG_STATUS = 117 };

/* Sends tern-info the report as text, then a null byte, and then the report as JSON. */
void tern_hang_tell_client(int client);

/* Prints the report, and ends the job if pml_tern_stall_abort asks for that and the hang is
 * certain. A report that repeats another is printed only then. `end` is that of the question. */
void tern_hang_tell_user(bool is_repeating, int64_t end);

/* This is for a rank that has been told that the job is about to be ended. */
void tern_hang_await_end(void);
