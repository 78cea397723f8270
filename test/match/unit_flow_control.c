/* The rule for a receiver's budget, against a simulated clock. */
#include "pml/match/flow_control.h"
#include "test/support/unit.h"

enum { MIB = 1 << 20, BUDGET = 8 * MIB, MESSAGE = 1024, WINDOW = 32 * MESSAGE, POLL = 10000 };
static const int64_t MILLISECOND = 1000000, SECOND = 1000000000;

typedef struct receiver {
    tern_budget_t budget;
    tern_poll_sample_t now;
    size_t peak;
} receiver_t;

typedef struct sender {
    tern_backlog_t backlog;
    tern_delay_t delay;
    bool is_over_budget;
} sender_t;

static receiver_t new_receiver(void)
{
    return (receiver_t){.budget = {.bytes = BUDGET}, .now = {.time = 1000 * SECOND}};
}

static void keep(receiver_t *receiver, sender_t *sender, size_t bytes)
{
    sender->backlog.kept += bytes / MESSAGE;
    receiver->now.used += bytes;
    receiver->peak = tern_max(receiver->peak, receiver->now.used);
}

static void take_one(receiver_t *receiver, sender_t *sender, bool is_oldest)
{
    if (!tern_backlog_length(&sender->backlog))
        return;
    sender->backlog.taken++;
    receiver->now.used -= MESSAGE;
    receiver->now.head += is_oldest;
}

/* A granted window arrives at once, and none of it finds a receive. */
static bool flood(receiver_t *receiver, sender_t *sender)
{
    tern_credit_answer_t answer = tern_budget_grant_window(&receiver->budget, &sender->backlog,
                                                           &sender->delay, receiver->now);
    sender->is_over_budget = answer.is_over_budget;
    if (answer.is_granted) {
        sender->delay = (tern_delay_t){0};
        keep(receiver, sender, WINDOW);
    }
    return answer.is_granted;
}

/* Returns how long the sender was held in all. */
static int64_t flood_until(receiver_t *receiver, sender_t *sender, size_t bytes, bool has_trickle)
{
    int64_t start = receiver->now.time;
    sender_t other = {0};
    while (receiver->now.used < bytes) {
        if (flood(receiver, sender))
            continue;
        receiver->now.time += POLL;
        if (has_trickle) {
            keep(receiver, &other, MESSAGE);
            take_one(receiver, &other, false);
        }
        assert_true(receiver->now.time - start < 1000 * SECOND);
    }
    return receiver->now.time - start;
}

TEST(nobody_waits_within_the_budget)
{
    receiver_t receiver = new_receiver();
    sender_t sender = {0};
    assert_int_equal(flood_until(&receiver, &sender, BUDGET, false), 0);
    assert_false(sender.is_over_budget);
}

TEST(an_awaited_sender_is_held_once_whatever_else_flows)
{
    for (size_t size = 16 * (size_t)MIB; size <= 4096 * (size_t)MIB; size *= 4)
        for (int has_trickle = 0; has_trickle < 2; has_trickle++) {
            receiver_t receiver = new_receiver();
            sender_t sender = {0};
            assert_in_range(flood_until(&receiver, &sender, size, has_trickle), 1,
                            TERN_LEAST_TIMEOUT + MILLISECOND);
            assert_true(sender.is_over_budget);
        }
}

TEST(many_awaited_senders_are_held_together)
{
    for (size_t count = 2; count <= 2048; count *= 32) {
        receiver_t receiver = new_receiver();
        sender_t *senders = tern_calloc(count, sizeof *senders);
        int64_t start = receiver.now.time;
        while (receiver.now.used < 1024 * (size_t)MIB) {
            bool has_moved = false;
            for (size_t i = 0; i < count; i++)
                has_moved |= flood(&receiver, &senders[i]);
            receiver.now.time += has_moved ? 0 : MILLISECOND;
        }
        assert_in_range(receiver.now.time - start, 1, 200 * MILLISECOND);
        free(senders);
    }
}

