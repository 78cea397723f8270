/* Registered memory: the rail's own, and the application's. */
#include <errno.h>

#include "btl/verbs/verbs.h"
#include "util/memory.h"

typedef struct chunk {
    tern_fifo_item_t link;
    struct ibv_mr *region;
    max_align_t record[];
} chunk_t;

/* They get pages of their own, which the application's registrations then never overlap. */
struct ibv_mr *tern_verbs_add_chunk(tern_verbs_rail_t *rail, size_t size, unsigned access,
                                    size_t record_size, void **record)
{
    size_t page = (size_t)getpagesize();
    size = tern_round_up(size, page);
    void *memory = tern_allocated(aligned_alloc(page, size), size);
    struct ibv_mr *region;
    while (!(region = ibv_reg_mr(rail->domain, memory, size, access))) {
        int error = errno;
        if (tern_cache_evict(&rail->btl))
            continue;
        free(memory);
        errno = error;
        return NULL;
    }
    chunk_t *chunk = tern_malloc(sizeof *chunk + record_size);
    chunk->region = region;
    tern_fifo_push(&rail->chunks, &chunk->link);
    if (record)
        *record = chunk->record;
    return region;
}

void tern_verbs_free_chunks(tern_verbs_rail_t *rail)
{
    for (chunk_t *chunk; (chunk = tern_fifo_pop(&rail->chunks)); free(chunk)) {
        void *memory = chunk->region->addr;
        ibv_dereg_mr(chunk->region);
        free(memory);
    }
}

bool tern_verbs_make_send_buffers(tern_verbs_rail_t *rail)
{
    size_t stride = rail->address.packet_size, size = TERN_VERBS_SEND_BUFFERS * stride;
    /* On iWARP a read's answer arrives as a write. */
    unsigned access = IBV_ACCESS_LOCAL_WRITE | (rail->port->is_iwarp ? IBV_ACCESS_REMOTE_WRITE : 0);
    struct ibv_mr *region = tern_verbs_add_chunk(rail, size + TERN_CACHE_LINE, access, 0, NULL);
    if (!region)
        return false;
    rail->send_key = region->lkey;
    rail->scratch = (char *)region->addr + size;
    for (size_t i = 0; i < TERN_VERBS_SEND_BUFFERS; i++) {
        rail->buffers[i].buffer = (char *)region->addr + i * stride;
        tern_fifo_push(&rail->idle_buffers, &rail->buffers[i].link);
    }
    rail->idle_buffer_count = TERN_VERBS_SEND_BUFFERS;
    return true;
}

bool tern_verbs_register_memory(tern_btl_t *btl, void *base, size_t size, bool writable,
                                tern_registration_t *registration)
{
    tern_verbs_rail_t *rail = tern_verbs_rail_of(btl);
    unsigned access = IBV_ACCESS_REMOTE_READ;
    if (writable)
        access |= IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;
    /* Some processors reach the link's speed only if the card's writes may pass each other. A
     * message is read after its completion, but a window may be polled for the last of two puts. */
    if (!(registration->super.access_flags & MCA_RCACHE_ACCESS_REMOTE_ATOMIC))
        access |= IBV_ACCESS_RELAXED_ORDERING;
    else if (btl->relays_atomics)
        access |= IBV_ACCESS_REMOTE_ATOMIC;
    struct ibv_mr *region = ibv_reg_mr(rail->domain, base, size, access);
    if (!region)
        return false;
    registration->region = region;
    registration->device = (tern_device_key_t){.key = (uint64_t)rail->index << 32 | region->rkey};
    return true;
}

void tern_verbs_deregister_memory(tern_btl_t *btl, tern_registration_t *registration)
{
    (void)btl;
    ibv_dereg_mr(registration->region);
}
