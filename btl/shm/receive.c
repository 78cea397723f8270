/* Polls the inbox and the rings, and gives the rings to the busiest senders. */
#include "btl/shm/shm.h"
#include "util/clock.h"

enum {
    BATCH = 64,          /* records from one ring in one poll */
    REVIEW_EVERY = 1024, /* records through the inbox */
    MOST_AWAITED_LINES = 9,
    PAGE = 4096,
};

/* A ring without a sender points at this. It is never ready. */
static tern_line_t no_line;

static tern_shm_endpoint_t *sender_of(tern_record_t record)
{
    if (record.sender >= tern_shm.endpoint_count || !tern_shm.endpoints[record.sender])
        tern_malformed(&tern_shm.btl.module.super, "a record from no known peer");
    return tern_shm.endpoints[record.sender];
}

TERN_INLINE void deliver(tern_record_t record, tern_segment_t first, tern_segment_t second)
{
    tern_btl_deliver(&tern_shm.btl, &sender_of(record)->super, record.tag, first, second);
}

static TERN_COLD void answer_timed(tern_record_t record, tern_bulk_reference_t reference,
                                   int64_t since)
{
    tern_shm_timing_t timing = {reference.first_line,
                                (uint32_t)tern_min((size_t)(tern_now() - since) + 1, UINT32_MAX)};
    atomic_store_explicit(&tern_shm.segment->timings[record.sender % TERN_SHM_TIMINGS], timing,
                          memory_order_relaxed);
}

static void deliver_bulk(tern_record_t record, const char *body)
{
    tern_bulk_reference_t reference;
    memcpy(&reference, body, sizeof reference);
    if (record.size < sizeof reference || reference.first_line >= tern_shm.bulk.capacity ||
        !reference.lines || reference.lines > TERN_SHM_MAX_PACKET / TERN_CACHE_LINE ||
        reference.size > reference.lines * TERN_CACHE_LINE)
        tern_malformed(&tern_shm.btl.module.super, "a record that points outside the bulk area");
    tern_segment_t start = {body + sizeof reference, record.size - sizeof reference};
    tern_segment_t rest = {tern_shm.bulk_area + (size_t)reference.first_line * TERN_CACHE_LINE,
                           reference.size};
    /* The processor's own prefetcher starts anew in each page. */
    for (size_t at = 0; at < rest.size; at += PAGE)
        __builtin_prefetch((const char *)rest.data + at);
    int64_t timed_from = record.kind & TERN_RECORD_TIMED ? tern_now() : 0;
    if (start.size)
        deliver(record, start, rest);
    else
        deliver(record, rest, (tern_segment_t){0});
    if (timed_from)
        answer_timed(record, reference, timed_from);
    tern_lock(&tern_shm.bulk_lock);
    tern_count_add_alone(&tern_shm.streamed_packets, (record.kind & TERN_RECORD_STREAMED) != 0);
    tern_space_release(&tern_shm.bulk, reference.first_line, reference.lines);
    tern_unlock(&tern_shm.bulk_lock);
}

/* Returns false for a record that manages the rings. */
TERN_INLINE bool deliver_record(tern_shm_channel_t *channel, tern_record_t record)
{
    const char *body = tern_reader_body(&channel->reader);
    if (TERN_UNLIKELY(record.size > TERN_RECORD_BODY))
        tern_malformed(&tern_shm.btl.module.super, "a record that is too long");
    if (TERN_LIKELY(record.kind == TERN_RECORD_INLINE))
        deliver(record, (tern_segment_t){body, record.size}, (tern_segment_t){0});
    else if ((record.kind & ~(TERN_RECORD_STREAMED | TERN_RECORD_TIMED)) == TERN_RECORD_BULK)
        deliver_bulk(record, body);
    else if (record.kind == TERN_RECORD_ACCESS)
        tern_shm_serve((tern_shm_access_t *)body, record.size);
    else
        return record.kind == TERN_RECORD_SKIP;
    tern_count_add_alone(&channel->packets, 1);
    return true;
}

