/* The notified write. The target gives out a ticket for each, which comes back as the write's
 * completion data. With no ticket left a write is followed by a packet as usual, so there are never
 * more notifications than a completion queue has room for. */
#pragma once

#include "btl/common/rma.h"

enum { TERN_TICKETS = 256, TERN_TICKET_BITS = 24 };

typedef struct tern_ticket {
    uint32_t number; /* its position, and above that how often it has been taken */
    bool taken, awaited;
    uint8_t tag, size;
    tern_endpoint_t *endpoint;
    char packet[TERN_NOTIFICATION_LIMIT];
} tern_ticket_t;

typedef struct tern_tickets {
    tern_lock_t lock;
    size_t next;
    tern_ticket_t all[TERN_TICKETS];
} tern_tickets_t;

/* For the table of entries. They serve endpoints that have `tickets`. */
uint32_t tern_tickets_take(tern_endpoint_t *endpoint, uint8_t tag, const void *packet, size_t size);
void tern_tickets_return(tern_endpoint_t *endpoint, uint32_t number);
int tern_tickets_write(tern_endpoint_t *endpoint, void *local, uint64_t remote,
                       mca_btl_base_registration_handle_t *local_handle,
                       mca_btl_base_registration_handle_t *remote_handle, size_t size,
                       uint32_t ticket, mca_btl_base_rdma_completion_fn_t callback, void *data);

/* Delivers the packet that was left with the ticket. */
void tern_tickets_redeem(tern_btl_t *btl, tern_tickets_t *tickets, uint32_t number);
