/* Which packets of a burst are held, on a clock of the test's own. */
#include "btl/tcp/burst.h"
#include "test/support/unit.h"

typedef struct sender {
    tern_tcp_bursts_t bursts;
    tern_tcp_burst_t peers[2];
    int64_t time;
} sender_t;

/* Each digit is a send to that peer. Returns a letter for each: held or written. */
static const char *burst(sender_t *sender, const char *peers, int64_t gap)
{
    static char outcome[64];
    size_t count = 0;
    for (; peers[count]; count++) {
        sender->time += gap;
        tern_tcp_burst_t *peer = &sender->peers[peers[count] - '0'];
        outcome[count] = !tern_tcp_burst_is_lone(&sender->bursts, peer) &&
                                 tern_tcp_burst_goes_on(&sender->bursts, peer, sender->time)
                             ? 'h'
                             : 'w';
        tern_tcp_burst_note_send(&sender->bursts, sender->time);
    }
    outcome[count] = '\0';
    tern_tcp_burst_end(&sender->bursts);
    return outcome;
}

TEST(a_known_burst_leaves_with_its_last_packet)
{
    sender_t sender = {0};
    assert_string_equal(burst(&sender, "010101", 100), "wwwwww");
    assert_string_equal(burst(&sender, "010101", 100), "hhhhww");
    assert_string_equal(burst(&sender, "0000", 100), "hhww");
}

TEST(lone_and_slow_sends_are_never_held)
{
    sender_t sender = {0};
    for (int i = 0; i < 20; i++) {
        assert_string_equal(burst(&sender, "0", 100), "w");
        assert_string_equal(burst(&sender, "0000000000", TERN_TCP_LONGEST_GAP + 1), "wwwwwwwwww");
    }
}

TEST(a_stream_is_held_and_then_forgotten)
{
    sender_t sender = {0};
    assert_string_equal(burst(&sender, "00000000000", 100), "wwwwwwwwhhh");
    for (int i = 0; i < TERN_TCP_REMEMBERED; i++)
        assert_string_equal(burst(&sender, "0", 100), "h");
    assert_string_equal(burst(&sender, "0", 100), "w");
}

TEST(lateness_pauses_holding_in_proportion)
{
    sender_t sender = {0};
    burst(&sender, "000", 100);
    tern_tcp_burst_judge(&sender.bursts, sender.time, TERN_TCP_LATE_AFTER);
    assert_string_equal(burst(&sender, "000", 100), "hhw");
    int64_t gap = 5 * (int64_t)TERN_TCP_LATE_AFTER;
    tern_tcp_burst_judge(&sender.bursts, sender.time, gap);
    sender.time += TERN_TCP_PAUSE_FACTOR * gap - 1000;
    assert_string_equal(burst(&sender, "000", 100), "www");
    sender.time += 1000;
    assert_string_equal(burst(&sender, "000", 100), "hhw");
}

RUN_CASES(CASE(a_known_burst_leaves_with_its_last_packet), CASE(lone_and_slow_sends_are_never_held),
          CASE(a_stream_is_held_and_then_forgotten), CASE(lateness_pauses_holding_in_proportion))
