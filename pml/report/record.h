/* What one rank contributes to the report. Plain C. Times are in nanoseconds. */
#pragma once

#include "pml/report/rank_state.h"
#include "pml/report/samples.h"
#include "util/tuner.h"

enum {
    TERN_BINS = 100,        /* the heat map's most rows and columns */
    TERN_SIZE_CLASSES = 18, /* empty, up to 4 bytes, up to 16, and so on */
    TERN_RANK_NAMES = 6,
    TERN_RANK_SITES = 24,
};

typedef enum { TERN_PUTS, TERN_GETS, TERN_ACCUMULATES, TERN_ACCESS_KINDS } tern_access_kind_t;

typedef struct tern_amount {
    uint64_t messages, bytes;
} tern_amount_t;

typedef struct tern_named_amount {
    char name[TERN_NAME_SIZE];
    tern_amount_t amount;
} tern_named_amount_t;

/* A one-sided call counts as a message from its origin to its target. */
typedef struct tern_rank_traffic {
    tern_amount_t to_bins[TERN_BINS];
    tern_amount_t sizes[TERN_SIZE_CLASSES];
    tern_named_amount_t transports[TERN_RANK_NAMES], communicators[TERN_RANK_NAMES];
    tern_amount_t one_sided[TERN_ACCESS_KINDS];
    tern_amount_t chosen[TERN_VARIANTS]; /* as in protocol/choice.h */
    tern_amount_t to_favourite;
    uint64_t favourite;       /* the other rank that got most bytes */
    uint64_t detoured_bytes;  /* to a rank of the same node, through a network */
    uint64_t unexpected_peak; /* bytes */
    uint64_t staged_from_device, staged_to_device; /* bytes */
    uint64_t throttled_time, budget_raises, out_of_order;
} tern_rank_traffic_t;

typedef struct tern_site {
    uint64_t time, idle_time;
    char call[TERN_CALL_SIZE];
    tern_frame_t frame;
} tern_site_t;

/* Each of the first four times is a part of the one before. */
typedef struct tern_rank_record {
    uint64_t wall_time, mpi_time, idle_time, finalize_time;
    uint64_t clock_drift; /* against the rank with which it has set its clock */
    uint64_t shares_cores;
    char program[TERN_NAME_SIZE], host[TERN_NAME_SIZE];
    tern_rank_traffic_t traffic;
    tern_site_t sites[TERN_RANK_SITES];
    tern_activity_t samples[TERN_MOST_SAMPLES];
} tern_rank_record_t;

/* Rank 0 keeps every rank's samples, so a large job takes fewer. */
static inline size_t tern_samples_for(size_t ranks)
{
    return tern_max(tern_min(16 * TERN_MIB / ranks, TERN_MOST_SAMPLES), 1);
}

static inline size_t tern_bin_width(size_t ranks)
{
    return (ranks + TERN_BINS - 1) / TERN_BINS;
}

static inline size_t tern_size_class(size_t size)
{
    return size ? tern_min(tern_log2(tern_max(size - 1, 1)) / 2 + 1, TERN_SIZE_CLASSES - 1) : 0;
}

static inline void tern_amount_add(tern_amount_t *sum, tern_amount_t amount)
{
    sum->messages += amount.messages;
    sum->bytes += amount.bytes;
}

/* The last entry of a full list takes in all further names. */
void tern_named_amount_add(tern_named_amount_t *list, size_t capacity, const char *name,
                           tern_amount_t amount);

/* Puts the most bytes first. Returns how many are in use. */
size_t tern_named_amounts_sort(tern_named_amount_t *list, size_t capacity);
