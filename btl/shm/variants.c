/* Times a packet at its sender, and joins the receiver's time to that. */
#include "btl/shm/variants.h"

#include "util/clock.h"

/* Senders whose ranks share a word can overwrite each other's answers. */
enum { MOST_PACKETS_TO_WAIT = 2048 };

/* Other senders may be writing, but no value is used. */
__attribute__((no_sanitize("thread"))) void tern_shm_map_pages(const char *area, size_t size)
{
    for (size_t at = 0; at < size; at += 4 * TERN_KIB)
        (void)*(const volatile char *)&area[at];
}

void tern_shm_variants_start(tern_shm_variants_t *variants, _Atomic tern_shm_timing_t *answer,
                             uint32_t first_line)
{
    atomic_store(answer, (tern_shm_timing_t){0});
    variants->answer = answer;
    variants->first_line = first_line;
    variants->packets_since = 0;
    variants->nanoseconds = tern_now();
}

void tern_shm_variants_stop(tern_shm_variants_t *variants)
{
    /* The stores are not over until they have their lines. */
    atomic_thread_fence(memory_order_seq_cst);
    variants->nanoseconds = tern_now() - variants->nanoseconds;
}

bool tern_shm_variants_collect(tern_shm_variants_t *variants)
{
    tern_shm_timing_t timing = atomic_load_explicit(variants->answer, memory_order_relaxed);
    bool has_come = timing.nanoseconds && timing.first_line == variants->first_line;
    if (!has_come && ++variants->packets_since < MOST_PACKETS_TO_WAIT)
        return false;
    uint64_t cost = (uint64_t)variants->nanoseconds + timing.nanoseconds;
    /* One streamed packet among cached ones has the memory's bandwidth to itself. */
    if (variants->variant == TERN_COPY_STREAMING)
        cost += cost / 4;
    if (has_come)
        tern_tuner_record(variants->timed_for, variants->variant, cost, variants->size);
    variants->timed_for = NULL;
    return true;
}
