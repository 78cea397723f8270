#include "pml/protocol/message.h"

#include "pml/protocol/receiver.h"

TERN_INLINE char *payload_of(tern_message_t *message)
{
    char *payload = message->tail;
    if (!tern_payload_is_inline(message->payload_size))
        memcpy(&payload, message->tail, sizeof payload);
    return payload;
}

static size_t waiting_size(const tern_offer_t *offer)
{
    return offsetof(tern_waiting_offer_t, offer) + tern_offer_size(offer);
}

static tern_waiting_offer_t *keep_offer(tern_context_t *context, const tern_offer_t *offer,
                                        size_t payload_size)
{
    tern_waiting_offer_t *waiting = tern_context_alloc(context, waiting_size(offer));
    waiting->pieces = (tern_fifo_t){0};
    memcpy(&waiting->offer, offer, tern_offer_size(offer));
    waiting->assembly = tern_assembly_begin(context, offer, payload_size);
    if (waiting->assembly)
        waiting->assembly->waiting = waiting;
    return waiting;
}

tern_message_t *tern_message_new(tern_context_t *context, const tern_match_header_t *header,
                                 const tern_offer_t *offer, tern_segment_t payload)
{
    tern_message_t *message = tern_context_alloc(context, tern_message_record_size(payload.size));
    message->envelope = (tern_envelope_t){header->source, header->tag};
    message->sequence = header->sequence;
    message->payload_size = payload.size;
    message->waiting = offer ? keep_offer(context, offer, payload.size) : NULL;
    if (!tern_payload_is_inline(payload.size)) {
        char *apart = tern_context_alloc(context, payload.size);
        memcpy(message->tail, &apart, sizeof apart);
    }
    tern_copy(payload_of(message), payload.data, payload.size);
    return message;
}

static uint64_t key_of(const tern_message_t *message)
{
    return tern_reassembly_key(message->envelope.source, message->sequence);
}

void tern_message_index(tern_context_t *context, tern_message_t *message)
{
    tern_table_claim(&context->offers, key_of(message))->value = message;
}

/* A message that has waited for a whole wrap of the numbers has lost its entry to a later one. */
void tern_message_unindex(tern_context_t *context, const tern_message_t *message)
{
    tern_slot_t *slot = tern_table_find(&context->offers, key_of(message));
    if (slot && slot->value == message)
        tern_table_remove(&context->offers, slot);
    tern_table_trim(&context->offers);
}

bool tern_message_find(tern_context_t *context, const tern_send_name_t *name,
                       tern_message_t **message)
{
    const tern_match_header_t *match = &name->match;
    const tern_partner_t *partner = tern_partner_named(context, match->epoch, match->source);
    if (!partner || (int32_t)(match->sequence - partner->next_to_match) >= 0)
        return false;
    const tern_slot_t *slot =
        tern_table_find(&context->offers, tern_reassembly_key(match->source, match->sequence));
    *message = slot ? slot->value : NULL;
    if (*message && (*message)->waiting->offer.header.rendezvous.send_id != name->send_id)
        *message = NULL;
    return !*message || !(*message)->waiting->assembly;
}

void tern_message_expect_payload(tern_context_t *context, tern_message_t *message)
{
    tern_waiting_offer_t *waiting = message->waiting;
    tern_rendezvous_header_t *header = &waiting->offer.header.rendezvous;
    tern_message_unindex(context, message);
    header->send_id = 0;
    header->eager_size = header->size;
    waiting->assembly = tern_assembly_begin(context, &waiting->offer, 0);
    waiting->assembly->waiting = waiting;
}

void tern_message_claim(tern_message_t *message, tern_request_t *receive)
{
    message->receive = receive;
    tern_waiting_offer_t *waiting = message->waiting;
    if (!waiting)
        return;
    tern_receiver_open(receive, &waiting->offer);
    tern_assembly_attach(waiting->assembly, receive);
}

void tern_message_deliver(tern_context_t *context, tern_message_t *message)
{
    tern_request_t *receive = message->receive;
    tern_segment_t payload = {payload_of(message), message->payload_size};
    tern_waiting_offer_t *waiting = message->waiting;
    if (!waiting) {
        tern_receiver_take_whole(receive, message->envelope, payload);
    } else {
        const tern_offer_t *offer = &waiting->offer;
        tern_receiver_answer(receive, offer);
        tern_receiver_take(receive, offer->btl, offer->header.rendezvous.offset, payload);
        for (tern_fifo_item_t *link = waiting->pieces.first; link; link = link->next) {
            const tern_piece_t *piece = (tern_piece_t *)link;
            tern_receiver_take(receive, offer->btl, piece->offset,
                               (tern_segment_t){piece->data, piece->size});
        }
        tern_transfer_let_go(receive);
    }
    tern_message_release(context, message);
}

void tern_message_release(tern_context_t *context, tern_message_t *message)
{
    tern_waiting_offer_t *waiting = message->waiting;
    if (waiting) {
        for (tern_piece_t *piece; (piece = tern_fifo_pop(&waiting->pieces));)
            tern_context_release(context, piece, sizeof *piece + piece->size);
        tern_context_release(context, waiting, waiting_size(&waiting->offer));
    }
    if (!tern_payload_is_inline(message->payload_size))
        tern_context_release(context, payload_of(message), message->payload_size);
    tern_context_release(context, message, tern_message_record_size(message->payload_size));
}
