/* Writes packets into a peer's inbox, ring or bulk area. */
#include <errno.h>

#include "btl/shm/shm.h"
#include "common/help.h"
#include "util/memory.h"

/* A sender looks for a free ring after each so many records through the inbox. */
enum { RECORDS_TO_EARN_RING = 16 };

void tern_shm_attach(tern_shm_endpoint_t *endpoint)
{
    if (endpoint->segment)
        return;
    tern_segment_header_t *segment = tern_shared_attach(&endpoint->address.segment);
    if (!segment) {
        const char *cause = strerror(errno);
        tern_fatal("shm-attach", tern_host_rank(tern_host_self()),
                   tern_host_rank(endpoint->super.proc), tern_host_name(tern_host_self()), cause);
    }
    endpoint->inbox = (tern_claimant_t){&segment->inbox.space, TERN_RING_LINES, 0};
    endpoint->bulk = (tern_claimant_t){&segment->bulk_space, endpoint->address.bulk_lines, 0};
    endpoint->bulk_area = tern_segment_bulk(segment, &endpoint->address);
    endpoint->segment = segment;
}

TERN_INLINE tern_record_t record_of(uint8_t kind, uint8_t tag, size_t size)
{
    return (tern_record_t){.size = (uint16_t)size,
                           .sender = (uint16_t)tern_shm.address.local_rank,
                           .tag = tag,
                           .kind = kind};
}

/* Another thread may get them back by way of the receiver, whose process ThreadSanitizer does not
 * see. */
TERN_INLINE void note_lines_given(tern_space_t *space)
{
    tern_note_handover((void *)&space->released);
}

static bool signal_inbox(tern_shm_endpoint_t *endpoint, tern_record_kind_t kind, size_t ring)
{
    uint64_t position;
    if (!tern_space_claim(&endpoint->inbox, 1, &position))
        return false;
    tern_ring_publish(&endpoint->segment->inbox, position, record_of(kind, (uint8_t)ring, 0));
    return true;
}

/* The receiver polls the ring only after it has read the opening, so nothing overtakes. */
static TERN_COLD void try_to_take_ring(tern_shm_endpoint_t *endpoint)
{
    tern_segment_header_t *segment = endpoint->segment;
    for (size_t i = 0; i < endpoint->address.ring_count; i++) {
        if (atomic_load_explicit(&segment->ring_taken[i], memory_order_relaxed) ||
            atomic_exchange(&segment->ring_taken[i], true))
            continue;
        if (signal_inbox(endpoint, TERN_RECORD_OPEN, i))
            endpoint->writer = tern_writer_of(&segment->rings[i]);
        else
            atomic_store(&segment->ring_taken[i], false);
        return;
    }
}

void tern_shm_earn_ring(tern_shm_endpoint_t *endpoint)
{
    tern_shm_attach(endpoint);
    if (++endpoint->inbox_records % RECORDS_TO_EARN_RING == 0)
        try_to_take_ring(endpoint);
}

void tern_shm_ask_for_ring_back(tern_shm_endpoint_t *endpoint, size_t ring)
{
    tern_lock(&endpoint->super.lock);
    tern_shm_attach(endpoint);
    signal_inbox(endpoint, TERN_RECORD_EVICT, ring);
    tern_unlock(&endpoint->super.lock);
}

void tern_shm_leave_ring(tern_shm_endpoint_t *endpoint, size_t ring)
{
    for (; endpoint; endpoint = atomic_load(&endpoint->next_shard)) {
        tern_lock(&endpoint->super.lock);
        tern_ring_t *own = endpoint->writer.ring;
        bool is_asked = own && (size_t)(own - endpoint->segment->rings) == ring;
        if (is_asked)
            note_lines_given(&own->space);
        if (is_asked && signal_inbox(endpoint, TERN_RECORD_CLOSE, ring)) {
            endpoint->writer.ring = NULL;
            free(endpoint->stage);
            endpoint->stage = NULL;
        }
        tern_unlock(&endpoint->super.lock);
    }
}

/* Returns the body of a record, which close_record must follow, or null. */
TERN_INLINE char *open_record(tern_shm_endpoint_t *endpoint, size_t size)
{
    tern_writer_t *writer = &endpoint->writer;
    if (writer->ring)
        return tern_writer_has_room(writer, size) ? tern_ring_body(writer->ring, writer->position)
                                                  : NULL;
    if (!tern_space_claim(&endpoint->inbox, 1, &endpoint->position))
        return NULL;
    return tern_ring_body(&endpoint->segment->inbox, endpoint->position);
}

