/* Short puts and gets that the target carries out, in a fraction of a system call's time.
 *
 * The origin writes the access into its ring and spins. A target that is polling claims it there,
 * and marks it done. Otherwise the origin withdraws it, and the kernel does the work. */
#include <sched.h>

#include "btl/shm/shm.h"
#include "common/help.h"
#include "util/clock.h"

enum {
    LONGEST_WAIT = 1500, /* nanoseconds, about what the system call takes */
    MOST_SKIPPED = 4095,
    /* Withdrawn records take room until the target polls again. */
    MOST_UNRELEASED_LINES = TERN_RING_LINES / 4,
    /* The receiver scribbles on the lines that it has read, so a get's data stays in the first. */
    LONGEST_GET = TERN_LINE_BODY - sizeof(tern_shm_access_t),
    LONGEST_PUT = TERN_RECORD_BODY - sizeof(tern_shm_access_t),
};

/* Returns whether the target has carried the access out. */
static bool await_target(tern_shm_access_t *access)
{
    int64_t end = tern_now() + LONGEST_WAIT;
    for (uint8_t state; (state = atomic_load(&access->state)) != TERN_ACCESS_DONE;) {
        if (tern_now() < end)
            continue;
        if (state == TERN_ACCESS_CLAIMED)
            sched_yield();
        else if (atomic_compare_exchange_strong(&access->state, &state, TERN_ACCESS_WITHDRAWN))
            return false;
    }
    return true;
}

/* The endpoint stays locked, so that no later record takes the lines. */
static bool offer(tern_shm_endpoint_t *endpoint, const tern_rma_t *rma)
{
    tern_writer_t *writer = &endpoint->writer;
    bool puts = rma->kind == TERN_RMA_PUT;
    size_t size = sizeof(tern_shm_access_t) + rma->size;
    uint64_t end = writer->position + TERN_RING_LINES - MOST_UNRELEASED_LINES;
    if (!tern_space_reaches(&writer->claimant, end))
        return false;
    tern_shm_access_t *access = (tern_shm_access_t *)tern_ring_body(writer->ring, writer->position);
    if (puts)
        tern_copy(access + 1, rma->local, rma->size);
    access->puts = puts;
    access->key = rma->key;
    access->address = rma->remote;
    atomic_store_explicit(&access->state, TERN_ACCESS_OFFERED, memory_order_relaxed);
    tern_writer_commit(writer, (tern_record_t){.size = (uint16_t)size,
                                               .sender = (uint16_t)tern_shm.address.local_rank,
                                               .kind = TERN_RECORD_ACCESS});
    if (!await_target(access))
        return false;
    if (!puts)
        tern_copy(rma->local, access + 1, rma->size);
    return true;
}

bool tern_shm_access_try(const tern_rma_t *rma)
{
    tern_shm_endpoint_t *endpoint = tern_shm_endpoint_of(rma->endpoint);
    if (rma->size > (rma->kind == TERN_RMA_PUT ? LONGEST_PUT : LONGEST_GET) ||
        opal_progress_yield_when_idle || !tern_enter(&endpoint->super.lock))
        return false;
    bool is_done = false;
    if (endpoint->accesses_to_skip) {
        endpoint->accesses_to_skip--;
    } else if (!endpoint->writer.ring) {
        tern_shm_earn_ring(endpoint);
    } else {
        is_done = offer(endpoint, rma);
        /* Where the target is away, ever more accesses go by before the next offer. */
        endpoint->absences = is_done ? 0 : tern_min(2 * endpoint->absences + 1, MOST_SKIPPED);
        endpoint->accesses_to_skip = endpoint->absences / 2;
    }
    tern_unlock(&endpoint->super.lock);
    return is_done;
}

void tern_shm_access_serve(tern_shm_access_t *access, size_t body_size)
{
    uint8_t offered = TERN_ACCESS_OFFERED;
    if (body_size < sizeof *access)
        tern_malformed(&tern_shm.btl.module.super, "a record that is too short");
    if (!atomic_compare_exchange_strong(&access->state, &offered, TERN_ACCESS_CLAIMED))
        return;
    size_t size = body_size - sizeof *access;
    char *target = tern_rma_locate(&tern_shm.btl, access->key, access->address, size, NULL);
    tern_copy(access->puts ? target : (char *)(access + 1),
              access->puts ? (char *)(access + 1) : target, size);
    atomic_store_explicit(&access->state, TERN_ACCESS_DONE, memory_order_release);
    tern_count_add(&tern_shm.served_accesses, 1);
}
