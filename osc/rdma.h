/* Accesses by the window's transport, which need nothing of the target's process if the transport
 * does not. */
#pragma once

#include "osc/apply.h"
#include "osc/operation.h"

/* Starts a put or a get. The operation has no other. */
void tern_osc_rdma_start(tern_osc_operation_t *operation, const tern_osc_access_t *access);

/* Gets, computes and puts, and returns when that is done. The caller keeps other accumulates out.
 */
void tern_osc_rdma_accumulate(tern_osc_window_t *window, tern_osc_target_t *target,
                              const tern_osc_access_t *access);

/* Adds to the word at an offset in the target's state, or else sets it if it is zero. It returns
 * the word's old value. */
uint64_t tern_osc_rdma_update(tern_osc_window_t *window, tern_osc_target_t *target, size_t offset,
                              bool adds, uint64_t operand);
