/* Subnets as people type them, and the order of the ways to a peer. */
#include "btl/tcp/address.h"
#include "test/support/unit.h"

static tern_tcp_address_t parsed(const char *text)
{
    tern_tcp_address_t address;
    assert_true(tern_tcp_address_parse(text, &address));
    return address;
}

static bool has(const char *subnet, const char *address)
{
    tern_tcp_address_t outer = parsed(subnet), inner = parsed(address);
    return tern_tcp_subnet_has(&outer, &inner);
}

TEST(subnets)
{
    assert_true(has("192.0.2.77/25", "192.0.2.127"));
    assert_false(has("192.0.2.77/25", "192.0.2.128"));
    assert_true(has("192.0.2.1", "192.0.2.1"));
    assert_false(has("192.0.2.1", "192.0.2.0"));
    assert_true(has("0.0.0.0/0", "203.0.113.9"));
    assert_false(has("::/0", "203.0.113.9"));
    assert_true(has("2001:DB8::/33", "2001:db8:7fff::1"));
    assert_false(has("2001:db8::/33", "2001:db8:8000::1"));
    const char *bad[] = {"",       "eth0",  "192.0.2",     "192.0.2.0/", "192.0.2.0/33",
                         "::/129", "::/-1", "192.0.2.0/8x"};
    for (size_t i = 0; i < TERN_COUNT_OF(bad); i++)
        assert_false(tern_tcp_address_parse(bad[i], &(tern_tcp_address_t){0}));
}

TEST(socket_addresses_and_texts)
{
    const char *cases[][2] = {{"192.0.2.1", "192.0.2.1:4000"},
                              {"2001:db8::1", "[2001:db8::1]:4000"}};
    for (size_t i = 0; i < TERN_COUNT_OF(cases); i++) {
        tern_tcp_address_t address = parsed(cases[i][0]);
        address.port = 4000;
        tern_tcp_socket_address_t converted;
        tern_tcp_socket_address_of(&address, &converted);
        address = tern_tcp_address_of(&converted.any);
        assert_string_equal(tern_tcp_address_text(&address).text, cases[i][1]);
    }
}

static tern_tcp_modex_t node(uint64_t namespace, const char *const *texts)
{
    tern_tcp_modex_t modex = {.network_namespace = namespace};
    for (; texts[modex.count]; modex.count++) {
        modex.addresses[modex.count] = parsed(texts[modex.count]);
        modex.addresses[modex.count].speed = 1000;
    }
    return modex;
}
#define NODE(namespace, ...) node(namespace, (const char *const[]){__VA_ARGS__, NULL})

/* Returns the positions of the peer's addresses, as digits in the order in which they are tried. */
static const char *order(const tern_tcp_modex_t *own, const tern_tcp_modex_t *peer)
{
    static char digits[TERN_TCP_MAX_ROUTES + 1];
    tern_tcp_route_t routes[TERN_TCP_MAX_ROUTES];
    size_t count = tern_tcp_routes(own, own->addresses, own->count, peer, routes);
    for (size_t i = 0; i < count; i++)
        digits[i] = (char)('0' + routes[i].remote);
    digits[count] = '\0';
    return digits;
}

TEST(no_address_of_this_node_is_tried_for_another)
{
    tern_tcp_modex_t a = NODE(1, "127.0.0.1/8", "172.17.0.1/16", "192.0.2.1/24");
    tern_tcp_modex_t b = NODE(2, "127.0.0.1/8", "172.17.0.1/16", "192.0.2.2/24");
    assert_string_equal(order(&a, &b), "2");
    assert_string_equal(order(&a, &a), "012");
    b.count = 2;
    assert_string_equal(order(&a, &b), "");
}

TEST(fast_links_come_first_and_routers_last)
{
    tern_tcp_modex_t a = NODE(1, "10.0.1.1/24", "192.0.2.1/24", "198.51.100.1/24");
    tern_tcp_modex_t b = NODE(2, "10.0.2.1/24", "192.0.2.2/24", "198.51.100.2/24");
    assert_string_equal(order(&a, &b), "120");
    a.addresses[2].speed = b.addresses[0].speed = 25000;
    assert_string_equal(order(&a, &b), "120");
    b.addresses[2].speed = 25000;
    assert_string_equal(order(&a, &b), "210");
}

TEST(a_family_needs_an_address_on_both_sides)
{
    tern_tcp_modex_t a = NODE(1, "127.0.0.1/8", "2001:db8:1::1/64");
    tern_tcp_modex_t b = NODE(2, "192.0.2.2/24", "2001:db8:2::1/64");
    assert_string_equal(order(&a, &b), "1");
}

TEST(the_most_routes_fit)
{
    tern_tcp_modex_t a = {.count = TERN_TCP_MAX_ADDRESSES}, b = a;
    b.network_namespace = 1;
    for (size_t i = 0; i < a.count; i++) {
        a.addresses[i] = b.addresses[i] = parsed("192.0.2.0/24");
        a.addresses[i].bytes[15] = 1 + i;
        b.addresses[i].bytes[15] = 101 + i;
    }
    assert_int_equal(strlen(order(&a, &b)), TERN_TCP_MAX_ROUTES);
}

RUN_CASES(CASE(subnets), CASE(socket_addresses_and_texts),
          CASE(no_address_of_this_node_is_tried_for_another),
          CASE(fast_links_come_first_and_routers_last),
          CASE(a_family_needs_an_address_on_both_sides), CASE(the_most_routes_fit))
