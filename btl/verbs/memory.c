/* Registered memory: the rail's own buffers, and the application's. */
#include <errno.h>

#include "btl/verbs/verbs.h"
#include "util/memory.h"

enum { RECEIVES_IN_CHUNK = 16 };

/* On iWARP a read's answer arrives as a write. */
static unsigned sink_access(const tern_verbs_rail_t *rail)
{
    return IBV_ACCESS_LOCAL_WRITE | (rail->port->is_iwarp ? IBV_ACCESS_REMOTE_WRITE : 0);
}

/* They get pages of their own, which the application's registrations then never overlap. */
static tern_verbs_chunk_t *add_chunk(tern_verbs_rail_t *rail, size_t size, size_t receives,
                                     unsigned access)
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
    tern_verbs_chunk_t *chunk = tern_malloc(sizeof *chunk + receives * sizeof *chunk->receives);
    chunk->region = region;
    tern_fifo_push(&rail->chunks, &chunk->link);
    return chunk;
}

bool tern_verbs_make_send_buffers(tern_verbs_rail_t *rail)
{
    size_t stride = rail->address.packet_size, size = TERN_VERBS_SEND_BUFFERS * stride;
    tern_verbs_chunk_t *chunk = add_chunk(rail, size + TERN_CACHE_LINE, 0, sink_access(rail));
    if (!chunk)
        return false;
    rail->send_key = chunk->region->lkey;
    rail->scratch = (char *)chunk->region->addr + size;
    for (size_t i = 0; i < TERN_VERBS_SEND_BUFFERS; i++) {
        rail->buffers[i].buffer = (char *)chunk->region->addr + i * stride;
        tern_fifo_push(&rail->idle_buffers, &rail->buffers[i].link);
    }
    rail->idle_buffer_count = TERN_VERBS_SEND_BUFFERS;
    return true;
}

void tern_verbs_post_receive(tern_verbs_rail_t *rail, tern_verbs_receive_t *receive)
{
    struct ibv_sge piece = {(uintptr_t)receive->buffer, rail->address.packet_size, receive->key};
    struct ibv_recv_wr request = {
        .wr_id = (uintptr_t)receive + TERN_VERBS_RECEIVE_BIT, .sg_list = &piece, .num_sge = 1};
    struct ibv_recv_wr *refused;
    int error = ibv_post_srq_recv(rail->receives, &request, &refused);
    if (error)
        tern_verbs_fail_call(rail, NULL, "ibv_post_srq_recv", abs(error));
}

bool tern_verbs_take_receives(tern_verbs_rail_t *rail, size_t count)
{
    size_t stride = rail->address.packet_size;
    while (rail->spare_receives < count) {
        size_t more = tern_min(RECEIVES_IN_CHUNK, rail->receive_limit - rail->receive_count);
        errno = ENOSPC;
        tern_verbs_chunk_t *chunk =
            more ? add_chunk(rail, more * stride, more, IBV_ACCESS_LOCAL_WRITE) : NULL;
        if (!chunk)
            return false;
        for (size_t i = 0; i < more; i++) {
            chunk->receives[i] = (tern_verbs_receive_t){(char *)chunk->region->addr + i * stride,
                                                        chunk->region->lkey};
            tern_verbs_post_receive(rail, &chunk->receives[i]);
        }
        rail->receive_count += more;
        rail->spare_receives += more;
    }
    rail->spare_receives -= count;
    return true;
}

void tern_verbs_free_buffers(tern_verbs_rail_t *rail)
{
    for (tern_verbs_chunk_t *chunk; (chunk = tern_fifo_pop(&rail->chunks)); free(chunk)) {
        void *memory = chunk->region->addr;
        ibv_dereg_mr(chunk->region);
        free(memory);
    }
}

bool tern_verbs_register_memory(tern_btl_t *btl, void *base, size_t size, bool writable,
                                tern_registration_t *registration)
{
    tern_verbs_rail_t *rail = tern_verbs_rail_of(btl);
    unsigned access = IBV_ACCESS_REMOTE_READ;
    if (writable)
        access |= IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
                  (btl->relays_atomics ? IBV_ACCESS_REMOTE_ATOMIC : 0);
    struct ibv_mr *region = ibv_reg_mr(rail->domain, base, size, access);
    registration->region = region;
    registration->device = (tern_device_key_t){.key = region ? region->rkey : 0};
    return region;
}

void tern_verbs_deregister_memory(tern_btl_t *btl, tern_registration_t *registration)
{
    (void)btl;
    ibv_dereg_mr(registration->region);
}
