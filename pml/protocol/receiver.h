/* The receiver's side of the protocols, from the match on. */
#pragma once

#include "pml/protocol/choice.h"
#include "pml/protocol/landing.h"
#include "pml/protocol/message.h"
#include "pml/protocol/transfer.h"

TERN_INLINE void tern_receiver_set_status(tern_request_t *receive, tern_envelope_t envelope,
                                          size_t size)
{
    ompi_status_public_t *status = &receive->super.req_status;
    status->MPI_SOURCE = envelope.source;
    status->MPI_TAG = envelope.tag;
    status->_ucount = size;
    if (TERN_UNLIKELY(size > receive->buffer.size)) {
        status->_ucount = receive->buffer.size;
        status->MPI_ERROR = MPI_ERR_TRUNCATE;
    }
}

/* These two complete the receive with a message of one match packet. The first does nothing unless
 * that can be done inline, and copies last, so that its caller can end with the jump to memcpy. */
TERN_INLINE bool tern_receiver_take_inline(tern_request_t *receive, tern_envelope_t envelope,
                                           tern_segment_t payload)
{
    char *base = receive->buffer.base;
    if (TERN_UNLIKELY(payload.size > receive->buffer.size ||
                      !tern_request_completes_inline(receive)))
        return false;
    tern_receiver_set_status(receive, envelope, payload.size);
    tern_request_complete_inline(receive);
    if (payload.size > TERN_LANDING_ABOVE)
        tern_land(receive->worker, base, payload, false);
    else
        tern_copy(base, payload.data, payload.size);
    return true;
}

TERN_INLINE void tern_receiver_take_whole(tern_request_t *receive, tern_envelope_t envelope,
                                          tern_segment_t payload)
{
    if (tern_receiver_take_inline(receive, envelope, payload))
        return;
    tern_receiver_set_status(receive, envelope, payload.size);
    tern_buffer_unpack(&receive->buffer, 0, payload.data, payload.size);
    tern_count_progress_bytes(payload.size);
    tern_request_complete(receive);
}

/* Any other message is opened while the context is still locked, since its next packet may be in
 * another thread's hands. The caller then has a reference, and answers before it releases that. */
void tern_receiver_open(tern_request_t *receive, const tern_rendezvous_t *rndv);
void tern_receiver_answer(tern_request_t *receive, const tern_rendezvous_t *rndv);

/* The context is locked on entry, and not on return. */
TERN_INLINE void tern_receiver_take_message(tern_context_t *context, tern_request_t *request,
                                            tern_message_t *message)
{
    if (TERN_LIKELY(tern_message_is_inline(message))) {
        size_t record_size = tern_message_record_size(message->payload_size);
        tern_unlock(&context->lock);
        tern_receiver_take_whole(request, message->envelope,
                                 (tern_segment_t){message->tail, message->payload_size});
        tern_store_release(context->store, message, record_size);
        return;
    }
    tern_message_claim(message, request);
    tern_unlock(&context->lock);
    tern_message_deliver(context, message);
}

/* Takes a piece of a message that has been opened. */
void tern_receiver_take(tern_request_t *receive, const mca_btl_base_module_t *btl, size_t offset,
                        tern_segment_t payload);

/* The context is locked on entry, and still is if nothing matches. */
bool tern_receiver_take_unexpected(tern_context_t *context, tern_request_t *request,
                                   tern_envelope_t wanted);

TERN_INLINE void tern_receiver_post(tern_request_t *request, int source, int tag,
                                    ompi_communicator_t *comm)
{
    tern_context_t *context = tern_context_of(comm);
    tern_envelope_t wanted = request->posted.wanted = tern_envelope_of(source, tag);
    tern_lock(&context->lock);
    if (!tern_unexpected_may_match(&context->unexpected, wanted) ||
        !tern_receiver_take_unexpected(context, request, wanted)) {
        tern_posted_add(&context->posted, &request->posted);
        tern_unlock(&context->lock);
    }
    tern_engine_run();
}
