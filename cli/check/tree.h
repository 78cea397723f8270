/* Brings the ranks' findings to rank 0, and its decisions back. A collective of MPI's could not
 * tell for whom it waits. Each call sets the watchdog, to `seconds` and a little more. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Exchanges a first message on each of this rank's links in the tree. */
void tern_tree_greet(double seconds);

/* Returns the records of all ranks on rank 0, to be freed, and null on the others. */
void *tern_tree_gather(const void *record, size_t size, double seconds);

/* Follows each gather, and returns rank 0's word. */
bool tern_tree_release(bool goes_on, double seconds);
