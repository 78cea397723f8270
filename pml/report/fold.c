/* Folds the states of many ranks into one text. */
#include "pml/report/rank_state.h"
#include "util/memory.h"

enum {
    MOST_CYCLES = 3,
    CYCLE_SHOWN = 8, /* ranks */
    MOST_KINDS = 8,
    ALL_IN_FULL = 4, /* up to so many that wait alike; of more, only the first */
    MOST_RANGES = 12,
};

static int by_value(const void *a, const void *b)
{
    return (*(const int32_t *)a > *(const int32_t *)b) -
           (*(const int32_t *)a < *(const int32_t *)b);
}

/* Writes them as "ranks 0-5, 9". It sorts them, and they may repeat. */
static void write_ranks(FILE *stream, int32_t *ranks, size_t count)
{
    qsort(ranks, count, sizeof *ranks, by_value);
    fputs(ranks[0] == ranks[count - 1] ? "rank " : "ranks ", stream);
    for (size_t at = 0, ranges = 0; at < count; at++, ranges++) {
        if (ranges == MOST_RANGES) {
            fprintf(stream, ", and more up to %d", ranks[count - 1]);
            return;
        }
        int32_t first = ranks[at];
        while (at + 1 < count && ranks[at + 1] - ranks[at] <= 1)
            at++;
        fprintf(stream, "%s%d", ranges ? ", " : "", first);
        if (ranks[at] != first)
            fprintf(stream, "-%d", ranks[at]);
    }
}

static int by_rank(const void *rank, const void *rank_state)
{
    return by_value(rank, &(*(tern_rank_state_t *const *)rank_state)->rank);
}

/* Returns the position of the rank that this one waits for, or `count`. */
static size_t next_of(tern_rank_state_t *const *all, size_t count, size_t at)
{
    tern_rank_state_t *const *next =
        all[at]->state == TERN_STALLED
            ? bsearch(&all[at]->awaited, all, count, sizeof(tern_rank_state_t *), by_rank)
            : NULL;
    return next ? (size_t)(next - all) : count;
}

static void write_cycle(FILE *stream, tern_rank_state_t *const *all, size_t count, size_t start)
{
    size_t length = 0, at = start;
    fputs("  These ranks wait for each other: ", stream);
    do {
        size_t next = next_of(all, count, at);
        if (++length < CYCLE_SHOWN || next == start)
            fprintf(stream, "%d -> ", all[at]->rank);
        else if (length == CYCLE_SHOWN)
            fputs("... -> ", stream);
        at = next;
    } while (at != start);
    fprintf(stream, "%d", all[start]->rank);
    if (length > CYCLE_SHOWN)
        fprintf(stream, " (%zu ranks)", length);
    fputc('\n', stream);
}

static void write_cycles(FILE *stream, tern_rank_state_t *const *all, size_t count)
{
    size_t *walk_of = tern_calloc(count, sizeof *walk_of), cycles = 0;
    for (size_t walk = 1; walk <= count; walk++) {
        size_t at = walk - 1;
        for (; at < count && !walk_of[at]; at = next_of(all, count, at))
            walk_of[at] = walk;
        if (at < count && walk_of[at] == walk && cycles++ < MOST_CYCLES)
            write_cycle(stream, all, count, at);
    }
    if (cycles > MOST_CYCLES)
        fprintf(stream, "  There are %zu more such cycles.\n", cycles - MOST_CYCLES);
    free(walk_of);
}

static bool differ_only_in_numbers(const char *a, const char *b)
{
    static const char digits[] = "0123456789";
    for (;; a++, b++) {
        a += strspn(a, digits);
        b += strspn(b, digits);
        if (*a != *b || !*a)
            return *a == *b;
    }
}

static bool are_alike(const tern_rank_state_t *a, const tern_rank_state_t *b)
{
    return a->line_count == b->line_count && differ_only_in_numbers(a->lines[0], b->lines[0]);
}

static void write_in_full(FILE *stream, const tern_rank_state_t *rank_state)
{
    fprintf(stream, "  Rank %d %s\n", rank_state->rank, rank_state->lines[0]);
    for (size_t i = 1; i < rank_state->line_count; i++)
        fprintf(stream, "    %s\n", rank_state->lines[i]);
}

static void write_kind(FILE *stream, tern_rank_state_t *const *members, size_t count,
                       int32_t *ranks)
{
    for (size_t i = 0; i < (count <= ALL_IN_FULL ? count : 1); i++)
        write_in_full(stream, members[i]);
    if (count <= ALL_IN_FULL)
        return;
    for (size_t i = 1; i < count; i++)
        ranks[i - 1] = members[i]->rank;
    fprintf(stream, "    So do %zu more: ", count - 1);
    write_ranks(stream, ranks, count - 1);
    size_t awaited = 0;
    for (size_t i = 1; i < count; i++)
        if (members[i]->awaited != TERN_NOBODY)
            ranks[awaited++] = members[i]->awaited;
    if (awaited) {
        fputs(". They wait for ", stream);
        write_ranks(stream, ranks, awaited);
    }
    fputc('\n', stream);
}

static void write_others(FILE *stream, const char *lead, tern_rank_state_t *const *all,
                         size_t count, tern_rank_status_t state, int32_t *ranks)
{
    size_t found = 0;
    for (size_t i = 0; i < count; i++)
        if (all[i]->state == state)
            ranks[found++] = all[i]->rank;
    if (!found)
        return;
    fprintf(stream, "  %s: ", lead);
    write_ranks(stream, ranks, found);
    fputc('\n', stream);
}

void tern_rank_states_write(FILE *stream, tern_rank_state_t *const *all, size_t count)
{
    write_cycles(stream, all, count);
    int32_t *ranks = tern_calloc(count, sizeof *ranks);
    tern_rank_state_t **left = tern_calloc(2 * count, sizeof(tern_rank_state_t *));
    tern_rank_state_t **members = left + count;
    size_t left_count = 0;
    for (size_t i = 0; i < count; i++)
        if (all[i]->state == TERN_STALLED)
            left[left_count++] = all[i];
    for (size_t kinds = 0; left_count && kinds < MOST_KINDS; kinds++) {
        const tern_rank_state_t *model = left[0];
        size_t member_count = 0, kept = 0;
        for (size_t i = 0; i < left_count; i++)
            *(are_alike(model, left[i]) ? &members[member_count++] : &left[kept++]) = left[i];
        left_count = kept;
        write_kind(stream, members, member_count, ranks);
    }
    write_others(stream, "Waiting in other ways", left, left_count, TERN_STALLED, ranks);
    write_others(stream, "Not answering, so computing or stuck outside MPI", all, count,
                 TERN_SILENT, ranks);
    write_others(stream, "Getting on", all, count, TERN_MOVING, ranks);
    free(left);
    free(ranks);
}
