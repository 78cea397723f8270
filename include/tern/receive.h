/* How a BTL hands an arrival up. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct mca_btl_base_module_t;
struct mca_btl_base_endpoint_t;

typedef struct tern_segment {
    const void *data; /* of any alignment */
    size_t size;
} tern_segment_t;

/* It is valid during the call only. The packet is the two segments joined; the second may be empty.
 * What the sender gave as its header lies wholly in the first. */
typedef struct tern_receive_descriptor {
    struct mca_btl_base_module_t *btl;
    struct mca_btl_base_endpoint_t *endpoint; /* null if the BTL has none for the sender yet */
    tern_segment_t segments[2];
    void *callback_data;
    uint8_t tag;
} tern_receive_descriptor_t;

typedef void (*tern_handler_t)(const tern_receive_descriptor_t *arrival);

/* Finds what follows a header of this size. It fails if the packet cannot have such a header. */
static inline bool tern_receive_split(const tern_receive_descriptor_t *arrival, size_t header_size,
                                      tern_segment_t *payload)
{
    const tern_segment_t *first = &arrival->segments[0];
    if (arrival->segments[1].size) {
        *payload = arrival->segments[1];
        return first->size == header_size;
    }
    *payload = (tern_segment_t){(const char *)first->data + header_size, first->size - header_size};
    return first->size >= header_size;
}
