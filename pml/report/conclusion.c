/* Follows the ranks' waiting to its causes, and puts each cause into a sentence. */
#include "pml/report/hang.h"
#include "pml/report/words.h"
#include "util/memory.h"

enum { CYCLE_SHOWN = 8 /* ranks */, MOST_CYCLES = 3 };

typedef const tern_hang_rank_t rank_t;

typedef struct group {
    size_t count;
    rank_t **members;
} group_t;

static void find_sources(tern_hang_t *hang)
{
    for (tern_hang_rank_t *rank = hang->ranks; rank < hang->ranks + hang->count; rank++)
        for (size_t i = 0; i < rank->state->stack.count; i++)
            rank->sources[i] = tern_symbols_add(&hang->symbols, &rank->state->stack.frames[i]);
    tern_symbols_resolve(&hang->symbols);
    for (tern_hang_rank_t *rank = hang->ranks; rank < hang->ranks + hang->count; rank++) {
        const tern_source_t *frames[TERN_MOST_FRAMES];
        memcpy(frames, rank->sources, sizeof frames);
        for (size_t i = 0; i < rank->state->stack.count; i++)
            for (const tern_source_t *each = frames[i]; each && rank->depth < TERN_MOST_SOURCES;
                 each = each->caller)
                rank->sources[rank->depth++] = each;
    }
}

bool tern_hang_ranks_are_alike(rank_t *a, rank_t *b, size_t depth)
{
    bool are_alike = a->state->status == b->state->status &&
                     strcmp(a->state->stack.call, b->state->stack.call) == 0 &&
                     tern_min(a->depth, depth) == tern_min(b->depth, depth);
    for (size_t i = 0; are_alike && i < tern_min(a->depth, depth); i++)
        are_alike = tern_sources_are_same(a->sources[i], b->sources[i]);
    return are_alike;
}

/* Returns null unless `holder` has, or may have, the lock that `waiter` wants. */
static const tern_window_lock_t *lock_between(rank_t *holder, rank_t *waiter)
{
    const tern_window_lock_t *wanted = &waiter->state->wanted_lock;
    for (size_t i = 0; wanted->window && holder != waiter && i < TERN_MOST_LOCKS; i++) {
        const tern_window_lock_t *lock = &holder->state->locks[i];
        if (lock->window == wanted->window && lock->target == wanted->target)
            return lock;
    }
    return NULL;
}

/* Tells whether `member` belongs to the collective in which `waiter` is, and has not come to it. */
static bool is_missing(const tern_rank_state_t *member, const tern_rank_state_t *waiter)
{
    int32_t place = member->rank % TERN_QUERY_BLOCK;
    return member->rank / TERN_QUERY_BLOCK == waiter->rank / TERN_QUERY_BLOCK &&
           waiter->members[place / 8] >> place % 8 & 1 &&
           (member->collective != waiter->collective ||
            strcmp(member->stack.call, waiter->stack.call) != 0);
}

static tern_hang_rank_t *find_awaited(const tern_hang_t *hang, rank_t *waiter)
{
    tern_hang_rank_t *named = NULL, *holder = NULL;
    for (tern_hang_rank_t *rank = hang->ranks; rank < hang->ranks + hang->count; rank++) {
        const tern_window_lock_t *lock = lock_between(rank, waiter);
        if (lock && (lock->is_granted || !holder))
            holder = rank;
        bool is_open = !named || named->state->status == TERN_MOVING;
        if (rank->state->rank == waiter->state->awaited ||
            (is_open && is_missing(rank->state, waiter->state)))
            named = rank;
    }
    /* A target that polls grants its lock as soon as that is free. */
    bool is_innocent =
        waiter->state->wanted_lock.window && named && named->state->status == TERN_STALLED;
    return holder ? holder : is_innocent ? NULL : named;
}

static tern_hang_rank_t *find_root(const tern_hang_t *hang, tern_hang_rank_t *rank)
{
    for (size_t steps = 0; steps < hang->count && rank->awaited; steps++)
        rank = rank->awaited;
    tern_hang_rank_t *lowest = rank;
    for (tern_hang_rank_t *each = rank->awaited; each && each != rank; each = each->awaited)
        lowest = each < lowest ? each : lowest;
    return lowest;
}

