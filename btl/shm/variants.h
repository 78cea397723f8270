/* How a sender writes long packets into a peer's bulk area.
 *
 * Between cores that share no cache, passing a line back and forth takes several times as long as
 * streaming through memory. A virtual machine hides which cores those are, and moves them. So both
 * sides time a packet now and then, the receiver leaves its time in its segment, and the sender
 * gives the sum to a tuner. */
#pragma once

#include "btl/shm/segment.h"
#include "util/long_copy.h"
#include "util/tuner.h"

typedef struct tern_shm_variants {
    /* The second index says whether the PML packs the packet. Variant 0 then does that in place,
     * and the others in a stage from which it is copied. */
    tern_tuner_t tuners[TERN_COPY_CLASSES][2];
    size_t written; /* bytes, until the tuners begin */

    /* These describe the one timed packet that is under way. */
    tern_tuner_t *timed_for;
    _Atomic tern_shm_timing_t *answer;
    int64_t nanoseconds;
    uint32_t first_line, size;
    uint16_t packets_since;
    uint8_t variant;
} tern_shm_variants_t;

/* A variant or a protocol that is rarely tried would otherwise be timed with its page faults. */
void tern_shm_map_pages(const char *area, size_t size);

/* Hands the tuner the receiver's answer, if that has come. Otherwise it returns false. */
bool tern_shm_variants_collect(tern_shm_variants_t *variants);

TERN_INLINE tern_choice_t tern_shm_variants_choose(tern_shm_variants_t *variants, unsigned allowed,
                                                   const char *area, size_t area_size, size_t size,
                                                   bool is_packed, bool has_ring)
{
    if (TERN_UNLIKELY(variants->written < area_size / 2)) {
        /* A ring's packets go all round the area. Faults in one run cost less than the same faults
         * between packets, each of which the receiver would have to repeat. */
        size_t mapped_from = has_ring ? area_size / 32 : area_size / 2;
        if (variants->written < mapped_from && variants->written + size >= mapped_from)
            tern_shm_map_pages(area, area_size);
        variants->written += size;
        return (tern_choice_t){0};
    }
    tern_tuner_t *tuner = &variants->tuners[tern_copy_class(size)][is_packed];
    if (TERN_UNLIKELY(variants->timed_for && !tuner->quiet_uses) &&
        !tern_shm_variants_collect(variants))
        return (tern_choice_t){.variant = tuner->best};
    tern_choice_t choice = tern_tuner_choose(tuner, allowed);
    if (TERN_UNLIKELY(choice.is_timed)) {
        variants->timed_for = tuner;
        variants->variant = choice.variant;
        variants->size = (uint32_t)size;
    }
    return choice;
}

/* These go around the writing of a timed packet. */
void tern_shm_variants_start(tern_shm_variants_t *variants, _Atomic tern_shm_timing_t *answer,
                             uint32_t first_line);
void tern_shm_variants_stop(tern_shm_variants_t *variants);
