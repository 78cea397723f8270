/* Finds the fastest of a few variants of one job, from times measured while the program runs.
 *
 * Now and then it holds a trial: the present best variant and those that are due are each used and
 * timed a few times in a row. The least time of each counts, since the first use finds the caches
 * cold and any may be interrupted. The slower a variant, the later its next trial, which keeps the
 * cost of all trials near half a percent for each. In between, single samples show whether the best
 * has become slower than another was.
 *
 * It is a pure function of its samples. It computes in integers, since programs run with
 * floating-point traps on. */
#pragma once

#include "util/base.h"

enum { TERN_VARIANTS = 3, TERN_TRIAL_LENGTH = 3 };

typedef struct tern_variant {
    uint32_t cost;   /* nanoseconds for a MiB in its latest trial; zero if unknown */
    uint32_t due;    /* the use from which it is to be tried again */
    uint8_t unasked; /* uses that the present trial has still to make of it */
    uint8_t samples; /* that the present trial has of it */
} tern_variant_t;

/* All zeros begins with variant 0, and with a trial. */
typedef struct tern_tuner {
    uint32_t quiet_uses; /* so many more take the best variant, untimed */
    uint32_t uses;       /* up to the end of the quiet ones */
    uint32_t use_time;   /* nanoseconds for one use of the best */
    uint32_t last_cost;  /* in the latest sample outside a trial */
    uint32_t trial_start;
    uint8_t best;
    uint8_t on_trial; /* a bit for each variant */
    uint8_t winners;  /* a bit for each that has won its latest trial, and has to win again */
    uint8_t trials;   /* that have been held, up to a few */
    uint8_t alarms;   /* from single samples, since the best last changed */
    tern_variant_t variants[TERN_VARIANTS];
} tern_tuner_t;

typedef struct tern_choice {
    uint8_t variant;
    bool is_timed;
} tern_choice_t;

tern_choice_t tern_tuner_choose_slowly(tern_tuner_t *tuner, unsigned allowed);

/* `allowed` has a bit for each variant, and is the same in every call. It includes variant 0. */
TERN_INLINE tern_choice_t tern_tuner_choose(tern_tuner_t *tuner, unsigned allowed)
{
    if (TERN_UNLIKELY(!tuner->quiet_uses))
        return tern_tuner_choose_slowly(tuner, allowed);
    tuner->quiet_uses--;
    return (tern_choice_t){.variant = tuner->best};
}

/* Takes the time of a timed use, which may come late or never. Returns whether the best variant has
 * changed. */
bool tern_tuner_record(tern_tuner_t *tuner, unsigned variant, uint64_t nanoseconds, size_t size);
