/* The handler of each kind of packet, and how handlers read a header. */
#pragma once

#include "pml/core/context.h"

typedef void tern_handler_fn(const tern_receive_descriptor_t *arrival);

tern_handler_fn tern_on_match, tern_on_rendezvous, tern_on_get_request; /* arrival.c */
tern_handler_fn tern_on_ack, tern_on_put;                               /* sender.c */
tern_handler_fn tern_on_fragment;                                       /* fragments.c */
tern_handler_fn tern_on_timing;                                         /* choice.c */
tern_handler_fn tern_on_fin;                                            /* transfer.c */
tern_handler_fn tern_on_batch;                                          /* batch.c */
tern_handler_fn tern_on_credit_request, tern_on_buffer_request;         /* budget.c */
tern_handler_fn tern_on_credit_grant;                                   /* credit.c */
tern_handler_fn tern_on_buffer_grant;                                   /* deferred.c */
tern_handler_fn tern_on_cancel, tern_on_cancelled;                      /* cancel.c */

TERN_INLINE void tern_check_context(const tern_receive_descriptor_t *arrival, uint32_t id)
{
    if (TERN_UNLIKELY(id > TERN_MAX_CONTEXT_ID) && !(id & TERN_CONTEXT_EXTENDED))
        tern_malformed(arrival->btl, "a context that cannot be");
}

/* Copies out a header of this size, and returns the payload behind it. */
TERN_INLINE tern_segment_t tern_read_header(const tern_receive_descriptor_t *arrival, void *header,
                                            size_t size)
{
    tern_segment_t payload;
    if (TERN_UNLIKELY(!tern_receive_split(arrival, size, &payload)))
        tern_malformed(arrival->btl, "a header of the wrong length");
    memcpy(header, arrival->segments[0].data, size);
    return payload;
}

static inline tern_send_name_t tern_read_send_name(const tern_receive_descriptor_t *arrival)
{
    tern_send_name_t name;
    tern_read_header(arrival, &name, sizeof name);
    tern_check_context(arrival, name.match.context);
    if (name.match.tag == TERN_ANY_TAG)
        tern_malformed(arrival->btl, "a tag that cannot be");
    return name;
}

/* This is tern_read_header, for a header whose last member is `region`. */
static inline tern_segment_t tern_read_header_with_region(const tern_receive_descriptor_t *arrival,
                                                          void *header, tern_region_t *region)
{
    size_t before = (size_t)((char *)region - (char *)header);
    size_t fixed = before + offsetof(tern_region_t, key);
    if (arrival->segments[0].size < fixed)
        tern_malformed(arrival->btl, "a header of the wrong length");
    memcpy(header, arrival->segments[0].data, fixed);
    if (region->key_size > TERN_KEY_LIMIT)
        tern_malformed(arrival->btl, "a memory key that is too long");
    return tern_read_header(arrival, header, before + tern_region_size(region));
}
