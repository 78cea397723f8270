/* The way of a message's first packet: context, sequence check, matching, then its protocol. */
#include "pml/protocol/handlers.h"
#include "pml/protocol/parked.h"
#include "pml/protocol/receiver.h"

/* Returns null if the packet is not for the context's communicator. */
TERN_INLINE tern_comm_peer_t *sender_of(tern_context_t *context, const tern_match_header_t *header,
                                        const tern_receive_descriptor_t *arrival)
{
    if (TERN_UNLIKELY((uint32_t)header->source >= context->size ||
                      header->epoch != context->header.epoch)) {
        tern_park_or_drop(context, header, arrival);
        return NULL;
    }
    tern_comm_peer_t *comm_peer = tern_comm_peer_if_known(context, header->source);
    if (TERN_LIKELY(comm_peer))
        return comm_peer;
    tern_transports_use(arrival->btl);
    return tern_comm_peer_create(context, header->source);
}

static TERN_COLD void keep_early(tern_comm_peer_t *comm_peer, tern_message_t *message,
                                 const mca_btl_base_module_t *btl)
{
    if ((int32_t)(message->sequence - comm_peer->next_to_match) < 0 ||
        !tern_cant_match_add(&comm_peer->early, message->sequence, &message->link))
        tern_malformed(btl, "a sequence number that has been used");
    tern_count_add(&tern_counters.out_of_order, 1);
}

/* Matches the early messages whose turn has come, and unlocks the context before it delivers. */
static __attribute__((noinline)) void catch_up_and_unlock(tern_context_t *context,
                                                          tern_comm_peer_t *comm_peer)
{
    tern_fifo_t due = tern_cant_match_take(&comm_peer->early, &comm_peer->next_to_match),
                matched = {0};
    for (tern_message_t *message; (message = tern_message_pop(&due));) {
        tern_posted_entry_t *posted = tern_posted_take(&context->posted, message->envelope);
        if (posted) {
            tern_message_claim(message, (tern_request_t *)posted);
            tern_fifo_push(&matched, &message->link);
        } else {
            tern_message_enqueue(context, comm_peer, message);
        }
    }
    tern_unlock(&context->lock);
    for (tern_message_t *message; (message = tern_message_pop(&matched));)
        tern_message_deliver(context, message);
}

/* The context is locked on entry, and not on return. Returns the receive that has matched. */
TERN_INLINE tern_request_t *admit(tern_context_t *context, tern_comm_peer_t *comm_peer,
                                  const tern_match_header_t *header, const tern_rendezvous_t *rndv,
                                  tern_segment_t payload, const mca_btl_base_module_t *btl)
{
    if (TERN_UNLIKELY(header->sequence != comm_peer->next_to_match)) {
        keep_early(comm_peer, tern_message_new(context, header, rndv, payload), btl);
        tern_unlock(&context->lock);
        return NULL;
    }
    comm_peer->next_to_match++;
    tern_request_t *receive = (tern_request_t *)tern_posted_take(
        &context->posted, (tern_envelope_t){header->source, header->tag});
    if (!receive) {
        tern_message_enqueue(context, comm_peer, tern_message_new(context, header, rndv, payload));
    } else if (rndv) {
        tern_receiver_open(receive, rndv);
        tern_assembly_attach(tern_assembly_begin(context, rndv, payload.size), receive);
    }
    if (TERN_UNLIKELY(comm_peer->early.ranges))
        catch_up_and_unlock(context, comm_peer);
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
    tern_progress_count(&tern_engine.message_progress);
    return tern_context_lock(header->context, header->epoch);
}