static group_t group_new(const tern_hang_t *hang)
{
    return (group_t){.members = tern_calloc(hang->count, sizeof(rank_t *))};
}

static bool is_member(group_t group, rank_t *rank)
{
    for (size_t i = 0; i < group.count; i++)
        if (group.members[i] == rank)
            return true;
    return false;
}

/* Returns the other ranks whose waiting leads where that of these does. */
static group_t waiters_for(const tern_hang_t *hang, group_t suspects)
{
    group_t waiters = group_new(hang);
    for (rank_t *rank = hang->ranks; rank < hang->ranks + hang->count; rank++)
        if (!is_member(suspects, rank) &&
            (is_member(suspects, rank->root) || rank->root == suspects.members[0]->root))
            waiters.members[waiters.count++] = rank;
    return waiters;
}

static int32_t *numbers_of(rank_t *const *ranks, size_t count)
{
    int32_t *numbers = tern_calloc(count + 1, sizeof *numbers);
    for (size_t i = 0; i < count; i++)
        numbers[i] = ranks[i]->state->rank;
    return numbers;
}

void tern_hang_write_ranks(FILE *stream, rank_t *const *ranks, size_t count)
{
    int32_t *numbers = numbers_of(ranks, count);
    tern_write_ranks(stream, numbers, count);
    free(numbers);
}

static void add_finding(tern_hang_t *hang, const char *kind, group_t suspects, tern_text_t *text)
{
    if (hang->finding_count == TERN_MOST_FINDINGS) {
        hang->omitted_findings++;
        free(tern_text_close(text));
        return;
    }
    hang->findings[hang->finding_count++] = (tern_finding_t){
        kind, tern_text_close(text), suspects.count, numbers_of(suspects.members, suspects.count)};
}

static void write_call(FILE *stream, const char *lead, rank_t *rank)
{
    fputs(lead, stream);
    tern_call_write(stream, rank->state->stack.call, tern_innermost_source(rank));
}

static size_t count_alike(group_t group, rank_t *model)
{
    size_t count = 0;
    for (size_t i = 0; i < group.count; i++)
        count += tern_hang_ranks_are_alike(group.members[i], model, 1);
    return count;
}

/* Ends the sentence about the suspects. */
static void write_waiters(FILE *stream, const tern_hang_t *hang, group_t suspects)
{
    group_t waiters = waiters_for(hang, suspects);
    if (waiters.count) {
        fputs(", while ", stream);
        tern_hang_write_ranks(stream, waiters.members, waiters.count);
        fprintf(stream, " wait%s for %s", waiters.count == 1 ? "s" : "",
                suspects.count == 1 ? "it" : "them");
        if (count_alike(waiters, waiters.members[0]) == waiters.count)
            write_call(stream, " in ", waiters.members[0]);
    }
    fputc('.', stream);
    free(waiters.members);
}

static bool is_awaited(const tern_hang_t *hang, rank_t *rank)
{
    for (rank_t *each = hang->ranks; each < hang->ranks + hang->count; each++)
        if (each->awaited == rank)
            return true;
    return false;
}

static void add_like_roots(tern_hang_t *hang, group_t roots)
{
    static const struct {
        const char *kind, *state;
    } words[] = {[TERN_SILENT] = {"silent", "not answering, so computing or stuck outside MPI"},
                 [TERN_MOVING] = {"getting_on", "getting on"},
                 [TERN_OUTSIDE] = {"outside", "computing or stuck outside MPI"},
                 [TERN_FINALIZING] = {"finalizing", "already"}};
    rank_t *first = roots.members[0];
    uint32_t status = first->state->status;
    tern_text_t text;
    FILE *stream = tern_text_open(&text);
    tern_hang_write_ranks(stream, roots.members, roots.count);
    fprintf(stream, " %s %s", roots.count == 1 ? "is" : "are", words[status].state);
    if (status == TERN_FINALIZING || first->depth)
        write_call(stream, status == TERN_FINALIZING ? " in " : ", in ", first);
    write_waiters(stream, hang, roots);
    add_finding(hang, words[status].kind, roots, &text);
}

