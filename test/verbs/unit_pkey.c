/* The choice of a partition. */
#include "btl/verbs/pkey.h"
#include "test/support/unit.h"

#define TABLE(...) ((const uint16_t[4]){__VA_ARGS__})

/* The choice must be the same from either end of the table. */
static uint16_t chosen(const uint16_t table[4], uint16_t wanted)
{
    uint16_t forwards = 0, backwards = 0;
    for (int i = 0; i < 4; i++) {
        if (tern_pkey_merit(table[i], wanted) > tern_pkey_merit(forwards, wanted))
            forwards = table[i];
        if (tern_pkey_merit(table[3 - i], wanted) > tern_pkey_merit(backwards, wanted))
            backwards = table[3 - i];
    }
    assert_int_equal(forwards, backwards);
    return forwards;
}

TEST(full_membership_comes_first)
{
    assert_int_equal(chosen(TABLE(0x8001, 0xffff), 0), 0xffff);
    assert_int_equal(chosen(TABLE(0x7fff, 0x8005, 0x0001, 0x8002), 0), 0x8002);
    assert_int_equal(chosen(TABLE(0x0001, 0x7fff), 0), 0x7fff);
    assert_int_equal(chosen(TABLE(0x8000), 0), 0);
}

TEST(a_partition_is_named_with_or_without_its_membership)
{
    assert_int_equal(chosen(TABLE(0xffff, 0x0005, 0x8005), 0x0005), 0x8005);
    assert_int_equal(chosen(TABLE(0xffff, 0x0005), 0x8005), 0x0005);
    assert_int_equal(chosen(TABLE(0xffff, 0x8004), 0x8005), 0);
}

TEST(two_limited_members_do_not_meet)
{
    assert_true(tern_pkeys_meet(0x8001, 0x0001));
    assert_false(tern_pkeys_meet(0x0001, 0x0001));
    assert_false(tern_pkeys_meet(0x8001, 0x8002));
}

RUN_CASES(CASE(full_membership_comes_first),
          CASE(a_partition_is_named_with_or_without_its_membership),
          CASE(two_limited_members_do_not_meet))
