/* A ring of records, each a whole number of cache lines. A short record is one line, which
 * crosses once between two cores.
 *
 * A record is ready when its first word shows the lap of its position. A record that runs over the
 * end of the ring goes on into the slack behind it. A ring has either one sender, or many, whose
 * records are then one line each. */
#pragma once

#include <string.h>

#include "btl/shm/space.h"

enum {
    TERN_RING_LINES = 1024,
    TERN_RECORD_LINES = 33, /* at most; from about 3 KiB the bulk area is faster */
    TERN_WARM_LINES = 6,
    TERN_RECLAIM_LINES = 64,
    TERN_FULL_LAP_EVERY = 1 << 14,
    TERN_LINE_BODY = TERN_CACHE_LINE - sizeof(uint64_t),
    TERN_RECORD_BODY = TERN_RECORD_LINES * TERN_CACHE_LINE - sizeof(uint64_t),
};

typedef struct tern_line {
    _Alignas(TERN_CACHE_LINE) _Atomic uint64_t word;
    char rest[TERN_LINE_BODY];
} tern_line_t;

/* All zeros is an empty one. */
typedef struct tern_ring {
    tern_space_t space;
    tern_line_t lines[TERN_RING_LINES + TERN_RECORD_LINES];
} tern_ring_t;

/* The first word holds the lap in its low 16 bits, then these. */
typedef struct tern_record {
    uint16_t size; /* of the body */
    uint16_t sender;
    uint8_t tag;
    uint8_t kind;
} tern_record_t;

TERN_INLINE uint16_t tern_ring_lap(uint64_t position)
{
    return (uint16_t)(position / TERN_RING_LINES + 1);
}

TERN_INLINE tern_line_t *tern_ring_line(tern_ring_t *ring, uint64_t position)
{
    return &ring->lines[position % TERN_RING_LINES];
}

TERN_INLINE char *tern_ring_body(tern_ring_t *ring, uint64_t position)
{
    return (char *)ring->lines + position % TERN_RING_LINES * TERN_CACHE_LINE + sizeof(uint64_t);
}

TERN_INLINE size_t tern_record_lines(size_t body_size)
{
    return (sizeof(uint64_t) + body_size + TERN_CACHE_LINE - 1) / TERN_CACHE_LINE;
}

TERN_INLINE uint64_t tern_ring_word(uint16_t lap, tern_record_t record)
{
    return lap | (uint64_t)record.size << 16 | (uint64_t)record.sender << 32 |
           (uint64_t)record.tag << 48 | (uint64_t)record.kind << 56;
}

/* With the release, whoever sees the word sees the body. */
TERN_INLINE void tern_ring_publish(tern_ring_t *ring, uint64_t position, tern_record_t record)
{
    uint64_t word = tern_ring_word(tern_ring_lap(position), record);
    atomic_store_explicit(&tern_ring_line(ring, position)->word, word, memory_order_release);
}

/* Takes free lines into this core's cache. A store to a line that both cores hold waits for the
 * other core, and only stores that stand close together wait at the same time; a prefetch does not
 * help, since the line is there. */
TERN_INLINE void tern_ring_take_lines(tern_ring_t *ring, uint64_t from, uint64_t to)
{
    for (; from < to; from++)
        *(volatile char *)tern_ring_body(ring, from) = 0;
}

/* This is the state of a ring's only sender. */
typedef struct tern_writer {
    tern_ring_t *ring;
    uint64_t position;
    tern_claimant_t claimant;
    uint64_t warm_until;
    uint64_t clean_from; /* no line holds a body's bytes in its first word from this position on */
} tern_writer_t;

/* The ring is empty, though it may have had other senders. */
static inline tern_writer_t tern_writer_of(tern_ring_t *ring)
{
    uint64_t position = atomic_load_explicit(&ring->space.released, memory_order_acquire);
    return (tern_writer_t){.ring = ring,
                           .position = position,
                           .claimant = {&ring->space, TERN_RING_LINES, 0},
                           .clean_from = position + TERN_RING_LINES};
}

/* It needs one line more than the record's own, which the commit may have to write to. */
TERN_INLINE bool tern_writer_has_room(tern_writer_t *writer, size_t body_size)
{
    return tern_space_reaches(&writer->claimant,
                              writer->position + tern_record_lines(body_size) + 1);
}

