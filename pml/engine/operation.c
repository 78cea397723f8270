/* Runs the work that waits in the workers. */
#include "pml/engine/operation.h"

enum { POLLERS_PER_TURN = 8 };

typedef struct callback {
    tern_fifo_item_t link;
    void (*run)(void *data);
    bool (*poll)(tern_worker_t *worker, void *data);
    void *data;
} callback_t;

/* The worker is locked. Its bit changes when its first entry comes and when its last one goes. */
static void count_waiting(tern_worker_t *worker, int change)
{
    worker->waiting += change;
    if (worker->waiting != (change > 0))
        return;
    uint64_t bit = UINT64_C(1) << worker->index;
    if (tern_threaded())
        atomic_fetch_xor_explicit(&tern_engine.busy_workers, bit, memory_order_release);
    else
        atomic_store_explicit(&tern_engine.busy_workers, tern_engine.busy_workers ^ bit,
                              memory_order_relaxed);
}

static void push(tern_worker_t *worker, tern_fifo_t *queue, callback_t *callback)
{
    tern_lock(&worker->lock);
    tern_fifo_push(queue, &callback->link);
    count_waiting(worker, 1);
    tern_unlock(&worker->lock);
}

/* Returns null if the queue is empty, or begins with `last`. */
static callback_t *pop(tern_worker_t *worker, tern_fifo_t *queue, const callback_t *last)
{
    tern_lock(&worker->lock);
    callback_t *callback = (void *)queue->first == last ? NULL : tern_fifo_pop(queue);
    if (callback)
        count_waiting(worker, -1);
    tern_unlock(&worker->lock);
    return callback;
}

static callback_t *callback_new(tern_worker_t *worker, void (*run)(void *data), void *data)
{
    callback_t *callback = TERN_WORKER_ALLOC(worker, callback);
    *callback = (callback_t){.run = run, .data = data};
    return callback;
}

void tern_defer(tern_worker_t *worker, void (*callback)(void *data), void *data)
{
    push(worker, &worker->deferred, callback_new(worker, callback, data));
    atomic_store_explicit(&worker->has_new_work, true, memory_order_relaxed);
}

void tern_defer_to_poll(tern_worker_t *worker, void (*callback)(void *data), void *data)
{
    push(worker, &worker->deferred_to_poll, callback_new(worker, callback, data));
}

/* With threads, one may be asleep in a wait for what the callback completes. */
static void set_aside(tern_worker_t *worker, tern_fifo_t *queue, void (*run)(void *), void *data)
{
    tern_fifo_push(queue, &callback_new(worker, run, data)->link);
    if (tern_threaded())
        tern_doorbell_ring(tern_transports.doorbell);
}

void tern_leave_to_application(tern_worker_t *worker, void (*callback)(void *data), void *data)
{
    set_aside(worker, &worker->left_to_application, callback, data);
}

void tern_postpone(tern_worker_t *worker, void (*callback)(void *data), void *data)
{
    set_aside(worker, &worker->postponed, callback, data);
    tern_engine.postponed++;
}

static void defer_all(tern_worker_t *worker, tern_fifo_t *queue)
{
    for (callback_t *callback; (callback = tern_fifo_pop(queue));)
        push(worker, &worker->deferred, callback);
}

void tern_engine_resume_postponed(void)
{
    for (tern_worker_t *worker = tern_engine.first_worker; worker; worker = worker->next)
        defer_all(worker, &worker->postponed);
}

void tern_engine_return_to_application(void)
{
    for (tern_worker_t *worker = tern_engine.first_worker; worker; worker = worker->next)
        defer_all(worker, &worker->left_to_application);
    tern_engine_resume_postponed();
}

void tern_poller_add(tern_worker_t *worker, bool (*poller)(tern_worker_t *worker, void *state),
                     const void *state, size_t size)
{
    callback_t *callback = TERN_WORKER_ALLOC(worker, callback);
    assert(sizeof *callback + size <= TERN_ITEM_SIZE);
    *callback = (callback_t){.poll = poller, .data = memcpy(callback + 1, state, size)};
    push(worker, &worker->pollers, callback);
}

/* They are taken one at a time, so that one which waits leaves the others to its nested calls. */
static int run_callbacks(tern_worker_t *worker, tern_fifo_t *queue)
{
    int count = 0;
    for (callback_t *callback; (callback = pop(worker, queue, NULL)); count++) {
        callback->run(callback->data);
        tern_worker_free(worker, callback);
    }
    return count;
}

/* Only a few that go on waiting get a turn, so that a turn costs the same however many there are.
 */
static int run_pollers(tern_worker_t *worker)
{
    int count = 0, kept = 0;
    const callback_t *first_kept = NULL;
    for (callback_t *poller;
         kept < POLLERS_PER_TURN && (poller = pop(worker, &worker->pollers, first_kept));) {
        if (poller->poll(worker, poller->data)) {
            tern_worker_free(worker, poller);
            count++;
        } else {
            first_kept = kept++ ? first_kept : poller;
            push(worker, &worker->pollers, poller);
        }
    }
    return count;
}

