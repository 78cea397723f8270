/* Opens and closes epochs: fence, post and start, lock, and flush. */
#include "osc/sync.h"

#include "osc/locks.h"
#include "osc/messages.h"
#include "osc/server.h"
#include "pml/report/profile.h"
#include "util/memory.h"

/* A program may spin on these calls alone, so each polls even when it has nothing to wait for. */
static void await_and_poll(const tern_count_t *outstanding)
{
    atomic_thread_fence(memory_order_seq_cst);
    if (outstanding && atomic_load(outstanding))
        tern_osc_await_zero(outstanding);
    else
        tern_host_turn(&(tern_waiter_t){.is_polling = true});
}

static void start_flush(tern_osc_window_t *window, tern_osc_target_t *target, bool is_remote)
{
    tern_osc_lock(window);
    if (target)
        tern_osc_start_flush(window, target, is_remote);
    else
        tern_osc_start_flush_of_all(window, is_remote);
    tern_osc_unlock(window);
}

static bool has_no_access_epoch(const tern_osc_window_t *window)
{
    return window->epoch <= TERN_OSC_FENCE_EPOCH;
}

int tern_osc_complete_all_ranks(tern_osc_window_t *window)
{
    start_flush(window, NULL, true);
    tern_osc_await_zero(&window->outstanding);
    atomic_thread_fence(memory_order_seq_cst);
    ompi_communicator_t *comm = window->comm;
    return comm->c_coll->coll_barrier(comm, comm->c_coll->coll_barrier_module);
}

static int fence(int assertions, ompi_win_t *win)
{
    TERN_TIMED_SCOPE(NULL, 0);
    tern_osc_window_t *window = tern_osc_window_of(win);
    if (!has_no_access_epoch(window))
        return OMPI_ERR_RMA_SYNC;
    window->epoch = assertions & MPI_MODE_NOSUCCEED ? TERN_OSC_NO_EPOCH : TERN_OSC_FENCE_EPOCH;
    int result = tern_osc_complete_all_ranks(window);
    /* The barrier of a single rank does not poll. */
    if (ompi_comm_size(window->comm) == 1)
        await_and_poll(NULL);
    return result;
}

static void note_opened(tern_osc_window_t *window, tern_osc_target_t *target)
{
    tern_osc_lock(window);
    tern_fifo_push(&window->opened, &target->opened_link);
    tern_osc_unlock(window);
}

/* One of the threads that wait for a post takes it. */
static bool take_post(tern_osc_window_t *window, tern_osc_target_t *target)
{
    tern_osc_lock(window);
    if (target->gate == TERN_OSC_OPENING && tern_count_get(&target->posts)) {
        tern_count_add(&target->posts, -1);
        target->gate = TERN_OSC_OPEN;
    }
    tern_osc_unlock(window);
    return target->gate == TERN_OSC_OPEN;
}

bool tern_osc_open_slowly(tern_osc_window_t *window, tern_osc_target_t *target)
{
    tern_waiter_t waiter = {0};
    if (window->epoch == TERN_OSC_START_EPOCH && target->gate != TERN_OSC_CLOSED) {
        while (!take_post(window, target))
            tern_wait_turn(&waiter, NULL);
        return true;
    }
    if (window->epoch != TERN_OSC_LOCK_ALL_EPOCH)
        return false;
    if (atomic_compare_exchange_strong(&target->gate, &(tern_osc_gate_t){TERN_OSC_CLOSED},
                                       TERN_OSC_OPENING)) {
        if (!window->skips_locks)
            tern_osc_lock_target(window, target, MPI_LOCK_SHARED);
        note_opened(window, target);
        target->gate = TERN_OSC_OPEN;
    }
    while (target->gate != TERN_OSC_OPEN)
        tern_wait_turn(&waiter, NULL);
    return true;
}

/* Returns the window's ranks of the group's members, for the caller to free. It is null if one has
 * none. */
static int *ranks_of(const tern_osc_window_t *window, ompi_group_t *group)
{
    int count = ompi_group_size(group);
    int *ranks = tern_calloc(2 * (size_t)count + 1, sizeof *ranks), *in_group = ranks + count;
    for (int i = 0; i < count; i++)
        in_group[i] = i;
    ompi_group_translate_ranks(group, count, in_group, window->comm->c_local_group, ranks);
    for (int i = 0; i < count; i++) {
        if (ranks[i] == MPI_UNDEFINED) {
            free(ranks);
            return NULL;
        }
    }
    return ranks;
}

