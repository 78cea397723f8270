#include "pml/protocol/handlers.h"

const tern_callback_table_t tern_callbacks = {
    .contract = TERN_CALLBACKS_CONTRACT,
    .match = tern_on_match,
    .rendezvous = tern_on_rendezvous,
    .get_request = tern_on_get_request,
    .ack = tern_on_ack,
    .fragment = tern_on_fragment,
    .put = tern_on_put,
    .fin = tern_on_fin,
    .batch = tern_on_batch,
    .credit_request = tern_on_credit_request,
    .credit_grant = tern_on_credit_grant,
    .cancel = tern_on_cancel,
    .cancelled = tern_on_cancelled,
    .stall_query = tern_on_stall_query,
    .buffer_request = tern_on_buffer_request,
    .buffer_grant = tern_on_buffer_grant,
};

tern_segment_t tern_read_header_with_region(const tern_receive_descriptor_t *arrival, void *header,
                                            tern_region_t *region)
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
