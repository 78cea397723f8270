/* The receiver's choice between cached and streamed packets, and the copy for each. */
#include "btl/shm/streaming.h"
#include "test/support/unit.h"
#include "util/copy.h"

/* A packet the other way, then one the preferred way. The costs are nanoseconds for 4 KiB, and
 * the second packet is twice as long. */
static bool compare(tern_stream_tuner_t *tuner, uint64_t cached, uint64_t streamed)
{
    bool streams = tuner->prefers_streaming;
    assert_false(tern_stream_tuner_record(tuner, !streams, streams ? cached : streamed, 4096));
    bool changed =
        tern_stream_tuner_record(tuner, streams, 2 * (streams ? streamed : cached), 8192);
    assert_int_equal(changed, tuner->prefers_streaming != streams);
    return changed;
}

TEST(only_probes_in_a_row_change_the_preference)
{
    tern_stream_tuner_t tuner = {0};
    for (int i = 1; i < 10 * TERN_PROBES_TO_CHANGE; i++)
        assert_false(compare(&tuner, i % TERN_PROBES_TO_CHANGE ? 3000 : 300, 1000));
    assert_true(compare(&tuner, 3000, 1000));
    for (int i = 1; i <= TERN_PROBES_TO_CHANGE; i++)
        assert_int_equal(compare(&tuner, 300, 1000), i == TERN_PROBES_TO_CHANGE);
}

static bool settles_on_streaming(bool at_first, uint64_t cached, uint64_t streamed)
{
    tern_stream_tuner_t tuner = {.prefers_streaming = at_first};
    int changes = 0;
    for (int i = 0; i < 300; i++)
        changes += compare(&tuner, cached, streamed);
    assert_true(changes <= 1);
    return tuner.prefers_streaming;
}

TEST(a_clear_lead_wins_and_a_slight_one_changes_nothing)
{
    for (int at_first = 0; at_first < 2; at_first++) {
        assert_false(settles_on_streaming(at_first, 850, 1000));
        assert_int_equal(settles_on_streaming(at_first, 950, 1000), at_first);
        assert_int_equal(settles_on_streaming(at_first, 1000, 950), at_first);
        assert_true(settles_on_streaming(at_first, 1000, 850));
        assert_int_equal(settles_on_streaming(at_first, 0, 0), at_first); /* a coarse clock */
    }
}

TEST(the_streaming_copy_is_exact_at_any_size_and_place)
{
    enum { MOST = 4 * TERN_CACHE_LINE };
    _Alignas(TERN_CACHE_LINE) char to[2 * MOST], from[2 * MOST];
    for (size_t i = 0; i < sizeof from; i++)
        from[i] = (char)(random_word() | 1);
    for (size_t size = 0; size < MOST; size++)
        for (char *target = to + 1; target <= to + TERN_CACHE_LINE; target++) {
            const char *source = from + random_below(MOST);
            memset(to, 0, sizeof to);
            tern_copy_streaming(target, source, size);
            assert_memory_equal(target, source, size);
            assert_int_equal(target[-1] | target[size], 0);
        }
}

TEST(the_cached_copy_is_exact_at_any_size_and_place)
{
    enum { MOST = TERN_VECTORS_UP_TO + 2, SHIFTS = TERN_CACHE_LINE };
    static char to[MOST + SHIFTS + 1], from[MOST + SHIFTS];
    for (size_t i = 0; i < sizeof from; i++)
        from[i] = (char)(random_word() | 1);
    for (size_t size = 0; size < MOST;
         size = size == 2 * (size_t)TERN_VECTORS_ABOVE ? MOST - 3 : size + 1) {
        const char *source = from + random_below(SHIFTS);
        char *target = to + 1 + random_below(SHIFTS);
        memset(target - 1, 0, size + 2);
        tern_copy(target, source, size);
        assert_memory_equal(target, source, size);
        assert_int_equal(target[-1] | target[size], 0);
    }
}

RUN_CASES(CASE(only_probes_in_a_row_change_the_preference),
          CASE(a_clear_lead_wins_and_a_slight_one_changes_nothing),
          CASE(the_streaming_copy_is_exact_at_any_size_and_place),
          CASE(the_cached_copy_is_exact_at_any_size_and_place))
