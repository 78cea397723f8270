/* One send or receive of the application's. engine/completion.h has its life. */
#pragma once

#include "pml/core/buffer.h"
#include "pml/core/peer.h"
#include "pml/match/posted.h"

/* This is the state of a message that takes more than one step. */
typedef struct tern_transfer {
    tern_count_t references; /* one for each operation, and one while bytes are awaited */
    tern_count_t awaited;    /* bytes to arrive, or for which a sender awaits an answer */
    uint64_t id;             /* zero unless the peer has been told one */
    size_t size, eager_size;
    size_t runt_size; /* taken from the peer's budget */
    tern_peer_t *peer;
    uint32_t sequence; /* of a send */
    uint32_t number;   /* these two are from its match header */
    uint16_t flags;
    uint8_t stripes; /* a bit for each rail that has registered only its own part */
    /* The processor's time for moving the bytes is added to this, unless it is null. */
    tern_count_t *stopwatch;
    tern_count_t nanoseconds; /* of a receive */
    uint32_t cookies[TERN_MAX_RAILS];
    mca_btl_base_registration_handle_t *registrations[TERN_MAX_RAILS];
    void (*free_copy)(void *copy); /* of a buffered send */
} tern_transfer_t;

/* See protocol/deferred.h. */
typedef enum {
    TERN_NOT_DEFERRED,
    TERN_DEFERRED,
    TERN_DEFERRED_WANTED,
    TERN_DEFERRED_BLOCKING
} tern_deferral_t;

typedef struct tern_request {
    tern_posted_entry_t posted; /* a send keeps its destination and tag here */
    tern_buffer_t buffer;
    tern_count_t references; /* the application's and the transfer's */
    ompi_request_t super;
    /* Completion signals this: `super`, a persistent request, or null in a blocking call. */
    ompi_request_t *handle;
    struct tern_worker *worker;
    void (*free_handle)(ompi_request_t *handle); /* set once a persistent one has been freed */
    bool is_send;
    bool orphaned; /* freed before it was complete */
    bool is_of_collective;
    _Atomic uint8_t deferral; /* a tern_deferral_t */
    tern_transfer_t transfer;
} tern_request_t;

TERN_INLINE tern_request_t *tern_request_of(ompi_request_t *super)
{
    return TERN_CONTAINER_OF(super, tern_request_t, super);
}

/* The predefined communicators outlive every request, so threads need not fight for their count. */
TERN_INLINE void tern_comm_retain(ompi_communicator_t *comm)
{
    if (!OMPI_COMM_IS_INTRINSIC(comm))
        OBJ_RETAIN(comm);
}

TERN_INLINE void tern_comm_release(ompi_communicator_t *comm)
{
    if (OMPI_COMM_IS_INTRINSIC(comm))
        return;
    tern_finish_accesses();
    OBJ_RELEASE(comm);
}

TERN_INLINE bool tern_is_complete(const ompi_request_t *request)
{
    return __atomic_load_n(&request->req_complete, __ATOMIC_ACQUIRE) == REQUEST_COMPLETED;
}

/* A single wait leaves the caller's MPI_ERROR alone. */
TERN_INLINE void tern_status_copy(ompi_status_public_t *to, const ompi_status_public_t *from)
{
    if (to == MPI_STATUS_IGNORE)
        return;
    to->MPI_SOURCE = from->MPI_SOURCE;
    to->MPI_TAG = from->MPI_TAG;
    to->_ucount = from->_ucount;
    to->_cancelled = from->_cancelled;
}
