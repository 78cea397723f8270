/* A datatype, compiled into a flat plan. Any byte of its packed stream is found with no walk, so
 * one plan serves all messages and threads, in pieces of any order. Plain C. */
#pragma once

#include "util/base.h"

typedef struct tern_plan_block {
    int32_t offset; /* from the start of its turn */
    uint32_t end;   /* packed bytes of its turn, up to and with this block */
} tern_plan_block_t;

/* A run is `count` turns, `stride` apart. Each turn is one block, or a list of them. */
typedef struct tern_plan_run {
    size_t start; /* packed bytes of the element before it */
    ptrdiff_t offset, stride;
    size_t count, turn_size;
    size_t block_size; /* zero if the blocks differ */
    uint32_t first_block, block_count;
} tern_plan_run_t;

typedef struct tern_plan {
    size_t size; /* packed bytes of an element */
    ptrdiff_t extent;
    size_t run_count, block_count;
    tern_plan_run_t *runs;
    tern_plan_block_t *blocks;
} tern_plan_t;

/* It computes in integers, since MPI_BOTTOM is null. */
TERN_INLINE char *tern_displace(const void *address, ptrdiff_t offset)
{
    return (char *)((uintptr_t)address + (uintptr_t)offset); // NOLINT(performance-no-int-to-ptr)
}

/* These move `size` bytes of the stream, from `offset` on, of the elements at `address`. */
void tern_plan_pack(const tern_plan_t *plan, const void *address, size_t offset, void *to,
                    size_t size);
void tern_plan_unpack(const tern_plan_t *plan, void *address, size_t offset, const void *from,
                      size_t size);

/* These move `count` blocks of `size` bytes, which lie `stride` apart. */
void tern_strided_pack(const void *first, ptrdiff_t stride, size_t size, size_t count, void *to);
void tern_strided_unpack(void *first, ptrdiff_t stride, size_t size, size_t count,
                         const void *from);
