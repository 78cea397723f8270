/* What an origin has under way to one target. It ends with its last reference. */
#pragma once

#include "osc/window.h"

typedef struct tern_osc_operation {
    tern_count_t references;
    tern_osc_window_t *window;
    tern_osc_target_t *target;

    struct tern_osc_fetches *fetches; /* if it is the receive of a shared reply */

    /* Each of these is dealt with at the end, unless it is null. */
    char *source_copy;
    char *result_copy; /* goes into `result` */
    size_t result_size;
    tern_buffer_t result;
    mca_btl_base_registration_handle_t *registration;
    struct tern_osc_request *request;
    tern_count_t *awaited; /* is counted down */
} tern_osc_operation_t;

tern_osc_target_t *tern_osc_target_create(tern_osc_window_t *window, int rank);

static inline tern_osc_target_t *tern_osc_target_of(tern_osc_window_t *window, int rank)
{
    tern_osc_target_t *target = atomic_load_explicit(&window->targets[rank], memory_order_acquire);
    return TERN_LIKELY(target) ? target : tern_osc_target_create(window, rank);
}

/* The caller has a reference. */
tern_osc_operation_t *tern_osc_operation_new(tern_osc_window_t *window, tern_osc_target_t *target);

static inline void tern_osc_operation_retain(tern_osc_operation_t *operation)
{
    tern_count_add(&operation->references, 1);
}

void tern_osc_operation_release(tern_osc_operation_t *operation);

/* Releases the caller's reference, and returns when the operation has ended. */
void tern_osc_operation_await(tern_osc_operation_t *operation);

/* Returns an MPI request that completes with the operation. */
ompi_request_t *tern_osc_operation_request(tern_osc_operation_t *operation, ompi_win_t *win);
