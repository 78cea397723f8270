#pragma once

#include <stdint.h>
#include <time.h>

#define TERN_SECOND INT64_C(1000000000)

/* Nanoseconds since some moment in the past. */
static inline int64_t tern_now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * TERN_SECOND + time.tv_nsec;
}
