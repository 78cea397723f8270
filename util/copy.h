/* Copies: with no call for the short lengths of small messages. */
#pragma once

#include <string.h>

#include "util/base.h"

/* Two overlapping moves cover any length from `width` to twice that. */
TERN_INLINE void tern_copy_ends(char *to, const char *from, size_t size, size_t width)
{
    memcpy(to, from, width);
    memcpy(to + size - width, from + size - width, width);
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
    } else {
        memcpy(to, from, size);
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
