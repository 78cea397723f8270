#include "pml/engine/operation.h"

#include "pml/protocol/transfer.h"

enum { VIGILS_PER_TURN = 8 };

tern_count_t tern_tasks_waiting;

static tern_pool_t tasks = {.item_size = sizeof(tern_task_t)};

/* Guards these four queues and every peer's lanes. No task runs beneath it. */
static tern_lock_t queue_lock;
static tern_fifo_t chores, callbacks, vigils, busy_peers;

/* A task or a chore has been queued since the present pass over them began. */
static atomic_bool has_new_work;

/* One thread at a time works on the lanes, which keeps each in order. */
static tern_lock_t running;

tern_task_t *tern_task_new(tern_request_t *request)
{
    tern_task_t *task = tern_pool_alloc(&tasks);
    task->request = request;
    return task;
}

void tern_task_end(tern_task_t *task)
{
    tern_request_t *request = task->request;
    tern_pool_release(&tasks, task);
    tern_transfer_release(request);
}

void tern_task_queue(tern_task_t *task, tern_task_lane_t lane)
{
    tern_peer_t *peer = task->request->transfer.peer;
    tern_lock(&queue_lock);
    tern_fifo_push(&peer->lanes[lane], &task->link);
    atomic_store_explicit(&has_new_work, true, memory_order_relaxed);
    if (!peer->busy) {
        peer->busy = true;
        tern_fifo_push(&busy_peers, &peer->busy_link);
        tern_count_add_alone(&tern_tasks_waiting, 1);
    }
    tern_unlock(&queue_lock);
}

static void push(tern_fifo_t *queue, tern_task_t *task)
{
    tern_lock(&queue_lock);
    tern_fifo_push(queue, &task->link);
    tern_count_add_alone(&tern_tasks_waiting, 1);
    tern_unlock(&queue_lock);
}

void tern_chore_defer(tern_task_t *task, void (*chore)(tern_task_t *task))
{
    task->chore = chore;
    push(&chores, task);
    atomic_store_explicit(&has_new_work, true, memory_order_relaxed);
}

void tern_callback_defer(tern_task_t *task, void (*chore)(tern_task_t *task))
{
    task->chore = chore;
    push(&callbacks, task);
}

void tern_vigil_keep(tern_task_t *task, bool (*vigil)(tern_task_t *task))
{
    task->vigil = vigil;
    push(&vigils, task);
}

void tern_task_start(tern_task_t *task)
{
    if (task->advance(task) != TERN_TASK_DONE)
        tern_task_queue(task, TERN_LANE_ORDERED);
}

/* One at a time, so that a chore which waits leaves the others to its nested calls. */
static int run_chores(tern_fifo_t *queue)
{
    for (int count = 0;; count++) {
        tern_lock(&queue_lock);
        tern_task_t *task = tern_fifo_pop(queue);
        tern_count_add_alone(&tern_tasks_waiting, task ? -1 : 0);
        tern_unlock(&queue_lock);
        if (!task)
            return count;
        task->chore(task);
        tern_pool_release(&tasks, task);
    }
}

/* Only a few that are not over, so that a turn costs the same however many there are. */
static int run_vigils(void)
{
    int count = 0;
    const tern_task_t *first_kept = NULL;
    for (unsigned kept = 0; kept < VIGILS_PER_TURN;) {
        tern_lock(&queue_lock);
        tern_task_t *task = (void *)vigils.first == first_kept ? NULL : tern_fifo_pop(&vigils);
        tern_count_add_alone(&tern_tasks_waiting, task ? -1 : 0);
        tern_unlock(&queue_lock);
        if (!task)
            break;
        if (task->vigil(task)) {
            tern_pool_release(&tasks, task);
            count++;
        } else {
            first_kept = kept++ ? first_kept : task;
            tern_vigil_keep(task, task->vigil);
        }
    }
    return count;
}

/* False if a task is left in the lane. */
static bool run_lane(tern_fifo_t *lane, int *count)
{
    for (;;) {
        tern_lock(&queue_lock);
        tern_fifo_t members;
        bool is_batch = tern_batch_gather(lane, &members);
        tern_task_t *task = is_batch ? NULL : tern_fifo_pop(lane);
        tern_unlock(&queue_lock);
        if (is_batch)
            task = tern_batch_pack(members);
        if (!task)
            return true;
        size_t before = task->offset;
        tern_task_outcome_t outcome = task->advance(task);
        *count += outcome != TERN_TASK_BLOCKED || task->offset != before;
        if (outcome != TERN_TASK_DONE) {
            tern_lock(&queue_lock);
            tern_fifo_push_front(lane, &task->link);
            tern_unlock(&queue_lock);
            return false;
        }
    }
}

static int run_peers(void)
{
    tern_lock(&queue_lock);
    tern_fifo_t peers = tern_fifo_take_all(&busy_peers);
    tern_unlock(&queue_lock);

    int count = 0;
    for (tern_fifo_item_t *link; (link = tern_fifo_pop(&peers));) {
        tern_peer_t *peer = TERN_CONTAINER_OF(link, tern_peer_t, busy_link);
        /* Fragments would take the room that a blocked message or answer is waiting for. */
        if (run_lane(&peer->lanes[TERN_LANE_ORDERED], &count))
            run_lane(&peer->lanes[TERN_LANE_BULK], &count);
        tern_lock(&queue_lock);
        peer->busy = peer->lanes[TERN_LANE_ORDERED].first || peer->lanes[TERN_LANE_BULK].first;
        if (peer->busy)
            tern_fifo_push(&busy_peers, link);
        else
            tern_count_add_alone(&tern_tasks_waiting, -1);
        tern_unlock(&queue_lock);
    }
    return count;
}

/* One piece of work leads to the next, as a read does to its fin. */
int tern_tasks_run_slowly(bool is_poll)
{
    int count = is_poll ? run_chores(&callbacks) : 0;
    bool is_first_pass = true;
    do {
        count += run_chores(&chores);
        if (!tern_count_get(&tern_tasks_waiting) || !tern_enter(&running))
            break;
        count += is_first_pass ? run_vigils() : 0;
        is_first_pass = false;
        atomic_store_explicit(&has_new_work, false, memory_order_relaxed);
        count += run_peers();
        tern_unlock(&running);
    } while (atomic_load_explicit(&has_new_work, memory_order_relaxed));
    return count;
}

void tern_tasks_destruct(void)
{
    chores = callbacks = vigils = busy_peers = (tern_fifo_t){0};
    tern_count_set(&tern_tasks_waiting, 0);
    tern_unlock(&running);
    tern_pool_destruct(&tasks);
}
