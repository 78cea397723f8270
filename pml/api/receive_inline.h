/* A blocking receive that takes a short message straight from the transport, with no request.
 *
 * It counts as posted only at the moment of the arrival, and only if it would then match at once.
 * In every other case the packet stays where it is, and the receive goes the usual way. */
#pragma once

#include "pml/engine/peers.h"
#include "pml/engine/wait.h"
#include "pml/protocol/packets.h"

/* A buffer of more bytes would mostly wait here in vain, and then be posted late. */
enum { TERN_INLINE_RECEIVE_LIMIT = 1024 };

typedef struct tern_inline_receive {
    tern_context_t *context;
    tern_envelope_t wanted;
    char *base;
    size_t size;
    ompi_status_public_t *status;
    uint64_t send_id; /* of a synchronous send that has been taken, and is owed its ack */
    size_t sent_size;
    int sender;
} tern_inline_receive_t;

/* The context is locked. */
TERN_INLINE bool tern_inline_receive_is_first(const tern_inline_receive_t *receive)
{
    return tern_posted_is_empty(&receive->context->posted) &&
           !tern_unexpected_may_match(&receive->context->unexpected, receive->wanted);
}

/* The header is the packet's, with no flag. */
TERN_INLINE bool tern_inline_receive_match(const tern_inline_receive_t *receive,
                                           const tern_match_header_t *header, const void *payload,
                                           size_t size)
{
    tern_context_t *context = receive->context;
    tern_envelope_t envelope = {header->source, header->tag};
    tern_lock(&context->lock);
    tern_comm_peer_t *comm_peer = tern_comm_peer_if_due(context, header);
    bool is_due = comm_peer && tern_envelope_matches(receive->wanted, envelope) &&
                  (!tern_threaded() || tern_inline_receive_is_first(receive));
    if (is_due)
        comm_peer->next_to_match++;
    tern_unlock(&context->lock);
    if (!is_due)
        return false;

    tern_copy(receive->base, payload, size);
    tern_status_copy(receive->status, &(ompi_status_public_t){.MPI_SOURCE = envelope.source,
                                                              .MPI_TAG = envelope.tag,
                                                              ._ucount = size});
    tern_progress_count(&tern_engine.message_progress);
    tern_progress_count(&tern_engine.poll_progress);
    return true;
}

static __attribute__((noinline)) bool
tern_inline_receive_take_synchronous(tern_inline_receive_t *receive,
                                     const tern_rendezvous_header_t *header, size_t size)
{
    if (size < sizeof *header || (size -= sizeof *header) > receive->size || header->size != size ||
        header->eager_size != size || header->offset || !header->send_id)
        return false;
    /* A send that has a flag is one that a tuner follows, and the match refuses it. */
    if (!tern_inline_receive_match(receive, &header->match, header + 1, size))
        return false;
    receive->send_id = header->send_id;
    receive->sent_size = size;
    receive->sender = header->match.source;
    return true;
}

/* From the arrival to the receive's return, it costs the packet's lines and 145 instructions. */
static inline bool tern_inline_receive_take(uint8_t tag, const void *packet, size_t size,
                                            void *data)
{
    tern_inline_receive_t *receive = data;
    const tern_match_header_t *header = packet;
    if (TERN_UNLIKELY(tag != TERN_TAG_MATCH))
        return tag == TERN_TAG_RENDEZVOUS &&
               tern_inline_receive_take_synchronous(receive, packet, size);
    return size >= sizeof *header && size - sizeof *header <= receive->size &&
           tern_inline_receive_match(receive, header, header + 1, size - sizeof *header);
}

TERN_INLINE bool tern_receive_inline(tern_inline_receive_t receive)
{
    if (receive.size > TERN_INLINE_RECEIVE_LIMIT)
        return false;
    tern_lock(&receive.context->lock);
    bool is_free = tern_inline_receive_is_first(&receive);
    tern_unlock(&receive.context->lock);
    unsigned spins =
        is_free ? tern_wait_spins_in_transport(receive.context->comm, receive.wanted.source) : 0;
    if (!spins || !tern_transports.await(spins, sizeof(tern_match_header_t) + receive.size,
                                         tern_inline_receive_take, &receive))
        return false;
    if (TERN_UNLIKELY(receive.send_id)) {
        tern_ack_header_t ack = {.send_id = receive.send_id, .offset = receive.sent_size};
        tern_control_send_now(
            tern_peer_behind(tern_comm_peer_of(receive.context->comm, receive.sender)),
            TERN_TAG_ACK, &ack, sizeof ack);
    }
    return true;
}
