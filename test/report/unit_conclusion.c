/* Conclusions from the part of a job that a query reaches, in jobs too large to run here. */
#include "pml/report/hang.h"
#include "test/support/unit.h"

enum { ASKED = 1000 };

static tern_rank_state_t states[ASKED];

/* Each rank waits for the next, and the last for one that has not been asked. */
static void make_chain(void)
{
    for (int32_t rank = 0; rank < ASKED; rank++)
        states[rank] = (tern_rank_state_t){rank, rank + 1, TERN_STALLED, .stack.call = "MPI_Send"};
}

static void expect_finding(const char *kind, bool is_certain, const char *words)
{
    const tern_rank_state_t *all[ASKED];
    for (size_t rank = 0; rank < ASKED; rank++)
        all[rank] = &states[rank];
    tern_hang_t hang;
    tern_hang_construct(&hang, all, ASKED);
    assert_int_equal(hang.finding_count, 1);
    assert_string_equal(hang.findings[0].kind, kind);
    assert_int_equal(hang.is_certain, is_certain);
    if (!strstr(hang.findings[0].text, words))
        fail_msg("%s", hang.findings[0].text);
    tern_hang_destruct(&hang);
}

TEST(a_ring_too_long_to_follow_is_a_hang)
{
    make_chain();
    expect_finding("unexplained", true, "at least 1000 ranks each wait for the next");
}

TEST(a_long_cycle_is_cut_short)
{
    make_chain();
    states[ASKED - 1].awaited = 0;
    expect_finding("cycle", true, "5 -> 6 -> ... -> 999 -> 0 (1000 ranks)");
}

TEST(a_chain_whose_head_gets_on_is_none)
{
    make_chain();
    states[ASKED - 1].status = TERN_MOVING;
    expect_finding("getting_on", false, "rank 999 is getting on, while ranks 0-998 wait for it");
}

TEST(the_target_of_a_lock_is_not_its_holder)
{
    for (int32_t rank = 0; rank < ASKED; rank++)
        states[rank] = (tern_rank_state_t){rank, 0, TERN_STALLED, .wanted_lock = {.window = 1}};
    expect_finding("unexplained", true, "None of them holds the lock");
}

RUN_CASES(CASE(a_ring_too_long_to_follow_is_a_hang), CASE(a_long_cycle_is_cut_short),
          CASE(a_chain_whose_head_gets_on_is_none), CASE(the_target_of_a_lock_is_not_its_holder))