TERN_INLINE void close_record(tern_shm_endpoint_t *endpoint, tern_record_t record)
{
    if (endpoint->writer.ring) {
        tern_writer_commit(&endpoint->writer, record);
    } else {
        note_lines_given(&endpoint->segment->inbox.space);
        tern_ring_publish(&endpoint->segment->inbox, endpoint->position, record);
        tern_shm_earn_ring(endpoint);
    }
    tern_doorbell_ring(&endpoint->segment->doorbell);
}

TERN_INLINE char *open_body(tern_shm_endpoint_t *endpoint)
{
    return endpoint->writer.ring ? tern_ring_body(endpoint->writer.ring, endpoint->writer.position)
                                 : tern_ring_body(&endpoint->segment->inbox, endpoint->position);
}

TERN_INLINE bool fits_record(const tern_shm_endpoint_t *endpoint, size_t size)
{
    return size <= (endpoint->writer.ring ? TERN_RECORD_BODY : TERN_LINE_BODY);
}

static char *reserved_bulk(const tern_shm_endpoint_t *endpoint)
{
    return endpoint->bulk_area + (size_t)endpoint->reference.first_line * TERN_CACHE_LINE;
}

/* The packet is long. */
static tern_choice_t choose_variant(tern_shm_endpoint_t *endpoint, size_t size, bool is_packed)
{
    if (tern_shm.copy_variants == 1 << TERN_COPY_STREAMING)
        return (tern_choice_t){.variant = TERN_COPY_STREAMING};
    if (TERN_UNLIKELY(!endpoint->variants))
        endpoint->variants = tern_calloc(1, sizeof *endpoint->variants);
    return tern_shm_variants_choose(endpoint->variants, tern_shm.copy_variants, endpoint->bulk_area,
                                    endpoint->bulk.capacity * TERN_CACHE_LINE, size, is_packed,
                                    endpoint->writer.ring != NULL);
}

/* A receiver that has caught up prefetches what follows a packet, as far as into the next page, and
 * the sender would have to take those lines back. In a burst the same prefetching pays. */
static size_t with_gap(const tern_shm_endpoint_t *endpoint, size_t lines)
{
    enum { LEAST_GAP = 16, PAGE_LINES = 4096 / TERN_CACHE_LINE };
    size_t first = (uintptr_t)endpoint->bulk_area / TERN_CACHE_LINE +
                   atomic_load_explicit(&endpoint->bulk.space->claimed, memory_order_relaxed);
    size_t padded = tern_round_up(first + lines + LEAST_GAP, PAGE_LINES) - first;
    return padded <= TERN_SHM_MAX_PACKET / TERN_CACHE_LINE ? padded : lines;
}

/* Opens a record of one line together with room in the bulk area, and returns the latter. */
static char *open_bulk(tern_shm_endpoint_t *endpoint, size_t size, bool has_variants,
                       bool is_packed)
{
    bool is_long = has_variants && size >= TERN_LONG_COPY_FROM;
    bool has_polled = atomic_load_explicit(&tern_shm.has_polled, memory_order_relaxed);
    size_t lines = tern_max(1, (size + TERN_CACHE_LINE - 1) / TERN_CACHE_LINE);
    if (is_long && has_polled && endpoint->writer.ring)
        lines = with_gap(endpoint, lines);
    uint64_t position;
    if (!tern_space_has_room(&endpoint->bulk, lines) || !open_record(endpoint, TERN_LINE_BODY))
        return NULL;
    if (!tern_space_claim(&endpoint->bulk, lines, &position)) {
        close_record(endpoint, record_of(TERN_RECORD_SKIP, 0, 0));
        return NULL;
    }
    endpoint->reference = (tern_bulk_reference_t){
        .first_line = position & (endpoint->bulk.capacity - 1), .lines = (uint16_t)lines};
    endpoint->choice = is_long ? choose_variant(endpoint, size, is_packed) : (tern_choice_t){0};
    atomic_store_explicit(&tern_shm.has_polled, false, memory_order_relaxed);
    if (endpoint->choice.is_timed)
        tern_shm_variants_start(
            endpoint->variants,
            &endpoint->segment->timings[tern_shm.address.local_rank % TERN_SHM_TIMINGS],
            endpoint->reference.first_line);
    return reserved_bulk(endpoint);
}

static void close_bulk(tern_shm_endpoint_t *endpoint, uint8_t tag, const void *header,
                       size_t header_size, size_t bulk_size)
{
    tern_choice_t choice = endpoint->choice;
    if (choice.is_timed)
        tern_shm_variants_stop(endpoint->variants);
    uint8_t kind = TERN_RECORD_BULK | (choice.is_timed ? TERN_RECORD_TIMED : 0) |
                   (choice.variant == TERN_COPY_STREAMING ? TERN_RECORD_STREAMED : 0);
    tern_bulk_reference_t reference = endpoint->reference;
    reference.size = (uint16_t)bulk_size;
    char *body = open_body(endpoint);
    memcpy(body, &reference, sizeof reference);
    tern_copy_header(body + sizeof reference, header, header_size);
    note_lines_given(endpoint->bulk.space);
    close_record(endpoint, record_of(kind, tag, sizeof reference + header_size));
}

