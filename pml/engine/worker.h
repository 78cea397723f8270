/* The engine and its workers. A worker owns the queues, pools and ids that its communicators'
 * traffic needs. A job without threads has one; with threads, communicators are dealt out to many.
 */
#pragma once

#include "common/ids.h"
#include "common/pool.h"
#include "pml/core/context.h"
#include "pml/core/request.h"
#include "pml/core/settings.h"
#include "pml/engine/progress_counter.h"
#include "util/long_copy.h"
#include "util/tuner.h"

enum {
    TERN_MAX_WORKERS = 64,
    TERN_WORKER_ID_SHIFT = 56, /* an id has its worker's index from this bit on */
    TERN_ITEM_SIZE = 512,      /* the largest operation, in bytes */
};

typedef struct tern_worker {
    tern_pool_t requests;
    size_t index;
    struct tern_worker *next;
    tern_store_t store;
    tern_pool_t items; /* operations, callbacks and their arguments */
    tern_ids_t ids;    /* of the transfers that a peer can name */
    tern_lock_t peers_lock;
    tern_peer_t *_Atomic peers;
    tern_lock_t peer_table_lock; /* nothing runs beneath it */
    tern_table_t peer_table;     /* by the address of their ompi_proc_t */

    /* These belong to operation.c. The lock guards the peers' queues too, and nothing runs beneath
     * it. */
    _Alignas(TERN_CACHE_LINE) tern_lock_t lock;
    tern_fifo_t deferred, deferred_to_poll, pollers, busy_peers;
    size_t waiting;                             /* entries in those four */
    tern_fifo_t left_to_application, postponed; /* under the progress lock's mutex */
    atomic_bool has_new_work;                   /* since the present pass began */
    tern_lock_t running; /* one thread at a time steps the operations, to keep their order */

    /* These belong to the protocols. */
    tern_budget_t budget; /* only pollers use it */
    tern_lock_t deferral_lock;
    void *unwanted_sends;
    tern_count_t inflow, inflow_peak; /* bytes of the receives that have an id */
    tern_count_t last_receive_size;   /* of those that were started and not waited for at once */
    tern_count_t last_probed_size;
    tern_lock_t copy_lock;
    tern_tuner_t copy_tuners[TERN_COPY_CLASSES + 1]; /* see protocol/landing.h */
} tern_worker_t;

/* This is all that the workers have in common. None of it has a lock. */
struct tern_waiter;

typedef struct tern_engine {
    _Atomic uint64_t busy_workers; /* a bit for each that has something waiting */
    atomic_bool may_look_early;    /* see progress_thread.h */
    /* The progress thread is about to look, and will move long messages at no cost. So the calls
     * that do not poll leave those to it. */
    atomic_bool leaves_bulk;
    /* These three are for the progress thread alone. */
    bool takes_core; /* from an application that will probably be back soon */
    bool has_answered;
    int postponed;                         /* callbacks, in this poll */
    tern_progress_counter_t poll_progress; /* a poll has found something */
    tern_progress_counter_t
        message_progress; /* a piece of a message has left, come or been taken */

    _Alignas(TERN_CACHE_LINE)
        tern_count_t unanswered_sends; /* but not those of nonblocking collectives */
    tern_count_t last_send_number;
    tern_count_t orphans;                   /* requests and control packets that nobody waits for */
    tern_count_t failures;                  /* requests that have completed with an error */
    tern_count_t deferrals, unwanted_sends; /* see protocol/deferred.h */

    _Alignas(TERN_CACHE_LINE) tern_count_t collective_requests;
    atomic_uint collective_turns; /* see tern_note_collective */
    ompi_request_cancel_fn_t cancel;
    /* These three are the hooks of the reports, and may be null. A wait calls the first now and
     * then, and the second at its end if the first has asked for that. The progress thread calls
     * the third in each of its polls, with the nanoseconds since the application's last call. */
    void (*on_idle)(struct tern_waiter *waiter);
    void (*on_source)(const ompi_request_t *request);
    void (*_Atomic on_absence)(int64_t absence);
    size_t worker_count;
    tern_worker_t *_Atomic workers[TERN_MAX_WORKERS]; /* each is made on first use */
    tern_worker_t *_Atomic first_worker;              /* of the list of those that have been */
} tern_engine_t;

extern tern_engine_t tern_engine;

/* `cancel` is what the host calls for MPI_Cancel of a request. */
void tern_engine_construct(size_t worker_count, ompi_request_cancel_fn_t cancel);
void tern_engine_destruct(void);

/* Returns the worker for the communicators that have this id in this process. */
tern_worker_t *tern_worker_for(uint32_t id);

/* Returns the worker for a context as a packet names it, whether or not that has a communicator. */
tern_worker_t *tern_worker_named(uint32_t id, uint16_t epoch);

/* Adds up one of the workers' counts, which lies at this offset. */
int64_t tern_workers_sum(size_t offset);

TERN_INLINE void tern_count_progress_bytes(size_t size)
{
    if (tern_on_progress_thread())
        tern_count_add_alone(&tern_counters.progress_bytes, (int64_t)size);
}

/* Returns the bytes that unexpected buffers take. */
static inline int64_t tern_stores_used(void)
{
    return tern_workers_sum(offsetof(tern_worker_t, store.used));
}

/* Returns an uninitialized item for this pointer, or fails to compile if its type is too large. */
#define TERN_WORKER_ALLOC(worker, pointer)                                                         \
    tern_pool_alloc(&(worker)->items +                                                             \
                    0 * sizeof(char[sizeof *(pointer) <= TERN_ITEM_SIZE ? 1 : -1]))

TERN_INLINE void tern_worker_free(tern_worker_t *worker, void *item)
{
    tern_pool_release(&worker->items, item);
}
