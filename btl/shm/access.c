/* Puts and short gets that the target carries out, in a fraction of a system call's time.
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
    PIECE = 16 << 10,
    CLASSES = 14, /* of longer puts, each a doubling */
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
static bool await_target(tern_shm_access_t *access, int64_t patience)
{
    int64_t end = tern_now() + patience;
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
static char *claim_bulk(tern_shm_endpoint_t *endpoint, tern_shm_access_t *access)
{
    tern_claimant_t *bulk = &endpoint->bulk;
    uint64_t position;
    if (!tern_space_has_room(bulk, bulk->capacity - bulk->capacity / 4) ||
        !tern_space_claim(bulk, lines_of(access), &position))
        return NULL;
    access->first_line = position & (bulk->capacity - 1);
    return endpoint->bulk_area + (size_t)access->first_line * TERN_CACHE_LINE;
}

/* Offers the piece that begins at this offset. Returns null if there is no room. */
static tern_shm_access_t *offer_piece(tern_shm_endpoint_t *endpoint, const tern_rma_t *rma,
                                      size_t offset)
{
    tern_writer_t *writer = &endpoint->writer;
    if (!tern_space_reaches(&writer->claimant,
                            writer->position + TERN_RING_LINES - TERN_RING_LINES / 4))
        return NULL;
    tern_shm_access_t *access = (tern_shm_access_t *)tern_ring_body(writer->ring, writer->position);
    access->size = (uint16_t)tern_min(rma->size - offset, PIECE);
    access->first_line = 0;
    char *data =
        access->size > LONGEST_INLINE ? claim_bulk(endpoint, access) : (char *)(access + 1);
    if (!data)
        return NULL;
    bool puts = rma->kind == TERN_RMA_PUT;
    if (puts)
        tern_copy(data, rma->local + offset, access->size);
    tern_note_handover((void *)&endpoint->bulk.space->released);
    access->key = rma->key;
    access->address = rma->remote + offset;
    atomic_store_explicit(&access->state, puts ? TERN_ACCESS_PUT : TERN_ACCESS_GET,
                          memory_order_relaxed);
    tern_writer_commit(writer, (tern_record_t){.size = (uint16_t)body_size_of(access),
                                               .sender = (uint16_t)tern_shm.address.local_rank,
                                               .kind = TERN_RECORD_ACCESS});
    return access;
}

/* Each piece is written while the target copies the one before. The endpoint stays locked, so that
 * no other record takes their lines. Returns the bytes that are done, from the first on. */
static size_t offer(tern_shm_endpoint_t *endpoint, const tern_rma_t *rma)
{
    size_t done = 0;
    for (tern_shm_access_t *next, *access = offer_piece(endpoint, rma, 0); access; access = next) {
        size_t end = tern_min(done + PIECE, rma->size);
        next = end < rma->size ? offer_piece(endpoint, rma, end) : NULL;
        if (!await_target(access, LONGEST_WAIT)) {
            if (next)
                await_target(next, 0);
            break;
        }
        if (rma->kind == TERN_RMA_GET)
            tern_copy(rma->local, access + 1, rma->size);
        done = end;
    }
    return done;
}

/* Where the target is away, ever more accesses go by before the next offer. */
static size_t offer_unless_absent(tern_shm_endpoint_t *endpoint, const tern_rma_t *rma)
{
    tern_shm_accesses_t *accesses = &endpoint->accesses;
    if (accesses->to_skip) {
        accesses->to_skip--;
        return 0;
    }
    size_t done = offer(endpoint, rma);
    accesses->absences = done ? 0 : tern_min(2 * accesses->absences + 1, MOST_SKIPPED);
    accesses->to_skip = accesses->absences / 2 / (1 + rma->size / PIECE);
    return done;
}

static tern_rma_outcome_t finish_by_kernel(const tern_rma_t *rma, size_t done)
{
    if (done == rma->size)
        return TERN_RMA_DONE;
    tern_rma_t rest = *rma;
    rest.local += done;
    rest.remote += done;
    rest.size -= done;
    return tern_shm_cma_perform(&rest);
}

static tern_tuner_t *tuner_for(tern_shm_endpoint_t *endpoint, size_t size)
{
    if (!endpoint->accesses.tuners) {
        endpoint->accesses.tuners = tern_calloc(CLASSES, sizeof(tern_tuner_t));
        tern_shm_map_pages(endpoint->bulk_area, endpoint->bulk.capacity * TERN_CACHE_LINE);
    }
    return &endpoint->accesses.tuners[tern_min(tern_log2((size - 1) / TERN_KIB), CLASSES - 1)];
}

enum { BY_TARGET, BY_KERNEL };

/* Two copies of a longer put may take more time than the kernel's one. */
static tern_choice_t choose(tern_shm_endpoint_t *endpoint, size_t size)
{
    if (!endpoint->writer.ring)
        tern_shm_earn_ring(endpoint);
    if (!endpoint->writer.ring || size <= LONGEST_INLINE)
        return (tern_choice_t){.variant = endpoint->writer.ring ? BY_TARGET : BY_KERNEL};
    return tern_tuner_choose(tuner_for(endpoint, size), 1 << BY_TARGET | 1 << BY_KERNEL);
}

tern_rma_outcome_t tern_shm_perform(const tern_rma_t *rma)
{
    if (rma->kind == TERN_RMA_ATOMIC || !tern_shm_cma_reaches(rma->endpoint))
        return TERN_RMA_EMULATE;
    tern_shm_endpoint_t *endpoint = tern_shm_endpoint_of(rma->endpoint);
    /* Only a message's transfer has a local handle, and a copy has been weighed for that already.
     */
    if (rma->local_handle || !rma->key || (rma->kind == TERN_RMA_GET && rma->size > LONGEST_GET) ||
        opal_progress_yield_when_idle || !tern_enter(&endpoint->super.lock))
        return tern_shm_cma_perform(rma);
    tern_choice_t choice = choose(endpoint, rma->size);
    /* A target that sleeps in a wait is woken for the puts that follow. */
    if (choice.variant == BY_TARGET && rma->size > PIECE)
        tern_doorbell_ring(&endpoint->segment->doorbell);
    int64_t start = choice.is_timed ? tern_now() : 0;
    size_t done = choice.variant == BY_TARGET ? offer_unless_absent(endpoint, rma) : 0;
    tern_unlock(&endpoint->super.lock);

    tern_rma_outcome_t outcome = finish_by_kernel(rma, done);
    if (choice.is_timed && (done || choice.variant == BY_KERNEL)) {
        int64_t nanoseconds = tern_now() - start;
        tern_lock(&endpoint->super.lock);
        tern_tuner_record(tuner_for(endpoint, rma->size), choice.variant, (uint64_t)nanoseconds,
                          rma->size);
        tern_unlock(&endpoint->super.lock);
    }
    return outcome;
}

void tern_shm_serve(tern_shm_access_t *access, size_t body_size)
{
    if (body_size < sizeof *access || body_size != body_size_of(access) || access->size > PIECE ||
        access->first_line >= tern_shm.bulk.capacity)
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