/* The records that follow one like them share its checks and its descriptor. */
static __attribute__((noinline)) int drain_alike(tern_shm_channel_t *channel, tern_record_t first,
                                                 int most, tern_until_t until)
{
    tern_handler_t handler = tern_callbacks_find(&tern_shm.btl.callbacks, first.tag);
    if (!handler || first.kind != TERN_RECORD_INLINE)
        return 0;
    tern_receive_descriptor_t arrival = {.btl = &tern_shm.btl.module.super,
                                         .endpoint = &sender_of(first)->super,
                                         .callback_data = tern_shm.btl.callbacks.callback_data,
                                         .tag = first.tag};
    tern_reader_t *reader = &channel->reader;
    const uint64_t rest = tern_ring_word(0, first);
    const size_t lines = tern_record_lines(first.size);
    arrival.segments[0].size = first.size;
    int count = 0;
    while (count < most && atomic_load_explicit(&reader->line->word, memory_order_acquire) ==
                               (rest | reader->lap)) {
        arrival.segments[0].data = tern_reader_body(reader);
        handler(&arrival);
        tern_reader_seek(reader, reader->position + lines);
        count++;
        if (tern_has_come(until))
            break;
    }
    tern_count_add_alone(&channel->packets, count);
    return count;
}

static int drain_ring(tern_shm_channel_t *channel, tern_until_t until)
{
    tern_reader_t *reader = &channel->reader;
    int count = 0;
    for (tern_record_t record; tern_reader_peek(reader, &record);) {
        if (!deliver_record(channel, record))
            tern_malformed(&tern_shm.btl.module.super, "a record of an unknown kind");
        tern_reader_skip(reader, record);
        if (++count == BATCH || tern_has_come(until) || !tern_reader_may_have_record(reader))
            break;
        count += drain_alike(channel, record, BATCH - count, until);
        if (count == BATCH || tern_has_come(until))
            break;
    }
    tern_reader_reclaim(reader);
    return count;
}

static void open_ring(size_t number, const tern_shm_endpoint_t *sender)
{
    tern_shm_channel_t *channel = &tern_shm.rings[number];
    tern_reader_open(&channel->reader, &tern_shm.segment->rings[number]);
    channel->sender = (uint16_t)sender->address.local_rank;
    channel->is_open = true;
    /* It counts as busy at its first review, for which it may have had no time. */
    channel->packets_at_review = -1;
    if (number >= atomic_load(&tern_shm.ring_bound))
        atomic_store(&tern_shm.ring_bound, number + 1);
    tern_count_add_alone(&tern_shm.rings_opened, 1);
}

static void close_ring(size_t number)
{
    tern_shm_channel_t *channel = &tern_shm.rings[number];
    while (drain_ring(channel, NULL))
        continue;
    tern_reader_release(&channel->reader);
    tern_reader_park(&channel->reader, &no_line);
    channel->is_open = false;
    atomic_store(&tern_shm.segment->ring_taken[number], false);
}

/* Returns false if the ring is being read, and the record has to wait. */
static TERN_COLD bool manage_rings(tern_record_t record)
{
    if (record.tag >= TERN_SHM_MAX_RINGS)
        tern_malformed(&tern_shm.btl.module.super, "the number of a ring that does not exist");
    if (record.kind == TERN_RECORD_EVICT) {
        tern_shm_leave_ring(sender_of(record), record.tag);
        return true;
    }
    tern_shm_channel_t *channel = &tern_shm.rings[record.tag];
    if (record.tag >= tern_shm.address.ring_count ||
        record.kind != (channel->is_open ? TERN_RECORD_CLOSE : TERN_RECORD_OPEN))
        tern_malformed(&tern_shm.btl.module.super, "a record of an unknown kind, or out of turn");
    if (!tern_enter(&channel->lock))
        return false;
    if (channel->is_open)
        close_ring(record.tag);
    else
        open_ring(record.tag, sender_of(record));
    tern_unlock(&channel->lock);
    return true;
}

/* While the inbox is busy and no ring is free, the rings that have been silent are called in. */
static TERN_COLD void review_rings(void)
{
    bool all_taken = true;
    for (size_t i = 0; i < tern_shm.address.ring_count; i++)
        all_taken &= tern_shm.rings[i].is_open;
    tern_shm.inbox.packets_at_review = tern_count_get(&tern_shm.inbox.packets);
    for (size_t i = 0; i < tern_shm.address.ring_count; i++) {
        tern_shm_channel_t *channel = &tern_shm.rings[i];
        int64_t packets = tern_count_get(&channel->packets);
        if (all_taken && packets == channel->packets_at_review)
            tern_shm_ask_for_ring_back(tern_shm.endpoints[channel->sender], i);
        channel->packets_at_review = packets;
    }
}

static void rewind_shared_parts(tern_reader_t *inbox)
{
    tern_reader_rewind(inbox);
    tern_lock(&tern_shm.bulk_lock);
    tern_space_rewind(tern_shm.bulk.space, tern_shm.bulk.capacity, &tern_shm.bulk.position);
    tern_unlock(&tern_shm.bulk_lock);
}

