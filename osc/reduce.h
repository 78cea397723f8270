/* The arithmetic of the accumulating calls, on packed elements. */
#pragma once

#include "host/host.h"

/* These stand beside the values of the host's enum ompi_op_type. */
enum { TERN_OSC_NO_OP = 0x80, TERN_OSC_COMPARE_AND_SWAP };

typedef struct tern_osc_reduction {
    uint8_t operation;
    uint8_t primitive; /* the host's id of a predefined type */
} tern_osc_reduction_t;

tern_osc_reduction_t tern_osc_reduction_of(const ompi_op_t *op, ompi_datatype_t *datatype);

/* Returns the bytes that must be updated together, or zero if there is no such reduction. */
size_t tern_osc_element_size(tern_osc_reduction_t reduction);

/* The operands of compare-and-swap are the new value and then the one to compare with. */
static inline size_t tern_osc_operand_size(tern_osc_reduction_t reduction, size_t size)
{
    return reduction.operation == TERN_OSC_NO_OP              ? 0
           : reduction.operation == TERN_OSC_COMPARE_AND_SWAP ? 2 * size
                                                              : size;
}

void tern_osc_reduce(tern_osc_reduction_t reduction, const char *operands, char *values,
                     size_t size);
