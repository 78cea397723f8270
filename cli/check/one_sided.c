/* Checks the one-sided calls, under fences and under locks. The window is the start of `landing`.
 */
#include <string.h>

#include "cli/check/checks.h"
#include "cli/check/watchdog.h"
#include "util/base.h"

enum { WORD = sizeof(uint64_t), LONGEST = (512 << 10) + 5, WINDOW_SIZE = 1 << 20 };

/* One rank's accesses to the other, under one kind of synchronization. */
typedef struct access {
    tern_pair_t *pair;
    MPI_Win window;
    bool uses_locks, is_origin;
} access_t;

/* Under locks, a rank touches its own window only while it holds it. */
static void hold_own(const access_t *access)
{
    if (access->uses_locks)
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, access->pair->side, 0, access->window);
}

static void release_own(const access_t *access)
{
    if (access->uses_locks)
        MPI_Win_unlock(access->pair->side, access->window);
}

static void prepare(const access_t *access, tern_span_t span)
{
    hold_own(access);
    tern_pair_prepare(access->pair, span);
}

static void open_epoch(const access_t *access, int lock_type)
{
    release_own(access);
    if (!access->uses_locks) {
        MPI_Win_fence(0, access->window);
        return;
    }
    tern_pair_meet(access->pair);
    if (access->is_origin)
        MPI_Win_lock(lock_type, access->pair->other, 0, access->window);
}

/* Both ranks compare, since the one that was to get no data must have got none. */
static void close_epoch_and_verify(const access_t *access, tern_span_t span)
{
    if (!access->uses_locks) {
        MPI_Win_fence(0, access->window);
    } else {
        if (access->is_origin)
            MPI_Win_unlock(access->pair->other, access->window);
        tern_pair_meet(access->pair);
    }
    hold_own(access);
    tern_pair_verify(access->pair, span);
    release_own(access);
}

static void expect_no_change(tern_pair_t *pair, tern_span_t span)
{
    memcpy(pair->expected + span.offset, pair->landing + span.offset, span.size);
}

static const tern_span_t transfers[] = {
    {TERN_GUARD + 1, 1}, {TERN_GUARD, WORD}, {TERN_GUARD + 3, 5001}, {TERN_GUARD, LONGEST}};

static void check_put(const access_t *access)
{
    tern_pair_t *pair = access->pair;
    for (size_t i = 0; i < TERN_COUNT_OF(transfers); i++) {
        tern_span_t span = transfers[i];
        prepare(access, span);
        if (access->is_origin)
            expect_no_change(pair, span);
        open_epoch(access, MPI_LOCK_EXCLUSIVE);
        if (access->is_origin)
            MPI_Put(pair->source + span.offset, span.size, MPI_BYTE, pair->other, span.offset,
                    span.size, MPI_BYTE, access->window);
        close_epoch_and_verify(access, span);
    }
}

static void check_get(const access_t *access)
{
    tern_pair_t *pair = access->pair;
    for (size_t i = 0; i < TERN_COUNT_OF(transfers); i++) {
        tern_span_t span = transfers[i];
        prepare(access, span);
        /* With the source's guards, a get of too much shows at the origin. */
        int first = span.offset - TERN_GUARD, size = span.size + 2 * TERN_GUARD;
        if (!access->is_origin) {
            memcpy(pair->landing + first, pair->source + first, size);
            memcpy(pair->expected + first, pair->source + first, size);
        }
        open_epoch(access, MPI_LOCK_SHARED);
        if (access->is_origin)
            MPI_Get(pair->landing + span.offset, span.size, MPI_BYTE, pair->other, span.offset,
                    span.size, MPI_BYTE, access->window);
        close_epoch_and_verify(access, span);
    }
}

static uint64_t word_at(const uint8_t *buffer, int offset)
{
    uint64_t word;
    memcpy(&word, buffer + offset, WORD);
    return word;
}

static void set_word(uint8_t *buffer, int offset, uint64_t word)
{
    memcpy(buffer + offset, &word, WORD);
}

static void expect_sums(tern_pair_t *pair, tern_span_t span)
{
    for (int at = span.offset; at < span.offset + span.size; at += WORD)
        set_word(pair->expected, at, word_at(pair->landing, at) + word_at(pair->source, at));
}

