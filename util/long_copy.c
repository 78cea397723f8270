/* Copies with vector and streaming stores, on x86-64. */
#include "util/long_copy.h"

#ifdef __x86_64__
#include <emmintrin.h>

unsigned tern_copy_variants(void)
{
    return 1 << TERN_COPY_BY_LIBRARY | 1 << TERN_COPY_STREAMING |
           (__builtin_cpu_supports("avx2") ? 1 << TERN_COPY_IN_VECTORS : 0);
}

__attribute__((target("avx2"))) void tern_copy_in_vectors(char *to, const char *from, size_t size)
{
    typedef char vector_t __attribute__((vector_size(32), aligned(1), may_alias));
    enum { STEP = 4 * sizeof(vector_t) };
    if (size < 2 * (size_t)STEP) {
        tern_copy(to, from, size);
        return;
    }
    *(vector_t *)to = *(const vector_t *)from;
    size_t at = -(uintptr_t)to % sizeof(vector_t);
    for (size_t last = size - STEP;; at = tern_min(at + STEP, last)) {
        const vector_t *in = (const vector_t *)(from + at);
        vector_t *out = (vector_t *)(to + at), a = in[0], b = in[1], c = in[2], d = in[3];
        out[0] = a;
        out[1] = b;
        out[2] = c;
        out[3] = d;
        if (at == last)
            return;
    }
}

void tern_copy_streaming(char *to, const char *from, size_t size)
{
    size_t at = tern_min(-(uintptr_t)to % TERN_CACHE_LINE, size);
    size_t end = at + (size - at) / TERN_CACHE_LINE * TERN_CACHE_LINE;
    tern_copy(to, from, at);
#pragma GCC unroll 4
    for (; at < end; at += sizeof(__m128i))
        _mm_stream_si128((__m128i *)(to + at), _mm_loadu_si128((const __m128i *)(from + at)));
    tern_copy(to + end, from + end, size - end);
    /* A release store does not order these. */
    _mm_sfence();
}
#else
unsigned tern_copy_variants(void)
{
    return 1 << TERN_COPY_BY_LIBRARY;
}

void tern_copy_in_vectors(char *to, const char *from, size_t size)
{
    tern_copy(to, from, size);
}

void tern_copy_streaming(char *to, const char *from, size_t size)
{
    tern_copy(to, from, size);
}
#endif