/* Makes one finding of the ranks with this status that are in the same place. */
static void add_roots(tern_hang_t *hang, tern_rank_status_t status, bool must_be_awaited)
{
    group_t left = group_new(hang), alike = group_new(hang);
    for (rank_t *rank = hang->ranks; rank < hang->ranks + hang->count; rank++)
        if (rank->state->status == status && (!must_be_awaited || is_awaited(hang, rank)))
            left.members[left.count++] = rank;
    while (left.count) {
        rank_t *model = alike.members[0] = left.members[0];
        size_t count = left.count;
        left.count = 0;
        alike.count = 1;
        for (size_t i = 1; i < count; i++) {
            group_t *group = tern_hang_ranks_are_alike(model, left.members[i], 1) ? &alike : &left;
            group->members[group->count++] = left.members[i];
        }
        add_like_roots(hang, alike);
    }
    free(left.members);
    free(alike.members);
}

static void write_mismatch(FILE *stream, rank_t *rank)
{
    fprintf(stream, "rank %d waits", rank->state->rank);
    write_call(stream, " in ", rank);
    fprintf(stream, ", for %s.", rank->state->mismatch);
}

static void write_cycle(FILE *stream, group_t cycle)
{
    fputs(" These ranks wait for each other: ", stream);
    for (size_t i = 0; i < cycle.count; i++) {
        if (i + 1 < CYCLE_SHOWN || i + 1 == cycle.count)
            fprintf(stream, "%d -> ", cycle.members[i]->state->rank);
        else if (i + 1 == CYCLE_SHOWN)
            fputs("... -> ", stream);
    }
    fprintf(stream, "%d", cycle.members[0]->state->rank);
    if (cycle.count > CYCLE_SHOWN)
        fprintf(stream, " (%zu ranks)", cycle.count);
}

/* Returns the one member that is in another call than all the rest, if those are several. */
static rank_t *find_odd_one(const tern_hang_t *hang, group_t cycle)
{
    rank_t *odd = NULL;
    for (size_t i = 0; i < cycle.count && !odd; i++) {
        group_t rest = waiters_for(hang, (group_t){1, &cycle.members[i]});
        if (rest.count > 1 && count_alike(rest, rest.members[0]) == rest.count &&
            !count_alike(rest, cycle.members[i]))
            odd = cycle.members[i];
        free(rest.members);
    }
    return odd;
}

/* Writes why the cycle has closed, as far as that can be told. Returns the ranks that it names,
 * which may lie in `pair`. */
static group_t explain_cycle(FILE *stream, const tern_hang_t *hang, group_t cycle, rank_t *pair[2])
{
    for (size_t i = 0; i < cycle.count; i++) {
        rank_t *rank = pair[1] = cycle.members[i];
        pair[0] = rank->awaited;
        if (*rank->state->mismatch) {
            write_mismatch(stream, rank);
            return (group_t){rank == rank->awaited ? 1 : 2, pair};
        }
        /* Of ranks that hold one lock and want another, none is more at fault. */
        if (lock_between(pair[0], rank) && !pair[0]->state->wanted_lock.window) {
            fprintf(stream, "rank %d holds a lock on %s, and is", pair[0]->state->rank,
                    rank->state->window);
            write_call(stream, " in ", pair[0]);
            write_waiters(stream, hang, (group_t){1, pair});
            return (group_t){1, pair};
        }
    }
    if (count_alike(cycle, cycle.members[0]) < cycle.count && (*pair = find_odd_one(hang, cycle))) {
        fprintf(stream, "rank %d is", pair[0]->state->rank);
        write_call(stream, " in ", pair[0]);
        write_waiters(stream, hang, (group_t){1, pair});
        return (group_t){1, pair};
    }
    rank_t *first = cycle.members[0], *other = first;
    for (size_t i = cycle.count; i--;)
        other = tern_hang_ranks_are_alike(first, cycle.members[i], 1) ? other : cycle.members[i];
    if (other == first) {
        write_call(stream, "each rank of a cycle is in ", first);
    } else {
        fprintf(stream, "rank %d is", first->state->rank);
        write_call(stream, " in ", first);
        fprintf(stream, ", and rank %d", other->state->rank);
        write_call(stream, " in ", other);
    }
    fputc('.', stream);
    return cycle;
}

