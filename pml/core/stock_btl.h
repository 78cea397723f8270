/* The adapter for Open MPI's own BTL interface: attributes from a module, and packets as
 * descriptors. It also carries the packets of a tern BTL that cannot inject. */
#pragma once

#include "pml/core/buffer.h"
#include "tern/btl.h"

/* This is a header, and a piece of a buffer to follow it. */
typedef struct tern_packet {
    uint8_t tag;
    void *header;
    size_t header_size;
    const tern_buffer_t *buffer;
    size_t offset, size;
} tern_packet_t;

tern_btl_attributes_t tern_stock_attributes(const mca_btl_base_module_t *btl);

/* Returns false unless the packet has left, with no descriptor. */
bool tern_stock_send_now(mca_btl_base_module_t *btl, tern_endpoint_t *endpoint,
                         const tern_packet_t *packet);

/* Returns null if the BTL has no room. It may take less of a message that has several packets. */
mca_btl_base_descriptor_t *tern_stock_pack(mca_btl_base_module_t *btl, tern_endpoint_t *endpoint,
                                           const tern_packet_t *packet);
