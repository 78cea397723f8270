#include "btl/shm/shm.h"
#include "common/clock.h"

enum {
    BATCH = 64,          /* records from one ring in one poll */
    REVIEW_EVERY = 1024, /* records through the inbox */
};

static tern_shm_endpoint_t *sender_of(tern_record_t record)
{
    if (record.sender >= tern_shm.endpoint_count || !tern_shm.endpoints[record.sender])
        tern_btl_malformed(&tern_shm.btl, "a record from no known peer");
    return tern_shm.endpoints[record.sender];
}

TERN_INLINE void deliver(tern_record_t record, tern_segment_t first, tern_segment_t second)
{
    tern_count_add_alone(&tern_shm.packets_received, 1);
    tern_btl_deliver(&tern_shm.btl, &sender_of(record)->super, record.tag, first, second);
}

static size_t deliver_bulk(tern_record_t record, const char *body)
{
    tern_bulk_reference_t reference;
    memcpy(&reference, body, sizeof reference);
    if (record.size < sizeof reference || reference.first_line >= tern_shm.bulk.capacity ||
        !reference.lines || reference.lines > TERN_SHM_MAX_PACKET / TERN_CACHE_LINE ||
        reference.size > reference.lines * TERN_CACHE_LINE)
        tern_btl_malformed(&tern_shm.btl, "a record that points outside the bulk area");
    tern_segment_t start = {body + sizeof reference, record.size - sizeof reference};
    tern_segment_t rest = {tern_shm.bulk_area + (size_t)reference.first_line * TERN_CACHE_LINE,
                           reference.size};
    if (start.size)
        deliver(record, start, rest);
    else
        deliver(record, rest, (tern_segment_t){0});
    tern_space_release(&tern_shm.bulk, reference.first_line, reference.lines);
    return reference.size;
}

static void deliver_and_judge(tern_record_t record, const char *body)
{
    bool streamed = record.kind == TERN_RECORD_STREAMED;
    tern_count_add_alone(&tern_shm.streamed_packets, streamed);
    tern_stream_judge_t *judge = &sender_of(record)->judge;
    int64_t start = tern_judge_wants_time(judge, streamed) ? tern_now() : 0;
    size_t size = deliver_bulk(record, body);
    if (start && size && tern_judge_record(judge, streamed, tern_now() - start, size))
        atomic_store(&tern_shm.segment->wants_streaming[record.sender % TERN_SHM_STREAM_WISHES],
                     judge->prefers_streaming);
}

/* False for a record that manages the rings. */
TERN_INLINE bool deliver_record(tern_record_t record, const char *body)
{
    if (TERN_UNLIKELY(record.size > TERN_RECORD_BODY))
        tern_btl_malformed(&tern_shm.btl, "a record that is too long");
    if (TERN_LIKELY(record.kind == TERN_RECORD_INLINE))
        deliver(record, (tern_segment_t){body, record.size}, (tern_segment_t){0});
    else if (record.kind == TERN_RECORD_BULK)
        deliver_bulk(record, body);
    else if (record.kind == TERN_RECORD_CACHED || record.kind == TERN_RECORD_STREAMED)
        deliver_and_judge(record, body);
    else
        return record.kind == TERN_RECORD_SKIP;
    return true;
}

static int drain_ring(tern_reader_t *reader, tern_until_t until)
{
    int count = 0;
    for (tern_record_t record; tern_reader_peek(reader, &record);) {
        if (!deliver_record(record, tern_reader_body(reader)))
            tern_btl_malformed(&tern_shm.btl, "a record of an unknown kind");
        tern_reader_skip(reader, record);
        if (++count == BATCH || (until && *until))
            break;
    }
    tern_reader_reclaim(reader);
    return count;
}

static tern_shm_channel_t *channel_of(const tern_ring_t *ring)
{
    for (unsigned i = 0; i < tern_shm.ring_count; i++)
        if (tern_shm.rings[i].reader.ring == ring)
            return &tern_shm.rings[i];
    return NULL;
}

static TERN_COLD void manage_rings(tern_record_t record)
{
    if (record.kind == TERN_RECORD_EVICT) {
        tern_shm_leave_ring(sender_of(record));
        return;
    }
    if (record.tag >= tern_shm.address.ring_count)
        tern_btl_malformed(&tern_shm.btl, "the number of a ring that does not exist");
    tern_ring_t *ring = &tern_shm.segment->rings[record.tag];
    tern_shm_channel_t *channel = channel_of(ring);
    if (record.kind == TERN_RECORD_OPEN && !channel) {
        tern_reader_t reader = tern_reader_of(ring);
        /* It counts as busy at its first review, for which it may have had no time. */
        tern_shm.rings[tern_shm.ring_count++] =
            (tern_shm_channel_t){.reader = reader,
                                 .position_at_review = reader.position - REVIEW_EVERY,
                                 .sender = (uint16_t)sender_of(record)->address.local_rank};
        tern_count_add_alone(&tern_shm.rings_opened, 1);
    } else if (record.kind == TERN_RECORD_CLOSE && channel) {
        while (drain_ring(&channel->reader, NULL))
            continue;
        tern_reader_release(&channel->reader);
        *channel = tern_shm.rings[--tern_shm.ring_count];
        atomic_store(&tern_shm.segment->ring_taken[record.tag], false);
    } else {
        tern_btl_malformed(&tern_shm.btl, "a record of an unknown kind, or out of turn");
    }
}

/* While the inbox is busy and no ring is free, the rings that have been silent are called in. */
static TERN_COLD void review_rings(void)
{
    bool all_taken = tern_shm.ring_count == tern_shm.address.ring_count;
    tern_shm.inbox.position_at_review = tern_shm.inbox.reader.position;
    for (unsigned i = 0; i < tern_shm.ring_count; i++) {
        tern_shm_channel_t *channel = &tern_shm.rings[i];
        if (all_taken && channel->reader.position == channel->position_at_review)
            tern_shm_ask_for_ring_back(tern_shm.endpoints[channel->sender]);
        channel->position_at_review = channel->reader.position;
    }
}

static int drain_inbox(tern_until_t until)
{
    tern_reader_t *reader = &tern_shm.inbox.reader;
    int count = 0;
    for (tern_record_t record; tern_reader_peek(reader, &record);) {
        if (record.size > TERN_LINE_BODY)
            tern_btl_malformed(&tern_shm.btl, "a record that is too long");
        if (!deliver_record(record, tern_reader_body(reader)))
            manage_rings(record);
        tern_reader_skip(reader, record);
        if (++count == BATCH || (until && *until))
            break;
    }
    tern_reader_release(reader);
    if (reader->position - tern_shm.inbox.position_at_review >= REVIEW_EVERY)
        review_rings();
    return count;
}

/* Every ring gets a turn even after `until` is set, so that no sender starves. Budget when idle:
 * one line for the inbox and one for each ring in use, whatever the number of peers. */
int tern_shm_poll(tern_until_t until)
{
    if (!tern_enter(&tern_shm.polling))
        return 0;
    int count = 0;
    tern_record_t record;
    if (TERN_UNLIKELY(tern_reader_peek(&tern_shm.inbox.reader, &record)))
        count += drain_inbox(until);
    for (tern_shm_channel_t *channel = tern_shm.rings, *end = channel + tern_shm.ring_count;
         channel < end; channel++)
        if (TERN_UNLIKELY(tern_reader_peek(&channel->reader, &record)))
            count += drain_ring(&channel->reader, until);
    tern_unlock(&tern_shm.polling);
    return count + tern_btl_retry(&tern_shm.btl);
}
