/* The variants of a long copy. */
#include "test/support/unit.h"
#include "util/long_copy.h"

TEST(each_variant_is_exact_at_any_size_and_place)
{
    enum { MOST = 4200, SHIFTS = TERN_CACHE_LINE };
    static char to[MOST + SHIFTS + 1], from[MOST + SHIFTS];
    for (size_t i = 0; i < sizeof from; i++)
        from[i] = (char)(random_word() | 1);
    for (unsigned variant = 0; tern_copy_variants() >> variant; variant++) {
        for (size_t size = 0; size < MOST && tern_copy_variants() >> variant & 1; size++) {
            for (size_t round = 0; round < (size < 320 ? SHIFTS : 1); round++) {
                const char *source = from + random_below(SHIFTS);
                char *target = to + 1 + (size + round) % SHIFTS;
                memset(target - 1, 0, size + 2);
                tern_copy_by(variant, target, source, size);
                assert_memory_equal(target, source, size);
                assert_int_equal(target[-1] | target[size], 0);
            }
        }
    }
}

RUN_CASES(CASE(each_variant_is_exact_at_any_size_and_place))
