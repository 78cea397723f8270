/* What a rank was doing at each of a series of instants, which is the same on all ranks. Plain C.
 *
 * Each instant lies at random within its period, so that no rhythm of a program can hide from them.
 * When the array is full, the period doubles and one of each pair stays. */
#pragma once

#include "util/base.h"

enum {
    TERN_MOST_SAMPLES = 16384,
    /* A rank that answers a stall query has run on a little, and may have doubled its period. */
    TERN_SAMPLES_IN_A_HANG = TERN_MOST_SAMPLES / 8,
};

/* An activity above zero is to wait for the rank with one less. */
typedef int32_t tern_activity_t;
enum {
    TERN_COMPUTING = 0,
    TERN_BUSY_IN_MPI = -1,
    TERN_AWAITING_BYTES = -2, /* of a message that has been matched */
    TERN_AWAITING_ANY = -3,
};

/* Times are in nanoseconds from the start of the run. */
typedef struct tern_samples {
    int64_t next; /* the first instant that has no sample */
    unsigned doublings;
    size_t count;
    tern_activity_t all[TERN_MOST_SAMPLES];
} tern_samples_t;

void tern_samples_construct(tern_samples_t *samples);

/* Gives this activity to the instants before `time` that have none. */
void tern_samples_fill(tern_samples_t *samples, int64_t time, tern_activity_t activity);

/* It turns out whom TERN_AWAITING_ANY has meant, from `time` on. */
void tern_samples_resolve(tern_samples_t *samples, int64_t time, tern_activity_t activity);

/* Returns how many samples stand for a run of this length, if there are to be at most so many. */
size_t tern_samples_count(int64_t end, size_t most);

/* Copies that many. They are spread evenly, and are for the same instants on every rank. */
void tern_samples_export(const tern_samples_t *samples, int64_t end, size_t most,
                         tern_activity_t *exported);