static int start(ompi_group_t *group, int assertions, ompi_win_t *win)
{
    TERN_TIMED_SCOPE(NULL, 0);
    tern_osc_window_t *window = tern_osc_window_of(win);
    if (!has_no_access_epoch(window))
        return OMPI_ERR_RMA_SYNC;
    int *ranks = ranks_of(window, group);
    if (!ranks)
        return MPI_ERR_GROUP;
    window->epoch = TERN_OSC_START_EPOCH;
    for (int i = 0; i < ompi_group_size(group); i++) {
        tern_osc_target_t *target = tern_osc_target_of(window, ranks[i]);
        target->gate = assertions & MPI_MODE_NOCHECK ? TERN_OSC_OPEN : TERN_OSC_OPENING;
        note_opened(window, target);
    }
    free(ranks);
    return OMPI_SUCCESS;
}

/* Short commands are carried out before the one that ends the epoch, which needs no reply. Anything
 * else has to be complete first. */
static void await_all_but_short_commands(tern_osc_window_t *window, tern_osc_target_t *target)
{
    if (!atomic_load(&target->outstanding))
        return;
    start_flush(window, target, false);
    tern_osc_await_zero(&target->outstanding);
}

static int complete(ompi_win_t *win)
{
    TERN_TIMED_SCOPE(NULL, 0);
    tern_osc_window_t *window = tern_osc_window_of(win);
    if (window->epoch != TERN_OSC_START_EPOCH)
        return OMPI_ERR_RMA_SYNC;
    atomic_thread_fence(memory_order_seq_cst);
    /* A target that is late with its post must not keep the others' epochs open. */
    tern_waiter_t waiter = {0};
    while (window->opened.first) {
        tern_fifo_t targets = tern_fifo_take_all(&window->opened);
        for (tern_fifo_item_t *link; (link = tern_fifo_pop(&targets));) {
            tern_osc_target_t *target = TERN_CONTAINER_OF(link, tern_osc_target_t, opened_link);
            if (!take_post(window, target) || atomic_load(&target->outstanding)) {
                tern_fifo_push(&window->opened, link);
                continue;
            }
            tern_osc_lock(window);
            tern_osc_send_command(window, target, TERN_OSC_COMPLETE, false);
            target->is_dirty = false;
            target->gate = TERN_OSC_CLOSED;
            tern_osc_unlock(window);
        }
        if (window->opened.first)
            tern_wait_turn(&waiter, NULL);
    }
    tern_osc_await_zero(&window->outstanding);
    window->epoch = TERN_OSC_NO_EPOCH;
    return OMPI_SUCCESS;
}

static int post(ompi_group_t *group, int assertions, ompi_win_t *win)
{
    TERN_TIMED_SCOPE(NULL, 0);
    tern_osc_window_t *window = tern_osc_window_of(win);
    if (window->is_exposed)
        return OMPI_ERR_RMA_SYNC;
    int *ranks = ranks_of(window, group);
    if (!ranks)
        return MPI_ERR_GROUP;
    window->is_exposed = true;
    tern_count_add(&window->missing_completes, ompi_group_size(group));
    atomic_thread_fence(memory_order_seq_cst);
    tern_osc_lock(window);
    for (int i = 0; !(assertions & MPI_MODE_NOCHECK) && i < ompi_group_size(group); i++)
        tern_osc_send_command(window, tern_osc_target_of(window, ranks[i]), TERN_OSC_POST, false);
    tern_osc_unlock(window);
    free(ranks);
    return OMPI_SUCCESS;
}

static int wait_for_origins(ompi_win_t *win)
{
    TERN_TIMED_SCOPE(NULL, 0);
    tern_osc_window_t *window = tern_osc_window_of(win);
    if (!window->is_exposed)
        return OMPI_ERR_RMA_SYNC;
    await_and_poll(&window->missing_completes);
    window->is_exposed = false;
    return OMPI_SUCCESS;
}

static int test_for_origins(ompi_win_t *win, int *is_done)
{
    TERN_TIMED_SCOPE(NULL, 0);
    tern_osc_window_t *window = tern_osc_window_of(win);
    if (!window->is_exposed)
        return OMPI_ERR_RMA_SYNC;
    await_and_poll(NULL);
    *is_done = !atomic_load(&window->missing_completes);
    window->is_exposed = !*is_done;
    return OMPI_SUCCESS;
}

static int lock(int lock_type, int rank, int assertions, ompi_win_t *win)
{
    TERN_TIMED_SCOPE(NULL, 0);
    tern_osc_window_t *window = tern_osc_window_of(win);
    tern_osc_target_t *target = tern_osc_target_of(window, rank);
    tern_osc_lock(window);
    bool is_allowed = (has_no_access_epoch(window) || window->epoch == TERN_OSC_LOCK_EPOCH) &&
                      target->gate == TERN_OSC_CLOSED;
    if (is_allowed) {
        window->epoch = TERN_OSC_LOCK_EPOCH;
        window->locked_targets++;
        target->gate = TERN_OSC_OPENING;
    }
    tern_osc_unlock(window);
    if (!is_allowed)
        return OMPI_ERR_RMA_SYNC;
    if (!(assertions & MPI_MODE_NOCHECK))
        tern_osc_lock_target(window, target, lock_type);
    target->gate = TERN_OSC_OPEN;
    return OMPI_SUCCESS;
}

