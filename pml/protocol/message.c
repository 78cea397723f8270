/* Stores the messages that wait, and delivers them to their receives. */
#include "pml/protocol/message.h"

#include "pml/protocol/receiver.h"

TERN_INLINE char *payload_of(tern_message_t *message)
{
    char *payload = message->tail;
    if (!tern_payload_is_inline(message->payload_size))
        memcpy(&payload, message->tail, sizeof payload);
    return payload;
}

static size_t kept_size(const tern_rendezvous_t *rndv)
{
    return offsetof(tern_kept_rendezvous_t, rndv) + tern_rendezvous_size(rndv);
}

static tern_kept_rendezvous_t *keep_rendezvous(tern_context_t *context,
                                               const tern_rendezvous_t *rndv, size_t payload_size)
{
    tern_kept_rendezvous_t *kept = tern_store_alloc(context->store, kept_size(rndv));
    kept->pieces = (tern_fifo_t){0};
    memcpy(&kept->rndv, rndv, tern_rendezvous_size(rndv));
    kept->assembly = tern_assembly_begin(context, rndv, payload_size);
    if (kept->assembly)
        kept->assembly->kept = kept;
    return kept;
}

tern_message_t *tern_message_new(tern_context_t *context, const tern_match_header_t *header,
                                 const tern_rendezvous_t *rndv, tern_segment_t payload)
{
    tern_message_t *message =
        tern_store_alloc(context->store, tern_message_record_size(payload.size));
    message->envelope = (tern_envelope_t){header->source, header->tag};
    message->sequence = header->sequence;
    message->payload_size = payload.size;
    message->kept = rndv ? keep_rendezvous(context, rndv, payload.size) : NULL;
    if (!tern_payload_is_inline(payload.size)) {
        char *apart = tern_store_alloc(context->store, payload.size);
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
    tern_table_claim(&context->by_sequence, key_of(message))->value = message;
}

/* A message that has waited for a whole wrap of the numbers has lost its entry to a later one. */
void tern_message_unindex(tern_context_t *context, const tern_message_t *message)
{
    tern_slot_t *slot = tern_table_find(&context->by_sequence, key_of(message));
    if (slot && slot->value == message)
        tern_table_remove(&context->by_sequence, slot);
    tern_table_trim(&context->by_sequence);
}

bool tern_message_find(tern_context_t *context, const tern_send_name_t *name,
                       tern_message_t **message)
{
    const tern_match_header_t *match = &name->match;
    const tern_comm_peer_t *comm_peer = tern_comm_peer_named(context, match->epoch, match->source);
    if (!comm_peer || (int32_t)(match->sequence - comm_peer->next_to_match) >= 0)
        return false;
    const tern_slot_t *slot =
        tern_table_find(&context->by_sequence, tern_reassembly_key(match->source, match->sequence));
    *message = slot ? slot->value : NULL;
    if (*message && (*message)->kept->rndv.header.rendezvous.send_id != name->send_id)
        *message = NULL;
    return !*message || !(*message)->kept->assembly;
}

void tern_message_expect_payload(tern_context_t *context, tern_message_t *message)
{
    tern_kept_rendezvous_t *kept = message->kept;
    tern_rendezvous_header_t *header = &kept->rndv.header.rendezvous;
    tern_message_unindex(context, message);
    header->send_id = 0;
    header->eager_size = header->size;
    kept->assembly = tern_assembly_begin(context, &kept->rndv, 0);
    kept->assembly->kept = kept;
}

void tern_message_claim(tern_message_t *message, tern_request_t *receive)
{
    message->receive = receive;
    tern_kept_rendezvous_t *kept = message->kept;
    if (!kept)
        return;
    tern_receiver_open(receive, &kept->rndv);
    tern_assembly_attach(kept->assembly, receive);
}

void tern_message_deliver(tern_context_t *context, tern_message_t *message)
{
    tern_request_t *receive = message->receive;
    tern_segment_t payload = {payload_of(message), message->payload_size};
    tern_kept_rendezvous_t *kept = message->kept;
    if (!kept) {
        tern_receiver_take_whole(receive, message->envelope, payload);
    } else {
        const tern_rendezvous_t *rndv = &kept->rndv;
        if (rndv->header.rendezvous.eager_size == rndv->header.rendezvous.size)
            tern_timing_discard(receive);
        tern_receiver_answer(receive, rndv);
        tern_receiver_take(receive, rndv->btl, rndv->header.rendezvous.offset, payload);
        for (tern_fifo_item_t *link = kept->pieces.first; link; link = link->next) {
            const tern_piece_t *piece = (tern_piece_t *)link;
            tern_receiver_take(receive, rndv->btl, piece->offset,
                               (tern_segment_t){piece->data, piece->size});
        }
        tern_transfer_release(receive);
    }
    tern_message_release(context, message);
}

void tern_message_release(tern_context_t *context, tern_message_t *message)
{
    tern_kept_rendezvous_t *kept = message->kept;
    if (kept) {
        for (tern_piece_t *piece; (piece = tern_fifo_pop(&kept->pieces));)
            tern_store_release(context->store, piece, sizeof *piece + piece->size);
        tern_store_release(context->store, kept, kept_size(&kept->rndv));
    }
    if (!tern_payload_is_inline(message->payload_size))
        tern_store_release(context->store, payload_of(message), message->payload_size);
    tern_store_release(context->store, message, tern_message_record_size(message->payload_size));
}
