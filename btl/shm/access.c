/* Short puts and gets that the target carries out, in a fraction of a system call's time.
 *
 * The origin writes the access into its ring and spins. A target that is polling claims it there,
 * and marks it done. Otherwise the origin withdraws it, and the kernel does the work.
 * Withdrawn accesses keep their room until the target polls again, so they get a quarter of it. */
#include <sched.h>

#include "btl/shm/shm.h"
#include "common/help.h"
#include "util/clock.h"
#include "util/memory.h"

enum {
    LONGEST_WAIT = 1500, /* nanoseconds, about what the system call takes */
    LONGEST_COPY = 20000,
    MOST_SKIPPED = 4095,
    /* The receiver scribbles on the lines that it has read, so a get's data stays in the first. */
    LONGEST_GET = TERN_LINE_BODY - sizeof(tern_shm_access_t),
    LONGEST_INLINE = TERN_RECORD_BODY - sizeof(tern_shm_access_t),
    CLASSES = 5, /* of longer puts, each a doubling */
    LONGEST_PUT = 1024 << CLASSES,
};

static size_t lines_of(const tern_shm_access_t *access)
{
    return tern_round_up(access->size, TERN_CACHE_LINE) / TERN_CACHE_LINE;
}

static size_t body_size_of(const tern_shm_access_t *access)
{
    return sizeof *access + (access->size > LONGEST_INLINE ? 0 : access->size);
}

/* Returns whether the target has carried the access out. */
static bool await_target(tern_shm_access_t *access)
{
    int64_t end = tern_now() + LONGEST_WAIT;
    for (uint8_t state; (state = atomic_load(&access->state)) != TERN_ACCESS_DONE;) {
        if (tern_now() < end)
            continue;
        if (state != TERN_ACCESS_CLAIMED &&
            atomic_compare_exchange_strong(&access->state, &state, TERN_ACCESS_WITHDRAWN))
            return false;
        /* The target has lost its core in the middle of the copy. */
        if (tern_now() > end + LONGEST_COPY)
            sched_yield();
    }
    return true;
}

/* The data of a put that is too long for the record goes into the bulk area. */
static bool write_data(tern_shm_endpoint_t *endpoint, tern_shm_access_t *access,
                       const tern_rma_t *rma)
{
    access->size = (uint16_t)rma->size;
    access->first_line = 0;
    char *data = (char *)(access + 1);
    if (rma->size > LONGEST_INLINE) {
        tern_claimant_t *bulk = &endpoint->bulk;
        uint64_t position;
        if (!tern_space_has_room(bulk, bulk->capacity - bulk->capacity / 4) ||
            !tern_space_claim(bulk, lines_of(access), &position))
            return false;
        access->first_line = position & (bulk->capacity - 1);
        data = endpoint->bulk_area + (size_t)access->first_line * TERN_CACHE_LINE;
    }
    if (rma->kind == TERN_RMA_PUT)
        tern_copy(data, rma->local, rma->size);
    tern_note_handover((void *)&endpoint->bulk.space->released);
    return true;
}

/* The endpoint stays locked, so that no later record takes the lines. */
static bool offer(tern_shm_endpoint_t *endpoint, const tern_rma_t *rma)
{
    tern_writer_t *writer = &endpoint->writer;
    tern_shm_access_t *access = (tern_shm_access_t *)tern_ring_body(writer->ring, writer->position);
    if (!tern_space_reaches(&writer->claimant,
                            writer->position + TERN_RING_LINES - TERN_RING_LINES / 4) ||
        !write_data(endpoint, access, rma))
        return false;
    access->key = rma->key;
    access->address = rma->remote;
    atomic_store_explicit(&access->state,
                          rma->kind == TERN_RMA_PUT ? TERN_ACCESS_PUT : TERN_ACCESS_GET,
                          memory_order_relaxed);
    tern_writer_commit(writer, (tern_record_t){.size = (uint16_t)body_size_of(access),
                                               .sender = (uint16_t)tern_shm.address.local_rank,
                                               .kind = TERN_RECORD_ACCESS});
    if (!await_target(access))
        return false;
    if (rma->kind == TERN_RMA_GET)
        tern_copy(rma->local, access + 1, rma->size);
    return true;
}

