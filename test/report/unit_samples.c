/* The instants are the same on all ranks, and no rhythm hides from them. */
#include "pml/report/fast_clock.h"
#include "pml/report/samples.h"
#include "test/support/unit.h"

static tern_samples_t first, second;
static tern_activity_t of_first[TERN_MOST_SAMPLES], of_second[TERN_MOST_SAMPLES];

/* The activity is the number of a stretch of time. A rank gets to its end in calls of its own. */
static void run(tern_samples_t *samples, int64_t end, int64_t stretch)
{
    tern_samples_construct(samples);
    for (int64_t time = 0; time < end; time += stretch) {
        tern_samples_fill(samples, time + (int64_t)random_below(stretch), time / stretch + 1);
        tern_samples_fill(samples, time + stretch, time / stretch + 1);
    }
}

TEST(ranks_agree_on_the_instants_though_one_runs_on)
{
    for (int round = 0; round < 20; round++) {
        int64_t end = (int64_t)(1000000 + random_below(1000000)) << random_below(26);
        size_t most = round % 2 ? TERN_SAMPLES_IN_A_HANG : 100 + random_below(1000);
        run(&first, end, end / 50000);
        run(&second, 3 * end, end / 50000);
        tern_samples_export(&first, end, most, of_first);
        tern_samples_export(&second, end, most, of_second);
        size_t count = tern_samples_count(end, most);
        assert_in_range(count, tern_min(most, 60), most);
        assert_memory_equal(of_first, of_second, count * sizeof *of_first);
        for (size_t i = 0; i < count; i++)
            assert_in_range(of_first[i], (i - !!i) * 50000 / count * 9 / 10,
                            (i + 2) * 50000 / count * 11 / 10);
    }
}

TEST(a_rhythm_that_is_the_period_gets_its_share)
{
    for (unsigned bits = 14; bits < 30; bits += 3) {
        int64_t period = INT64_C(1) << bits, end = 15000 * period;
        tern_samples_construct(&first);
        for (int64_t time = 0; time < end; time += period) {
            tern_samples_fill(&first, time + period / 4, 1);
            tern_samples_fill(&first, time + period, TERN_COMPUTING);
        }
        tern_samples_export(&first, end, TERN_MOST_SAMPLES, of_first);
        size_t count = tern_samples_count(end, TERN_MOST_SAMPLES), waiting = 0;
        for (size_t i = 0; i < count; i++)
            waiting += of_first[i];
        assert_in_range(waiting * 100 / count, 23, 26);
    }
}

TEST(only_the_latest_wait_for_any_rank_is_resolved)
{
    const int64_t second_time = 1000000000;
    tern_samples_construct(&first);
    tern_samples_fill(&first, second_time, TERN_AWAITING_ANY);
    tern_samples_fill(&first, 2 * second_time, TERN_AWAITING_ANY);
    tern_samples_fill(&first, 3 * second_time, TERN_BUSY_IN_MPI);
    tern_samples_resolve(&first, second_time, 5);
    assert_int_equal(first.all[first.count / 4], TERN_AWAITING_ANY);
    assert_int_equal(first.all[first.count / 2], 5);
    assert_int_equal(first.all[first.count - 1], TERN_BUSY_IN_MPI);
}

TEST(the_fast_clock_keeps_to_the_monotonic_one)
{
    tern_fast_clock_t clock = {0};
    for (int64_t last = 0, end = tern_now() + TERN_SECOND / 20; last < end;) {
        int64_t before = tern_now(), time = tern_fast_clock_read(&clock), after = tern_now();
        assert_in_range(time, tern_max(last, before - TERN_MOST_EXTRAPOLATED),
                        after + TERN_MOST_EXTRAPOLATED);
        last = time;
    }
    assert_true(clock.valid_ticks > 0);
}

RUN_CASES(CASE(the_fast_clock_keeps_to_the_monotonic_one),
          CASE(ranks_agree_on_the_instants_though_one_runs_on),
          CASE(a_rhythm_that_is_the_period_gets_its_share),
          CASE(only_the_latest_wait_for_any_rank_is_resolved))
