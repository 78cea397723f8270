/* The work that waits in a worker: operations, deferred callbacks and pollers.
 *
 * A packet's handler only queues work, and whatever finds no room stays queued. So polling alone
 * brings every transfer to its end. */
#pragma once

#include "pml/engine/worker.h"

typedef enum {
    TERN_STEP_DONE,    /* all of it is in the transport's hands */
    TERN_STEP_PAUSED,  /* it has moved something, and goes on in a later turn */
    TERN_STEP_BLOCKED, /* the transport had no room for anything */
} tern_step_t;

/* Each protocol's own type of operation begins with this. */
typedef struct tern_operation {
    tern_fifo_item_t link;
    tern_peer_t *peer;
    tern_step_t (*step)(struct tern_operation *operation);
    /* It runs once, perhaps beneath a BTL, and frees the operation. The status is an OPAL code. */
    void (*complete)(struct tern_operation *operation, int status);
    tern_count_t parts; /* those that are under way, and one until the last step */
    atomic_int status;
} tern_operation_t;

TERN_INLINE void tern_operation_construct(tern_operation_t *operation, tern_peer_t *peer,
                                          tern_step_t (*step)(tern_operation_t *),
                                          void (*complete)(tern_operation_t *, int))
{
    *operation = (tern_operation_t){.peer = peer, .step = step, .complete = complete, .parts = 1};
}

/* A step calls this for whatever ends later, such as a put. */
static inline void tern_operation_begin_part(tern_operation_t *operation)
{
    tern_count_add(&operation->parts, 1);
}

/* The operation completes with its last part, and with the status of any that has failed. */
void tern_operation_end_part(tern_operation_t *operation, int status);

/* Steps the operation now, and queues it if that was not enough. It is not for a handler. */
void tern_operation_start(tern_operation_t *operation);

/* A handler may call all from here to tern_poller_add. */
void tern_operation_queue(tern_operation_t *operation, tern_queue_t queue);
void tern_operation_queue_first(tern_operation_t *operation, tern_queue_t queue);

/* Takes the first of the peer's ordered queue if `fits` accepts it, and otherwise returns null. */
tern_operation_t *tern_operation_take_if(tern_peer_t *peer,
                                         bool (*fits)(const tern_operation_t *, void *),
                                         void *data);

/* The callback runs once, beneath no BTL and with no lock held. */
void tern_defer(tern_worker_t *worker, void (*callback)(void *data), void *data);

/* This one runs only in a poll. It may call the host's other components, which can hold their own
 * locks during any other call. */
void tern_defer_to_poll(tern_worker_t *worker, void (*callback)(void *data), void *data);

/* This is for the progress thread. The callback is deferred once the application is back. Should
 * the thread get to it again, the callback has to leave itself once more. */
void tern_leave_to_application(tern_worker_t *worker, void (*callback)(void *data), void *data);
void tern_engine_return_to_application(void);

/* This one is deferred again before the thread's next sleep too. */
void tern_postpone(tern_worker_t *worker, void (*callback)(void *data), void *data);
void tern_engine_resume_postponed(void);

/* The poller runs again and again, in later turns, until it returns true. It gets a copy of the
 * state, which it may change. */
void tern_poller_add(tern_worker_t *worker, bool (*poller)(tern_worker_t *worker, void *state),
                     const void *state, size_t size);

int tern_engine_run_busy(bool is_poll);

TERN_INLINE bool tern_engine_is_busy(void)
{
    return TERN_UNLIKELY(atomic_load_explicit(&tern_engine.busy_workers, memory_order_relaxed));
}

/* Sends what is delayed or owed. Every call of the application's does this, and for every worker,
 * since it may be the last call of any thread for a long time. */
TERN_INLINE void tern_engine_run(void)
{
    if (tern_engine_is_busy())
        tern_engine_run_busy(false);
}
