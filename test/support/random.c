/* Seeded numbers for the unit tests. */
#include "test/support/unit.h"

static _Thread_local uint64_t generator;

int reseed(void **state)
{
    (void)state;
    const char *seed = getenv("TERN_TEST_SEED");
    generator = seed ? strtoull(seed, NULL, 0) : 1;
    return 0;
}

/* A linear congruence, with its good high bits folded into the poor low ones. */
uint64_t random_word(void)
{
    generator = generator * 6364136223846793005U + 1442695040888963407U;
    return generator ^ generator >> 32;
}

uint32_t *shuffled(size_t count)
{
    uint32_t *order = tern_calloc(count, sizeof *order);
    for (size_t i = 0; i < count; i++) {
        size_t other = random_below(i + 1);
        order[i] = order[other];
        order[other] = i;
    }
    return order;
}
