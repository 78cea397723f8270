/* The way of a message's first packet: context, sequence check, matching, then its protocol. */
#include "pml/protocol/handlers.h"
#include "pml/protocol/receiver.h"
#include "pml/protocol/strays.h"

/* Null if the packet is not for the context's communicator. */
TERN_INLINE tern_partner_t *sender_of(tern_context_t *context, const tern_match_header_t *header,
                                      const tern_receive_descriptor_t *arrival)
{
    if (TERN_UNLIKELY((uint32_t)header->source >= context->size ||
                      header->epoch != context->header.epoch)) {
        tern_strays_turn_away(context, header, arrival);
        return NULL;
    }
    tern_partner_t *partner = tern_partner_if_known(context, header->source);
    if (TERN_LIKELY(partner))
        return partner;
    tern_transports_use(arrival->btl);
    return tern_partner_create(context, header->source);
}

static TERN_COLD void keep_early(tern_partner_t *partner, tern_message_t *message,
                                 const mca_btl_base_module_t *btl)
{
    if ((int32_t)(message->sequence - partner->next_to_match) < 0 ||
        !tern_cant_match_add(&partner->early, message->sequence, &message->link))
        tern_malformed(btl, "a sequence number that has been used");
    tern_count_add(&tern_counters.out_of_order, 1);
}

/* Matches the early messages whose turn has come, and unlocks the context before it delivers. */
static __attribute__((noinline)) void catch_up_and_unlock(tern_context_t *context,
                                                          tern_partner_t *partner)
{
    tern_fifo_t due = tern_cant_match_take(&partner->early, &partner->next_to_match), matched = {0};
    for (tern_message_t *message; (message = tern_message_pop(&due));) {
        tern_posted_entry_t *posted = tern_posted_take(&context->posted, message->envelope);
        if (posted) {
            tern_message_claim(message, (tern_request_t *)posted);
            tern_fifo_push(&matched, &message->link);
        } else {
            tern_message_enqueue(context, partner, message);
        }
    }
    tern_unlock(&context->lock);
    for (tern_message_t *message; (message = tern_message_pop(&matched));)
        tern_message_deliver(context, message);
}

/* The context is locked on entry, and not on return. Returns the receive that has matched. */
TERN_INLINE tern_request_t *admit(tern_context_t *context, tern_partner_t *partner,
                                  const tern_match_header_t *header, const tern_offer_t *offer,
                                  tern_segment_t payload, const mca_btl_base_module_t *btl)
{
    if (TERN_UNLIKELY(header->sequence != partner->next_to_match)) {
        keep_early(partner, tern_message_new(context, header, offer, payload), btl);
        tern_unlock(&context->lock);
        return NULL;
    }
    partner->next_to_match++;
    tern_request_t *receive = (tern_request_t *)tern_posted_take(
        &context->posted, (tern_envelope_t){header->source, header->tag});
    if (!receive) {
        tern_message_enqueue(context, partner, tern_message_new(context, header, offer, payload));
    } else if (offer) {
        tern_receiver_open(receive, offer);
        tern_assembly_attach(tern_assembly_begin(context, offer, payload.size), receive);
    }
    if (TERN_UNLIKELY(partner->early.ranges))
        catch_up_and_unlock(context, partner);
    else
        tern_unlock(&context->lock);
    if (!receive)
        tern_wake_threads();
    return receive;
}

TERN_INLINE tern_context_t *lock_context(const tern_match_header_t *header,
                                         const tern_receive_descriptor_t *arrival)
{
    if (TERN_UNLIKELY(header->flags & ~TERN_FLAGS_KNOWN || header->tag == TERN_ANY_TAG))
        tern_malformed(arrival->btl, "a flag or a tag that cannot be");
    tern_check_context(arrival, header->context);
    tern_sign_give(&tern_motion);
    return tern_context_lock(header->context, header->epoch);
}

static __attribute__((noinline)) void match_any(const tern_receive_descriptor_t *arrival)
{
    tern_match_header_t header;
    tern_segment_t payload = tern_read_header(arrival, &header, sizeof header);
    tern_context_t *context = lock_context(&header, arrival);
    tern_partner_t *partner = sender_of(context, &header, arrival);
    if (TERN_UNLIKELY(!partner)) {
        tern_unlock(&context->lock);
        return;
    }
    tern_request_t *receive = admit(context, partner, &header, NULL, payload, arrival->btl);
    if (TERN_LIKELY(receive))
        tern_receiver_take_whole(receive, (tern_envelope_t){header.source, header.tag}, payload);
}

