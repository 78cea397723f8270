/* The map of incomplete messages, against a model that counts each message's missing bytes. */
#include "pml/match/reassembly.h"
#include "test/support/unit.h"

enum { MOST_MESSAGES = 3000, SENDERS = 3 };

static tern_reassembly_t map;
static tern_assembly_pool_t pool;
static struct {
    size_t missing;
    tern_assembly_t *entry;
} model[MOST_MESSAGES];
static size_t pooled_in_use, overflows;

/* The senders use the same ids, which wrap after the first. */
static uint64_t key_of(size_t message)
{
    static const int32_t senders[SENDERS] = {0, 1, INT32_MAX};
    return tern_reassembly_key(senders[message % SENDERS],
                               UINT32_MAX + (uint32_t)(message / SENDERS));
}

static size_t size_of(size_t packet)
{
    return 1 + packet * 7919 % 8192;
}

static void begin(size_t message)
{
    tern_assembly_t *entry =
        tern_reassembly_begin(&map, &pool, key_of(message), model[message].missing);
    assert_true(!entry->receive && !entry->kept);
    assert_int_equal(entry->pooled, pooled_in_use < pool.capacity);
    assert_true(pool.made <= pool.capacity);
    ++*(entry->pooled ? &pooled_in_use : &overflows);
    entry->receive = (struct tern_request *)&model[message];
    model[message].entry = entry;
}

static void arrive(size_t message, size_t size)
{
    tern_assembly_t *entry = tern_reassembly_find(&map, key_of(message));
    assert_ptr_equal(entry, model[message].entry);
    size_t missing = model[message].missing -= size;
    if (!entry) {
        begin(message);
        return;
    }
    assert_ptr_equal(entry->receive, &model[message]);
    assert_int_equal(entry->missing, missing + size);
    pooled_in_use -= !missing && entry->pooled;
    assert_int_equal(tern_reassembly_count(&map, &pool, key_of(message), size), !missing);
}

static size_t free_entries(void)
{
    size_t count = 0;
    for (const tern_assembly_t *entry = pool.free; entry; entry = entry->next_free)
        count++;
    return count;
}

/* Packet p belongs to message p % messages. The first `arrivals` of `order` arrive. */
static void deliver(const uint32_t *order, size_t packets, size_t arrivals, size_t messages,
                    size_t capacity)
{
    map = (tern_reassembly_t){0};
    pool = (tern_assembly_pool_t){.capacity = capacity};
    pooled_in_use = overflows = 0;
    memset(model, 0, messages * sizeof *model);
    for (size_t packet = 0; packet < packets; packet++)
        model[packet % messages].missing += size_of(packet);
    for (size_t i = 0; i < arrivals; i++)
        arrive(order[i] % messages, size_of(order[i]));
    for (size_t i = 0; i < messages; i++)
        assert_ptr_equal(tern_reassembly_find(&map, key_of(i)),
                         model[i].missing ? model[i].entry : NULL);
    assert_int_equal(free_entries(), pool.made - pooled_in_use);

    tern_reassembly_destruct(&map, &pool);
    assert_int_equal(free_entries(), pool.made);
    tern_assembly_pool_destruct(&pool);
    assert_true(!pool.free && !pool.made);
}

TEST(every_order_of_eight_packets)
{
    enum { PACKETS = 8, ORDERS = 40320 };
    for (size_t number = 0; number < ORDERS; number++) {
        uint32_t order[PACKETS] = {0};
        /* The number's factorial digits say where each packet is swapped in. */
        for (size_t packet = 0, digits = number; packet < PACKETS; digits /= ++packet) {
            size_t place = digits % (packet + 1);
            order[packet] = order[place];
            order[place] = packet;
        }
        for (size_t messages = 1; messages <= PACKETS / 2; messages++)
            deliver(order, PACKETS, PACKETS, messages, messages / 2);
    }
}

static void deliver_shuffled(size_t messages, size_t percent, size_t capacity)
{
    size_t packets = 2 * messages + random_below(6 * messages);
    uint32_t *order = shuffled(packets);
    deliver(order, packets, packets * percent / 100, messages, capacity);
    free(order);
}

TEST(random_orders_of_many_messages)
{
    for (int round = 0; round < 50; round++)
        deliver_shuffled(1 + random_below(MOST_MESSAGES), 100, random_below(MOST_MESSAGES));
}

TEST(only_an_empty_pool_overflows)
{
    deliver_shuffled(MOST_MESSAGES, 100, MOST_MESSAGES);
    assert_int_equal(overflows, 0);
    deliver_shuffled(MOST_MESSAGES, 100, 0);
    assert_int_equal(overflows, MOST_MESSAGES);
    deliver_shuffled(MOST_MESSAGES, 100, 16);
    assert_in_range(overflows, 1, MOST_MESSAGES - 16);
}

TEST(destruct_takes_back_the_entries_of_incomplete_messages)
{
    for (size_t percent = 0; percent < 100; percent += 5)
        deliver_shuffled(MOST_MESSAGES, percent, random_below(MOST_MESSAGES));
}

RUN_CASES(CASE(every_order_of_eight_packets), CASE(random_orders_of_many_messages),
          CASE(only_an_empty_pool_overflows),
          CASE(destruct_takes_back_the_entries_of_incomplete_messages))
