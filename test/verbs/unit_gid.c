/* The choice of a port's address. */
#include <string.h>

#include "btl/verbs/gid.h"
#include "test/support/unit.h"

enum { V1 = TERN_GID_ROCE_1, V2 = TERN_GID_ROCE_2, IB = TERN_GID_INFINIBAND };

typedef struct entry {
    const char *address; /* "::" is a hole */
    uint8_t kind;
} entry_t;

#define TABLE(...) ((const entry_t[]){__VA_ARGS__, {0}})

static const tern_gid_filter_t anything;

static tern_gid_t gid_of(entry_t entry, size_t index)
{
    tern_subnet_t parsed;
    assert_true(tern_subnet_parse(entry.address, &parsed));
    tern_gid_t gid = {.index = (uint16_t)index, .kind = entry.kind};
    memcpy(gid.address, parsed.address, sizeof gid.address);
    return gid;
}

static tern_gid_list_t list_of(const entry_t *table, const tern_gid_filter_t *filter)
{
    tern_gid_list_t list = {0};
    for (size_t i = 0; table[i].address; i++) {
        tern_gid_t gid = gid_of(table[i], i);
        tern_gid_list_offer(&list, &gid, filter);
    }
    return list;
}

/* The index of each end's entry, or -1 for none. Neither depends on which end leads. */
static void expect_choice(const entry_t *own, const entry_t *peer, const tern_gid_filter_t *filter,
                          int own_index, int peer_index)
{
    tern_gid_list_t lists[] = {list_of(own, filter), list_of(peer, filter)};
    const tern_gid_list_t *ports[] = {&lists[0], &lists[1]};
    for (int leads = 0; leads < 2; leads++) {
        tern_gid_route_t routes[TERN_GID_MOST_ROUTES];
        size_t count = tern_gid_routes(&ports[0], 1, &ports[1], 1, leads, routes);
        assert_int_equal(count, own_index >= 0);
        if (count) {
            assert_int_equal(lists[0].gids[routes[0].own_gid].index, own_index);
            assert_int_equal(lists[1].gids[routes[0].peer_gid].index, peer_index);
        }
    }
}

static const entry_t mixed[] = {
    {"fe80::1", V1},     {"fe80::1", V2},     {"192.0.2.1", V1},    {"192.0.2.1", V2},
    {"2001:db8::1", V1}, {"2001:db8::1", V2}, {"198.51.100.1", V2}, {0},
};

TEST(version_2_and_routable_come_first)
{
    expect_choice(mixed, mixed, &anything, 3, 3);
    expect_choice(mixed, TABLE({"192.0.2.2", V1}, {"fe80::2", V2}), &anything, 1, 1);
    expect_choice(mixed, TABLE({"fe80::2", V1}, {"192.0.2.2", V1}), &anything, 2, 1);
}

TEST(both_ends_have_one_family_scope_and_version)
{
    expect_choice(mixed, TABLE({"fe80::2", V2}, {"2001:db8::2", V2}), &anything, 5, 1);
    expect_choice(mixed, TABLE({"fe80::2", V2}), &anything, 1, 0);
    expect_choice(mixed, TABLE({"169.254.0.2", V2}, {"fe80::2", V2}), &anything, 1, 1);
    expect_choice(TABLE({"192.0.2.1", V2}), TABLE({"2001:db8::2", V2}), &anything, -1, -1);
    expect_choice(TABLE({"192.0.2.1", V2}), TABLE({"192.0.2.2", V1}), &anything, -1, -1);
}

TEST(holes_are_passed_over)
{
    const entry_t *holes = TABLE({"::", V2}, {"fe80::2", V2}, {"::", V1}, {"192.0.2.2", V2});
    expect_choice(mixed, holes, &anything, 3, 3);
    expect_choice(TABLE({"::", V2}), TABLE({"::", V2}), &anything, -1, -1);
}

TEST(the_subnet_in_common_is_taken)
{
    expect_choice(mixed, TABLE({"10.0.0.2", V2}, {"198.51.100.2", V2}), &anything, 6, 1);
}

TEST(settings_narrow_the_choice)
{
    const entry_t *peer = TABLE({"198.51.100.2", V2}, {"192.0.2.2", V2}, {"192.0.2.2", V1});
    expect_choice(mixed, peer, &(tern_gid_filter_t){.roce_version = 1}, 2, 2);
    tern_subnet_t subnet;
    tern_gid_filter_t filter = {.subnets = &subnet, .subnet_count = 1};
    assert_true(tern_subnet_parse("198.51.100.77/24", &subnet));
    expect_choice(mixed, peer, &filter, 6, 0);
    assert_true(tern_subnet_parse("::FFFF:c000:0201", &subnet));
    expect_choice(mixed, mixed, &filter, 3, 3);
    expect_choice(mixed, peer, &filter, -1, -1);
}

