/* Finds for each sample of a wait the rank that was late itself.
 *
 * At one instant, a rank waits for another, which may wait for a third. If that chain ends at a
 * rank that computes, all of it has waited for that one. If it ends at a rank that is busy in MPI,
 * or closes on itself, bytes were on their way. */
#include "pml/report/summary.h"
#include "util/memory.h"

enum { UNRESOLVED = INT32_MIN, VISITED, LEAST_IN_SLICE = 12 /* instants */ };

typedef struct instant {
    tern_activity_t *activities;
    tern_activity_t *outcomes; /* of a wait for each rank */
    tern_activity_t of_cycle;
} instant_t;

static tern_activity_t outcome_of_wait_for(const instant_t *instant, int32_t first)
{
    int32_t rank = first;
    for (; instant->outcomes[rank] == UNRESOLVED; rank = instant->activities[rank] - 1)
        instant->outcomes[rank] = VISITED;
    tern_activity_t outcome =
        instant->outcomes[rank] == VISITED ? instant->of_cycle : instant->outcomes[rank];
    for (rank = first; instant->outcomes[rank] == VISITED; rank = instant->activities[rank] - 1)
        instant->outcomes[rank] = outcome;
    return outcome;
}

/* Afterwards each wait is for a rank that computes, for bytes, or for any rank. A rank that has
 * sent no record has not been in MPI to answer. */
static void follow(const tern_summary_t *summary, size_t at, instant_t *instant)
{
    int64_t time = (int64_t)(summary->run_time / summary->sample_count * at);
    instant->of_cycle =
        summary->hang && time >= summary->hang_since ? TERN_AWAITING_ANY : TERN_AWAITING_BYTES;
    for (size_t rank = 0; rank < summary->rank_count; rank++) {
        const tern_activity_t *samples = summary->rows[rank].samples;
        tern_activity_t activity = instant->activities[rank] =
            samples ? samples[at] : TERN_COMPUTING;
        instant->outcomes[rank] = activity > 0                   ? UNRESOLVED
                                  : activity == TERN_COMPUTING   ? (tern_activity_t)rank + 1
                                  : activity == TERN_BUSY_IN_MPI ? TERN_AWAITING_BYTES
                                                                 : activity;
    }
    for (size_t rank = 0; rank < summary->rank_count; rank++) {
        if (instant->activities[rank] <= 0)
            continue;
        tern_activity_t outcome = outcome_of_wait_for(instant, (int32_t)rank);
        summary->rows[rank].samples[at] = outcome;
        tern_row_t *late = outcome > 0 ? &summary->rows[outcome - 1] : NULL;
        if (late && late->late_until <= at) {
            late->late_until = at + 1;
            late->late_instants++;
        }
    }
}

static bool is_waiting(tern_activity_t activity)
{
    return activity > 0 || activity == TERN_AWAITING_ANY;
}

void tern_blame_insert(tern_blame_t *list, size_t capacity, tern_blame_t entry)
{
    size_t at = capacity;
    for (; at && list[at - 1].time < entry.time; at--)
        if (at < capacity)
            list[at] = list[at - 1];
    if (at < capacity)
        list[at] = entry;
}

/* The rank has measured its idle time itself, so the samples only divide that. `counts` is zeros
 * before and after. */
static void divide_idle_time(tern_summary_t *summary, tern_row_t *row, uint32_t *counts)
{
    size_t idle = 0, waiting = 0;
    for (size_t at = 0; at < summary->sample_count; at++) {
        tern_activity_t activity = row->samples[at];
        idle += activity != TERN_COMPUTING && activity != TERN_BUSY_IN_MPI;
        waiting += is_waiting(activity);
        if (activity > 0)
            counts[activity - 1]++;
    }
    uint64_t weight = idle ? row->idle_time / idle : 0;
    row->times.waiting = weight * waiting;
    row->times.moving -= row->times.waiting;
    for (size_t at = 0; at < summary->sample_count; at++) {
        int32_t late = row->samples[at] - 1;
        if (late < 0 || !counts[late])
            continue;
        summary->rows[late].caused += weight * counts[late];
        tern_blame_insert(row->causes, TERN_MOST_CAUSES,
                          (tern_blame_t){late, weight * counts[late]});
        counts[late] = 0;
    }
    tern_times_add(&summary->times, row->times);
}

static void sum_slice(tern_summary_t *summary, size_t index, uint32_t *counts)
{
    size_t first = index * summary->sample_count / summary->slice_count;
    size_t end = (index + 1) * summary->sample_count / summary->slice_count;
    uint64_t weight = summary->run_time / summary->sample_count;
    tern_slice_t *slice = &summary->slices[index];
    *slice = (tern_slice_t){first * weight, end * weight, .late_rank = TERN_NOBODY};
    uint32_t most = 0;
    for (const tern_row_t *row = summary->rows; row < summary->rows + summary->rank_count; row++) {
        for (size_t at = first; row->samples && at < end; at++) {
            tern_activity_t activity = row->samples[at];
            *(is_waiting(activity)         ? &slice->times.waiting
              : activity == TERN_COMPUTING ? &slice->times.computing
                                           : &slice->times.moving) += weight;
            if (activity > 0 && ++counts[activity - 1] > most) {
                most++;
                slice->late_rank = activity - 1;
            }
        }
    }
    if (most * weight <= slice->times.waiting / 2)
        slice->late_rank = TERN_NOBODY;
    memset(counts, 0, summary->rank_count * sizeof *counts);
}

static int worst_first(const void *a, const void *b)
{
    const tern_blame_t *x = a, *y = b;
    return x->time != y->time ? (x->time < y->time) - (x->time > y->time) : x->rank - y->rank;
}

void tern_summary_follow_waits(tern_summary_t *summary)
{
    size_t ranks = summary->rank_count;
    instant_t instant = {.activities = tern_calloc(ranks, sizeof(tern_activity_t)),
                         .outcomes = tern_calloc(ranks, sizeof(tern_activity_t))};
    for (size_t at = 0; at < summary->sample_count; at++)
        follow(summary, at, &instant);
    free(instant.activities);
    free(instant.outcomes);

    uint32_t *counts = tern_calloc(ranks, sizeof *counts);
    for (size_t rank = 0; rank < ranks; rank++)
        if (summary->rows[rank].samples)
            divide_idle_time(summary, &summary->rows[rank], counts);
    summary->slice_count = tern_min(summary->sample_count / LEAST_IN_SLICE, TERN_MOST_SLICES);
    for (size_t i = 0; i < summary->slice_count; i++)
        sum_slice(summary, i, counts);
    free(counts);

    summary->causes = tern_calloc(ranks, sizeof *summary->causes);
    for (size_t rank = 0; rank < ranks; rank++)
        if (summary->rows[rank].caused)
            summary->causes[summary->cause_count++] =
                (tern_blame_t){(int32_t)rank, summary->rows[rank].caused};
    qsort(summary->causes, summary->cause_count, sizeof *summary->causes, worst_first);
}
