/* Which pairs tern-check marks and which nodes it names, on made-up fabrics. */
#include <stdio.h>

#include "cli/check/outliers.h"
#include "cli/check/pairing.h"
#include "test/support/unit.h"

enum { MOST_NODES = 1000, PARTNERS = 64 };

static tern_result_t results[MOST_NODES * PARTNERS / 2];
static tern_suspect_t suspects[MOST_NODES];
static size_t count;
static int node_count;

/* Switches add up to 80% to the latency, and other traffic takes up to 20% of the bandwidth. */
static void make_sound_fabric(int nodes)
{
    tern_pairing_t pairing = tern_pairing_plan(nodes, PARTNERS);
    node_count = nodes;
    count = 0;
    for (int round = 0; round < pairing.rounds; round++) {
        for (int node = 0; node < nodes; node++) {
            int other = tern_pairing_partner(&pairing, round, node);
            if (other > node)
                results[count++] =
                    (tern_result_t){.nodes = {node, other},
                                    .transport = "verbs",
                                    .rails = 2,
                                    .latency = 1e-8 * (double)(100 + random_below(81)),
                                    .bandwidths = {1e8 * (double)(100 - random_below(21)),
                                                   1e8 * (double)(100 - random_below(21))}};
        }
    }
}

static bool has_node(const tern_result_t *result, int node)
{
    return result->nodes[0] == node || result->nodes[1] == node;
}

static size_t find_suspects(void)
{
    return tern_outliers_suspects(results, count, node_count, suspects);
}

static void spoil(tern_result_t *result, unsigned mark, int side)
{
    if (mark == TERN_MARK_TRANSPORT) {
        snprintf(result->transport, sizeof result->transport, "tcp");
        result->latency = 1.9e-6;
    }
    if (mark == TERN_MARK_RAILS)
        result->rails = 1;
    if (mark == TERN_MARK_LATENCY)
        result->latency *= 4;
    if (mark == TERN_MARK_BANDWIDTH)
        result->bandwidths[side] /= 2;
}

static const int sizes[] = {3, 4, 5, 16, MOST_NODES};

TEST(sound_fabric_has_no_outlier)
{
    for (size_t size = 0; size < TERN_COUNT_OF(sizes); size++) {
        make_sound_fabric(sizes[size]);
        assert_int_equal(tern_outliers_mark(results, count, false).pairs, count);
        for (size_t i = 0; i < count; i++)
            assert_int_equal(results[i].marks, 0);
        assert_int_equal(find_suspects(), 0);
    }
}

static void expect_bad_node_named(int nodes, unsigned mark)
{
    make_sound_fabric(nodes);
    int bad = (int)random_below(nodes), pairs = nodes > PARTNERS ? PARTNERS : nodes - 1;
    for (size_t i = 0; i < count; i++)
        if (has_node(&results[i], bad))
            spoil(&results[i], mark, results[i].nodes[1] == bad);
    tern_outliers_mark(results, count, false);
    for (size_t i = 0; i < count; i++)
        assert_int_equal(results[i].marks, has_node(&results[i], bad) ? mark : 0);
    assert_int_equal(find_suspects(), 1);
    assert_memory_equal(suspects, (&(tern_suspect_t){bad, pairs, pairs}), sizeof *suspects);
}

TEST(bad_node_is_named_for_each_kind_of_fault)
{
    for (size_t size = 0; size < TERN_COUNT_OF(sizes); size++)
        for (unsigned mark = TERN_MARK_TRANSPORT; mark <= TERN_MARK_LATENCY; mark *= 2)
            expect_bad_node_named(sizes[size], mark);
}

TEST(one_bad_pair_blames_no_node)
{
    for (size_t size = 0; size < TERN_COUNT_OF(sizes); size++) {
        make_sound_fabric(sizes[size]);
        spoil(&results[1], TERN_MARK_BANDWIDTH, 0);
        tern_outliers_mark(results, count, false);
        assert_int_equal(results[1].marks, TERN_MARK_BANDWIDTH);
        assert_int_equal(find_suspects(), 0);
    }
}

TEST(two_bad_nodes_are_named_and_their_partners_are_not)
{
    make_sound_fabric(16);
    for (size_t i = 0; i < count; i++)
        if (has_node(&results[i], 9) || (has_node(&results[i], 2) && !has_node(&results[i], 3)))
            results[i].marks = TERN_MARK_WRONG_BYTES;
    tern_outliers_mark(results, count, false);
    assert_int_equal(find_suspects(), 2);
    assert_memory_equal(suspects, ((tern_suspect_t[]){{9, 15, 15}, {2, 14, 15}}),
                        2 * sizeof *suspects);
}

TEST(one_fast_pair_does_not_make_the_rest_outliers)
{
    make_sound_fabric(5);
    results[0] = (tern_result_t){.nodes = {0, 1},
                                 .transport = "ofi",
                                 .rails = 4,
                                 .latency = 1e-7,
                                 .bandwidths = {1e11, 1e11}};
    tern_norm_t norm = tern_outliers_mark(results, count, false);
    assert_string_equal(norm.transport, "verbs");
    assert_int_equal(norm.rails, 2);
    for (size_t i = 0; i < count; i++)
        assert_int_equal(results[i].marks, i ? 0 : TERN_MARK_TRANSPORT);
}

TEST(spread_and_slowdown_follow_the_figures)
{
    count = 5;
    for (size_t i = 0; i < count; i++)
        results[i] = (tern_result_t){.nodes = {0, 1},
                                     .latency = (double[]){2, 16, 1, 4, 8}[i],
                                     .bandwidths = {64, (double[]){1, 32, 8, 16, 4}[i]}};
    tern_norm_t norm = tern_outliers_mark(results, count, false);
    assert_memory_equal(&norm.latency, (&(tern_spread_t){1, 4, 16}), sizeof norm.latency);
    assert_memory_equal(&norm.bandwidth, (&(tern_spread_t){32, 8, 1}), sizeof norm.bandwidth);
    assert_true(results[0].slowdown == 8 && results[1].slowdown == 4);
}

TEST(pairs_within_a_node_are_compared_among_themselves)
{
    make_sound_fabric(3);
    assert_int_equal(tern_outliers_mark(results, count, true).pairs, 0);
    for (int i = 0; i < 9; i++)
        results[count++] = (tern_result_t){.nodes = {i / 3, i / 3},
                                           .transport = "shm",
                                           .rails = 1,
                                           .latency = i < 3 ? 1e-6 : 1e-7,
                                           .bandwidths = {1e11, 1e11}};
    assert_int_equal(tern_outliers_mark(results, count, false).pairs, 3);
    assert_int_equal(tern_outliers_mark(results, count, true).pairs, 9);
    for (size_t i = 0; i < count; i++)
        assert_int_equal(results[i].marks, i / 3 == 1 ? TERN_MARK_LATENCY : 0);
    assert_int_equal(find_suspects(), 0);
}

RUN_CASES(CASE(sound_fabric_has_no_outlier), CASE(bad_node_is_named_for_each_kind_of_fault),
          CASE(one_bad_pair_blames_no_node),
          CASE(two_bad_nodes_are_named_and_their_partners_are_not),
          CASE(one_fast_pair_does_not_make_the_rest_outliers),
          CASE(spread_and_slowdown_follow_the_figures),
          CASE(pairs_within_a_node_are_compared_among_themselves))