static int drain_inbox(tern_shm_channel_t *inbox, tern_until_t until)
{
    tern_reader_t *reader = &inbox->reader;
    int count = 0;
    for (tern_record_t record; tern_reader_peek(reader, &record);) {
        if (record.size > TERN_LINE_BODY)
            tern_malformed(&tern_shm.btl.module.super, "a record that is too long");
        if (!deliver_record(inbox, record) && !manage_rings(record))
            break;
        tern_reader_skip(reader, record);
        if (++count == BATCH || tern_has_come(until))
            break;
    }
    tern_reader_release(reader);
    if (!tern_reader_may_have_record(reader))
        rewind_shared_parts(reader);
    if (tern_count_get(&inbox->packets) - inbox->packets_at_review >= REVIEW_EVERY)
        review_rings();
    return count;
}

TERN_INLINE int poll_channel(tern_shm_channel_t *channel, tern_until_t until,
                             int (*drain)(tern_shm_channel_t *, tern_until_t))
{
    if (TERN_LIKELY(!tern_reader_may_have_record(&channel->reader)) || !tern_enter(&channel->lock))
        return 0;
    int count = drain(channel, until);
    tern_unlock(&channel->lock);
    return count;
}

/* Every ring gets a turn even after `until` is set, so that no sender starves. An idle poll costs
 * one line for the inbox and one for each ring in use, whatever the number of peers, and no
 * lock. */
int tern_shm_poll(tern_until_t until)
{
    /* Threads that only poll leave the line shared. */
    if (!atomic_load_explicit(&tern_shm.has_polled, memory_order_relaxed))
        atomic_store_explicit(&tern_shm.has_polled, true, memory_order_relaxed);
    int count = poll_channel(&tern_shm.inbox, until, drain_inbox);
    size_t bound = atomic_load_explicit(&tern_shm.ring_bound, memory_order_relaxed);
    for (size_t i = 0; i < bound; i++)
        count += poll_channel(&tern_shm.rings[i], until, drain_ring);
    return count + tern_btl_retry(&tern_shm.btl);
}

TERN_INLINE bool hand_over_record(tern_shm_channel_t *channel, tern_taker_t take, void *data)
{
    if (!tern_enter(&channel->lock))
        return false;
    tern_reader_t *reader = &channel->reader;
    tern_record_t record;
    bool is_taken = tern_reader_peek(reader, &record) && record.kind == TERN_RECORD_INLINE &&
                    record.size <= TERN_RECORD_BODY &&
                    take(record.tag, tern_reader_body(reader), record.size, data);
    if (is_taken) {
        tern_count_add_alone(&channel->taken_packets, 1);
        tern_count_add_alone(&channel->packets, 1);
        tern_reader_skip(reader, record);
        tern_reader_reclaim(reader);
    }
    tern_unlock(&channel->lock);
    return is_taken;
}

bool tern_shm_await(unsigned spins, size_t likely_size, tern_taker_t take, void *data)
{
    size_t bound = atomic_load_explicit(&tern_shm.ring_bound, memory_order_relaxed);
    if (!bound || tern_count_get(&tern_shm.btl.blocked_count))
        return false;
    /* The rest of a short record then crosses together with its first line. From a longer one this
     * would take lines that the sender is still writing. */
    size_t lines = tern_record_lines(likely_size);
    if (lines > MOST_AWAITED_LINES || bound > 1)
        lines = 1;
    for (; spins && !tern_reader_may_have_record(&tern_shm.inbox.reader); spins--) {
        for (size_t i = 0; i < bound; i++) {
            if (tern_reader_may_have_record(&tern_shm.rings[i].reader))
                return hand_over_record(&tern_shm.rings[i], take, data);
            for (size_t line = 1; line < lines; line++)
                __builtin_prefetch(
                    __atomic_load_n(&tern_shm.rings[i].reader.line, __ATOMIC_RELAXED) + line);
        }
        tern_pause();
    }
    return false;
}

void tern_shm_open_channels(void)
{
    tern_reader_open(&tern_shm.inbox.reader, &tern_shm.segment->inbox);
    for (size_t i = 0; i < TERN_SHM_MAX_RINGS; i++)
        tern_reader_park(&tern_shm.rings[i].reader, &no_line);
}

int64_t tern_shm_packets(const void *only_taken)
{
    int64_t sum = only_taken ? 0 : tern_count_get(&tern_shm.inbox.packets);
    for (tern_shm_channel_t *ring = tern_shm.rings; ring < tern_shm.rings + TERN_SHM_MAX_RINGS;
         ring++)
        sum += tern_count_get(only_taken ? &ring->taken_packets : &ring->packets);
    return sum;
}
