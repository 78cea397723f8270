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

/* These work on the word at an offset in the target's state, and return its old value. */
uint64_t tern_osc_rdma_add(tern_osc_window_t *window, tern_osc_target_t *target, size_t offset,
                           uint64_t addend);
uint64_t tern_osc_rdma_set_if_zero(tern_osc_window_t *window, tern_osc_target_t *target,
                                   size_t offset, uint64_t value);