static void add_cycles(tern_hang_t *hang)
{
    group_t cycle = group_new(hang);
    size_t cycles = 0;
    for (rank_t *root = hang->ranks; root < hang->ranks + hang->count; root++) {
        if (root->root != root || !root->awaited)
            continue;
        if (cycles++ >= MOST_CYCLES) {
            hang->omitted_findings++;
            continue;
        }
        cycle.count = 0;
        for (rank_t *each = root; !cycle.count || each != root; each = each->awaited)
            cycle.members[cycle.count++] = each;
        tern_text_t text;
        rank_t *pair[2];
        fputs("deadlock: ", tern_text_open(&text));
        group_t suspects = explain_cycle(text.stream, hang, cycle, pair);
        write_cycle(text.stream, cycle);
        add_finding(hang, "cycle", suspects, &text);
    }
    free(cycle.members);
}

static void add_stopped_ranks(tern_hang_t *hang, bool must_be_awaited)
{
    add_roots(hang, TERN_OUTSIDE, must_be_awaited);
    add_roots(hang, TERN_SILENT, must_be_awaited);
    if (must_be_awaited || !hang->finding_count)
        add_roots(hang, TERN_FINALIZING, must_be_awaited);
}

/* It leads to no cycle. */
static size_t chain_length(rank_t *rank)
{
    size_t length = 1;
    for (; rank->awaited; rank = rank->awaited)
        length++;
    return length;
}

/* No rank gets on, but the waiting leads to no certain rank, or further than it was followed. */
static void add_guesses(tern_hang_t *hang)
{
    tern_text_t text;
    for (rank_t *rank = hang->ranks; rank < hang->ranks + hang->count; rank++) {
        if (rank->root == rank && *rank->state->mismatch) {
            write_mismatch(tern_text_open(&text), rank);
            add_finding(hang, "mismatch", (group_t){1, &rank}, &text);
        }
    }
    if (!hang->finding_count)
        add_stopped_ranks(hang, false);
    if (hang->finding_count)
        return;
    rank_t *first = hang->ranks;
    for (rank_t *rank = hang->ranks; rank < hang->ranks + hang->count; rank++)
        first = chain_length(rank) > chain_length(first) ? rank : first;
    rank_t *last = first->root;
    FILE *stream = tern_text_open(&text);
    fprintf(stream, "no rank that has been asked gets on, and rank %d is", first->state->rank);
    write_call(stream, " in ", first);
    if (last->state->wanted_lock.window)
        fprintf(stream, ". None of them holds the lock that rank %d wants.", last->state->rank);
    else if (last->state->awaited != TERN_NOBODY)
        fprintf(stream, ". From there at least %zu ranks each wait for the next.",
                chain_length(first));
    else
        fprintf(stream, ". Rank %d waits for none in particular.", last->state->rank);
    add_finding(hang, "unexplained", (group_t){0}, &text);
}

void tern_hang_construct(tern_hang_t *hang, const tern_rank_state_t *const *states, size_t count)
{
    *hang = (tern_hang_t){.count = count, .ranks = tern_calloc(count, sizeof *hang->ranks)};
    size_t with_status[TERN_STATUSES] = {0};
    for (size_t i = 0; i < count; i++) {
        hang->ranks[i].state = states[i];
        with_status[states[i]->status]++;
    }
    for (size_t i = 0; i < count; i++)
        if (states[i]->status == TERN_STALLED)
            hang->ranks[i].awaited = find_awaited(hang, &hang->ranks[i]);
    for (size_t i = 0; i < count; i++)
        hang->ranks[i].root = find_root(hang, &hang->ranks[i]);
    find_sources(hang);

    add_stopped_ranks(hang, true);
    add_cycles(hang);
    if (!hang->finding_count && !with_status[TERN_MOVING])
        (with_status[TERN_STALLED] ? add_guesses(hang) : add_stopped_ranks(hang, false));
    hang->is_certain = hang->finding_count;
    if (!hang->is_certain)
        add_roots(hang, TERN_MOVING, false);
}

void tern_hang_destruct(tern_hang_t *hang)
{
    for (size_t i = 0; i < hang->finding_count; i++) {
        free(hang->findings[i].text);
        free(hang->findings[i].suspects);
    }
    tern_symbols_destruct(&hang->symbols);
    free(hang->ranks);
}
