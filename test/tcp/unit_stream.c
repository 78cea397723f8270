/* The parser gives the same frames wherever the bytes are cut, and refuses what cannot be a frame.
 */
#include "test/support/unit.h"
#include "test/tcp/reads.h"

enum { MOST_FRAMES = 32, ROOM = 1 << 20 };

static struct sample {
    char bytes[ROOM];
    size_t size, count, taken;
    tern_tcp_header_t headers[MOST_FRAMES];
    const char *payloads[MOST_FRAMES];
    char *place;
} sample;

static void add(tern_tcp_kind_t kind, uint32_t size)
{
    tern_tcp_header_t *header = &sample.headers[sample.count];
    *header = (tern_tcp_header_t){{size, kind, (uint8_t)random_word(), 0},
                                  {random_word(), random_word(), random_word(), random_word()}};
    memcpy(sample.bytes + sample.size, header, tern_tcp_header_size(kind));
    sample.size += tern_tcp_header_size(kind);
    sample.payloads[sample.count++] = sample.bytes + sample.size;
    for (size_t i = 0; i < size + tern_tcp_padding(size); i++)
        sample.bytes[sample.size++] = (char)random_word();
}

static void *place(tern_tcp_stream_t *stream, const tern_tcp_header_t *header)
{
    (void)stream;
    assert_null(sample.place);
    return sample.place = tern_malloc(header->frame.size);
}

static void take(tern_tcp_stream_t *stream, const tern_tcp_header_t *header, const void *payload)
{
    (void)stream;
    const tern_tcp_frame_t *frame = &header->frame;
    assert_true(sample.taken < sample.count);
    assert_memory_equal(header, &sample.headers[sample.taken], tern_tcp_header_size(frame->kind));
    if (frame->size) {
        assert_memory_equal(payload, sample.payloads[sample.taken], frame->size);
        assert_int_equal((uintptr_t)payload % 8, 0);
        assert_true(frame->kind == TERN_TCP_PACKET || payload == sample.place);
    }
    free(sample.place);
    sample.place = NULL;
    sample.taken++;
}

static const tern_tcp_consumer_t consumer = {place, take};

static void begin(void)
{
    sample.size = sample.count = sample.taken = 0;
}

/* The cuts ascend, and the last is the sample's end. */
static void read_with_cuts(const size_t *cuts)
{
    tern_tcp_stream_t stream = {0};
    sample.taken = 0;
    for (size_t at = 0; at < sample.size; at = *cuts++) {
        assert_false(stream.has_ended);
        assert_null(read_bytes(&stream, &consumer, sample.bytes + at, *cuts - at));
    }
    assert_int_equal(sample.taken, sample.count);
    assert_true(stream.has_ended);
}

static void add_every_kind(void)
{
    begin();
    for (uint32_t size = 0; size <= 9; size++)
        add(TERN_TCP_PACKET, size);
    add(TERN_TCP_PUT, 13);
    add(TERN_TCP_PUT_ACK, 0);
    add(TERN_TCP_PACKET, 27);
    add(TERN_TCP_GET, 0);
    add(TERN_TCP_NOTIFIED_PUT, 16);
    add(TERN_TCP_GET_REPLY, 1);
    add(TERN_TCP_PACKET, 8);
    add(TERN_TCP_GOODBYE, 0);
}

TEST(every_pair_of_cuts)
{
    add_every_kind();
    for (size_t first = 1; first <= sample.size; first++)
        for (size_t second = first; second <= sample.size; second++)
            read_with_cuts((size_t[]){first, second, sample.size});
}

TEST(reads_of_every_length)
{
    add_every_kind();
    size_t *cuts = tern_calloc(sample.size, sizeof *cuts);
    for (size_t step = 1; step <= sample.size; step++) {
        for (size_t i = 0; i < sample.size; i++)
            cuts[i] = tern_min((i + 1) * step, sample.size);
        read_with_cuts(cuts);
    }
    free(cuts);
}

TEST(long_frames_with_random_cuts)
{
    static size_t cuts[ROOM];
    begin();
    add(TERN_TCP_PACKET, TERN_TCP_PACKET_LIMIT);
    for (int i = 0; i < 12; i++)
        add(i % 2 ? TERN_TCP_PACKET : TERN_TCP_PUT, 1 + random_below(TERN_TCP_PACKET_LIMIT));
    add(TERN_TCP_FINAL_GOODBYE, 0);
    for (int round = 0; round < 50; round++) {
        for (size_t i = 0, at = 0; at < sample.size; i++)
            at = cuts[i] = tern_min(at + 1 + random_below(2 << random_below(18)), sample.size);
        read_with_cuts(cuts);
    }
}

TEST(bad_headers_are_refused_before_anything_is_placed)
{
    const tern_tcp_frame_t frames[] = {
        {0, 0, 0, 0},
        {0, TERN_TCP_KINDS, 0, 0},
        {8, TERN_TCP_PACKET, 0, 1},
        {TERN_TCP_PACKET_LIMIT + 1, TERN_TCP_PACKET, 0, 0},
        {TERN_TCP_SLICE_LIMIT + 1, TERN_TCP_PUT, 0, 0},
        {UINT32_MAX, TERN_TCP_GET_REPLY, 0, 0},
        {0, TERN_TCP_NOTIFIED_PUT, 0, 0},
        {8, TERN_TCP_GET, 0, 0},
        {8, TERN_TCP_GOODBYE, 0, 0},
    };
    begin();
    for (size_t i = 0; i < TERN_COUNT_OF(frames); i++) {
        tern_tcp_stream_t stream = {0};
        const char *bytes = (const char *)&frames[i];
        assert_null(read_bytes(&stream, &consumer, bytes, sizeof *frames - 1));
        assert_non_null(read_bytes(&stream, &consumer, bytes + sizeof *frames - 1, 1));
        assert_null(sample.place);
    }
}

TEST(nothing_follows_a_goodbye)
{
    begin();
    add(TERN_TCP_GOODBYE, 0);
    add(TERN_TCP_PACKET, 8);
    tern_tcp_stream_t stream = {0};
    assert_non_null(read_bytes(&stream, &consumer, sample.bytes, sample.size));
    assert_int_equal(sample.taken, 1);
}

RUN_CASES(CASE(every_pair_of_cuts), CASE(reads_of_every_length), CASE(long_frames_with_random_cuts),
          CASE(bad_headers_are_refused_before_anything_is_placed), CASE(nothing_follows_a_goodbye))
