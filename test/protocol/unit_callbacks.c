/* The versioned callback table, and the descriptor that its handlers get. */
#include "tern/callbacks.h"
#include "test/support/unit.h"

static void on_match(const tern_receive_descriptor_t *arrival)
{
    (void)arrival;
}

static void on_fin(const tern_receive_descriptor_t *arrival)
{
    ++*(int *)arrival->callback_data;
}

static const tern_callback_table_t full = {
    .contract = TERN_CALLBACKS_CONTRACT, .match = on_match, .fin = on_fin};

/* The offer takes exactly its own size, so that ASan sees a read past it. */
static bool adopt(tern_callback_table_t *table, tern_contract_t version, tern_refusal_t *refusal)
{
    tern_contract_t *offered = tern_malloc(tern_max(version.size, sizeof version));
    memset(offered, 0xee, version.size);
    memcpy(offered, &full, tern_min(version.size, sizeof full));
    *offered = version;
    bool adopted = tern_callbacks_adopt(table, offered, refusal);
    free(offered);
    return adopted;
}

TEST(handlers_are_found_by_tag)
{
    tern_callback_table_t table;
    assert_true(adopt(&table, full.contract, &(tern_refusal_t){0}));
    for (unsigned tag = 0; tag <= UINT8_MAX; tag++) {
        tern_handler_t handler = tern_callbacks_find(&table, tag);
        assert_int_equal(handler == on_match, tag == TERN_TAG_MATCH);
        assert_int_equal(handler == on_fin, tag == TERN_TAG_FIN);
        assert_int_equal(handler != NULL, tag == TERN_TAG_MATCH || tag == TERN_TAG_FIN);
    }
}

TEST(another_major_is_refused_with_both_numbers)
{
    for (int step = -1; step <= 1; step += 2) {
        tern_callback_table_t table = full;
        tern_refusal_t refusal;
        tern_contract_t version = {TERN_CALLBACKS_MAJOR + step, 7, sizeof table};
        assert_false(adopt(&table, version, &refusal));
        assert_memory_equal(&table, &full, sizeof table);
        char theirs[32], ours[32];
        snprintf(theirs, sizeof theirs, "has version %d.7", version.major);
        snprintf(ours, sizeof ours, "needs major version %d", TERN_CALLBACKS_MAJOR);
        assert_non_null(strstr(refusal.text, theirs));
        assert_non_null(strstr(refusal.text, ours));
    }
}

TEST(a_shorter_table_of_an_older_minor_works)
{
    tern_callback_table_t table = full;
    tern_contract_t older = {TERN_CALLBACKS_MAJOR, 0, offsetof(tern_callback_table_t, fin)};
    assert_true(adopt(&table, older, &(tern_refusal_t){0}));
    assert_true(table.match == on_match && !tern_callbacks_find(&table, TERN_TAG_FIN));
}

TEST(a_table_of_version_1_0_has_no_batch_handler)
{
    const struct {
        tern_contract_t contract;
        void *callback_data;
        tern_handler_t match, rendezvous, get_request, ack, fragment, put, fin;
    } old = {.contract = {1, 0, sizeof old}, .match = on_match, .fin = on_fin};
    tern_callback_table_t table = {.batch = on_fin};
    assert_true(tern_callbacks_find(&table, TERN_TAG_BATCH) == on_fin);
    assert_true(tern_callbacks_adopt(&table, &old.contract, &(tern_refusal_t){0}));
    assert_true(tern_callbacks_find(&table, TERN_TAG_MATCH) == on_match);
    assert_true(tern_callbacks_find(&table, TERN_TAG_FIN) == on_fin);
    assert_true(!tern_callbacks_find(&table, TERN_TAG_BATCH));
}

TEST(a_longer_table_of_a_newer_minor_works)
{
    tern_callback_table_t tables[2] = {0};
    tern_contract_t newer = {TERN_CALLBACKS_MAJOR, TERN_CALLBACKS_MINOR + 1, sizeof full + 16};
    assert_true(adopt(tables, newer, &(tern_refusal_t){0}));
    assert_true(tables[0].match == on_match && tables[0].fin == on_fin);
    assert_int_equal(tables[1].contract.size, 0);
}

TEST(an_impossible_size_is_refused)
{
    tern_callback_table_t table;
    tern_refusal_t refusal;
    assert_false(adopt(&table, (tern_contract_t){TERN_CALLBACKS_MAJOR, 0, 0}, &refusal));
    assert_false(adopt(&table, (tern_contract_t){TERN_CALLBACKS_MAJOR, 0, 27}, &refusal));
    assert_non_null(strstr(refusal.text, "27"));
}

TEST(a_packet_splits_into_header_and_payload)
{
    const char packet[12] = {0};
    tern_segment_t payload;
    tern_receive_descriptor_t whole = {.segments = {{packet, 10}}};
    assert_true(tern_receive_split(&whole, 4, &payload));
    assert_true(payload.data == packet + 4 && payload.size == 6);
    assert_false(tern_receive_split(&whole, 11, &payload));
    tern_receive_descriptor_t parted = {.segments = {{packet, 4}, {packet + 8, 3}}};
    assert_true(tern_receive_split(&parted, 4, &payload));
    assert_true(payload.data == packet + 8 && payload.size == 3);
    assert_false(tern_receive_split(&parted, 3, &payload));
}

RUN_CASES(CASE(handlers_are_found_by_tag), CASE(another_major_is_refused_with_both_numbers),
          CASE(a_shorter_table_of_an_older_minor_works),
          CASE(a_table_of_version_1_0_has_no_batch_handler),
          CASE(a_longer_table_of_a_newer_minor_works), CASE(an_impossible_size_is_refused),
          CASE(a_packet_splits_into_header_and_payload))
