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
