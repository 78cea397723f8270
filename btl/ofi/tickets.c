/* The notified write. The target gives out a ticket for each, which comes back as the write's
 * completion data. With no ticket left a write is followed by a packet as usual, so there are never
 * more notifications than the completion queue has room for. */
#include "btl/ofi/ofi.h"

uint32_t tern_ofi_expect_write(tern_endpoint_t *super, uint8_t tag, const void *packet, size_t size)
{
    tern_ofi_endpoint_t *endpoint = tern_ofi_endpoint_of(super);
    tern_ofi_rail_t *rail = endpoint->rail;
    if (!(endpoint->features & TERN_OFI_FEATURE_NOTIFIED_WRITE) || size > TERN_NOTIFICATION_LIMIT)
        return 0;
    uint32_t number = 0;
    tern_lock(&rail->lock);
    for (size_t tried = 0; tried < TERN_OFI_TICKETS && !number; tried++) {
        size_t position = rail->next_ticket++ % TERN_OFI_TICKETS;
        tern_ofi_ticket_t *ticket = &rail->tickets[position];
        if (ticket->taken)
            continue;
        uint32_t uses = ticket->number / TERN_OFI_TICKETS % UINT16_MAX + 1;
        number = uses * TERN_OFI_TICKETS + position;
        *ticket = (tern_ofi_ticket_t){.number = number,
                                      .taken = true,
                                      .awaited = true,
                                      .tag = tag,
                                      .size = (uint8_t)size,
                                      .endpoint = endpoint};
        memcpy(ticket->packet, packet, size);
    }
    tern_unlock(&rail->lock);
    return number;
}

void tern_ofi_return_ticket(tern_endpoint_t *super, uint32_t number)
{
    tern_ofi_rail_t *rail = tern_ofi_endpoint_of(super)->rail;
    tern_ofi_ticket_t *ticket = &rail->tickets[number % TERN_OFI_TICKETS];
    tern_lock(&rail->lock);
    ticket->taken = ticket->awaited = false;
    tern_unlock(&rail->lock);
}

int tern_ofi_write_and_notify(tern_endpoint_t *super, void *local, uint64_t remote,
                              mca_btl_base_registration_handle_t *local_handle,
                              mca_btl_base_registration_handle_t *remote_handle, size_t size,
                              uint32_t ticket, mca_btl_base_rdma_completion_fn_t callback,
                              void *data)
{
    tern_ofi_endpoint_t *endpoint = tern_ofi_endpoint_of(super);
    if (!(endpoint->features & TERN_OFI_FEATURE_NOTIFIED_WRITE))
        return OPAL_ERR_NOT_SUPPORTED;
    tern_rma_t rma = {.kind = TERN_RMA_PUT,
                      .endpoint = super,
                      .local = local,
                      .local_handle = local_handle,
                      .remote = remote,
                      .ticket = ticket,
                      .size = size,
                      .callback = callback,
                      .data = data};
    return tern_rma_start(&endpoint->rail->btl, rma, remote_handle);
}

void tern_ofi_on_notification(tern_ofi_rail_t *rail, uint32_t number)
{
    tern_lock(&rail->lock);
    tern_ofi_ticket_t ticket = rail->tickets[number % TERN_OFI_TICKETS];
    rail->tickets[number % TERN_OFI_TICKETS].awaited = false;
    tern_unlock(&rail->lock);
    if (!ticket.awaited || ticket.number != number)
        tern_btl_malformed(&rail->btl, "the ticket of no write that is expected");
    tern_count_add(&tern_ofi_counters.notifications, 1);
    tern_btl_deliver(&rail->btl, &ticket.endpoint->super, ticket.tag,
                     (tern_segment_t){ticket.packet, ticket.size}, (tern_segment_t){0});
}
