/* Writes the hang report as text, with one entry for all ranks that have the same stack. */
#include "pml/report/hang.h"
#include "pml/report/words.h"
#include "util/memory.h"

enum {
    MOST_KINDS = 8,
    ALL_IN_FULL = 4, /* up to so many that wait alike; of more, only the first */
};

typedef const tern_hang_rank_t rank_t;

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

static bool wait_alike(rank_t *a, rank_t *b)
{
    return a->state->line_count == b->state->line_count &&
           differ_only_in_numbers(a->state->lines[0], b->state->lines[0]);
}

static bool have_one_stack(rank_t *a, rank_t *b)
{
    return tern_hang_ranks_are_alike(a, b, TERN_MOST_SOURCES);
}

/* Moves the ranks that are like the first to the front, and returns their number. */
static size_t gather_alike(rank_t **ranks, size_t count, bool (*are_alike)(rank_t *, rank_t *))
{
    size_t found = 1;
    for (size_t i = 1; i < count; i++) {
        rank_t *rank = ranks[i];
        if (!are_alike(ranks[0], rank))
            continue;
        memmove(&ranks[found + 1], &ranks[found], (i - found) * sizeof(rank_t *));
        ranks[found++] = rank;
    }
    return found;
}

static void write_in_full(FILE *stream, const tern_rank_state_t *state)
{
    fprintf(stream, "    Rank %d %s (process %d on %s)\n", state->rank, state->lines[0],
            state->process, state->host);
    for (size_t i = 1; i < state->line_count; i++)
        fprintf(stream, "      %s\n", state->lines[i]);
}

static void write_waits(FILE *stream, rank_t **members, size_t count)
{
    for (size_t i = 0; i < (count <= ALL_IN_FULL ? count : 1); i++)
        write_in_full(stream, members[i]->state);
    if (count <= ALL_IN_FULL)
        return;
    fprintf(stream, "      So do %zu more: ", count - 1);
    tern_hang_write_ranks(stream, members + 1, count - 1);
    rank_t **awaited = tern_calloc(count, sizeof(rank_t *));
    size_t awaited_count = 0;
    for (size_t i = 1; i < count; i++)
        if (members[i]->awaited)
            awaited[awaited_count++] = members[i]->awaited;
    if (awaited_count) {
        fputs(". They wait for ", stream);
        tern_hang_write_ranks(stream, awaited, awaited_count);
    }
    fputc('\n', stream);
    free(awaited);
}

static void write_list(FILE *stream, const char *lead, rank_t **ranks, size_t count)
{
    if (!count)
        return;
    fputs(lead, stream);
    tern_hang_write_ranks(stream, ranks, count);
    fputc('\n', stream);
}

/* Has `write` describe each kind, up to a limit. */
static void write_kinds(FILE *stream, rank_t **ranks, size_t count,
                        bool (*are_alike)(rank_t *, rank_t *),
                        void (*write)(FILE *, rank_t **, size_t), const char *lead_of_rest)
{
    for (size_t kinds = 0; count && kinds < MOST_KINDS; kinds++) {
        size_t alike = gather_alike(ranks, count, are_alike);
        write(stream, ranks, alike);
        ranks += alike;
        count -= alike;
    }
    write_list(stream, lead_of_rest, ranks, count);
}

static void write_stack(FILE *stream, rank_t **members, size_t count)
{
    rank_t *first = members[0];
    const char *call = first->state->stack.call;
    bool is_outside = first->state->status == TERN_OUTSIDE;
    fprintf(stream, "  %s%s: ", is_outside && !*call ? "Outside MPI" : "In ",
            *call || is_outside ? call : "MPI");
    tern_hang_write_ranks(stream, members, count);
    fputc('\n', stream);
    for (size_t i = 0; i < first->depth; i++) {
        fputs(i || *call || !is_outside ? "    called by " : "    in ", stream);
        tern_source_write(stream, first->sources[i], true);
        fputc('\n', stream);
    }
    if (!first->depth && is_outside)
        fputs("    Its frames need a tern that is built with libdw, and the right to ptrace.\n",
              stream);
    write_kinds(stream, members, count, wait_alike, write_waits, "    Waiting in other ways: ");
}

static size_t select_ranks(const tern_hang_t *hang, tern_rank_status_t status, rank_t **selected)
{
    size_t count = 0;
    for (size_t i = 0; i < hang->count; i++)
        if (hang->ranks[i].state->status == status)
            selected[count++] = &hang->ranks[i];
    return count;
}

static bool is_suspect(const tern_hang_t *hang, rank_t *rank)
{
    for (size_t i = 0; i < hang->finding_count; i++)
        for (size_t k = 0; k < hang->findings[i].suspect_count; k++)
            if (hang->findings[i].suspects[k] == rank->state->rank)
                return true;
    return false;
}

void tern_hang_write(FILE *stream, const tern_hang_t *hang, const char *occasion)
{
    for (size_t i = 0; i < hang->finding_count; i++)
        fprintf(stream, "tern: %s\n", hang->findings[i].text);
    if (hang->omitted_findings)
        fprintf(stream, "tern: there are %zu more such causes.\n", hang->omitted_findings);
    fprintf(stream, "tern: %s\n", occasion);

    /* The suspects come first, so that the limits do not hide them. */
    rank_t **ranks = tern_calloc(hang->count, sizeof(rank_t *));
    size_t count = 0;
    for (int wants_suspects = 1; wants_suspects >= 0; wants_suspects--)
        for (rank_t *rank = hang->ranks; rank < hang->ranks + hang->count; rank++)
            if (rank->state->status > TERN_MOVING && is_suspect(hang, rank) == wants_suspects)
                ranks[count++] = rank;
    write_kinds(stream, ranks, count, have_one_stack, write_stack, "  In other places: ");
    write_list(stream, "  Not answering, so computing or stuck outside MPI: ", ranks,
               select_ranks(hang, TERN_SILENT, ranks));
    write_list(stream, "  Getting on: ", ranks, select_ranks(hang, TERN_MOVING, ranks));
    free(ranks);
}
