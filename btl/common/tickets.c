#include "btl/common/tickets.h"

_Static_assert((uint32_t)(UINT16_MAX + 1) * TERN_TICKETS <= 1U << TERN_TICKET_BITS, "numbers fit");

uint32_t tern_tickets_take(tern_endpoint_t *endpoint, uint8_t tag, const void *packet, size_t size)
{
    tern_tickets_t *tickets = endpoint->tickets;
    if (!tickets || size > TERN_NOTIFICATION_LIMIT)
        return 0;
    uint32_t number = 0;
    tern_lock(&tickets->lock);
    for (size_t tried = 0; tried < TERN_TICKETS && !number; tried++) {
        size_t position = tickets->next++ % TERN_TICKETS;
        tern_ticket_t *ticket = &tickets->all[position];
        if (ticket->taken)
            continue;
        uint32_t uses = ticket->number / TERN_TICKETS % UINT16_MAX + 1;
        number = uses * TERN_TICKETS + position;
        *ticket = (tern_ticket_t){.number = number,
                                  .taken = true,
                                  .awaited = true,
                                  .tag = tag,
                                  .size = (uint8_t)size,
                                  .endpoint = endpoint};
        memcpy(ticket->packet, packet, size);
    }
    tern_unlock(&tickets->lock);
    return number;
}

void tern_tickets_return(tern_endpoint_t *endpoint, uint32_t number)
{
    tern_tickets_t *tickets = endpoint->tickets;
    tern_ticket_t *ticket = &tickets->all[number % TERN_TICKETS];
    tern_lock(&tickets->lock);
    ticket->taken = ticket->awaited = false;
    tern_unlock(&tickets->lock);
}

int tern_tickets_write(tern_endpoint_t *endpoint, void *local, uint64_t remote,
                       mca_btl_base_registration_handle_t *local_handle,
                       mca_btl_base_registration_handle_t *remote_handle, size_t size,
                       uint32_t ticket, mca_btl_base_rdma_completion_fn_t callback, void *data)
{
    if (!endpoint->tickets || ticket >> TERN_TICKET_BITS)
        return OPAL_ERR_NOT_SUPPORTED;
    tern_rma_t rma = {.kind = TERN_RMA_PUT,
                      .endpoint = endpoint,
                      .local = local,
                      .local_handle = local_handle,
                      .remote = remote,
                      .ticket = ticket,
                      .size = size,
                      .callback = callback,
                      .data = data};
    return tern_rma_start(endpoint->btl, rma, remote_handle);
}

void tern_tickets_redeem(tern_btl_t *btl, tern_tickets_t *tickets, uint32_t number)
{
    tern_lock(&tickets->lock);
    tern_ticket_t ticket = tickets->all[number % TERN_TICKETS];
    tickets->all[number % TERN_TICKETS].awaited = false;
    tern_unlock(&tickets->lock);
    if (!ticket.awaited || ticket.number != number)
        tern_btl_malformed(btl, "the ticket of no write that is expected");
    tern_btl_deliver(btl, ticket.endpoint, ticket.tag, (tern_segment_t){ticket.packet, ticket.size},
                     (tern_segment_t){0});
}
