/* The rings and spaces of shared memory, within one process. */
#include <pthread.h>
#include <sched.h>

#include "btl/shm/ring.h"
#include "test/support/unit.h"

enum { SENDERS = 4, RECORDS_EACH = 30000, BULK_LINES = 256 };

static const uint64_t before_lap_wrap = (uint64_t)(UINT16_MAX - 4) * TERN_RING_LINES;

static tern_ring_t ring;

static void start_at(uint64_t position)
{
    memset(&ring, 0, sizeof ring);
    atomic_store(&ring.space.claimed, position);
    atomic_store(&ring.space.released, position);
}

static tern_record_t record_at(uint64_t position, size_t size)
{
    return (tern_record_t){(uint16_t)size, (uint16_t)(position * 7), (uint8_t)position,
                           (uint8_t)size};
}

/* Each word would pass for a ready record if it were still there a lap later. */
static void fill(char *body, uint64_t position, size_t size)
{
    for (size_t at = 0; at < size; at += 8) {
        uint64_t line = position + (at + 8) / TERN_CACHE_LINE;
        uint64_t word = tern_ring_lap(line + TERN_RING_LINES) | (position * 4096 + at) << 16;
        memcpy(body + at, &word, tern_min(8, size - at));
    }
}

static bool write_record(tern_writer_t *writer, size_t size)
{
    if (!tern_writer_has_room(writer, size))
        return false;
    fill(tern_ring_body(&ring, writer->position), writer->position, size);
    tern_writer_commit(writer, record_at(writer->position, size));
    return true;
}

static bool read_record(tern_reader_t *reader)
{
    tern_record_t record;
    if (!tern_reader_peek(reader, &record))
        return false;
    tern_record_t expected = record_at(reader->position, record.size);
    assert_memory_equal(&record, &expected, sizeof record);
    assert_in_range(record.size, 0, TERN_RECORD_BODY);
    char body[TERN_RECORD_BODY];
    fill(body, reader->position, record.size);
    assert_true(memcmp(tern_reader_body(reader), body, record.size) == 0);
    tern_reader_skip(reader, record);
    tern_reader_release(reader);
    return true;
}

/* Whole laps of short records follow long ones, so that old bodies lie where records begin. */
static size_t random_size(uint64_t position)
{
    bool long_lap = position / TERN_RING_LINES % 5 < 2;
    return random_below((long_lap ? TERN_RECORD_BODY : TERN_LINE_BODY) + 1);
}

static void exercise(uint64_t start, size_t laps, bool changes_writer)
{
    start_at(start);
    tern_writer_t writer = tern_writer_of(&ring);
    tern_reader_t reader;
    tern_reader_open(&reader, &ring);
    while (writer.position < start + laps * TERN_RING_LINES) {
        size_t burst = random_below(200) ? 3 : 2 * TERN_RING_LINES;
        for (size_t left = random_below(burst); left; left--)
            if (!write_record(&writer, random_size(writer.position)))
                assert_true(writer.position - reader.position + TERN_RECORD_LINES >=
                            TERN_RING_LINES);
        for (size_t left = random_below(4 * burst); left; left--) {
            bool has_record = reader.position < writer.position;
            assert_int_equal(read_record(&reader), has_record);
        }
        if (changes_writer && reader.position == writer.position && !random_below(20)) {
            writer = tern_writer_of(&ring);
            tern_reader_open(&reader, &ring);
        }
    }
}

TEST(random_records_over_many_laps)
{
    exercise(0, 500, false);
}

TEST(records_across_the_wrap_of_the_lap)
{
    for (int round = 0; round < 20; round++)
        exercise(before_lap_wrap, 12, round % 2);
}

TEST(writers_take_over_from_each_other)
{
    exercise(0, 500, true);
}

static void *write_alone(void *unused)
{
    tern_writer_t writer = tern_writer_of(&ring);
    for (size_t i = 0; i < RECORDS_EACH; i++)
        while (!write_record(&writer, random_size(writer.position)))
            sched_yield();
    return unused;
}

TEST(one_sender_in_a_thread)
{
    start_at(before_lap_wrap);
    tern_reader_t reader;
    tern_reader_open(&reader, &ring);
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, write_alone, NULL), 0);
    for (size_t i = 0; i < RECORDS_EACH; i++)
        while (!read_record(&reader))
            sched_yield();
    pthread_join(thread, NULL);
    assert_false(read_record(&reader));
}

