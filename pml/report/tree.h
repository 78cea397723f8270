/* What the report's ranks tell each other. It follows a binomial tree over MPI_COMM_WORLD, so that
 * no rank needs many new connections. All ranks take part in each call. */
#pragma once

#include "pml/report/record.h"

/* Returns what is to be added to this rank's clock to get that of rank 0. It is zero where the two
 * cannot be told apart, as on one node. */
int64_t tern_tree_clock_offset(void);

typedef struct tern_ranked_time {
    int64_t time, rank;
} tern_ranked_time_t;

/* Returns the latest of all ranks' times. */
tern_ranked_time_t tern_tree_latest(int64_t time);

/* Rank 0 is given the first `size` bytes of each rank's record, in order of rank. They pass one at
 * a time through `record`, which holds the rank's own at first. */
void tern_tree_gather(tern_rank_record_t *record, size_t size,
                      void (*take)(size_t rank, tern_rank_record_t *record, void *data),
                      void *data);
