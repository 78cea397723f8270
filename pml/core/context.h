/* The matching state of a communicator.
 *
 * There is one context for each id that has been used, and it outlives the id's communicators. So
 * an arrival can always lock it, and only then asks whether a communicator is there. */
#pragma once

#include "pml/core/peer.h"
#include "pml/core/store.h"
#include "pml/core/wire.h"
#include "pml/match/cant_match.h"
#include "pml/match/flow_control.h"
#include "pml/match/posted.h"
#include "pml/match/unexpected.h"
#include "util/digest.h"

/* A communicator with an extended id has its context behind the others, at its local index. */
enum { TERN_MAX_CONTEXT_ID = 65535, TERN_CONTEXTS = 2 * (TERN_MAX_CONTEXT_ID + 1) };

/* There is one for each rank of the communicator with which there has been traffic. */
typedef struct tern_comm_peer {
    tern_peer_t *_Atomic peer; /* null until something is sent */
    uint32_t next_to_send;     /* under the peer's lock */
    uint32_t next_to_match;
    int64_t credit;            /* bytes left in the present window, under the peer's lock */
    tern_count_t inject_below; /* the peer's, or less while the receiver is over its budget */
    tern_cant_match_t early;
    bool keeps_internal_tags; /* its latest unexpected message had one of Open MPI's */
    tern_backlog_t backlog;

    int rank;
    struct tern_comm_peer *next;

    /* The rest belongs to credit.h and deferred.h. */
    uint32_t window;
    _Atomic uint32_t granted;
    atomic_bool is_over_budget;
    tern_fifo_t throttled;
    tern_count_t throttled_count;
    int64_t throttled_since;
    void *wanted_sends;
} tern_comm_peer_t;

typedef struct mca_pml_comm_t {
    tern_lock_t lock;
    uint32_t size;                    /* of the remote group; zero while there is no communicator */
    tern_match_header_t header;       /* what all of this rank's messages have in common */
    tern_comm_peer_t *_Atomic *peers; /* by rank */
    struct tern_worker *worker;       /* the same for every communicator with this id */
    tern_store_t *store;              /* the worker's */
    tern_posted_t posted;
    tern_unexpected_t unexpected;
    tern_reassembly_t assemblies; /* messages of which eager packets are missing */
    tern_table_t by_sequence;     /* unexpected messages whose senders await an answer */
    tern_fifo_t parked;           /* packets that came while there was no communicator */
    ompi_communicator_t *comm;
    /* Its callbacks are tern's own, and the host never sees its persistent requests. So the
     * progress thread may complete those. */
    bool is_of_window;
    const ompi_win_t *window;               /* for the reports, while that is whole */
    tern_count_t sent_messages, sent_bytes; /* only for --report */
    tern_comm_peer_t *first_peer;

    /* The rest belongs to context.c. */
    const ompi_group_t *group;
    tern_digest_t members;
    _Atomic uint64_t extended_name; /* or zero */
    struct mca_pml_comm_t *_Atomic next_extended;
} tern_context_t;

/* This packet has come before its communicator. The rest of it follows the header. */
typedef struct tern_parked_packet {
    tern_fifo_item_t link;
    tern_receive_descriptor_t arrival;
    tern_match_header_t header;
} tern_parked_packet_t;

extern tern_context_t *_Atomic tern_contexts[TERN_CONTEXTS];

/* Has `clear` empty each context, and frees it. */
void tern_contexts_destruct(void (*clear)(tern_context_t *context));

TERN_COLD tern_context_t *tern_context_create(uint32_t id);

/* Gives the communicator its context. Returns the packets that have been parked for it. */
tern_fifo_t tern_context_open(ompi_communicator_t *comm, struct tern_worker *worker,
                              tern_store_t *store);

/* Takes the context from its communicator, and has `clear` empty it under its lock. */
void tern_context_close(tern_context_t *context, void (*clear)(tern_context_t *context));

/* Tells whether the packet is for a communicator with an extended id that has lately been freed.
 * The context that the packet names is locked. */
bool tern_context_is_gone(const tern_match_header_t *header);

/* Finds and locks the context for a header with TERN_CONTEXT_EXTENDED. Without a communicator of
 * that name it is one that has none, and parks what it gets. */
tern_context_t *tern_context_lock_extended(uint32_t id, uint16_t epoch);

/* The context is locked. */
TERN_COLD tern_comm_peer_t *tern_comm_peer_create(tern_context_t *context, int rank);

/* Visits each context that has a communicator. Only a fatal error is a reason not to lock. */
typedef void (*tern_context_visitor_t)(tern_context_t *context, void *data);
void tern_contexts_visit(tern_context_visitor_t visit, void *data, bool locks);

typedef struct tern_name {
    char text[96];
} tern_name_t;

/* Returns the name of the communicator or of its window, or else its kind and size. */
tern_name_t tern_comm_name(const ompi_communicator_t *comm);

TERN_INLINE tern_context_t *tern_context_of(const ompi_communicator_t *comm)
{
    return comm->c_pml_comm;
}

TERN_INLINE tern_context_t *tern_context_by_id(uint32_t id)
{
    tern_context_t *context = atomic_load_explicit(&tern_contexts[id], memory_order_acquire);
    return TERN_LIKELY(context) ? context : tern_context_create(id);
}

TERN_INLINE tern_comm_peer_t *tern_comm_peer_if_known(const tern_context_t *context, int rank)
{
    return atomic_load_explicit(&context->peers[rank], memory_order_acquire);
}

/* Finds and locks a context by the name in a packet, which has been checked. */
TERN_INLINE tern_context_t *tern_context_lock(uint32_t id, uint16_t epoch)
{
    if (TERN_UNLIKELY(id > TERN_MAX_CONTEXT_ID))
        return tern_context_lock_extended(id, epoch);
    tern_context_t *context = tern_context_by_id(id);
    tern_lock(&context->lock);
    return context;
}

/* The context is locked for these. */
static inline bool tern_context_has(const tern_context_t *context, uint16_t epoch)
{
    return context->size && context->header.epoch == epoch;
}

/* Returns null unless the communicator is there, and has had traffic with such a rank. */
static inline tern_comm_peer_t *tern_comm_peer_named(const tern_context_t *context, uint16_t epoch,
                                                     int32_t rank)
{
    return tern_context_has(context, epoch) && (uint32_t)rank < context->size
               ? tern_comm_peer_if_known(context, rank)
               : NULL;
}

/* Returns the packet's sender, if this is its next message on the context's communicator, none has
 * come early, and the header has no flag. */
TERN_INLINE tern_comm_peer_t *tern_comm_peer_if_due(const tern_context_t *context,
                                                    const tern_match_header_t *header)
{
    if (TERN_UNLIKELY(memcmp(header, &context->header, offsetof(tern_match_header_t, source)) !=
                          0 ||
                      (uint32_t)header->source >= context->size || header->tag == TERN_ANY_TAG))
        return NULL;
    tern_comm_peer_t *comm_peer = tern_comm_peer_if_known(context, header->source);
    return TERN_LIKELY(comm_peer && header->sequence == comm_peer->next_to_match &&
                       !comm_peer->early.ranges)
               ? comm_peer
               : NULL;
}

TERN_INLINE tern_peer_t *tern_peer_behind(const tern_comm_peer_t *comm_peer)
{
    return atomic_load_explicit(&comm_peer->peer, memory_order_acquire);
}
