/* Computes reductions, through the host wherever that gets them right. */
#include "osc/reduce.h"

#include "ompi/datatype/ompi_datatype_internal.h"
#include "pml/core/buffer.h"
#include "util/memory.h"

static ompi_datatype_t *primitive_of(tern_osc_reduction_t reduction)
{
    return reduction.primitive < OMPI_DATATYPE_MPI_MAX_PREDEFINED
               ? (ompi_datatype_t *)ompi_datatype_basicDatatypes[reduction.primitive]
               : NULL;
}

static ompi_op_t *op_of(tern_osc_reduction_t reduction)
{
    ompi_op_t *const ops[] = {
        [OMPI_OP_MAX] = MPI_MAX,   [OMPI_OP_MIN] = MPI_MIN,       [OMPI_OP_SUM] = MPI_SUM,
        [OMPI_OP_PROD] = MPI_PROD, [OMPI_OP_LAND] = MPI_LAND,     [OMPI_OP_BAND] = MPI_BAND,
        [OMPI_OP_LOR] = MPI_LOR,   [OMPI_OP_BOR] = MPI_BOR,       [OMPI_OP_LXOR] = MPI_LXOR,
        [OMPI_OP_BXOR] = MPI_BXOR, [OMPI_OP_MAXLOC] = MPI_MAXLOC, [OMPI_OP_MINLOC] = MPI_MINLOC};
    return reduction.operation < TERN_COUNT_OF(ops) ? ops[reduction.operation] : NULL;
}

tern_osc_reduction_t tern_osc_reduction_of(const ompi_op_t *op, ompi_datatype_t *datatype)
{
    /* The host lets MPI_REPLACE and MPI_NO_OP have a mixture of types. */
    const ompi_datatype_t *primitive =
        ompi_datatype_is_predefined(datatype)
            ? datatype
            : ompi_datatype_get_single_predefined_type_from_args(datatype);
    return (tern_osc_reduction_t){.operation = op == MPI_NO_OP     ? TERN_OSC_NO_OP
                                               : op == MPI_REPLACE ? OMPI_OP_REPLACE
                                                                   : op->op_type,
                                  .primitive = primitive ? primitive->id : OMPI_DATATYPE_MPI_BYTE};
}

size_t tern_osc_element_size(tern_osc_reduction_t reduction)
{
    const ompi_datatype_t *primitive = primitive_of(reduction);
    const ompi_op_t *op = op_of(reduction);
    if (!primitive)
        return 0;
    if (reduction.operation == OMPI_OP_REPLACE || reduction.operation == TERN_OSC_NO_OP ||
        reduction.operation == TERN_OSC_COMPARE_AND_SWAP)
        return tern_max(primitive->super.size, 1);
    int type = ompi_op_ddt_map[primitive->id];
    return op && type >= 0 && op->o_func.intrinsic.fns[type] ? primitive->super.size : 0;
}

typedef enum { NO_INTEGER, SIGNED, UNSIGNED } signedness_t;

static signedness_t signedness_of(uint8_t primitive)
{
    switch (primitive) {
    case OMPI_DATATYPE_MPI_INT8_T:
    case OMPI_DATATYPE_MPI_INT16_T:
    case OMPI_DATATYPE_MPI_INT32_T:
    case OMPI_DATATYPE_MPI_INT64_T:
    case OMPI_DATATYPE_MPI_OFFSET:
        return SIGNED;
    case OMPI_DATATYPE_MPI_UINT8_T:
    case OMPI_DATATYPE_MPI_UINT16_T:
    case OMPI_DATATYPE_MPI_UINT32_T:
    case OMPI_DATATYPE_MPI_UINT64_T:
        return UNSIGNED;
    default:
        /* It is no case, because before 4.1.2 it has the number of one of those above. */
        return primitive == OMPI_DATATYPE_MPI_UNSIGNED_LONG ? UNSIGNED : NO_INTEGER;
    }
}

/* With its sign bit flipped, a signed number compares rightly as an unsigned one. */
TERN_INLINE void reduce_integers(uint8_t operation, bool is_signed, const char *operands,
                                 char *values, size_t size, size_t width)
{
    uint64_t sign = (uint64_t)is_signed << (8 * width - 1);
    for (size_t at = 0; at < size; at += width) {
        uint64_t operand = 0, value = 0;
        memcpy(&operand, operands + at, width);
        memcpy(&value, values + at, width);
        if (operation == OMPI_OP_SUM)
            value += operand;
        else if (((operand ^ sign) > (value ^ sign)) == (operation == OMPI_OP_MAX))
            value = operand;
        memcpy(values + at, &value, width);
    }
}

/* The host compares MPI_UNSIGNED_LONG as signed and MPI_OFFSET as unsigned, and its vector code
 * saturates sums of 8 and 16 bits. This returns false for what the host gets right. */
static bool reduce_in_place_of_host(tern_osc_reduction_t reduction, size_t width,
                                    const char *operands, char *values, size_t size)
{
    signedness_t signedness = signedness_of(reduction.primitive);
    uint8_t operation = reduction.operation;
    if (signedness == NO_INTEGER)
        return false;
    bool compares = operation == OMPI_OP_MAX || operation == OMPI_OP_MIN;
    if (width == 1 && operation == OMPI_OP_SUM)
        reduce_integers(OMPI_OP_SUM, false, operands, values, size, 1);
    else if (width == 2 && operation == OMPI_OP_SUM)
        reduce_integers(OMPI_OP_SUM, false, operands, values, size, 2);
    else if (width == 8 && compares)
        reduce_integers(operation, signedness == SIGNED, operands, values, size, 8);
    else
        return false;
    return true;
}

/* It does without a plan, which the progress thread could not hang on the host's type. */
static void copy_pairs(const ompi_datatype_t *pair, char *memory, char *packed, size_t size,
                       bool packs)
{
    tern_cursor_t cursor;
    tern_cursor_construct(&cursor, pair, size / pair->super.size);
    tern_cursor_copy(&cursor, memory, packed, size, packs);
    tern_cursor_destruct(&cursor);
}

/* The pairs of MPI_MINLOC and MPI_MAXLOC have gaps in memory, where the host expects them. */
static void reduce_pairs(ompi_op_t *op, ompi_datatype_t *pair, const char *operands, char *values,
                         size_t size)
{
    size_t count = size / pair->super.size, span = count * (size_t)pair->super.ub;
    char *in = tern_calloc(2, span), *out = in + span;
    copy_pairs(pair, in, (char *)operands, size, false);
    copy_pairs(pair, out, values, size, false);
    ompi_op_reduce(op, in, out, count, pair);
    copy_pairs(pair, out, values, size, true);
    free(in);
}

void tern_osc_reduce(tern_osc_reduction_t reduction, const char *operands, char *values,
                     size_t size)
{
    ompi_datatype_t *primitive = primitive_of(reduction);
    size_t width = primitive->super.size;
    if (reduction.operation == TERN_OSC_NO_OP)
        return;
    if (reduction.operation == TERN_OSC_COMPARE_AND_SWAP) {
        if (memcmp(values, operands + size, size) == 0)
            memcpy(values, operands, size);
    } else if (reduction.operation == OMPI_OP_REPLACE) {
        memmove(values, operands, size);
    } else if (!(primitive->super.flags & OPAL_DATATYPE_FLAG_NO_GAPS)) {
        reduce_pairs(op_of(reduction), primitive, operands, values, size);
    } else if (!reduce_in_place_of_host(reduction, width, operands, values, size)) {
        ompi_op_reduce(op_of(reduction), (void *)operands, values, size / width, primitive);
    }
}
