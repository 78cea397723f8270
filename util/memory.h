/* Allocation for state without which the job cannot go on. */
#pragma once

#include <stdlib.h>
#include <string.h>

#include "util/base.h"

/* Ends the job with a message. The unit tests supply their own. */
_Noreturn TERN_COLD void tern_out_of_memory(size_t size);

/* Unless null, it adds to that message what has taken the memory. */
extern void (*tern_explain_memory)(void);

static inline void *tern_allocated(void *memory, size_t size)
{
    if (!memory)
        tern_out_of_memory(size);
    return memory;
}

static inline void *tern_malloc(size_t size)
{
    return tern_allocated(malloc(size), size);
}

static inline void *tern_calloc(size_t count, size_t size)
{
    return tern_allocated(calloc(count, size), count * size);
}

static inline void *tern_realloc(void *memory, size_t size)
{
    return tern_allocated(realloc(memory, size), size);
}

/* The memory is zeroed, and shares no cache line with anything else. */
static inline void *tern_calloc_lines(size_t size)
{
    size = tern_round_up(size, TERN_CACHE_LINE);
    return memset(tern_allocated(aligned_alloc(TERN_CACHE_LINE, size), size), 0, size);
}
