/* Whatever the order of arrival, messages leave the list in the order of their numbers. */
#include <stdio.h>

#include "pml/match/cant_match.h"
#include "test/support/unit.h"

static const uint32_t starts[] = {0, UINT32_MAX, UINT32_MAX - 3, UINT32_MAX - 999, INT32_MAX - 3};

static void deliver_in(const uint32_t *order, size_t count, uint32_t start)
{
    tern_fifo_item_t *items = tern_calloc(count, sizeof *items), duplicate;
    bool *arrived = tern_calloc(count + 1, sizeof *arrived);
    tern_cant_match_t list = {0};
    uint32_t next = start;
    size_t delivered = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t sequence = start + order[i];
        arrived[order[i]] = true;
        if (sequence != next) {
            assert_true(tern_cant_match_add(&list, sequence, &items[order[i]]));
            uint32_t earlier = order[random_below(i + 1)];
            if (earlier >= delivered)
                assert_false(tern_cant_match_add(&list, start + earlier, &duplicate));
        } else {
            next++;
            delivered++;
        }
        tern_fifo_t due = tern_cant_match_take(&list, &next);
        for (tern_fifo_item_t *item; (item = tern_fifo_pop(&due));)
            assert_ptr_equal(item, &items[delivered++]);
        assert_int_equal(next, (uint32_t)(start + delivered));
        assert_false(arrived[delivered]);
    }
    assert_int_equal(delivered, count);
    assert_null(list.ranges);
    free(items);
    free(arrived);
}

TEST(every_order_of_seven)
{
    enum { COUNT = 7, ORDERS = 5040 };
    for (size_t code = 0; code < ORDERS; code++) {
        uint32_t order[COUNT] = {0};
        for (size_t i = 0, rest = code; i < COUNT; rest /= ++i) {
            order[i] = order[rest % (i + 1)];
            order[rest % (i + 1)] = i;
        }
        for (size_t i = 0; i < TERN_COUNT_OF(starts); i++)
            deliver_in(order, COUNT, starts[i]);
    }
}

TEST(random_orders_across_the_wrap)
{
    for (size_t round = 0; round < 30; round++) {
        size_t count = 1 + random_below(4000);
        uint32_t *order = shuffled(count);
        deliver_in(order, count, starts[round % TERN_COUNT_OF(starts)]);
        free(order);
    }
}

TEST(overtaken_by_more_than_65536)
{
    enum { COUNT = 140000 };
    uint32_t *order = shuffled(COUNT);
    deliver_in(order, COUNT, UINT32_MAX - 70000);
    for (size_t i = 0; i < COUNT; i++)
        order[i] = (i + 1) % COUNT;
    deliver_in(order, COUNT, UINT32_MAX - 70000);
    free(order);
}

static void describe(uint32_t first, uint32_t last, void *text)
{
    char *end = strchr(text, 0);
    snprintf(end, 32, " %d..%d", (int32_t)first, (int32_t)last);
}

TEST(neighbours_merge_into_ranges)
{
    static const struct {
        int32_t sequence;
        const char *ranges;
    } steps[] = {
        {2, " 2..2"},
        {-2, " -2..-2 2..2"},
        {1000000000, " -2..-2 2..2 1000000000..1000000000"},
        {1, " -2..-2 1..2 1000000000..1000000000"},
        {-1, " -2..-1 1..2 1000000000..1000000000"},
        {0, " -2..2 1000000000..1000000000"},
    };
    tern_fifo_item_t items[TERN_COUNT_OF(steps)];
    tern_cant_match_t list = {0};
    for (size_t i = 0; i < TERN_COUNT_OF(steps); i++) {
        char text[256] = "";
        assert_true(tern_cant_match_add(&list, steps[i].sequence, &items[i]));
        tern_cant_match_visit(&list, describe, text);
        assert_string_equal(text, steps[i].ranges);
    }
    size_t count = 0;
    for (tern_fifo_t all = tern_cant_match_take_all(&list); tern_fifo_pop(&all);)
        count++;
    assert_int_equal(count, TERN_COUNT_OF(steps));
    assert_null(list.ranges);
}

RUN_CASES(CASE(every_order_of_seven), CASE(random_orders_across_the_wrap),
          CASE(overtaken_by_more_than_65536), CASE(neighbours_merge_into_ranges))