static void check_accumulate(const access_t *access)
{
    static const int counts[] = {1, 100, 20001};
    tern_pair_t *pair = access->pair;
    for (size_t i = 0; i < TERN_COUNT_OF(counts); i++) {
        tern_span_t span = tern_span_first(counts[i] * WORD);
        prepare(access, span);
        (access->is_origin ? expect_no_change : expect_sums)(pair, span);
        open_epoch(access, MPI_LOCK_SHARED);
        if (access->is_origin)
            MPI_Accumulate(pair->source + span.offset, counts[i], MPI_UINT64_T, pair->other,
                           span.offset, counts[i], MPI_UINT64_T, MPI_SUM, access->window);
        close_epoch_and_verify(access, span);
    }
}

/* The origin is to fetch the target's old word, into a place that holds another. Returns it. */
static uint64_t expect_fetch(tern_pair_t *pair, tern_span_t span)
{
    uint64_t old = word_at(pair->landing, span.offset);
    set_word(pair->expected, span.offset, old);
    set_word(pair->landing, span.offset, ~old);
    return old;
}

static void check_fetch_and_op(const access_t *access)
{
    tern_pair_t *pair = access->pair;
    tern_span_t span = tern_span_first(WORD);
    prepare(access, span);
    if (access->is_origin)
        expect_fetch(pair, span);
    else
        expect_sums(pair, span);
    open_epoch(access, MPI_LOCK_SHARED);
    if (access->is_origin)
        MPI_Fetch_and_op(pair->source + span.offset, pair->landing + span.offset, MPI_UINT64_T,
                         pair->other, span.offset, MPI_SUM, access->window);
    close_epoch_and_verify(access, span);
}

static void check_compare_and_swap(const access_t *access)
{
    tern_pair_t *pair = access->pair;
    tern_span_t span = tern_span_first(WORD);
    for (uint64_t mismatch = 0; mismatch < 2; mismatch++) {
        prepare(access, span);
        uint64_t compared = access->is_origin ? expect_fetch(pair, span) ^ mismatch << 63 : 0;
        if (!access->is_origin && mismatch)
            expect_no_change(pair, span);
        open_epoch(access, MPI_LOCK_SHARED);
        if (access->is_origin)
            MPI_Compare_and_swap(pair->source + span.offset, &compared, pair->landing + span.offset,
                                 MPI_UINT64_T, pair->other, span.offset, access->window);
        close_epoch_and_verify(access, span);
    }
}

static void run_checks(tern_pair_t *pair, MPI_Win window, bool uses_locks)
{
    static const struct {
        tern_check_t under_fence, under_lock;
        void (*run)(const access_t *access);
    } checks[] = {
        {TERN_CHECK_FENCE_PUT, TERN_CHECK_LOCK_PUT, check_put},
        {TERN_CHECK_FENCE_GET, TERN_CHECK_LOCK_GET, check_get},
        {TERN_CHECK_FENCE_ACCUMULATE, TERN_CHECK_LOCK_ACCUMULATE, check_accumulate},
        {TERN_CHECK_FENCE_FETCH_AND_OP, TERN_CHECK_LOCK_FETCH_AND_OP, check_fetch_and_op},
        {TERN_CHECK_FENCE_COMPARE_AND_SWAP, TERN_CHECK_LOCK_COMPARE_AND_SWAP,
         check_compare_and_swap},
    };
    for (size_t i = 0; i < TERN_COUNT_OF(checks); i++) {
        tern_pair_begin(pair, uses_locks ? checks[i].under_lock : checks[i].under_fence);
        for (int origin = 0; origin < 2; origin++)
            checks[i].run(&(access_t){pair, window, uses_locks, pair->side == origin});
        tern_pair_meet(pair);
    }
}

// NOLINTNEXTLINE(readability-non-const-parameter): as MPI declares it
static void on_error(MPI_Win *window, int *error, ...)
{
    (void)window;
    tern_watchdog_fail(*error);
}

void tern_check_one_sided(tern_pair_t *pair)
{
    MPI_Win window;
    MPI_Errhandler handler;
    tern_pair_begin(pair, TERN_CHECK_WINDOW);
    MPI_Win_create(pair->landing, WINDOW_SIZE, 1, MPI_INFO_NULL, pair->comm, &window);
    MPI_Win_create_errhandler(on_error, &handler);
    MPI_Win_set_errhandler(window, handler);
    MPI_Errhandler_free(&handler);
    run_checks(pair, window, false);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    run_checks(pair, window, true);
    tern_pair_begin(pair, TERN_CHECK_WINDOW);
    MPI_Win_free(&window);
}
