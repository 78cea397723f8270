/* Makes the plan of a datatype. */
#pragma once

#include "host/cursor.h"
#include "pml/core/plan.h"

/* Returns false if the plan would take more than `most` bytes. The datatype has a size. */
bool tern_plan_compile(tern_plan_t *plan, const ompi_datatype_t *datatype, size_t most);
void tern_plan_destruct(tern_plan_t *plan);

static inline size_t tern_plan_bytes(const tern_plan_t *plan)
{
    return plan->run_count * sizeof *plan->runs + plan->block_count * sizeof *plan->blocks;
}
