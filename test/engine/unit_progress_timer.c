/* When the progress thread looks, and what that may cost. */
#include "pml/engine/progress_timer.h"
#include "test/support/unit.h"

TEST(early_looks_come_ever_later_until_credit_ends)
{
    tern_progress_timer_t timer = {.tick = TERN_TICK, .credit = 3 * (int64_t)TERN_LOOK_PRICE};
    for (int look = 0; look < 3; look++)
        assert_int_equal(tern_progress_timer_next(&timer, true), TERN_FIRST_LOOK << look);
    assert_int_equal(tern_progress_timer_next(&timer, true), TERN_TICK);
    assert_int_equal(timer.delay, 0);
}

TEST(a_tick_allows_one_early_look)
{
    tern_progress_timer_t timer = {.tick = TERN_TICK};
    for (int tick = 0; tick < 100; tick++)
        tern_progress_timer_tick(&timer);
    assert_int_equal(tern_progress_timer_next(&timer, false), TERN_TICK);
    assert_int_equal(tern_progress_timer_next(&timer, true), TERN_FIRST_LOOK);
    assert_int_equal(tern_progress_timer_next(&timer, true), TERN_TICK);
}

TEST(a_long_absence_buys_few_looks)
{
    tern_progress_timer_t timer = {.tick = TERN_TICK};
    tern_progress_timer_earn(&timer, INT64_C(1) << 50);
    int looks = 0;
    for (; tern_progress_timer_next(&timer, true) < TERN_TICK; timer.delay = 0)
        looks++;
    assert_int_equal(looks, TERN_MOST_CREDIT / TERN_LOOK_PRICE);
}

static int wakeups_in_ten_seconds(bool must_poll)
{
    tern_progress_timer_t timer = {.tick = TERN_TICK};
    int wakeups = 0;
    for (int64_t idle_time = 0; idle_time < INT64_C(10000000000); wakeups++)
        idle_time += tern_progress_timer_sleep(&timer, idle_time, must_poll);
    return wakeups;
}

TEST(an_idle_thread_backs_off)
{
    assert_in_range(wakeups_in_ten_seconds(false), 100, 110);
    assert_in_range(wakeups_in_ten_seconds(true), 1000, 1020);
}

RUN_CASES(CASE(early_looks_come_ever_later_until_credit_ends), CASE(a_tick_allows_one_early_look),
          CASE(a_long_absence_buys_few_looks), CASE(an_idle_thread_backs_off))
