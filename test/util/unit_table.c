/* The hash table against an array. */
#include "test/support/unit.h"
#include "util/table.h"

static void compare_with_array(size_t keys, uint64_t stride)
{
    tern_table_t table = {0};
    bool *present = tern_calloc(keys, sizeof *present);
    size_t count = 0;
    for (int operation = 0; operation < 50000; operation++) {
        size_t at = random_below(keys);
        tern_slot_t *slot = tern_table_find(&table, at * stride);
        assert_ptr_equal(slot ? slot->value : NULL, present[at] ? &present[at] : NULL);
        if (!slot) {
            slot = tern_table_claim(&table, at * stride);
            assert_null(slot->value);
            slot->value = &present[at];
            present[at] = true;
            count++;
        } else if (random_below(2)) {
            assert_ptr_equal(tern_table_claim(&table, at * stride)->value, &present[at]);
        } else {
            tern_table_remove(&table, slot);
            present[at] = false;
            count--;
        }
        assert_int_equal(table.count, count);
        assert_true(2 * table.count <= table.capacity);
    }
    tern_table_destruct(&table);
    free(present);
}

TEST(random_claims_and_removals)
{
    static const uint64_t strides[] = {1, 4096, (uint64_t)1 << 32, UINT64_MAX};
    for (size_t i = 0; i < TERN_COUNT_OF(strides); i++) {
        compare_with_array(36, strides[i]);
        compare_with_array(5000, strides[i]);
    }
}

TEST(regular_keys_do_not_cluster)
{
    enum { KEYS = 8000 };
    for (unsigned shift = 0; shift < 50; shift++) {
        tern_table_t table = {0};
        for (uint64_t i = 0; i < KEYS; i++)
            tern_table_claim(&table, i << shift)->value = &table;
        tern_steps = 0;
        for (uint64_t i = 0; i < KEYS; i++)
            assert_non_null(tern_table_find(&table, i << shift));
        assert_in_range(tern_steps, KEYS, 3 * KEYS);
        tern_table_destruct(&table);
    }
}

TEST(a_large_table_is_given_back_once_empty)
{
    enum { KEYS = 100000 };
    tern_table_t table = {0};
    for (uint64_t key = 0; key < KEYS; key++)
        tern_table_claim(&table, key)->value = &table;
    for (uint64_t key = 0; key < KEYS; key++) {
        assert_non_null(tern_table_find(&table, key));
        tern_table_remove(&table, tern_table_probe(&table, key));
        tern_table_trim(&table);
    }
    assert_null(table.slots);
    assert_null(tern_table_find(&table, 0));
}

RUN_CASES(CASE(random_claims_and_removals), CASE(regular_keys_do_not_cluster),
          CASE(a_large_table_is_given_back_once_empty))
