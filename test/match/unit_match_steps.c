/* The steps of a match do not grow with the queue. A step is one entry or table slot looked at,
 * and the count includes adding the entry, building indexes and growing the table. */
#include "pml/match/posted.h"
#include "pml/match/unexpected.h"
#include "test/support/unit.h"

enum { SOURCES = 1000, SHALLOWEST = 100, DEEPEST = 100000, MIXED = TERN_PATTERNS };

static tern_envelope_t message_of(uint32_t index)
{
    return (tern_envelope_t){(int32_t)(index % SOURCES), (int32_t)(index * 7919)};
}

static tern_envelope_t wanted_of(uint32_t index, unsigned pattern)
{
    tern_envelope_t wanted = message_of(index);
    if (pattern == MIXED)
        pattern = random_below(TERN_PATTERNS);
    if (pattern & TERN_PATTERN_ANY_SOURCE)
        wanted.source = TERN_ANY_SOURCE;
    if (pattern & TERN_PATTERN_ANY_TAG)
        wanted.tag = TERN_ANY_TAG;
    return wanted;
}

/* These return the number of matches. With mixed patterns, wildcards take others' partners. */
static size_t match_posted(const uint32_t *order, size_t depth, unsigned pattern)
{
    tern_posted_t queue = {0};
    tern_posted_entry_t *entries = tern_calloc(depth, sizeof *entries);
    size_t matches = 0;
    for (size_t i = 0; i < depth; i++) {
        entries[i].wanted = wanted_of(i, pattern);
        tern_posted_add(&queue, &entries[i]);
    }
    for (size_t i = 0; i < depth; i++)
        matches += tern_posted_take(&queue, message_of(order[i])) != NULL;
    tern_posted_destruct(&queue);
    free(entries);
    return matches;
}

static size_t match_unexpected(const uint32_t *order, size_t depth, unsigned pattern)
{
    tern_unexpected_t queue = {0};
    tern_unexpected_entry_t *entries = tern_calloc(depth, sizeof *entries);
    size_t matches = 0;
    for (size_t i = 0; i < depth; i++) {
        entries[i].envelope = message_of(i);
        tern_unexpected_add(&queue, &entries[i]);
    }
    for (size_t i = 0; i < depth; i++) {
        tern_envelope_t wanted = wanted_of(order[i], pattern);
        tern_unexpected_entry_t *found =
            i % 2 ? tern_unexpected_find(&queue, wanted) : tern_unexpected_take(&queue, wanted);
        if (found && i % 2)
            tern_unexpected_remove(&queue, found);
        matches += found != NULL;
    }
    tern_unexpected_destruct(&queue);
    free(entries);
    return matches;
}

static void check_flat(size_t (*match)(const uint32_t *, size_t, unsigned))
{
    static const char *const names[] = {"exact", "any source", "any tag", "any", "mixed"};
    for (unsigned pattern = 0; pattern <= MIXED; pattern++) {
        double first = 0;
        for (size_t depth = SHALLOWEST; depth <= DEEPEST; depth *= 10) {
            uint32_t *order = shuffled(depth);
            tern_steps = 0;
            size_t matches = match(order, depth, pattern);
            free(order);
            double steps = (double)tern_steps / (double)depth;
            print_message("%-10s %6zu entries: %4.1f steps\n", names[pattern], depth, steps);
            assert_in_range(matches, pattern == MIXED ? depth / 2 : depth, depth);
            if (depth == SHALLOWEST)
                first = steps;
            /* The slack is for how full the table happens to be. */
            assert_true(steps >= 1 && steps <= 2 * first + 2 && steps <= 32);
        }
    }
}

TEST(posted_steps_are_flat)
{
    check_flat(match_posted);
}

TEST(unexpected_steps_are_flat)
{
    check_flat(match_unexpected);
}

RUN_CASES(CASE(posted_steps_are_flat), CASE(unexpected_steps_are_flat))
