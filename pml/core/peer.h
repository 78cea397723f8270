/* Another process, or this one, as the destination of one worker's operations. */
#pragma once

#include "pml/core/transports.h"
#include "util/fifo.h"

enum { TERN_MAX_RAILS = 4 };

/* A rail is one transport's route to the peer. */
typedef struct tern_rail {
    mca_btl_base_module_t *btl;
    tern_endpoint_t *endpoint;
    const tern_transport_t *transport;
    tern_lock_t *lock;
    tern_count_t in_flight; /* descriptors */
    bool can_get, can_put;
} tern_rail_t;

/* Bulk data waits while a message or an answer is waiting for room. */
typedef enum { TERN_QUEUE_ORDERED, TERN_QUEUE_BULK, TERN_QUEUES } tern_queue_t;

typedef enum {
    TERN_SENT_EAGER,
    TERN_SENT_MEDIUM,
    TERN_SENT_RENDEZVOUS,
    TERN_SENT_KINDS
} tern_sent_kind_t;

/* See protocol/pipeline.h. */
typedef struct tern_pipeline {
    tern_lock_t lock; /* for the next two */
    bool is_polled;
    tern_fifo_t sends;
    tern_fifo_t packing; /* operations whose chunk the device is filling; only the poller uses it */
    tern_count_t chunks;
} tern_pipeline_t;

typedef struct tern_peer {
    /* An injected send goes to the first rail with no request, and uses this line alone. */
    bool (*send)(tern_endpoint_t *endpoint, uint8_t tag, const void *header, size_t header_size,
                 const void *payload, size_t payload_size);
    tern_endpoint_t *endpoint;
    tern_lock_t *lock;    /* also guards the sequence numbers for sending */
    size_t inject_below;  /* bytes; zero if there are no injected sends */
    tern_count_t backlog; /* numbered messages that have not left, and must not be overtaken */
    struct {
        tern_count_t messages, bytes;
    } sent[TERN_SENT_KINDS]; /* under `lock` */

    tern_btl_attributes_t tuning; /* the first rail's, as the settings and the other rails allow */
    size_t runt_size, coalesce_limit;
    size_t short_below;    /* as inject_below, for a transport that injects only short packets */
    size_t deferred_above; /* bytes; see protocol/deferred.h */
    /* Longer messages have their protocol chosen by protocol/choice.h. It is SIZE_MAX if the
     * transport shows no wait state, or if a setting has fixed the protocols. */
    size_t tuned_above;
    const tern_wait_state_t *wait_state;
    tern_progress_state_t *progress_state; /* or null */
    bool has_stock_rail;
    struct tern_protocol_tuners *_Atomic tuners; /* null until they have begun */
    tern_count_t untuned_bytes;                  /* sent before that */
    tern_count_t blocked_since;                  /* see protocol/fragments.c */
    tern_count_t absences, waits_to_skip;        /* see protocol/receiver.c */
    tern_count_t runt_bytes;                     /* under way */

    /* These describe the present burst of small sends. `lock` guards them. */
    int64_t last_send;
    size_t burst_length, delayed_bytes;
    size_t rail_count;
    tern_rail_t rails[TERN_MAX_RAILS];
    tern_lock_t own_lock;
    ompi_proc_t *proc;

    /* The rest belongs to the engine. */
    struct tern_worker *worker;
    tern_fifo_item_t busy_link;
    bool busy;
    tern_fifo_t queues[TERN_QUEUES];
    struct tern_peer *next; /* of the same worker */

    tern_pipeline_t pipeline;
} tern_peer_t;

/* Makes a peer on the best of these routes. It gets an endpoint shard if it wants one, and if the
 * transport can make one. */
tern_peer_t *tern_peer_new(ompi_proc_t *proc, const mca_bml_base_btl_t *routes, size_t count,
                           bool wants_shard);
void tern_peer_free(tern_peer_t *peer);

/* Returns null unless this BTL can put to and get from the process. It need not be the one that
 * carries the process's messages. */
tern_endpoint_t *tern_peer_rdma_endpoint(ompi_proc_t *proc, mca_btl_base_module_t *btl);

TERN_INLINE void tern_peer_count(tern_peer_t *peer, tern_sent_kind_t kind, size_t size)
{
    tern_count_add_alone(&peer->sent[kind].messages, 1);
    tern_count_add_alone(&peer->sent[kind].bytes, (int64_t)size);
}

/* Tells whether this thread may call the peer's BTLs. A stock one is the host's to keep safe. */
TERN_INLINE bool tern_peer_is_callable(const tern_peer_t *peer)
{
    return !(tern_on_progress_thread() && peer->has_stock_rail);
}

/* Tells whether the peer is known to be outside MPI. */
static inline bool tern_peer_is_away(const tern_peer_t *peer)
{
    return peer->progress_state &&
           atomic_load_explicit(&peer->progress_state->is_away, memory_order_relaxed);
}

/* Tells whether this is the progress thread, and neither it nor the peer's takes a core from its
 * application. Two copies then leave both buffers in the caches where they will be used. */
static inline bool tern_peer_can_copy_unnoticed(const tern_peer_t *peer)
{
    return tern_on_progress_thread() && peer->progress_state &&
           peer->progress_state->has_spare_core && tern_transports.progress_state->has_spare_core;
}

/* The peer has to act on what it has been sent. A network wakes its thread for any packet. */
TERN_INLINE void tern_peer_wake_progress_thread(const tern_peer_t *peer)
{
    if (peer->progress_state)
        tern_doorbell_ring(&peer->progress_state->doorbell);
}

/* Tells whether a message is eager or medium, and so may leave whole before it has a receive. */
TERN_INLINE bool tern_peer_sends_unasked(const tern_peer_t *peer, size_t size)
{
    return size <= tern_max(peer->tuning.eager_limit, peer->tuning.medium_limit);
}

/* Tells whether packets with so many bytes could leave now. The peer is locked. */
static inline bool tern_peer_has_room(const tern_peer_t *peer, size_t size)
{
    const tern_btl_inject_t *inject = &peer->rails[0].transport->inject;
    return !inject->has_room || inject->has_room(peer->endpoint, size);
}

/* A key is good only on the rail that carried it. Returns null if that is none of this peer's. */
static inline tern_rail_t *tern_peer_rail(tern_peer_t *peer, const mca_btl_base_module_t *btl)
{
    for (size_t i = 0; i < peer->rail_count; i++)
        if (peer->rails[i].btl == btl)
            return &peer->rails[i];
    return NULL;
}

static inline bool tern_rail_can_inject(const tern_rail_t *rail)
{
    return rail->transport->inject.send;
}

/* Tells whether a put or get of this process's would now be better than packets. */
static inline bool tern_rail_is_zero_copy(const tern_rail_t *rail)
{
    return !rail->transport->rma.is_zero_copy || rail->transport->rma.is_zero_copy(rail->endpoint);
}
