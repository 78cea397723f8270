/* Copies: with no call for the short lengths of small messages, and fit for other cores' lines. */
#pragma once

#include <string.h>
#ifdef __x86_64__
#include <emmintrin.h>
#endif

#include "util/base.h"

/* Two overlapping moves cover any length from `width` to twice that. */
TERN_INLINE void tern_copy_ends(char *to, const char *from, size_t size, size_t width)
{
    memcpy(to, from, width);
    memcpy(to + size - width, from + size - width, width);
}

/* In this range of bytes glibc uses `rep movsb`, which on AMD's processors is slower than vectors
 * for lines that another core holds, and at times takes twice as long. */
enum { TERN_VECTORS_ABOVE = 2048, TERN_VECTORS_UP_TO = 64 << 10 };

#ifdef __x86_64__
__attribute__((target("avx2"), noinline, unused)) static void
tern_copy_in_vectors(char *to, const char *from, size_t size)
{
    typedef char vector_t __attribute__((vector_size(32), aligned(1), may_alias));
    enum { STEP = 4 * sizeof(vector_t) };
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
#endif

__attribute__((noinline, unused)) static void tern_copy_long(void *to, const void *from,
                                                             size_t size)
{
#ifdef __x86_64__
    if (size <= TERN_VECTORS_UP_TO && __builtin_cpu_is("amd") && __builtin_cpu_supports("avx2")) {
        tern_copy_in_vectors(to, from, size);
        return;
    }
#endif
    memcpy(to, from, size);
}

/* With a size of zero the pointers may be null. */
TERN_INLINE void tern_copy(void *to, const void *from, size_t size)
{
    if (size <= 16) {
        if (size >= 8) {
            tern_copy_ends(to, from, size, 8);
        } else if (size >= 4) {
            tern_copy_ends(to, from, size, 4);
        } else if (size >= 2) {
            tern_copy_ends(to, from, size, 2);
        } else if (size) {
            memcpy(to, from, 1);
        }
    } else if (size <= 32) {
        tern_copy_ends(to, from, size, 16);
    } else if (size <= 64) {
        tern_copy_ends(to, from, size, 32);
    } else if (size <= TERN_VECTORS_ABOVE) {
        memcpy(to, from, size);
    } else {
        tern_copy_long(to, from, size);
    }
}

/* This is for a header that has just been written. A load wider than the store that it reads has to
 * wait until all earlier stores are in the cache, the last message's miss on its ring included. */
TERN_INLINE void tern_copy_header(void *to, const void *from, size_t size)
{
    if (size % 8) {
        tern_copy(to, from, size);
        return;
    }
    for (size_t at = 0; at < size; at += 8) {
        uint64_t word;
        memcpy(&word, (const char *)from + at, 8);
        __asm__("" : "+r"(word)); /* keeps the compiler from widening the moves */
        memcpy((char *)to + at, &word, 8);
    }
}

#ifdef __x86_64__
#define TERN_CAN_STREAM true
#else
#define TERN_CAN_STREAM false
#endif

/* Writes the whole lines of `to` straight to memory, without fetching them first. */
static inline void tern_copy_streaming(char *to, const char *from, size_t size)
{
#ifdef __x86_64__
    size_t at = tern_min(-(uintptr_t)to % TERN_CACHE_LINE, size);
    size_t end = at + (size - at) / TERN_CACHE_LINE * TERN_CACHE_LINE;
    tern_copy(to, from, at);
#pragma GCC unroll 4
    for (; at < end; at += sizeof(__m128i))
        _mm_stream_si128((__m128i *)(to + at), _mm_loadu_si128((const __m128i *)(from + at)));
    tern_copy(to + end, from + end, size - end);
    /* A release store does not order these. */
    _mm_sfence();
#else
    memcpy(to, from, size);
#endif
}
