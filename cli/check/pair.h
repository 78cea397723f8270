/* Two ranks that check the way between them, and the bytes with which they do it. Both run the same
 * steps, and so make the same bytes without telling each other. */
#pragma once

#include <mpi.h>

#include "cli/check/findings.h"

/* So many bytes on each side of the data must stay as they are. */
enum { TERN_GUARD = 64 };

/* The data of one step, with its guards, may take this much of each buffer. */
enum { TERN_MOST_DATA = 8 << 20, TERN_BUFFER_SIZE = TERN_MOST_DATA + (64 << 10) };

typedef struct tern_pair {
    MPI_Comm comm;
    int side, other; /* its ranks in `comm` */
    int rank, partner;
    tern_route_t routes[2]; /* by sender */
    tern_check_t check;
    uint64_t seed;
    /* Data goes from `source` to the other rank's `landing`, which must then equal `expected`. */
    uint8_t *source, *landing, *expected;
    tern_findings_t findings;
    bool has_fault;
} tern_pair_t;

/* A place in the buffers. */
typedef struct tern_span {
    int offset, size;
} tern_span_t;

void tern_pair_open(tern_pair_t *pair, int rank, int partner);
void tern_pair_close(tern_pair_t *pair);

/* What goes wrong from now on is put down to this check. */
void tern_pair_begin(tern_pair_t *pair, tern_check_t check);

/* Returns once the other rank has called it too. */
void tern_pair_meet(const tern_pair_t *pair);

/* Makes new bytes for the span and its guards. None of them is in `landing` yet. */
void tern_pair_prepare(tern_pair_t *pair, tern_span_t span);

void tern_pair_verify(tern_pair_t *pair, tern_span_t span);

/* The first span is aligned for any type. */
static inline tern_span_t tern_span_first(int size)
{
    return (tern_span_t){TERN_GUARD, size};
}

/* The gap is odd, so that a row of spans has all kinds of alignment. */
static inline tern_span_t tern_span_after(tern_span_t before, int size)
{
    return (tern_span_t){before.offset + before.size + 2 * TERN_GUARD + 9, size};
}
