/* tern-info --pid: asks a running rank what it waits for. */
#pragma once

/* Prints the answer, and returns the exit status. */
int tern_query_rank(const char *process);
