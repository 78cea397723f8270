/* The bookkeeping of a message that takes more than one step. It ends with its last reference. */
#pragma once

#include "pml/engine/completion.h"

/* The caller has a reference. */
void tern_transfer_open(tern_request_t *request, size_t size, size_t eager_size, size_t awaited);

void tern_transfer_close(tern_request_t *request);

static inline void tern_transfer_retain(tern_request_t *request)
{
    tern_count_add(&request->transfer.references, 1);
}

static inline void tern_transfer_release(tern_request_t *request)
{
    if (tern_count_release(&request->transfer.references))
        tern_transfer_close(request);
}

/* Takes bytes off those awaited. `btl` brought the news. */
void tern_transfer_account(tern_request_t *request, const mca_btl_base_module_t *btl, size_t size);

static inline uint32_t tern_next_send_number(void)
{
    return (uint32_t)tern_count_add(&tern_engine.last_send_number, 1);
}

uint64_t tern_transfer_assign_id(tern_request_t *request);

/* Ends the job unless the id is that of a transfer in this direction, and the range is part of what
 * it has left to move. */
tern_request_t *tern_transfer_find(const tern_receive_descriptor_t *arrival, uint64_t id,
                                   bool is_send, uint64_t offset, uint64_t length);

/* Ends the job unless the id is that of a send. */
tern_request_t *tern_transfer_find_send(const tern_receive_descriptor_t *arrival, uint64_t id);

/* Visits each transfer that has an id. None of a worker's ends meanwhile. */
void tern_transfers_visit(void (*visit)(const tern_request_t *, void *), void *data);

/* Registers the buffer with the rail, once, if the rail needs that. With a stripe, which is then
 * all that the rail can move, it registers only that. */
bool tern_transfer_register(tern_request_t *request, const tern_rail_t *rail,
                            const tern_ack_header_t *stripe);

static inline mca_btl_base_registration_handle_t **
tern_transfer_registration(tern_request_t *request, const tern_rail_t *rail)
{
    return &request->transfer.registrations[rail - request->transfer.peer->rails];
}

/* Describes the buffer, which has been registered, for the peer. */
void tern_transfer_describe(tern_request_t *request, const tern_rail_t *rail,
                            tern_region_t *region);

/* Registers the whole buffer, and describes it. */
static inline bool tern_transfer_expose(tern_request_t *request, const tern_rail_t *rail,
                                        tern_region_t *region)
{
    if (!tern_transfer_register(request, rail, NULL))
        return false;
    tern_transfer_describe(request, rail, region);
    return true;
}
