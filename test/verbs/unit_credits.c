/* Flow control between two ends that act in random order. */
#include "btl/verbs/credits.h"
#include "test/support/unit.h"

enum { WIRE = 2 * TERN_MOST_WINDOW };

typedef struct packet {
    unsigned flags;
    uint32_t repaid;
    bool is_update, is_recall, is_return;
    uint32_t given_up;
} packet_t;

typedef struct end {
    tern_credits_t credits;
    size_t to_send, surplus, recalls;
    bool has_recalled, owes_return;
    packet_t inbox[WIRE];
    size_t arrived, taken;
} end_t;

static void transmit(end_t *to, packet_t packet)
{
    to->inbox[to->arrived++ % WIRE] = packet;
    /* The other spare receive is the disconnect's. */
    assert_true(to->arrived - to->taken <= to->credits.window + TERN_SPARE_RECEIVES - 1);
}

static bool send_data(end_t *from, end_t *to)
{
    if (!from->to_send || !from->credits.available)
        return false;
    from->to_send--;
    from->credits.available--;
    unsigned flags = tern_credits_flags(&from->credits, false);
    /* A notified write has no room for credits. */
    uint32_t repaid = random_below(4) ? tern_credits_repay(&from->credits) : 0;
    transmit(to, (packet_t){flags, repaid, .is_update = false});
    return true;
}

static bool send_update(end_t *from, end_t *to)
{
    if (!tern_credits_need_update(&from->credits))
        return false;
    unsigned flags = tern_credits_flags(&from->credits, true);
    transmit(to, (packet_t){flags, tern_credits_repay(&from->credits), .is_update = true});
    return true;
}

static bool send_recall_or_return(end_t *from, end_t *to)
{
    bool recalls = !from->owes_return && from->recalls && !from->has_recalled;
    if ((!recalls && !from->owes_return) || !from->credits.available)
        return false;
    from->credits.available--;
    packet_t packet = {.is_recall = recalls, .is_return = !recalls};
    packet.given_up = recalls ? 0 : tern_credits_give_up(&from->credits);
    packet.flags = tern_credits_flags(&from->credits, false);
    packet.repaid = tern_credits_repay(&from->credits);
    from->recalls -= recalls;
    from->has_recalled |= recalls;
    from->owes_return = false;
    transmit(to, packet);
    return true;
}

static bool receive(end_t *end, end_t *other)
{
    if (end->taken == end->arrived)
        return false;
    packet_t packet = end->inbox[end->taken++ % WIRE];
    tern_credits_on_arrival(&end->credits, packet.flags, packet.repaid, packet.is_update);
    assert_true(end->credits.available <= other->credits.window);
    end->owes_return |= packet.is_recall;
    end->has_recalled &= !packet.is_return;
    assert_true(tern_credits_narrow(&end->credits, packet.given_up));
    end->surplus += packet.given_up;
    uint32_t wanted = packet.flags & TERN_CREDIT_STARVED ? tern_credits_wanted(&end->credits) : 0;
    if (wanted <= end->surplus) {
        end->surplus -= wanted;
        tern_credits_widen(&end->credits, wanted);
    }
    assert_true(end->credits.window <= TERN_MOST_WINDOW);
    return true;
}

static bool (*const actions[])(end_t *, end_t *) = {send_data, send_update, send_recall_or_return,
                                                    receive};
enum { CHOICES = 2 * TERN_COUNT_OF(actions) };

/* A bias makes one action run far ahead of the others. False if none is possible. */
static bool step(end_t ends[2], size_t favourite)
{
    size_t first = random_below(3) ? favourite : random_below(CHOICES);
    for (size_t i = first; i < first + CHOICES; i++)
        if (actions[i % CHOICES / 2](&ends[i % 2], &ends[1 - i % 2]))
            return true;
    return false;
}

TEST(every_packet_finds_a_receive_and_all_get_through)
{
    for (int round = 0; round < 3000; round++) {
        end_t ends[2];
        for (int i = 0; i < 2; i++)
            ends[i] = (end_t){.credits = tern_credits_new(), .surplus = random_below(2) * 500};
        for (int burst = 0; burst < 4; burst++) {
            ends[0].to_send = random_below(1 << random_below(10));
            ends[1].to_send = random_below(1 << random_below(10));
            ends[random_below(2)].recalls = random_below(3);
            size_t favourite = random_below(CHOICES), steps = 0;
            while (step(ends, favourite))
                assert_true(++steps < 10000);
            assert_int_equal(ends[0].to_send + ends[1].to_send, 0);
            assert_false(ends[0].has_recalled || ends[1].has_recalled);
        }
        /* A silent peer is left with its first window. */
        for (ends[0].recalls = 1; step(ends, 0);)
            continue;
        assert_true(ends[0].credits.window <= TERN_FIRST_WINDOW + 1);
    }
}

RUN_CASES(CASE(every_packet_finds_a_receive_and_all_get_through))