static bool send_bulk(tern_shm_endpoint_t *endpoint, uint8_t tag, const void *header,
                      size_t header_size, const void *payload, size_t payload_size)
{
    /* A header that fits the record leaves the payload aligned. */
    size_t in_record =
        header_size <= TERN_LINE_BODY - sizeof(tern_bulk_reference_t) ? header_size : 0;
    size_t ahead = header_size - in_record;
    char *bulk = open_bulk(endpoint, ahead + payload_size, !ahead, false);
    if (!bulk)
        return false;
    tern_copy(bulk, header, ahead);
    tern_copy_by(endpoint->choice.variant, bulk + ahead, payload, payload_size);
    close_bulk(endpoint, tag, header, in_record, ahead + payload_size);
    return true;
}

static __attribute__((noinline)) bool send_any(tern_shm_endpoint_t *endpoint, uint8_t tag,
                                               const void *header, size_t header_size,
                                               const char *payload, size_t payload_size)
{
    tern_shm_attach(endpoint);
    size_t size = header_size + payload_size;
    if (!fits_record(endpoint, size))
        return send_bulk(endpoint, tag, header, header_size, payload, payload_size);
    char *body = open_record(endpoint, size);
    if (!body)
        return false;
    /* The first line is written last, or the polling receiver would pull it back in between. */
    size_t lead = tern_min(payload_size, TERN_LINE_BODY - tern_min(header_size, TERN_LINE_BODY));
    if (lead < payload_size)
        tern_copy(body + header_size + lead, payload + lead, payload_size - lead);
    tern_copy_header(body, header, header_size);
    tern_copy(body + header_size, payload, lead);
    close_record(endpoint, record_of(TERN_RECORD_INLINE, tag, size));
    return true;
}

/* A packet of one line costs that line, and no call or atomic. */
bool tern_shm_send(tern_endpoint_t *super, uint8_t tag, const void *header, size_t header_size,
                   const void *payload, size_t payload_size)
{
    tern_shm_endpoint_t *endpoint = tern_shm_endpoint_of(super);
    tern_writer_t *writer = &endpoint->writer;
    size_t size = header_size + payload_size;
    if (TERN_UNLIKELY(header_size > TERN_LINE_BODY || payload_size > TERN_LINE_BODY ||
                      size > TERN_LINE_BODY || !writer->ring))
        return send_any(endpoint, tag, header, header_size, payload, payload_size);
    if (TERN_UNLIKELY(!tern_writer_has_room(writer, TERN_LINE_BODY)))
        return false;
    char *body = tern_ring_body(writer->ring, writer->position);
    tern_copy_header(body, header, header_size);
    tern_copy(body + header_size, payload, payload_size);
    tern_writer_commit(writer, record_of(TERN_RECORD_INLINE, tag, size));
    tern_doorbell_ring(&endpoint->segment->doorbell);
    return true;
}

void *tern_shm_reserve(tern_endpoint_t *super, size_t size)
{
    tern_shm_endpoint_t *endpoint = tern_shm_endpoint_of(super);
    tern_shm_attach(endpoint);
    endpoint->reference.lines = 0;
    if (fits_record(endpoint, size))
        return open_record(endpoint, size);
    /* Rings bound the number of stages on a node. */
    char *bulk = open_bulk(endpoint, size, endpoint->writer.ring != NULL, true);
    if (!bulk || !endpoint->choice.variant)
        return bulk;
    if (!endpoint->stage)
        endpoint->stage = tern_calloc_lines(TERN_SHM_MAX_PACKET);
    return endpoint->stage;
}

void tern_shm_commit(tern_endpoint_t *super, uint8_t tag, size_t size)
{
    tern_shm_endpoint_t *endpoint = tern_shm_endpoint_of(super);
    if (!endpoint->reference.lines) {
        close_record(endpoint, record_of(TERN_RECORD_INLINE, tag, size));
        return;
    }
    if (endpoint->choice.variant == TERN_COPY_STREAMING)
        tern_copy_streaming(reserved_bulk(endpoint), endpoint->stage, size);
    else if (endpoint->choice.variant)
        memcpy(reserved_bulk(endpoint), endpoint->stage, size);
    close_bulk(endpoint, tag, NULL, 0, size);
}

bool tern_shm_has_room(tern_endpoint_t *super, size_t size)
{
    enum { SPARE_LINES = 512 };
    tern_shm_endpoint_t *endpoint = tern_shm_endpoint_of(super);
    tern_shm_attach(endpoint);
    return tern_space_has_room(&endpoint->bulk, size / TERN_CACHE_LINE + SPARE_LINES);
}