static int unlock(int rank, ompi_win_t *win)
{
    TERN_TIMED_SCOPE(tern_osc_window_of(win)->comm, rank);
    tern_osc_window_t *window = tern_osc_window_of(win);
    tern_osc_target_t *target = tern_osc_target_of(window, rank);
    if (window->epoch != TERN_OSC_LOCK_EPOCH || target->gate != TERN_OSC_OPEN)
        return OMPI_ERR_RMA_SYNC;
    await_all_but_short_commands(window, target);
    tern_osc_unlock_target(window, target);
    await_and_poll(&target->outstanding);
    tern_osc_lock(window);
    target->gate = TERN_OSC_CLOSED;
    if (!--window->locked_targets)
        window->epoch = TERN_OSC_NO_EPOCH;
    tern_osc_unlock(window);
    return OMPI_SUCCESS;
}

/* A rank's lock on itself cannot wait for an access, since loads and stores are none. */
static int lock_all(int assertions, ompi_win_t *win)
{
    TERN_TIMED_SCOPE(NULL, 0);
    tern_osc_window_t *window = tern_osc_window_of(win);
    if (!has_no_access_epoch(window))
        return OMPI_ERR_RMA_SYNC;
    window->skips_locks = assertions & MPI_MODE_NOCHECK;
    window->epoch = TERN_OSC_LOCK_ALL_EPOCH;
    tern_osc_open(window, tern_osc_target_of(window, window->rank));
    return OMPI_SUCCESS;
}

static int unlock_all(ompi_win_t *win)
{
    TERN_TIMED_SCOPE(NULL, 0);
    tern_osc_window_t *window = tern_osc_window_of(win);
    if (window->epoch != TERN_OSC_LOCK_ALL_EPOCH)
        return OMPI_ERR_RMA_SYNC;
    for (tern_fifo_item_t *link; (link = tern_fifo_pop(&window->opened));) {
        tern_osc_target_t *target = TERN_CONTAINER_OF(link, tern_osc_target_t, opened_link);
        await_all_but_short_commands(window, target);
        tern_osc_unlock_target(window, target);
        target->gate = TERN_OSC_CLOSED;
    }
    await_and_poll(&window->outstanding);
    window->epoch = TERN_OSC_NO_EPOCH;
    return OMPI_SUCCESS;
}

static int sync_memory(ompi_win_t *win)
{
    TERN_TIMED_SCOPE(NULL, 0);
    (void)win;
    await_and_poll(NULL);
    return OMPI_SUCCESS;
}

/* With no target it is for all. */
static int flush_of(tern_osc_window_t *window, tern_osc_target_t *target, bool is_remote)
{
    if (!tern_osc_is_passive(window))
        return OMPI_ERR_RMA_SYNC;
    if (!target || target->has_commands)
        start_flush(window, target, is_remote);
    await_and_poll(target ? &target->outstanding : &window->outstanding);
    if (target && is_remote && target->may_lack_lock)
        target->may_lack_lock = false;
    return OMPI_SUCCESS;
}

static int flush(int rank, ompi_win_t *win)
{
    TERN_TIMED_SCOPE(tern_osc_window_of(win)->comm, rank);
    tern_osc_window_t *window = tern_osc_window_of(win);
    return flush_of(window, tern_osc_target_of(window, rank), true);
}

static int flush_local(int rank, ompi_win_t *win)
{
    TERN_TIMED_SCOPE(tern_osc_window_of(win)->comm, rank);
    tern_osc_window_t *window = tern_osc_window_of(win);
    return flush_of(window, tern_osc_target_of(window, rank), false);
}

static int flush_all(ompi_win_t *win)
{
    TERN_TIMED_SCOPE(NULL, 0);
    return flush_of(tern_osc_window_of(win), NULL, true);
}

static int flush_local_all(ompi_win_t *win)
{
    TERN_TIMED_SCOPE(NULL, 0);
    return flush_of(tern_osc_window_of(win), NULL, false);
}

void tern_osc_sync_install(ompi_osc_base_module_t *module)
{
    module->osc_fence = fence;
    module->osc_start = start;
    module->osc_complete = complete;
    module->osc_post = post;
    module->osc_wait = wait_for_origins;
    module->osc_test = test_for_origins;
    module->osc_lock = lock;
    module->osc_unlock = unlock;
    module->osc_lock_all = lock_all;
    module->osc_unlock_all = unlock_all;
    module->osc_sync = sync_memory;
    module->osc_flush = flush;
    module->osc_flush_local = flush_local;
    module->osc_flush_all = flush_all;
    module->osc_flush_local_all = flush_local_all;
}
