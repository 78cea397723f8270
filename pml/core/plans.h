/* The plans that hang on datatypes. Each is freed with its type, or with the last message that
 * uses it. */
#pragma once

#include "common/threads.h"
#include "pml/core/plan.h"

/* This says how a buffer that is not contiguous is packed: by a plan, or else by a cursor. One in
 * device memory has a cursor in any case, which also keeps every put and get away from it. */
typedef struct tern_layout {
    const tern_plan_t *plan;
    struct tern_device_buffer *device; /* null in host memory */
} tern_layout_t;

/* Returns the type's plan with a reference, or null if `count` elements are to do without. */
tern_layout_t *tern_plans_acquire(ompi_datatype_t *datatype, size_t count);
void tern_plans_release(tern_layout_t *layout);

/* Takes the plans off all types, which may outlive the PML. */
void tern_plans_destruct(void);

extern tern_count_t tern_plans_bytes, tern_plans_compiled;
