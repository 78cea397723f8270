/* The variants of a copy to or from lines that another core holds. Which is fastest depends on the
 * processor, on the distance between the cores and on the program, so a tuner chooses. */
#pragma once

#include "util/copy.h"

typedef enum {
    TERN_COPY_BY_LIBRARY, /* glibc uses `rep movsb` from about 2 KiB on */
    TERN_COPY_IN_VECTORS,
    TERN_COPY_STREAMING, /* whole lines go straight to memory, without being fetched first */
} tern_copy_variant_t;

/* Shorter copies have no variants. Longer ones are tuned apart for each class of sizes. */
enum { TERN_LONG_COPY_FROM = 1024, TERN_COPY_CLASSES = 3 };

static inline size_t tern_copy_class(size_t size)
{
    return tern_min(tern_log2(size / TERN_LONG_COPY_FROM) / 2, TERN_COPY_CLASSES - 1);
}

/* Returns a bit for each variant that this processor has. */
unsigned tern_copy_variants(void);

void tern_copy_in_vectors(char *to, const char *from, size_t size);
void tern_copy_streaming(char *to, const char *from, size_t size);

TERN_INLINE void tern_copy_by(tern_copy_variant_t variant, void *to, const void *from, size_t size)
{
    if (variant == TERN_COPY_IN_VECTORS)
        tern_copy_in_vectors(to, from, size);
    else if (variant == TERN_COPY_STREAMING)
        tern_copy_streaming(to, from, size);
    else
        tern_copy(to, from, size);
}
