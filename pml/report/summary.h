/* The figures of a whole job, from which each form of the report is written. Plain C.
 *
 * It takes the ranks' records one at a time, and keeps of each a row and its samples. Times are in
 * nanoseconds, and those of several ranks are added up. */
#pragma once

#include "pml/report/hang.h"
#include "pml/report/record.h"

enum {
    TERN_JSON_VERSION = 1,
    TERN_MOST_NAMES = 256,
    TERN_MOST_SITES = 256,
    TERN_MOST_SLICES = 100,
    TERN_MOST_CAUSES = 4,
    TERN_MOST_SENTENCES = 8,
};

typedef struct tern_times {
    uint64_t computing, moving, waiting;
} tern_times_t;

typedef struct tern_blame {
    int32_t rank;
    uint64_t time;
} tern_blame_t;

typedef struct tern_row {
    char *host; /* null if the rank has sent no record */
    tern_activity_t *samples;
    tern_times_t times;
    uint64_t idle_time, finalize_time;
    uint64_t caused;                       /* the others' waiting that ends at this rank */
    uint32_t late_instants, late_until;    /* at how many it was the cause, and past the last */
    tern_blame_t causes[TERN_MOST_CAUSES]; /* of its own waiting, the longest first */
    tern_amount_t sent, to_favourite;
    uint64_t favourite, unexpected_peak, throttled_time, budget_raises;
} tern_row_t;

typedef struct tern_job_site {
    tern_site_t sum;
    tern_blame_t longest; /* the rank that has spent most time there */
    const tern_source_t *source;
} tern_job_site_t;

/* This is a stretch of the run. */
typedef struct tern_slice {
    uint64_t start, end;
    tern_times_t times;
    int32_t late_rank; /* for which most of its waiting was, or TERN_NOBODY */
} tern_slice_t;

typedef struct tern_sentences {
    size_t count;
    char *all[TERN_MOST_SENTENCES];
} tern_sentences_t;

typedef struct tern_summary {
    size_t rank_count, known_count, sample_count;
    uint64_t run_time, clock_drift;
    bool shares_cores;
    char program[TERN_NAME_SIZE];
    tern_row_t *rows;

    /* These three are set if --stall-abort has ended the job. */
    const tern_hang_t *hang;
    const char *hang_text;
    int64_t hang_since;

    tern_amount_t sent, cells[TERN_BINS][TERN_BINS];
    uint64_t detoured_bytes, out_of_order, staged_from_device, staged_to_device;
    tern_named_amount_t sizes[TERN_SIZE_CLASSES], protocols[TERN_VARIANTS];
    tern_named_amount_t one_sided[TERN_ACCESS_KINDS];
    tern_named_amount_t transports[TERN_MOST_NAMES], communicators[TERN_MOST_NAMES];
    tern_named_amount_t programs[TERN_MOST_NAMES], hosts[TERN_MOST_NAMES];
    size_t site_count;
    tern_job_site_t sites[TERN_MOST_SITES];

    /* tern_summary_conclude sets the rest, and sorts the sites and the named amounts. */
    tern_symbols_t symbols;
    tern_times_t times;
    size_t slice_count;
    tern_slice_t slices[TERN_MOST_SLICES];
    tern_blame_t *causes; /* each rank that has caused waiting, the worst first */
    size_t cause_count;
    size_t late_count; /* so many of those stand out */
    tern_sentences_t verdict, advice;
} tern_summary_t;

/* The ranks have exported their samples for this `end` and `most`. */
tern_summary_t *tern_summary_new(size_t rank_count, int64_t end, size_t most_samples);
void tern_summary_add(tern_summary_t *summary, size_t rank, tern_rank_record_t *record);
void tern_summary_conclude(tern_summary_t *summary);
void tern_summary_free(tern_summary_t *summary);

static inline uint64_t tern_times_sum(tern_times_t times)
{
    return times.computing + times.moving + times.waiting;
}

static inline void tern_times_add(tern_times_t *sum, tern_times_t times)
{
    sum->computing += times.computing;
    sum->moving += times.moving;
    sum->waiting += times.waiting;
}

/* Puts the entry into a list that has the longest first and ends in zeros, if it is long enough. */
void tern_blame_insert(tern_blame_t *list, size_t capacity, tern_blame_t entry);

/* Fills such a list with the ranks whose rows have the highest figures at this offset. */
void tern_summary_find_highest(const tern_summary_t *summary, size_t offset, tern_blame_t *list,
                               size_t capacity);

/* A writer that has nothing to say adds no sentence. */
typedef void (*tern_sentence_writer_t)(FILE *stream, const tern_summary_t *summary);
void tern_sentences_add(tern_sentences_t *sentences, const tern_summary_t *summary,
                        tern_sentence_writer_t write);

/* These are the steps of tern_summary_conclude, in blame.c, verdict.c and advice.c. */
void tern_summary_follow_waits(tern_summary_t *summary);
void tern_summary_give_verdict(tern_summary_t *summary);
void tern_summary_give_advice(tern_summary_t *summary);

/* Writes the ranks that stand out as late. There are some. */
void tern_summary_write_late_ranks(FILE *stream, const tern_summary_t *summary);

/* These are the three forms. */
void tern_page_write(FILE *page, const tern_summary_t *summary);
void tern_screen_write(FILE *stream, const tern_summary_t *summary);
void tern_summary_write_json(FILE *stream, const tern_summary_t *summary);
