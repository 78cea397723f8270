/* The negotiation of read depths. */
#include "btl/verbs/depth.h"
#include "test/support/unit.h"

static bool is_the_most_that_both_allow(size_t outgoing, size_t incoming, size_t initiator_limit,
                                        size_t responder_limit)
{
    return outgoing == incoming && outgoing <= initiator_limit && outgoing <= responder_limit &&
           (outgoing == initiator_limit || outgoing == responder_limit);
}

static void negotiate(tern_depths_t requester, tern_depths_t answerer)
{
    tern_depths_t reply = tern_depths_agree(answerer, requester);
    tern_depths_t taken = tern_depths_agree(requester, reply);
    /* Where two requests cross, each end sees the other's limits instead of a reply. */
    tern_depths_t crossed = tern_depths_agree(requester, answerer);
    if (!is_the_most_that_both_allow(taken.outgoing, reply.incoming, requester.outgoing,
                                     answerer.incoming) ||
        !is_the_most_that_both_allow(reply.outgoing, taken.incoming, answerer.outgoing,
                                     requester.incoming) ||
        crossed.outgoing != taken.outgoing || crossed.incoming != taken.incoming)
        fail_msg("%u out and %u in, against %u out and %u in", requester.outgoing,
                 requester.incoming, answerer.outgoing, answerer.incoming);
}

TEST(all_pairs_of_limits_agree)
{
    for (unsigned one = 0; one <= UINT8_MAX; one++) {
        for (unsigned other = 0; other <= UINT8_MAX; other++) {
            uint8_t a = random_below(UINT8_MAX + 1), b = random_below(UINT8_MAX + 1);
            negotiate((tern_depths_t){one, a}, (tern_depths_t){b, other});
            negotiate((tern_depths_t){a, one}, (tern_depths_t){other, b});
        }
    }
}

TEST(a_deep_device_does_not_wrap)
{
    tern_depths_t depths = tern_depths_of_device(256, 3, 1000);
    assert_int_equal(depths.outgoing, 255);
    assert_int_equal(depths.incoming, 3);
    depths = tern_depths_of_device(0, 128, 16);
    assert_int_equal(depths.outgoing, 0);
    assert_int_equal(depths.incoming, 16);
}

RUN_CASES(CASE(all_pairs_of_limits_agree), CASE(a_deep_device_does_not_wrap))
