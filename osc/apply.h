/* Carries out an access on memory that this process can address, piece by piece. */
#pragma once

#include "osc/reduce.h"
#include "osc/wire.h"

/* This is a put, get or accumulate, with the origin's side of it packed. */
typedef struct tern_osc_access {
    tern_osc_kind_t kind;
    tern_osc_reduction_t reduction;
    size_t size;
    const char *source; /* null if nothing goes to the target */
    char *result;       /* null if nothing comes back */
    /* These describe the target's side. */
    ptrdiff_t offset;
    size_t count;
    ompi_datatype_t *datatype;
} tern_osc_access_t;

/* A piece is the part of an access that fits one command. */
typedef struct tern_osc_piece {
    tern_osc_header_t header;
    tern_blocks_t blocks[TERN_OSC_MOST_BLOCKS];
} tern_osc_piece_t;

/* Takes the next piece from the target's cursor, which has passed `done` bytes. It splits no
 * element of an accumulate. */
void tern_osc_take_piece(const tern_osc_access_t *access, tern_cursor_t *cursor, size_t done,
                         tern_osc_piece_t *piece);

static inline tern_osc_header_t tern_osc_header_of(const tern_osc_access_t *access, size_t size)
{
    return (tern_osc_header_t){.kind = access->kind,
                               .operation = access->reduction.operation,
                               .primitive = access->reduction.primitive,
                               .size = size};
}

static inline tern_osc_reduction_t tern_osc_reduction_in(const tern_osc_header_t *header)
{
    return (tern_osc_reduction_t){header->operation, header->primitive};
}

/* Returns the bytes that go to the target with this header. */
static inline size_t tern_osc_data_size(const tern_osc_header_t *header)
{
    if (header->kind == TERN_OSC_ACCUMULATE)
        return tern_osc_operand_size(tern_osc_reduction_in(header), header->size);
    return header->kind == TERN_OSC_PUT ? header->size : 0;
}

static inline bool tern_osc_has_offset(const tern_osc_header_t *header)
{
    return header->kind <= TERN_OSC_LONG_ACCUMULATE && !header->block_count;
}

static inline size_t tern_osc_command_size(const tern_osc_header_t *header)
{
    size_t places =
        tern_osc_has_offset(header) ? sizeof(int64_t) : header->block_count * sizeof(tern_blocks_t);
    return tern_round_up(sizeof *header + places + tern_osc_data_size(header), TERN_OSC_ALIGNMENT);
}

/* The caller keeps other accumulates out, and makes one block of an offset. */
void tern_osc_apply_piece(char *base, const tern_osc_header_t *header, const tern_blocks_t *blocks,
                          const char *source, char *result);
void tern_osc_apply(char *base, const tern_osc_access_t *access);