TEST(a_slow_receiver_keeps_to_its_budget)
{
    for (int round = 0; round < 50; round++) {
        receiver_t receiver = new_receiver();
        sender_t sender = {0};
        for (int i = 0; i < 2000; i++) {
            /* It polls for less than its timeout, and may compute for any time in between. */
            for (size_t polls = 1 + random_below(15); polls; polls--) {
                while (flood(&receiver, &sender))
                    continue;
                receiver.now.time += (int64_t)random_below(random_below(2) ? POLL : 10 * SECOND);
            }
            take_one(&receiver, &sender, true);
        }
        assert_in_range(receiver.peak, BUDGET, BUDGET + WINDOW);
        assert_int_equal(receiver.budget.raises, 0);
    }
}

TEST(a_sender_whose_turn_will_come_waits_for_it_but_not_for_ever)
{
    receiver_t receiver = new_receiver();
    sender_t ahead = {0}, behind = {0};
    keep(&receiver, &ahead, 2 * (size_t)BUDGET);
    assert_true(flood(&receiver, &behind));
    int64_t start = receiver.now.time;
    while (!flood(&receiver, &behind)) {
        receiver.now.time += MILLISECOND;
        take_one(&receiver, &ahead, true);
    }
    assert_in_range(receiver.now.time - start, TERN_QUEUED_TIMEOUT,
                    TERN_QUEUED_TIMEOUT + 2 * MILLISECOND);
}

TEST(a_sender_whose_messages_find_their_receives_is_never_held)
{
    receiver_t receiver = new_receiver();
    sender_t flooder = {0}, other = {0};
    keep(&receiver, &flooder, 2 * (size_t)BUDGET);
    keep(&receiver, &other, MESSAGE);
    other.backlog.kept_at_request = other.backlog.kept;
    for (int i = 0; i < 100; i++)
        assert_true(tern_budget_grant_window(&receiver.budget, &other.backlog, &(tern_delay_t){0},
                                             receiver.now)
                        .is_granted);
}

TEST(a_raised_limit_lapses)
{
    receiver_t receiver = new_receiver();
    sender_t sender = {0};
    flood_until(&receiver, &sender, 64 * (size_t)MIB, false);
    while (tern_backlog_length(&sender.backlog))
        take_one(&receiver, &sender, true);
    receiver.now.time += 100 * SECOND;
    while (flood(&receiver, &sender))
        assert_true(receiver.now.used <= BUDGET + WINDOW);
}

/* Returns what a sender that is blocked in long sends gets buffered within the time. */
static size_t buffered_within(int64_t time, bool is_deadlock)
{
    receiver_t receiver = new_receiver();
    sender_t sender = {0};
    for (int64_t end = receiver.now.time + time; receiver.now.time < end;) {
        if (tern_budget_grant_buffer(&receiver.budget, &sender.backlog, &sender.delay, receiver.now,
                                     is_deadlock)) {
            sender.delay = (tern_delay_t){0};
            keep(&receiver, &sender, 2 * (size_t)WINDOW);
        } else {
            receiver.now.time += MILLISECOND;
        }
    }
    return receiver.now.used;
}

TEST(long_messages_are_buffered_soon_only_to_end_a_deadlock)
{
    assert_in_range(buffered_within(SECOND, false), BUDGET, BUDGET + 2 * WINDOW);
    assert_in_range(buffered_within(60 * SECOND, false), 8 * BUDGET, 64 * BUDGET);
    assert_in_range(buffered_within(SECOND, true), 16 * BUDGET, 128 * BUDGET);
}

RUN_CASES(CASE(nobody_waits_within_the_budget),
          CASE(an_awaited_sender_is_held_once_whatever_else_flows),
          CASE(many_awaited_senders_are_held_together), CASE(a_slow_receiver_keeps_to_its_budget),
          CASE(a_sender_whose_turn_will_come_waits_for_it_but_not_for_ever),
          CASE(a_sender_whose_messages_find_their_receives_is_never_held),
          CASE(a_raised_limit_lapses), CASE(long_messages_are_buffered_soon_only_to_end_a_deadlock))
