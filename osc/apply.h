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

/* Returns the bytes that go to the target with this header. */
size_t tern_osc_data_size(const tern_osc_header_t *header);

/* The caller keeps other accumulates out. */
void tern_osc_apply_piece(char *base, const tern_osc_header_t *header, const tern_blocks_t *blocks,
                          const char *source, char *result);
void tern_osc_apply(char *base, const tern_osc_access_t *access);
