/* Attributes and arithmetic that every part uses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TERN_INLINE static inline __attribute__((always_inline))
#define TERN_COLD __attribute__((cold, noinline))
#define TERN_EXPORT __attribute__((visibility("default")))

#define TERN_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define TERN_UNLIKELY(condition) __builtin_expect(!!(condition), 0)

#define TERN_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define TERN_CONTAINER_OF(pointer, type, member)                                                   \
    ((type *)((char *)(pointer)-offsetof(type, member)))

#define TERN_KIB ((size_t)1 << 10)
#define TERN_MIB ((size_t)1 << 20)
#define TERN_GIB ((size_t)1 << 30)

/* This is the unit of tern's layouts. Where a processor's lines differ, only the speed does. */
enum { TERN_CACHE_LINE = 64 };

/* This goes into a loop that spins. It leaves the core to its other hardware thread, and a line to
 * the core that is writing it. */
TERN_INLINE void tern_pause(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb"); /* `yield` takes no time on a core with one hardware thread */
#endif
}

static inline size_t tern_min(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t tern_max(size_t a, size_t b)
{
    return a > b ? a : b;
}

static inline size_t tern_round_up(size_t value, size_t unit)
{
    return (value + unit - 1) / unit * unit;
}

/* Rounds down. The value is above zero. */
static inline unsigned tern_log2(uint64_t value)
{
    return 63 - (unsigned)__builtin_clzll(value);
}
