/* The operation that sends packets: one header, before each piece of a range of a buffer. */
#pragma once

#include "pml/core/stock_btl.h"
#include "pml/engine/operation.h"

typedef struct tern_packets {
    tern_operation_t super;
    tern_request_t *request; /* whose transfer it retains, or null */
    tern_rail_t *rail;       /* null if the packets take all rails in turn */
    tern_packet_t next;      /* the packet that is to leave next */
    size_t end, piece_size, sent;
    mca_btl_base_descriptor_t *refused; /* packed, and to be tried again */
} tern_packets_t;

/* The operation comes from the peer's worker and goes back there, unless the caller replaces
 * `complete`. It takes over a reference to the request's transfer. */
void tern_packets_construct(tern_packets_t *packets, tern_peer_t *peer, tern_request_t *request);

/* Says what to send. The header lies in the caller's own type of operation. */
void tern_packets_set(tern_packets_t *packets, tern_rail_t *rail, uint8_t tag, void *header,
                      size_t header_size, size_t offset, size_t end);

tern_step_t tern_packets_step(tern_operation_t *operation);

/* Returns an operation that sends a copy of this header alone, and retains the request's transfer.
 */
tern_operation_t *tern_control_new(tern_request_t *request, tern_rail_t *rail, uint8_t tag,
                                   const void *header, size_t size);

/* Sends a packet that belongs to no transfer, and queues it only if there is no room. It is not for
 * a handler. */
void tern_control_send_now(tern_peer_t *peer, uint8_t tag, const void *header, size_t size);

/* These queue a packet that belongs to no transfer. The second drops it if there is no such
 * process, and is not for a handler. */
void tern_control_send(tern_peer_t *peer, uint8_t tag, const void *header, size_t size);
void tern_control_send_to(tern_worker_t *worker, opal_process_name_t name, uint8_t tag,
                          const void *header, size_t size);
