/* What the PML does with each kind of packet. */
#pragma once

#include "pml/transports.h"
#include "pml/wire.h"

extern const tern_callback_table_t tern_callbacks;

/* arrival.c */
void tern_on_match(const tern_receive_descriptor_t *arrival);
void tern_on_rendezvous(const tern_receive_descriptor_t *arrival);
void tern_on_get_request(const tern_receive_descriptor_t *arrival);

/* sender.c */
void tern_on_ack(const tern_receive_descriptor_t *arrival);
void tern_on_put(const tern_receive_descriptor_t *arrival);

/* receiver.c */
void tern_on_fragment(const tern_receive_descriptor_t *arrival);

/* batch.c */
void tern_on_batch(const tern_receive_descriptor_t *arrival);

/* transfer.c */
void tern_on_fin(const tern_receive_descriptor_t *arrival);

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

/* The same for a header whose last member is `region`. */
tern_segment_t tern_read_header_with_region(const tern_receive_descriptor_t *arrival, void *header,
                                            tern_region_t *region);
