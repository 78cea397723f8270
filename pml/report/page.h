/* The page about a job's traffic. Plain C. */
#pragma once

#include <stdio.h>

#include "util/tuner.h"

enum {
    TERN_PAGE_BINS = 100, /* the heat map's most rows and columns */
    TERN_PAGE_SIZES = 18, /* empty, up to 4 bytes, up to 16, and so on */
    TERN_PAGE_NAMES = 6,
    TERN_PAGE_NAME_SIZE = 64,
};

typedef struct tern_amount {
    uint64_t messages, bytes;
} tern_amount_t;

typedef struct tern_named_amount {
    char name[TERN_PAGE_NAME_SIZE];
    tern_amount_t amount;
} tern_named_amount_t;

/* This is what one rank has sent, and how it has fared. */
typedef struct tern_rank_traffic {
    char program[TERN_PAGE_NAME_SIZE], host[TERN_PAGE_NAME_SIZE];
    tern_amount_t to_bins[TERN_PAGE_BINS];
    tern_amount_t sizes[TERN_PAGE_SIZES];
    tern_named_amount_t transports[TERN_PAGE_NAMES], communicators[TERN_PAGE_NAMES];
    tern_amount_t to_favourite;
    uint64_t favourite;       /* the other rank that got most bytes */
    uint64_t detoured_bytes;  /* to a rank of the same node, through a network */
    uint64_t unexpected_peak; /* bytes */
    uint64_t throttled_time;  /* nanoseconds */
    uint64_t budget_raises, out_of_order;
    tern_amount_t chosen[TERN_VARIANTS]; /* as in protocol/choice.h */
} tern_rank_traffic_t;

static inline size_t tern_page_bin_width(size_t ranks)
{
    return (ranks + TERN_PAGE_BINS - 1) / TERN_PAGE_BINS;
}

static inline size_t tern_page_size_class(size_t size)
{
    return size ? tern_min(tern_log2(tern_max(size - 1, 1)) / 2 + 1, TERN_PAGE_SIZES - 1) : 0;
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

void tern_page_write(FILE *page, const tern_rank_traffic_t *ranks, size_t count);

/* Its parts are in heat_map.c and advice.c. */
void tern_page_write_heat_map(FILE *page, const tern_rank_traffic_t *ranks, size_t count);
void tern_page_write_advice(FILE *page, const tern_rank_traffic_t *ranks, size_t count);