TERN_INLINE void enqueue(tern_operation_t *operation, tern_queue_t queue,
                         void (*insert)(tern_fifo_t *, tern_fifo_item_t *))
{
    tern_peer_t *peer = operation->peer;
    tern_worker_t *worker = peer->worker;
    tern_lock(&worker->lock);
    insert(&peer->queues[queue], &operation->link);
    if (!peer->busy) {
        peer->busy = true;
        tern_fifo_push(&worker->busy_peers, &peer->busy_link);
        count_waiting(worker, 1);
    }
    tern_unlock(&worker->lock);
}

void tern_operation_queue(tern_operation_t *operation, tern_queue_t queue)
{
    tern_worker_t *worker = operation->peer->worker;
    enqueue(operation, queue, tern_fifo_push);
    atomic_store_explicit(&worker->has_new_work, true, memory_order_relaxed);
}

void tern_operation_queue_first(tern_operation_t *operation, tern_queue_t queue)
{
    enqueue(operation, queue, tern_fifo_push_front);
}

tern_operation_t *tern_operation_take_if(tern_peer_t *peer,
                                         bool (*fits)(const tern_operation_t *, void *), void *data)
{
    tern_fifo_t *queue = &peer->queues[TERN_QUEUE_ORDERED];
    tern_lock(&peer->worker->lock);
    bool is_taken = queue->first && fits((tern_operation_t *)queue->first, data);
    tern_operation_t *operation = is_taken ? tern_fifo_pop(queue) : NULL;
    tern_unlock(&peer->worker->lock);
    return operation;
}

void tern_operation_end_part(tern_operation_t *operation, int status)
{
    if (status != OPAL_SUCCESS)
        operation->status = status;
    if (tern_count_release(&operation->parts))
        operation->complete(operation, operation->status);
}

void tern_operation_start(tern_operation_t *operation)
{
    if (operation->step(operation) == TERN_STEP_DONE)
        tern_operation_end_part(operation, OPAL_SUCCESS);
    else
        tern_operation_queue(operation, TERN_QUEUE_ORDERED);
}

/* Returns false if an operation is left in the queue. */
static bool run_queue(tern_peer_t *peer, tern_queue_t queue, int *count)
{
    for (;;) {
        tern_lock(&peer->worker->lock);
        tern_operation_t *operation = tern_fifo_pop(&peer->queues[queue]);
        tern_unlock(&peer->worker->lock);
        if (!operation)
            return true;
        tern_step_t outcome = operation->step(operation);
        *count += outcome != TERN_STEP_BLOCKED;
        if (outcome != TERN_STEP_DONE) {
            tern_operation_queue_first(operation, queue);
            return false;
        }
        tern_operation_end_part(operation, OPAL_SUCCESS);
    }
}

static int run_peers(tern_worker_t *worker, bool with_bulk)
{
    tern_lock(&worker->lock);
    atomic_store_explicit(&worker->has_new_work, false, memory_order_relaxed);
    tern_fifo_t peers = tern_fifo_take_all(&worker->busy_peers);
    tern_unlock(&worker->lock);

    int count = 0;
    for (tern_fifo_item_t *link; (link = tern_fifo_pop(&peers));) {
        tern_peer_t *peer = TERN_CONTAINER_OF(link, tern_peer_t, busy_link);
        if (tern_peer_is_callable(peer) && run_queue(peer, TERN_QUEUE_ORDERED, &count) && with_bulk)
            run_queue(peer, TERN_QUEUE_BULK, &count);
        tern_lock(&worker->lock);
        peer->busy = peer->queues[TERN_QUEUE_ORDERED].first || peer->queues[TERN_QUEUE_BULK].first;
        if (peer->busy)
            tern_fifo_push(&worker->busy_peers, link);
        else
            count_waiting(worker, -1);
        tern_unlock(&worker->lock);
    }
    return count;
}

static uint64_t busy_workers(void)
{
    return atomic_load_explicit(&tern_engine.busy_workers, memory_order_acquire);
}

/* One piece of work leads to the next, as a get does to its fin. */
static int run_worker(tern_worker_t *worker, bool is_poll)
{
    int count = is_poll ? run_callbacks(worker, &worker->deferred_to_poll) : 0;
    bool with_bulk =
        is_poll || !atomic_load_explicit(&tern_engine.leaves_bulk, memory_order_relaxed);
    bool is_first_pass = true;
    do {
        count += run_callbacks(worker, &worker->deferred);
        if (!(busy_workers() >> worker->index & 1) || !tern_enter(&worker->running))
            break;
        count += is_first_pass ? run_pollers(worker) : 0;
        is_first_pass = false;
        count += run_peers(worker, with_bulk);
        tern_unlock(&worker->running);
    } while (atomic_load_explicit(&worker->has_new_work, memory_order_relaxed));
    return count;
}

int tern_engine_run_busy(bool is_poll)
{
    int count = 0;
    for (uint64_t busy = busy_workers(); busy; busy &= busy - 1)
        count += run_worker(tern_engine.workers[__builtin_ctzll(busy)], is_poll);
    return count;
}