static void *write_among_many(void *sender)
{
    tern_claimant_t claimant = {&ring.space, TERN_RING_LINES, 0};
    for (uint64_t number = 0, position; number < RECORDS_EACH; number++) {
        while (!tern_space_claim(&claimant, 1, &position))
            sched_yield();
        if (number % 1000 == 0)
            sched_yield(); /* lets later claims be published first */
        memcpy(tern_ring_body(&ring, position), &number, sizeof number);
        tern_ring_publish(&ring, position, (tern_record_t){.sender = *(uint16_t *)sender});
    }
    return NULL;
}

TEST(many_senders_keep_their_own_order)
{
    start_at(before_lap_wrap);
    tern_reader_t reader;
    tern_reader_open(&reader, &ring);
    pthread_t threads[SENDERS];
    uint16_t ids[SENDERS];
    uint64_t next[SENDERS] = {0};
    for (size_t i = 0; i < SENDERS; i++) {
        ids[i] = i;
        assert_int_equal(pthread_create(&threads[i], NULL, write_among_many, &ids[i]), 0);
    }
    tern_record_t record;
    for (size_t left = SENDERS * RECORDS_EACH; left; left--) {
        while (!tern_reader_peek(&reader, &record))
            sched_yield();
        assert_in_range(record.sender, 0, SENDERS - 1);
        assert_memory_equal(tern_reader_body(&reader), &next[record.sender], sizeof *next);
        next[record.sender]++;
        tern_reader_skip(&reader, record);
        tern_reader_release(&reader);
        tern_reader_rewind(&reader);
    }
    for (size_t i = 0; i < SENDERS; i++)
        pthread_join(threads[i], NULL);
    assert_false(tern_reader_peek(&reader, &record));
}

/* A word further on must not grow so old that its lap comes again. */
TEST(light_traffic_stays_at_the_start)
{
    start_at(0);
    tern_reader_t reader;
    tern_reader_open(&reader, &ring);
    tern_claimant_t claimant = {&ring.space, TERN_RING_LINES, 0};
    size_t records = 0, further_on = 0;
    for (uint64_t position = 0; position < (UINT64_C(2) << 16) * TERN_RING_LINES;) {
        size_t burst = position ? 1 + random_below(TERN_REWIND_LINES) : TERN_RING_LINES - 1;
        for (size_t i = 0; i < burst; i++, records++) {
            assert_true(tern_space_claim(&claimant, 1, &position));
            tern_ring_publish(&ring, position, record_at(position, 0));
            further_on += position % TERN_RING_LINES >= 2 * TERN_REWIND_LINES;
        }
        for (size_t i = 0; i < burst; i++) {
            assert_true(read_record(&reader));
            tern_reader_rewind(&reader);
        }
        assert_false(read_record(&reader));
        uint16_t age = reader.lap - ring.lines[TERN_RING_LINES / 2].word;
        assert_in_range(age, 0, TERN_FULL_LAP_EVERY);
    }
    assert_in_range(further_on, 1, records / 100);
}

TEST(claims_come_back_in_any_order)
{
    start_at(0);
    uint16_t early[BULK_LINES] = {0};
    tern_claimant_t claimant = {&ring.space, BULK_LINES, 0};
    tern_releaser_t releaser = {.space = &ring.space, .capacity = BULK_LINES, .early = early};
    struct {
        uint64_t position;
        uint16_t lines;
    } held[BULK_LINES];
    size_t count = 0;
    for (uint64_t end = 0; end < 1000 * BULK_LINES || count;) {
        uint64_t oldest = end;
        for (size_t i = 0; i < count; i++)
            oldest = tern_min(oldest, held[i].position);
        assert_int_equal(atomic_load(&ring.space.released), oldest);
        if (tern_space_rewind(&ring.space, BULK_LINES, &releaser.position)) {
            assert_int_equal(count, 0);
            oldest = end = tern_round_up(end, BULK_LINES);
        }
        if (count && random_below(2)) {
            size_t at = random_below(count);
            tern_space_release(&releaser, held[at].position % BULK_LINES, held[at].lines);
            held[at] = held[--count];
            continue;
        }
        uint64_t lines = 1 + random_below(random_below(20) ? 30 : BULK_LINES), position;
        bool fits = end + lines <= oldest + BULK_LINES;
        assert_int_equal(tern_space_has_room(&claimant, lines), fits);
        assert_int_equal(tern_space_claim(&claimant, lines, &position), fits);
        if (fits) {
            assert_int_equal(position, end);
            held[count].position = position;
            held[count++].lines = lines;
            end += lines;
        }
    }
    assert_int_equal(releaser.early_count, 0);
}

RUN_CASES(CASE(random_records_over_many_laps), CASE(records_across_the_wrap_of_the_lap),
          CASE(writers_take_over_from_each_other), CASE(one_sender_in_a_thread),
          CASE(many_senders_keep_their_own_order), CASE(light_traffic_stays_at_the_start),
          CASE(claims_come_back_in_any_order))
