/* Both queues against a naive list, which is MPI's rule: the oldest that matches. */
#include "pml/match/posted.h"
#include "pml/match/unexpected.h"
#include "test/support/unit.h"

enum { MOST = 2000, OPERATIONS = 40000 };

typedef struct list {
    size_t count;
    struct {
        tern_envelope_t envelope;
        void *entry;
    } items[MOST];
} list_t;

typedef struct traffic {
    int sources, tags;
    size_t depth;
    unsigned wild_percent;
} traffic_t;

static tern_posted_t posted;
static tern_unexpected_t unexpected;
static list_t receives, messages;

static bool mpi_matches(tern_envelope_t wanted, tern_envelope_t message)
{
    if (wanted.source != TERN_ANY_SOURCE && wanted.source != message.source)
        return false;
    return wanted.tag == TERN_ANY_TAG ? message.tag >= 0 : wanted.tag == message.tag;
}

static void append(list_t *list, tern_envelope_t envelope, void *entry)
{
    list->items[list->count].envelope = envelope;
    list->items[list->count++].entry = entry;
}

static void discard(list_t *list, size_t at)
{
    free(list->items[at].entry);
    memmove(&list->items[at], &list->items[at + 1], (--list->count - at) * sizeof *list->items);
}

static void arrive(tern_envelope_t message, size_t depth)
{
    size_t at = 0;
    while (at < receives.count && !mpi_matches(receives.items[at].envelope, message))
        at++;
    tern_posted_entry_t *taken = tern_posted_take(&posted, message);
    assert_ptr_equal(taken, at < receives.count ? receives.items[at].entry : NULL);
    if (taken) {
        assert_false(tern_posted_remove(&posted, taken)); /* too late to cancel */
        discard(&receives, at);
    } else if (messages.count < depth) {
        tern_unexpected_entry_t *entry = tern_malloc(sizeof *entry);
        entry->envelope = message;
        tern_unexpected_add(&unexpected, entry);
        append(&messages, message, entry);
    }
}

static size_t probe(tern_envelope_t wanted)
{
    size_t at = 0;
    while (at < messages.count && !mpi_matches(wanted, messages.items[at].envelope))
        at++;
    assert_ptr_equal(tern_unexpected_find(&unexpected, wanted),
                     at < messages.count ? messages.items[at].entry : NULL);
    return at;
}

static void receive(tern_envelope_t wanted, size_t depth)
{
    size_t at = probe(wanted);
    tern_unexpected_entry_t *oldest = at < messages.count ? messages.items[at].entry : NULL;
    /* A matched probe removes what it has found, and a receive takes it. */
    if (oldest && random_below(2))
        tern_unexpected_remove(&unexpected, oldest);
    else if (tern_unexpected_may_match(&unexpected, wanted))
        assert_ptr_equal(tern_unexpected_take(&unexpected, wanted), oldest);
    if (at < messages.count) {
        discard(&messages, at);
    } else if (receives.count < depth) {
        tern_posted_entry_t *entry = tern_malloc(sizeof *entry);
        entry->wanted = wanted;
        tern_posted_add(&posted, entry);
        append(&receives, wanted, entry);
    }
}

static void cancel(size_t at)
{
    assert_true(tern_posted_remove(&posted, receives.items[at].entry));
    assert_false(tern_posted_remove(&posted, receives.items[at].entry));
    discard(&receives, at);
}

static tern_envelope_t random_envelope(traffic_t traffic, unsigned wild_percent)
{
    int tag = (int)random_below(traffic.tags), kind = (int)random_below(8);
    tern_envelope_t envelope = {(int)random_below(traffic.sources), tag};
    if (kind < 2)
        envelope.tag = kind ? INT32_MAX - tag : -2 - tag;
    if (random_below(100) < wild_percent)
        envelope.source = TERN_ANY_SOURCE;
    if (random_below(100) < wild_percent)
        envelope.tag = TERN_ANY_TAG;
    return envelope;
}

static void count_receive(const tern_posted_entry_t *entry, void *count)
{
    *(size_t *)count += entry != NULL;
}

static void count_message(const tern_unexpected_entry_t *entry, void *count)
{
    *(size_t *)count += entry != NULL;
}

static void check_visits_and_drain(void)
{
    size_t receive_count = 0, message_count = 0;
    tern_posted_visit(&posted, count_receive, &receive_count);
    tern_unexpected_visit(&unexpected, count_message, &message_count);
    assert_int_equal(receive_count, receives.count);
    assert_int_equal(message_count, messages.count);
    assert_int_equal(tern_unexpected_any(&unexpected) != NULL, messages.count != 0);
    while (receives.count)
        cancel(random_below(receives.count));
    while (messages.count)
        receive(messages.items[random_below(messages.count)].envelope, 0);
    assert_null(tern_unexpected_any(&unexpected));
    assert_int_equal(posted.buckets.count + unexpected.buckets.count, 0);
}

/* Phases that favour one side fill each queue, and take it between its list and its buckets. */
static void compare_under(traffic_t traffic)
{
    for (size_t done = 0; done < OPERATIONS;) {
        size_t arrival_percent = 5 + 45 * random_below(3);
        for (size_t left = 1 + random_below(3 * traffic.depth); left; left--, done++) {
            size_t kind = random_below(20);
            if (kind == 0 && receives.count)
                cancel(random_below(receives.count));
            else if (kind == 1)
                probe(random_envelope(traffic, 50));
            else if (random_below(100) < arrival_percent)
                arrive(random_envelope(traffic, 0), traffic.depth);
            else
                receive(random_envelope(traffic, traffic.wild_percent), traffic.depth);
        }
        if (!random_below(4))
            check_visits_and_drain();
    }
    check_visits_and_drain();
    tern_posted_destruct(&posted);
    tern_unexpected_destruct(&unexpected);
}

TEST(short_queues)
{
    compare_under((traffic_t){.sources = 2, .tags = 2, .depth = 4, .wild_percent = 40});
}

TEST(queues_around_the_walk_limit)
{
    compare_under((traffic_t){4, 4, 2 * TERN_WALK_LIMIT, 25});
}

TEST(queues_around_the_list_limit)
{
    compare_under((traffic_t){5, 3, 2 * TERN_POSTED_LIST_LIMIT, 40});
}

TEST(deep_queues_of_few_keys)
{
    compare_under((traffic_t){3, 3, MOST, 30});
}

TEST(deep_queues_of_many_keys)
{
    compare_under((traffic_t){40, 40, MOST, 5});
}

TEST(deep_queues_without_wildcards)
{
    compare_under((traffic_t){20, 20, MOST, 0});
}

RUN_CASES(CASE(short_queues), CASE(queues_around_the_walk_limit),
          CASE(queues_around_the_list_limit), CASE(deep_queues_of_few_keys),
          CASE(deep_queues_of_many_keys), CASE(deep_queues_without_wildcards))