TERN_INLINE void tern_writer_commit(tern_writer_t *writer, tern_record_t record)
{
    size_t lines = tern_record_lines(record.size);
    uint64_t position = writer->position, next = position + lines;
    writer->position = next;
    /* The receiver will look at the next line, where an old body might pass for a ready record. */
    if (next < writer->clean_from) {
        _Atomic uint64_t *word = &tern_ring_line(writer->ring, next)->word;
        uint16_t lap = tern_ring_lap(next);
        if (TERN_UNLIKELY((uint16_t)atomic_load_explicit(word, memory_order_relaxed) == lap))
            atomic_store_explicit(word, (uint16_t)(lap - 1), memory_order_relaxed);
    }
    if (lines > 1)
        writer->clean_from = next + TERN_RING_LINES;
    tern_ring_publish(writer->ring, position, record);
    /* That holds another record like this one, or a few short ones: the receiver's prefetcher would
     * take more back before they are used. The polled line is left out. */
    uint64_t warm_until = next + 1 + (2 * lines > TERN_WARM_LINES ? lines : TERN_WARM_LINES);
    if (TERN_UNLIKELY(next + lines >= writer->warm_until) && warm_until <= writer->claimant.limit) {
        tern_ring_take_lines(writer->ring, next + 1, warm_until);
        writer->warm_until = warm_until;
    }
}

typedef struct tern_reader {
    tern_line_t *line; /* at `position`, so that an idle poll is two loads and a compare */
    uint16_t lap;
    uint64_t position;
    uint64_t released;
    tern_ring_t *ring;
} tern_reader_t;

/* Other threads may look at these two without the reader's lock. */
TERN_INLINE void tern_reader_watch(tern_reader_t *reader, tern_line_t *line, uint16_t lap)
{
    __atomic_store_n(&reader->line, line, __ATOMIC_RELAXED);
    __atomic_store_n(&reader->lap, lap, __ATOMIC_RELAXED);
}

/* The answer is only a hint, unless this thread is the reader. */
TERN_INLINE bool tern_reader_may_have_record(const tern_reader_t *reader)
{
    const tern_line_t *line = __atomic_load_n(&reader->line, __ATOMIC_RELAXED);
    return (uint16_t)atomic_load_explicit(&line->word, memory_order_relaxed) ==
           __atomic_load_n(&reader->lap, __ATOMIC_RELAXED);
}

TERN_INLINE void tern_reader_seek(tern_reader_t *reader, uint64_t position)
{
    reader->position = position;
    tern_reader_watch(reader, tern_ring_line(reader->ring, position), tern_ring_lap(position));
}

static inline void tern_reader_open(tern_reader_t *reader, tern_ring_t *ring)
{
    reader->ring = ring;
    reader->released = atomic_load_explicit(&ring->space.released, memory_order_relaxed);
    tern_reader_seek(reader, reader->released);
}

/* Until it is opened again, it watches a line of zeros and finds nothing. */
static inline void tern_reader_park(tern_reader_t *reader, tern_line_t *zeros)
{
    tern_reader_watch(reader, zeros, 1);
}

TERN_INLINE bool tern_reader_peek(const tern_reader_t *reader, tern_record_t *record)
{
    uint64_t word = atomic_load_explicit(&reader->line->word, memory_order_acquire);
    *record = (tern_record_t){.size = (uint16_t)(word >> 16),
                              .sender = (uint16_t)(word >> 32),
                              .tag = (uint8_t)(word >> 48),
                              .kind = (uint8_t)(word >> 56)};
    return (uint16_t)word == reader->lap;
}

TERN_INLINE const char *tern_reader_body(const tern_reader_t *reader)
{
    return (const char *)reader->line + sizeof(uint64_t);
}

TERN_INLINE void tern_reader_skip(tern_reader_t *reader, tern_record_t record)
{
    tern_reader_seek(reader, reader->position + tern_record_lines(record.size));
}

/* Lets senders reuse what has been skipped. */
TERN_INLINE void tern_reader_release(tern_reader_t *reader)
{
    reader->released = reader->position;
    tern_space_release_to(&reader->ring->space, reader->position);
}

/* This serves a ring with many senders. Now and then a lap is run in full, or a word in the part
 * that is left out would grow old enough to show the present lap again. */
static inline void tern_reader_rewind(tern_reader_t *reader)
{
    uint64_t position = reader->position;
    if (reader->lap % TERN_FULL_LAP_EVERY &&
        tern_space_rewind(&reader->ring->space, TERN_RING_LINES, &position))
        tern_reader_seek(reader, reader->released = position);
}

/* Releases in batches, and first takes the lines out of the sender's cache, whose prefetcher can
 * then fetch them ahead of a long record. */
TERN_INLINE void tern_reader_reclaim(tern_reader_t *reader)
{
    if (TERN_LIKELY(reader->position - reader->released < TERN_RECLAIM_LINES))
        return;
    tern_ring_take_lines(reader->ring, reader->released, reader->position);
    tern_reader_release(reader);
}