static __attribute__((noinline)) void take_whole(tern_request_t *receive, tern_envelope_t envelope,
                                                 tern_segment_t payload)
{
    tern_receiver_take_whole(receive, envelope, payload);
}

/* The context is locked on entry, and not on return. */
static __attribute__((noinline)) void match_further_on(tern_context_t *context,
                                                       tern_partner_t *partner,
                                                       const tern_match_header_t *header,
                                                       tern_segment_t payload)
{
    tern_envelope_t envelope = {header->source, header->tag};
    tern_request_t *receive =
        (tern_request_t *)tern_posted_take_further_on(&context->posted, envelope);
    if (!receive)
        tern_message_enqueue(context, partner, tern_message_new(context, header, NULL, payload));
    tern_unlock(&context->lock);
    if (receive)
        tern_receiver_take_whole(receive, envelope, payload);
    else
        tern_wake_threads();
}

/* Null unless the header can be read in place, and names a context of the plain kind that is free.
 */
TERN_INLINE tern_context_t *try_context(const tern_match_header_t *header)
{
    if (TERN_UNLIKELY((uintptr_t)header % _Alignof(tern_match_header_t) ||
                      header->context > TERN_MAX_CONTEXT_ID))
        return NULL;
    tern_context_t *context =
        atomic_load_explicit(&tern_contexts[header->context], memory_order_acquire);
    return TERN_LIKELY(context && (!tern_threaded() || tern_lock_try(&context->lock))) ? context
                                                                                       : NULL;
}

/* Budget for an expected message at the head of its queue: 110 instructions, no hash, and no call
 * but a long memcpy. All else is in tail calls, so that this saves few registers. */
void tern_on_match(const tern_receive_descriptor_t *arrival)
{
    const tern_match_header_t *header = arrival->segments[0].data;
    tern_segment_t payload;
    tern_context_t *context =
        tern_receive_split(arrival, sizeof *header, &payload) ? try_context(header) : NULL;
    tern_partner_t *partner = context ? tern_partner_if_due(context, header) : NULL;
    if (TERN_UNLIKELY(!partner)) {
        if (context)
            tern_unlock(&context->lock);
        match_any(arrival);
        return;
    }
    tern_envelope_t envelope = {header->source, header->tag};
    tern_request_t *receive = (tern_request_t *)tern_posted_take_head(&context->posted, envelope);
    partner->next_to_match++;
    tern_sign_give(&tern_motion);
    if (TERN_UNLIKELY(!receive)) {
        match_further_on(context, partner, header, payload);
        return;
    }
    tern_unlock(&context->lock);
    if (TERN_UNLIKELY(!tern_receiver_take_simply(receive, envelope, payload)))
        take_whole(receive, envelope, payload);
}

static void on_offer(const tern_receive_descriptor_t *arrival, const tern_offer_t *offer,
                     tern_segment_t payload)
{
    const tern_rendezvous_header_t *header = &offer->header.rendezvous;
    if (header->size > INT64_MAX || header->eager_size > header->size ||
        header->offset + payload.size > header->eager_size ||
        (header->eager_size < header->size && !header->send_id))
        tern_malformed(arrival->btl, "sizes that contradict each other");

    tern_context_t *context = lock_context(&header->match, arrival);
    tern_partner_t *partner = sender_of(context, &header->match, arrival);
    tern_request_t *receive = NULL;
    if (!partner || tern_assembly_continue(context, offer, payload, &receive)) {
        tern_unlock(&context->lock);
    } else {
        receive = admit(context, partner, &header->match, offer, payload, arrival->btl);
        if (receive)
            tern_receiver_answer(receive, offer);
    }
    if (receive) {
        tern_receiver_take(receive, arrival->btl, header->offset, payload);
        tern_transfer_let_go(receive);
    }
}

void tern_on_rendezvous(const tern_receive_descriptor_t *arrival)
{
    tern_offer_t offer;
    offer.btl = arrival->btl;
    offer.readable = false;
    on_offer(arrival, &offer,
             tern_read_header(arrival, &offer.header.rendezvous, sizeof offer.header.rendezvous));
}

void tern_on_get_request(const tern_receive_descriptor_t *arrival)
{
    tern_offer_t offer;
    offer.btl = arrival->btl;
    offer.readable = true;
    on_offer(arrival, &offer,
             tern_read_header_with_region(arrival, &offer.header, &offer.header.region));
}
