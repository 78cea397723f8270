/* tern-info --pid: asks a running job what its ranks wait for. */
#pragma once

#include <stdbool.h>

/* The process is a rank or a launcher. Prints the answer, and returns the exit status. */
int tern_query_rank(const char *process, bool as_json);