TEST(what_is_no_subnet_is_refused)
{
    static const char *const texts[] = {"",       "3",           "192.0.2",      "192.0.2.1/",
                                        "::/129", "192.0.2.1/x", "192.0.2.1/33", "192.0.2.1/-1"};
    tern_subnet_t subnet;
    for (size_t i = 0; i < TERN_COUNT_OF(texts); i++)
        if (tern_subnet_parse(texts[i], &subnet))
            fail_msg("\"%s\" was taken", texts[i]);
}

TEST(infiniband_needs_one_subnet_and_takes_no_alias)
{
    const entry_t *own = TABLE({"fe80::9", IB}, {"fe80::1", IB});
    expect_choice(own, TABLE({"fe80::8", IB}, {"fe80::2", IB}), &anything, 0, 0);
    expect_choice(own, TABLE({"fe80:0:0:1::8", IB}), &anything, -1, -1);
}

static tern_gid_t random_gid(void)
{
    static const char *const addresses[] = {
        "::", "fe80::", "2001:db8::", "192.0.2.0", "198.51.100.0", "169.254.0.0"};
    size_t choice = random_below(TERN_COUNT_OF(addresses));
    tern_gid_t gid = gid_of((entry_t){addresses[choice], V1 + random_below(2)}, 0);
    gid.address[15] = choice ? 1 + random_below(3) : 0;
    return gid;
}

static tern_gid_list_t in_random_order(const tern_gid_t *gids, size_t count)
{
    tern_gid_list_t list = {0};
    uint32_t *order = shuffled(count);
    for (size_t i = 0; i < count; i++) {
        tern_gid_t gid = gids[order[i]];
        gid.index = (uint16_t)i;
        tern_gid_list_offer(&list, &gid, &anything);
    }
    free(order);
    return list;
}

TEST(the_order_of_the_table_does_not_matter)
{
    for (int round = 0; round < 2000; round++) {
        tern_gid_t gids[2 * TERN_GID_CHOICES];
        size_t count = 1 + random_below(TERN_COUNT_OF(gids));
        for (size_t i = 0; i < count; i++)
            gids[i] = random_gid();
        tern_gid_list_t one = in_random_order(gids, count), other = in_random_order(gids, count);
        assert_int_equal(one.count, other.count);
        for (size_t i = 0; i < one.count; i++) {
            other.gids[i].index = one.gids[i].index;
            assert_memory_equal(&one.gids[i], &other.gids[i], sizeof(tern_gid_t));
        }
    }
}

TEST(both_ends_find_the_same_routes)
{
    size_t found = 0;
    for (int round = 0; round < 2000; round++) {
        tern_gid_list_t lists[2][TERN_GID_MOST_LISTS];
        const tern_gid_list_t *ports[2][TERN_GID_MOST_LISTS];
        for (size_t i = 0; i < 2 * (size_t)TERN_GID_MOST_LISTS; i++) {
            tern_gid_t gids[] = {random_gid(), random_gid(), random_gid()};
            lists[i % 2][i / 2] = in_random_order(gids, TERN_COUNT_OF(gids));
            ports[i % 2][i / 2] = &lists[i % 2][i / 2];
        }
        size_t own = 1 + random_below(TERN_GID_MOST_LISTS);
        size_t peer = 1 + random_below(TERN_GID_MOST_LISTS);
        tern_gid_route_t there[TERN_GID_MOST_ROUTES], back[TERN_GID_MOST_ROUTES];
        size_t count = tern_gid_routes(ports[0], own, ports[1], peer, true, there);
        // NOLINTNEXTLINE(readability-suspicious-call-argument): as the peer sees it
        assert_int_equal(tern_gid_routes(ports[1], peer, ports[0], own, false, back), count);
        uint64_t usable = random_below(2) ? UINT64_MAX : random_below(UINT32_MAX);
        uint64_t chosen = tern_gid_match(there, count, usable, 4);
        assert_int_equal(tern_gid_match(back, count, usable, 4), chosen);
        assert_true(!(chosen & ~usable) && __builtin_popcountll(chosen) <= 4);
        found += __builtin_popcountll(chosen);
        for (size_t i = 0; i < count; i++) {
            tern_gid_route_t turned = {back[i].peer_port, back[i].own_port, back[i].peer_gid,
                                       back[i].own_gid, back[i].affinity};
            assert_memory_equal(&there[i], &turned, sizeof turned);
            for (size_t k = 0; k < i; k++)
                assert_true(!(chosen >> i & chosen >> k & 1) ||
                            (there[k].own_port != there[i].own_port &&
                             there[k].peer_port != there[i].peer_port));
        }
    }
    assert_true(found > 1000);
}

RUN_CASES(CASE(version_2_and_routable_come_first),
          CASE(both_ends_have_one_family_scope_and_version), CASE(holes_are_passed_over),
          CASE(the_subnet_in_common_is_taken), CASE(settings_narrow_the_choice),
          CASE(what_is_no_subnet_is_refused), CASE(infiniband_needs_one_subnet_and_takes_no_alias),
          CASE(the_order_of_the_table_does_not_matter), CASE(both_ends_find_the_same_routes))
