/* The `send` of a test transport, built on the `reserve` and `commit` that its file defines. */
#pragma once

#include "tern/btl.h"
#include "util/copy.h"

static void *reserve(tern_endpoint_t *endpoint, size_t size);
static void commit(tern_endpoint_t *endpoint, uint8_t tag, size_t size);

static bool send_packet(tern_endpoint_t *endpoint, uint8_t tag, const void *header,
                        size_t header_size, const void *payload, size_t payload_size)
{
    char *packet = reserve(endpoint, header_size + payload_size);
    if (!packet)
        return false;
    tern_copy(packet, header, header_size);
    tern_copy(packet + header_size, payload, payload_size);
    commit(endpoint, tag, header_size + payload_size);
    return true;
}
