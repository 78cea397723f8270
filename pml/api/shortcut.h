/* A blocking receive that takes a short message straight from the transport, with no request.
 *
 * It counts as posted only at the moment of the arrival, and only if it would then match at once.
 * In every other case the packet stays where it is, and the receive goes the usual way. */
#pragma once

#include "pml/core/context.h"
#include "pml/core/request.h"
#include "pml/engine/wait.h"

/* Bytes. A longer buffer would mostly wait here in vain, and then be posted late. */
enum { TERN_SHORTCUT_LIMIT = 1024 };

typedef struct tern_shortcut {
    tern_context_t *context;
    tern_envelope_t wanted;
    char *base;
    size_t size;
    ompi_status_public_t *status;
} tern_shortcut_t;

/* The context is locked. */
TERN_INLINE bool tern_shortcut_is_free(const tern_shortcut_t *way)
{
    return tern_posted_is_empty(&way->context->posted) &&
           !tern_unexpected_may_match(&way->context->unexpected, way->wanted);
}

/* Budget from the arrival to the return of the receive: the packet's lines, 145 instructions. */
static inline bool tern_shortcut_take(const void *packet, size_t size, void *data)
{
    const tern_shortcut_t *way = data;
    tern_context_t *context = way->context;
    const tern_match_header_t *header = packet;
    if (size < sizeof *header || (size -= sizeof *header) > way->size)
        return false;
    tern_envelope_t envelope = {header->source, header->tag};
    tern_lock(&context->lock);
    tern_partner_t *partner = tern_partner_if_due(context, header);
    bool is_due = partner && tern_envelope_matches(way->wanted, envelope) &&
                  (!tern_threaded() || tern_shortcut_is_free(way));
    if (is_due)
        partner->next_to_match++;
    tern_unlock(&context->lock);
    if (!is_due)
        return false;

    tern_copy(way->base, header + 1, size);
    tern_status_copy(way->status, &(ompi_status_public_t){.MPI_SOURCE = envelope.source,
                                                          .MPI_TAG = envelope.tag,
                                                          ._ucount = size});
    tern_sign_give(&tern_motion);
    tern_sign_give(&tern_activity);
    return true;
}

TERN_INLINE bool tern_shortcut_try(tern_shortcut_t way)
{
    if (way.size > TERN_SHORTCUT_LIMIT)
        return false;
    tern_lock(&way.context->lock);
    bool is_free = tern_shortcut_is_free(&way);
    tern_unlock(&way.context->lock);
    unsigned spins = is_free ? tern_wait_spins_in_transport() : 0;
    return spins &&
           tern_transports.await(spins, TERN_TAG_MATCH, sizeof(tern_match_header_t) + way.size,
                                 tern_shortcut_take, &way);
}
