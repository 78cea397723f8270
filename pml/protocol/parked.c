/* Parks packets until their communicator comes, and drops those whose communicator has gone. */
#include "pml/protocol/parked.h"

#include "common/help.h"
#include "pml/protocol/handlers.h"
#include "util/memory.h"

/* No receive has this tag. A parked message that is cancelled gets it, and so keeps its number. */
enum { VOID_TAG = INT32_MIN };

static char is_unanswered, is_cancelled;

static struct state {
    /* These are the dropped and parked messages whose senders may await an answer. Each value is
     * the address of one of the two marks above. */
    tern_table_t unanswered;
    tern_lock_t lock;
    atomic_bool has_warned;
    struct {
        size_t count;
        tern_envelope_t envelope; /* of the first */
        char comm[sizeof(tern_name_t)];
    } left_at_end;
} state;

static uint64_t key_of(const tern_match_header_t *header)
{
    return tern_hash((uint64_t)header->epoch << 32 | header->context) +
           tern_reassembly_key(header->source, header->sequence);
}

static void remember_unanswered(const tern_match_header_t *header)
{
    tern_lock(&state.lock);
    tern_slot_t *slot = tern_table_claim(&state.unanswered, key_of(header));
    if (!slot->value)
        slot->value = &is_unanswered;
    tern_unlock(&state.lock);
}

/* This is for a packet that is no longer parked. */
static void apply_cancel(tern_match_header_t *header)
{
    tern_lock(&state.lock);
    tern_slot_t *slot = tern_table_find(&state.unanswered, key_of(header));
    if (slot && slot->value == &is_cancelled)
        header->tag = VOID_TAG;
    if (slot)
        tern_table_remove(&state.unanswered, slot);
    tern_unlock(&state.lock);
}

/* Correct programs leave messages behind too, such as those of OpenCoarrays. */
static bool is_diagnosis_wanted(void)
{
    return tern_settings.stall || tern_wants_report() || tern_settings.verbose;
}

static void note_unreceived(tern_envelope_t envelope, const ompi_communicator_t *comm)
{
    if (envelope.tag < 0 || !is_diagnosis_wanted())
        return;
    if (!tern_host_is_finalizing()) {
        if (!atomic_exchange(&state.has_warned, true))
            tern_notice("unreceived", tern_host_rank(tern_host_self()), envelope.source,
                        envelope.tag);
    } else if (!state.left_at_end.count++) {
        state.left_at_end.envelope = envelope;
        snprintf(state.left_at_end.comm, sizeof state.left_at_end.comm, "%s",
                 comm ? tern_comm_name(comm).text : "a communicator that is gone");
    }
}

/* An id is given out only while it is free on all members. So a packet for a live id with another
 * epoch is stale, and one for a free id is sorted out when the id is next used. */
void tern_park_or_drop(tern_context_t *context, const tern_match_header_t *header,
                       const tern_receive_descriptor_t *arrival)
{
    if (tern_context_has(context, header->epoch))
        tern_malformed(arrival->btl, "a source that is not in its communicator");
    if (arrival->tag != TERN_TAG_MATCH)
        remember_unanswered(header);
    if (context->size || tern_context_is_gone(header)) {
        tern_count_add(&tern_counters.stale, 1);
        note_unreceived((tern_envelope_t){header->source, header->tag}, NULL);
        return;
    }
    const tern_segment_t *segments = arrival->segments;
    size_t size = segments[0].size + segments[1].size;
    tern_parked_packet_t *packet = tern_malloc(sizeof *packet + size);
    char *data = (char *)packet + offsetof(tern_parked_packet_t, header);
    tern_copy(data, segments[0].data, segments[0].size);
    tern_copy(data + segments[0].size, segments[1].data, segments[1].size);
    packet->arrival = *arrival;
    packet->arrival.segments[0] = (tern_segment_t){data, size};
    packet->arrival.segments[1] = (tern_segment_t){0};
    tern_fifo_push(&context->parked, &packet->link);
    tern_count_add(&tern_counters.parked, 1);
}

/* Should a newer packet get in between, the sequence numbers put it right. */
void tern_parked_replay(tern_fifo_t parked)
{
    for (tern_parked_packet_t *packet; (packet = tern_fifo_pop(&parked)); free(packet)) {
        apply_cancel(&packet->header);
        tern_callbacks_find(tern_transports.callbacks, packet->arrival.tag)(&packet->arrival);
    }
}

void tern_drop_unreceived(tern_context_t *context, tern_message_t *message)
{
    note_unreceived(message->envelope, context->comm);
    if (tern_message_awaits_answer(message))
        remember_unanswered(&message->kept->rndv.header.rendezvous.match);
    tern_message_release(context, message);
}

bool tern_parked_cancel(const tern_match_header_t *header)
{
    tern_lock(&state.lock);
    tern_slot_t *slot = tern_table_find(&state.unanswered, key_of(header));
    bool found = slot && slot->value == &is_unanswered;
    if (found)
        slot->value = &is_cancelled;
    tern_unlock(&state.lock);
    return found;
}

void tern_parked_discard(tern_fifo_t *parked)
{
    uint64_t previous = 0;
    for (tern_parked_packet_t *packet; (packet = tern_fifo_pop(parked)); free(packet)) {
        uint64_t key = key_of(&packet->header);
        apply_cancel(&packet->header);
        if (key != previous)
            note_unreceived((tern_envelope_t){packet->header.source, packet->header.tag}, NULL);
        previous = key;
    }
}

void tern_parked_destruct(void)
{
    if (state.left_at_end.count)
        tern_notice("unreceived-at-end", tern_host_rank(tern_host_self()), state.left_at_end.count,
                    state.left_at_end.envelope.source, state.left_at_end.comm,
                    state.left_at_end.envelope.tag);
    tern_table_destruct(&state.unanswered);
    state = (struct state){0};
}