/* Where the target is away, ever more accesses go by before the next offer. */
static bool offer_unless_absent(tern_shm_endpoint_t *endpoint, const tern_rma_t *rma)
{
    tern_shm_accesses_t *accesses = &endpoint->accesses;
    if (accesses->to_skip) {
        accesses->to_skip--;
        return false;
    }
    bool is_done = offer(endpoint, rma);
    accesses->absences = is_done ? 0 : tern_min(2 * accesses->absences + 1, MOST_SKIPPED);
    accesses->to_skip = accesses->absences / 2;
    return is_done;
}

static tern_tuner_t *tuner_for(tern_shm_endpoint_t *endpoint, size_t size)
{
    if (!endpoint->accesses.tuners) {
        endpoint->accesses.tuners = tern_calloc(CLASSES, sizeof(tern_tuner_t));
        tern_shm_map_pages(endpoint->bulk_area, endpoint->bulk.capacity * TERN_CACHE_LINE);
    }
    return &endpoint->accesses.tuners[tern_log2((size - 1) / TERN_KIB)];
}

/* Two copies of a longer put may take more time than the kernel's one. */
static tern_rma_outcome_t perform_tuned(tern_shm_endpoint_t *endpoint, const tern_rma_t *rma)
{
    enum { BY_TARGET, BY_KERNEL };
    tern_tuner_t *tuner = tuner_for(endpoint, rma->size);
    tern_choice_t choice = tern_tuner_choose(tuner, 1 << BY_TARGET | 1 << BY_KERNEL);
    int64_t start = choice.is_timed ? tern_now() : 0;
    bool is_served = choice.variant == BY_TARGET && offer_unless_absent(endpoint, rma);
    tern_rma_outcome_t outcome = is_served ? TERN_RMA_DONE : tern_shm_cma_perform(rma);
    if (choice.is_timed && (is_served || choice.variant == BY_KERNEL))
        tern_tuner_record(tuner, choice.variant, (uint64_t)(tern_now() - start), rma->size);
    return outcome;
}

tern_rma_outcome_t tern_shm_perform(const tern_rma_t *rma)
{
    if (rma->kind == TERN_RMA_ATOMIC || !tern_shm_cma_reaches(rma->endpoint))
        return TERN_RMA_EMULATE;
    tern_shm_endpoint_t *endpoint = tern_shm_endpoint_of(rma->endpoint);
    if (rma->size > (rma->kind == TERN_RMA_PUT ? LONGEST_PUT : LONGEST_GET) ||
        opal_progress_yield_when_idle || !tern_enter(&endpoint->super.lock))
        return tern_shm_cma_perform(rma);
    if (!endpoint->writer.ring)
        tern_shm_earn_ring(endpoint);
    tern_rma_outcome_t outcome = TERN_RMA_DONE;
    if (endpoint->writer.ring && rma->size > LONGEST_INLINE)
        outcome = perform_tuned(endpoint, rma);
    else if (!endpoint->writer.ring || !offer_unless_absent(endpoint, rma))
        outcome = tern_shm_cma_perform(rma);
    tern_unlock(&endpoint->super.lock);
    return outcome;
}

void tern_shm_serve(tern_shm_access_t *access, size_t body_size)
{
    if (body_size < sizeof *access || body_size != body_size_of(access) ||
        access->size > LONGEST_PUT || access->first_line >= tern_shm.bulk.capacity)
        tern_malformed(&tern_shm.btl.module.super, "an access whose sizes do not add up");
    uint32_t first_line = access->first_line;
    size_t lines = access->size > LONGEST_INLINE ? lines_of(access) : 0;
    char *data =
        lines ? tern_shm.bulk_area + (size_t)first_line * TERN_CACHE_LINE : (char *)(access + 1);
    uint8_t state = atomic_load(&access->state);
    if ((state == TERN_ACCESS_PUT || state == TERN_ACCESS_GET) &&
        atomic_compare_exchange_strong(&access->state, &state, TERN_ACCESS_CLAIMED)) {
        char *target =
            tern_rma_locate(&tern_shm.btl, access->key, access->address, access->size, NULL);
        if (state == TERN_ACCESS_PUT)
            tern_copy(target, data, access->size);
        else
            tern_copy(data, target, access->size);
        atomic_store_explicit(&access->state, TERN_ACCESS_DONE, memory_order_release);
        tern_count_add(&tern_shm.served_accesses, 1);
    }
    if (!lines)
        return;
    tern_lock(&tern_shm.bulk_lock);
    tern_space_release(&tern_shm.bulk, first_line, (uint16_t)lines);
    tern_unlock(&tern_shm.bulk_lock);
}
