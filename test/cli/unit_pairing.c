/* The rounds in which tern-check's ranks meet. */
#include "cli/check/pairing.h"
#include "test/support/unit.h"

/* Returns how many partners the rank has. Each names it in turn, and is new to it. */
static int count_partners(const tern_pairing_t *pairing, int rank)
{
    int *partners = tern_calloc(pairing->rounds, sizeof *partners), count = 0;
    for (int round = 0; round < pairing->rounds; round++) {
        int partner = tern_pairing_partner(pairing, round, rank);
        if (partner == TERN_NO_PARTNER)
            continue;
        assert_in_range(partner, 0, pairing->ranks - 1);
        assert_int_not_equal(partner, rank);
        assert_int_equal(tern_pairing_partner(pairing, round, partner), rank);
        for (int i = 0; i < count; i++)
            assert_int_not_equal(partners[i], partner);
        partners[count++] = partner;
    }
    free(partners);
    return count;
}

TEST(all_pairs_meet_once_in_the_fewest_rounds)
{
    for (int ranks = 2; ranks <= 65; ranks++) {
        tern_pairing_t pairing = tern_pairing_plan(ranks, 64);
        assert_true(pairing.has_all_pairs);
        assert_int_equal(pairing.rounds, ranks - 1 + ranks % 2);
        for (int rank = 0; rank < ranks; rank++)
            assert_int_equal(count_partners(&pairing, rank), ranks - 1);
    }
}

TEST(larger_jobs_take_no_more_rounds)
{
    const int sizes[] = {66, 67, 106, 1000, 1001, 100000, 100001, INT32_MAX};
    for (size_t i = 0; i < TERN_COUNT_OF(sizes); i++) {
        int ranks = sizes[i];
        tern_pairing_t pairing = tern_pairing_plan(ranks, 64);
        assert_false(pairing.has_all_pairs);
        assert_int_equal(pairing.rounds, 64);
        for (int rank = ranks - 1; rank >= 0; rank -= 1 + ranks / 2000)
            assert_in_range(count_partners(&pairing, rank), 64 - ranks % 2, 64);
    }
}

/* The time may be up after few rounds, and neighbours in the hostfile share a switch. */
TEST(first_partners_lie_in_every_quarter_of_the_job)
{
    for (int ranks = 500; ranks < 520; ranks++) {
        tern_pairing_t pairing = tern_pairing_plan(ranks, 64);
        for (int rank = 0; rank < ranks; rank++) {
            unsigned quarters = 0;
            for (int round = 0; round < 13; round++) {
                int partner = tern_pairing_partner(&pairing, round, rank);
                quarters |= partner == TERN_NO_PARTNER ? 0 : 1U << 4 * partner / ranks;
            }
            assert_int_equal(quarters, 0xf);
        }
    }
}

RUN_CASES(CASE(all_pairs_meet_once_in_the_fewest_rounds), CASE(larger_jobs_take_no_more_rounds),
          CASE(first_partners_lie_in_every_quarter_of_the_job))
