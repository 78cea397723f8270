/* The monotonic clock. */
#pragma once

#include <stdint.h>
#include <time.h>

#define TERN_SECOND INT64_C(1000000000)

/* It is cheaper than tern_now, and up to a few milliseconds behind it. */
static inline int64_t tern_roughly_now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
    return time.tv_sec * TERN_SECOND + time.tv_nsec;
}

/* Returns the nanoseconds since some moment in the past. */
static inline int64_t tern_now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * TERN_SECOND + time.tv_nsec;
}
