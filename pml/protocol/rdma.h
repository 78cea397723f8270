/* The operation that moves a range of a message with no packet: a sender puts, a receiver gets. */
#pragma once

#include "pml/engine/operation.h"

typedef struct tern_rdma {
    tern_operation_t super;
    tern_request_t *request;
    tern_rail_t *rail; /* null if the peer's key is of no use here */
    size_t issued;     /* bytes */
    bool is_registered;
    tern_ack_header_t range;
    tern_region_t region; /* the peer's */
} tern_rdma_t;

/* The operation retains the request's transfer. A fin follows it or, if it fails, a copy. */
tern_rdma_t *tern_rdma_new(tern_request_t *request, tern_rail_t *rail, tern_ack_header_t range,
                           const tern_region_t *region);
