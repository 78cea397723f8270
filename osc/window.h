/* A window, as one of its ranks knows it.
 *
 * An access reaches its target in one of three routes: by loads and stores where the target's
 * memory is mapped here, by a transport's put and get, or as a command that the target carries out
 * when it polls. Locks are words in each rank's state where atomics reach those without the
 * target's help, and otherwise commands too. */
#pragma once

#include "common/shared_memory.h"
#include "osc/reduce.h"
#include "osc/wire.h"
#include "pml/engine/wait.h"

enum { TERN_OSC_LISTED_REGIONS = 64, TERN_OSC_KEY_WORDS = 3, TERN_OSC_SPARE_BATCHES = 4 };

/* Only a dynamic window's state has the members after the two locks. */
typedef struct tern_osc_state {
    _Atomic uint64_t lock, accumulate_lock;
    _Atomic uint64_t unlisted_regions;
    struct {
        _Atomic uint64_t base, size;
    } regions[TERN_OSC_LISTED_REGIONS];
} tern_osc_state_t;

/* This is what each rank tells the others. */
typedef struct tern_osc_address {
    uint64_t base; /* in the shared segment if the memory is mapped, and otherwise its address */
    uint64_t size, unit;
    uint64_t state;
    uint64_t key[TERN_OSC_KEY_WORDS], state_key[TERN_OSC_KEY_WORDS];
} tern_osc_address_t;

typedef enum {
    TERN_OSC_CLOSED,
    TERN_OSC_OPENING, /* a thread is taking the lock, or the target's post is awaited */
    TERN_OSC_OPEN,
} tern_osc_gate_t;

/* The operands for so many more bytes come in place of the origin's next batches. */
typedef struct tern_osc_long_accumulate {
    tern_osc_reduction_t reduction;
    char *values;
    size_t left;
} tern_osc_long_accumulate_t;

/* There is one for each rank that this one has dealt with. */
typedef struct tern_osc_target {
    int rank;
    _Atomic tern_osc_gate_t gate;
    int lock_type; /* zero unless a lock has to be released */
    tern_count_t posts, outstanding;
    atomic_bool has_commands;  /* false only if all its accesses by command are complete */
    atomic_bool may_lack_lock; /* its lock has been asked for by a command with no reply */
    struct mca_btl_base_endpoint_t *endpoint; /* null if it takes commands only */

    /* The window's lock guards these. */
    tern_fifo_item_t opened_link, dirty_link;
    bool is_in_dirty_list;
    bool is_dirty; /* no reply will show that the latest commands have been carried out */
    char *batch;
    size_t batch_size, batch_commands;
    struct tern_osc_fetches *fetches; /* of the batch; null if it has none */

    /* These serve it as an origin of accesses to this rank. The window's lock guards them. */
    struct tern_osc_reply *shared_reply; /* what its batch has fetched so far */
    tern_osc_long_accumulate_t long_accumulate;
    tern_fifo_item_t lock_link;
    int awaited_lock_type;
    tern_fifo_t stashed; /* the commands that have come behind its request for the lock */
} tern_osc_target_t;

typedef enum {
    TERN_OSC_NO_EPOCH,
    TERN_OSC_FENCE_EPOCH,
    TERN_OSC_START_EPOCH,
    TERN_OSC_LOCK_EPOCH,
    TERN_OSC_LOCK_ALL_EPOCH,
} tern_osc_epoch_t;

typedef enum {
    TERN_OSC_NO_STATE,
    TERN_OSC_MAPPED_STATE,
    TERN_OSC_DEVICE_STATE
} tern_osc_state_kind_t;

typedef struct tern_osc_window {
    ompi_osc_base_module_t super;
    ompi_communicator_t *comm;
    int rank;
    bool is_dynamic;
    tern_osc_address_t *addresses;
    tern_osc_target_t *_Atomic *targets;

    /* memory.c */
    char *base;
    void *allocated;
    bool is_mapped; /* every rank's memory lies in the segment */
    tern_osc_state_kind_t state_kind;
    char *states; /* every rank's if they are mapped, and otherwise this rank's */
    size_t state_size;
    char *segment;
    tern_shared_name_t segment_name;
    mca_btl_base_module_t *btl; /* null unless one transport can put and get between all ranks */
    bool is_over_sockets;       /* so its puts and gets need the target to poll, as commands do */
    mca_btl_base_registration_handle_t *registration, *state_registration;

    /* No thread waits while it holds this. See tern_osc_lock. */
    tern_lock_t lock;
    atomic_bool has_arrival, is_due_to_send;
    tern_count_t references;  /* callbacks that will yet touch the window */
    tern_count_t outstanding; /* the sum over the targets */

    /* These serve this rank as an origin. */
    _Atomic tern_osc_epoch_t epoch;
    bool skips_locks; /* MPI_Win_lock_all had MPI_MODE_NOCHECK */
    size_t locked_targets;
    tern_fifo_t opened, dirty;
    bool will_send;
    uint32_t last_tag;
    char *_Atomic spare_batches[TERN_OSC_SPARE_BATCHES]; /* each null, or of the full size */

    /* These serve this rank as a target. */
    bool is_exposed, is_closing;
    tern_count_t missing_completes;
    ompi_request_t *receive;
    char *arrival;
    size_t lock_holders;
    bool is_locked_exclusively;
    tern_fifo_t lock_requests;
    void *regions; /* a search tree */
    size_t empty_regions;
} tern_osc_window_t;

static inline tern_osc_window_t *tern_osc_window_of(const ompi_win_t *win)
{
    return (tern_osc_window_t *)win->w_osc_module;
}

static inline tern_osc_state_t *tern_osc_mapped_state(const tern_osc_window_t *window, int rank)
{
    return (tern_osc_state_t *)(window->states + (size_t)rank * window->state_size);
}

/* Returns where an offset in the window of this rank, or of a mapped one, lies here. */
static inline char *tern_osc_local_base(const tern_osc_window_t *window, int rank)
{
    return window->is_mapped ? window->segment + window->addresses[rank].base : window->base;
}

static inline bool tern_osc_is_local(const tern_osc_window_t *window, int rank)
{
    return window->is_mapped || rank == window->rank;
}

static inline void tern_osc_await_zero(const tern_count_t *count)
{
    for (tern_waiter_t waiter = {0}; atomic_load_explicit(count, memory_order_acquire);)
        tern_wait_turn(&waiter, NULL);
}
