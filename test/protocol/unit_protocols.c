/* Each protocol's packets, between two workers. */
#include "test/support/two_workers.h"

enum { LONG = 16 * FRAGMENT_SIZE };

static const struct {
    tern_protocol_t protocol;
    size_t size;
    const char *packets;
} routes[] = {
    {TERN_PROTOCOL_AUTO, 0, "match"},
    {TERN_PROTOCOL_AUTO, EAGER_LIMIT, "match"},
    {TERN_PROTOCOL_AUTO, EAGER_LIMIT + 1, "rendezvous"},
    {TERN_PROTOCOL_AUTO, MEDIUM_LIMIT, "rendezvous*2"},
    {TERN_PROTOCOL_AUTO, MEDIUM_LIMIT + 1, "rendezvous ack fragment*2"},
    {TERN_PROTOCOL_AUTO, ZERO_COPY_FROM - 1, "rendezvous ack fragment*8"},
    {TERN_PROTOCOL_AUTO, ZERO_COPY_FROM, "get_request get fin"},
    {TERN_PROTOCOL_MEDIUM, LONG, "rendezvous*16"},
    {TERN_PROTOCOL_COPY, LONG, "rendezvous ack fragment*16"},
    {TERN_PROTOCOL_GET, LONG, "get_request get fin"},
    {TERN_PROTOCOL_PUT, LONG, "rendezvous put_request put fin"},
    {TERN_PROTOCOL_RUNT, LONG, "get_request*2 get fin"},
};

static void restart_with(tern_protocol_t protocol)
{
    stop_pml();
    start_pml();
    tern_settings.protocol = protocol;
}

TEST(each_size_takes_its_packets_whether_or_not_it_is_expected)
{
    for (size_t i = 0; i < TERN_COUNT_OF(routes); i++) {
        for (int variant = 0; variant < 4; variant++) {
            restart_with(routes[i].protocol);
            exchange(variant % 2, routes[i].size, variant / 2);
            assert_string_equal(wire.trace, routes[i].packets);
        }
    }
}

/* The two halves end in either order. */
TEST(a_split_message_is_got_and_put)
{
    restart_with(TERN_PROTOCOL_SPLIT);
    exchange(0, LONG, true);
    assert_true(!strcmp(wire.trace, "get_request put_request get put fin*2") ||
                !strcmp(wire.trace, "get_request put_request get fin put fin"));
}

TEST(polling_alone_finishes_a_message_on_a_transport_with_room_for_one_packet)
{
    for (size_t i = 0; i < TERN_COUNT_OF(routes); i++) {
        restart_with(routes[i].protocol);
        wire.room = 1;
        exchange(0, routes[i].size, true);
        exchange(1, routes[i].size, false);
    }
}

TEST(a_failed_get_or_put_is_followed_by_a_copy)
{
    restart_with(TERN_PROTOCOL_GET);
    wire.fails_rdma = true;
    exchange(0, LONG, true);
    assert_string_equal(wire.trace, "get_request get ack fragment*16");
    restart_with(TERN_PROTOCOL_PUT);
    wire.fails_rdma = true;
    exchange(0, LONG, true);
    assert_string_equal(wire.trace, "rendezvous put_request put fragment*16");
}

TEST(a_message_that_does_not_fit_is_copied_and_cut)
{
    static char sent[LONG], received[LONG];
    memset(sent, 1, LONG);
    ompi_request_t *send = start_send(0, sent, LONG, 0);
    assert_int_equal(finish(start_receive(1, received, 100, 0)).MPI_ERROR, MPI_ERR_TRUNCATE);
    assert_int_equal(finish(send).MPI_ERROR, MPI_SUCCESS);
    assert_int_equal(strlen(received), 100);
    assert_string_equal(wire.trace, "get_request ack fragment*16");
}

TEST(the_receiver_cancels_a_send_that_it_has_not_matched)
{
    static char sent[LONG];
    ompi_request_t *send = start_send(0, sent, LONG, 0);
    poll_until_idle();
    ompi_request_cancel(send);
    assert_true(finish(send)._cancelled);
    assert_string_equal(wire.trace, "get_request cancel cancelled");
    int is_found;
    tern_iprobe(0, MPI_ANY_TAG, &sides[1], &is_found, MPI_STATUS_IGNORE);
    assert_false(is_found);
}

TEST(a_sender_without_credit_asks_for_more_and_keeps_its_order)
{
    enum { MESSAGES = 40000 };
    static int numbers[MESSAGES];
    static ompi_request_t *sends[MESSAGES];
    wire.is_paused = true;
    for (int i = 0; i < MESSAGES; i++) {
        numbers[i] = i;
        sends[i] = start_send(0, &numbers[i], sizeof(int), 0);
    }
    assert_true(tern_is_complete(sends[0]) && !tern_is_complete(sends[MESSAGES - 1]));
    wire.is_paused = false;
    for (int i = 0, number; i < MESSAGES; i++) {
        finish(start_receive(1, &number, sizeof number, 0));
        assert_int_equal(number, i);
        finish(sends[i]);
    }
    assert_non_null(strstr(wire.trace, "credit_request"));
    assert_non_null(strstr(wire.trace, "credit_grant"));
}

RUN_CASES(PML_CASE(each_size_takes_its_packets_whether_or_not_it_is_expected),
          PML_CASE(a_split_message_is_got_and_put),
          PML_CASE(polling_alone_finishes_a_message_on_a_transport_with_room_for_one_packet),
          PML_CASE(a_failed_get_or_put_is_followed_by_a_copy),
          PML_CASE(a_message_that_does_not_fit_is_copied_and_cut),
          PML_CASE(the_receiver_cancels_a_send_that_it_has_not_matched),
          PML_CASE(a_sender_without_credit_asks_for_more_and_keeps_its_order))
