/* Notices that this rank does not get on, and says why: after pml_tern_stall seconds, when another
 * rank asks, and when tern-info does.
 *
 * It works within the rank's own calls to MPI. While the application is outside MPI, the progress
 * thread answers for it. */
#pragma once

#include "pml/engine/wait.h"

void tern_stall_open(void);
void tern_stall_close(void);

void tern_on_stall_query(const tern_receive_descriptor_t *arrival);

/* This is for each turn of the host's progress. The waiter is null in a call that tern does not
 * see. */
void tern_stall_look(const tern_waiter_t *waiter, unsigned *ticks);