static __attribute__((noinline)) void match_any(const tern_receive_descriptor_t *arrival)
{
    tern_match_header_t header;
    tern_segment_t payload = tern_read_header(arrival, &header, sizeof header);
    tern_context_t *context = lock_context(&header, arrival);
    tern_comm_peer_t *comm_peer = sender_of(context, &header, arrival);
    if (TERN_UNLIKELY(!comm_peer)) {
        tern_unlock(&context->lock);
        return;
    }
    tern_request_t *receive = admit(context, comm_peer, &header, NULL, payload, arrival->btl);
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
                                                       tern_comm_peer_t *comm_peer,
                                                       const tern_match_header_t *header,
                                                       tern_segment_t payload)
{
    tern_envelope_t envelope = {header->source, header->tag};
    tern_request_t *receive =
        (tern_request_t *)tern_posted_take_further_on(&context->posted, envelope);
    if (!receive)
        tern_message_enqueue(context, comm_peer, tern_message_new(context, header, NULL, payload));
    tern_unlock(&context->lock);
    if (receive)
        tern_receiver_take_whole(receive, envelope, payload);
    else
        tern_wake_threads();
}

/* Returns null unless the header can be read in place, and names an unlocked context by its id. */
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

/* An expected message at the head of its queue costs 110 instructions, no hash, and no call but a
 * long memcpy. All else is in tail calls, so that this saves few registers. */
void tern_on_match(const tern_receive_descriptor_t *arrival)
{
    const tern_match_header_t *header = arrival->segments[0].data;
    tern_segment_t payload;
    tern_context_t *context =
        tern_receive_split(arrival, sizeof *header, &payload) ? try_context(header) : NULL;
    tern_comm_peer_t *comm_peer = context ? tern_comm_peer_if_due(context, header) : NULL;
    if (TERN_UNLIKELY(!comm_peer)) {
        if (context)
            tern_unlock(&context->lock);
        match_any(arrival);
        return;
    }
    tern_envelope_t envelope = {header->source, header->tag};
    tern_request_t *receive = (tern_request_t *)tern_posted_take_head(&context->posted, envelope);
    comm_peer->next_to_match++;
    tern_progress_count(&tern_engine.message_progress);
    if (TERN_UNLIKELY(!receive)) {
        match_further_on(context, comm_peer, header, payload);
        return;
    }
    tern_unlock(&context->lock);
    if (TERN_UNLIKELY(!tern_receiver_take_inline(receive, envelope, payload)))
        take_whole(receive, envelope, payload);
}

static void on_first_packet(const tern_receive_descriptor_t *arrival, const tern_rendezvous_t *rndv,
                            tern_segment_t payload)
{
    const tern_rendezvous_header_t *header = &rndv->header.rendezvous;
    if (header->size > INT64_MAX || header->eager_size > header->size ||
        header->offset + payload.size > header->eager_size ||
        (header->eager_size < header->size && !header->send_id))
        tern_malformed(arrival->btl, "sizes that contradict each other");

    tern_context_t *context = lock_context(&header->match, arrival);
    tern_comm_peer_t *comm_peer = sender_of(context, &header->match, arrival);
    tern_request_t *receive = NULL;
    if (!comm_peer || tern_assembly_continue(context, rndv, payload, &receive)) {
        tern_unlock(&context->lock);
    } else {
        receive = admit(context, comm_peer, &header->match, rndv, payload, arrival->btl);
        if (receive)
            tern_receiver_answer(receive, rndv);
    }
    if (receive) {
        tern_receiver_take(receive, arrival->btl, header->offset, payload);
        tern_transfer_release(receive);
    }
}

void tern_on_rendezvous(const tern_receive_descriptor_t *arrival)
{
    tern_rendezvous_t rndv;
    rndv.btl = arrival->btl;
    rndv.readable = false;
    on_first_packet(
        arrival, &rndv,
        tern_read_header(arrival, &rndv.header.rendezvous, sizeof rndv.header.rendezvous));
}

void tern_on_get_request(const tern_receive_descriptor_t *arrival)
{
    tern_rendezvous_t rndv;
    rndv.btl = arrival->btl;
    rndv.readable = true;
    on_first_packet(arrival, &rndv,
                    tern_read_header_with_region(arrival, &rndv.header, &rndv.header.region));
}
