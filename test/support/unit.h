/* What the unit tests share: cmocka, seeded numbers, and a main. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

/* cmocka 2 deprecates assert_in_range for macros that cmocka 1 lacks. */
#define CMOCKA_DISABLE_DEPRECATION_WARNINGS
#include <cmocka.h>

#include "util/memory.h"

/* Each test starts from the seed in TERN_TEST_SEED, or else from 1. */
uint64_t random_word(void);

static inline size_t random_below(size_t bound)
{
    return random_word() % bound;
}

/* The numbers below `count` in random order, for the caller to free. */
uint32_t *shuffled(size_t count);

int reseed(void **state);

#define TEST(name) static void name(void **state __attribute__((unused)))
#define CASE(name) cmocka_unit_test_setup(name, reseed)
#define RUN_CASES(...)                                                                             \
    int main(void)                                                                                 \
    {                                                                                              \
        const struct CMUnitTest cases[] = {__VA_ARGS__};                                           \
        return cmocka_run_group_tests(cases, NULL, NULL) != 0;                                     \
    }
