/* One send or receive, from its start until both the transfer and the application are done. */
#pragma once

#include "common/pool.h"
#include "pml/core/buffer.h"
#include "pml/core/peer.h"
#include "pml/match/posted.h"

/* The state of a message that takes more than one step. */
typedef struct tern_transfer {
    tern_count_t references; /* tasks and descriptors, and one while bytes are awaited */
    tern_count_t awaited;    /* bytes to arrive, or for which a sender awaits an answer */
    uint64_t id;             /* zero unless the peer has been told one */
    size_t size, eager_size;
    size_t runt_size; /* taken from the peer's budget */
    tern_peer_t *peer;
    uint32_t sequence; /* of a send */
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
    /* What completion signals: `super`, a persistent request, or null in a blocking call. */
    ompi_request_t *handle;
    tern_pool_t *pool;
    bool is_send;
    bool orphaned;    /* freed before it was complete */
    bool owns_handle; /* the persistent request goes with this one */
    bool is_of_collective;
    _Atomic uint8_t deferral; /* a tern_deferral_t */
    tern_transfer_t transfer;
} tern_request_t;

typedef struct tern_request_pool {
    _Alignas(TERN_CACHE_LINE) tern_pool_t pool;
} tern_request_pool_t;

extern tern_request_pool_t tern_request_pools[TERN_SHARDS];
extern tern_count_t tern_orphans;
extern tern_count_t tern_failures; /* requests that have completed with an error */

/* A nonblocking collective takes its next step only in the host's progress. It has one to take
 * while it has requests, but also after a send that needed none, or a step that tern never sees. So
 * each sign of one earns the host some turns, which cover the start of the next in a loop. */
enum { TERN_TURNS_AFTER_COLLECTIVE = 256 };
extern tern_count_t tern_collective_requests;
extern atomic_uint tern_collective_turns;

TERN_INLINE void tern_note_collective(void)
{
    atomic_store_explicit(&tern_collective_turns, TERN_TURNS_AFTER_COLLECTIVE,
                          memory_order_relaxed);
}

void tern_requests_construct(void);
void tern_requests_destruct(void);
tern_pool_t *tern_request_pool_of_thread(void);

int tern_request_free(ompi_request_t **handle);
int tern_request_cancel(ompi_request_t *super, int unused);
void tern_request_recycle_slowly(tern_request_t *request);

/* Gives up the application's reference, perhaps before the request is complete. */
void tern_request_abandon(tern_request_t *request);

/* Completes a handle that is not the request's own, has a callback or has failed. */
void tern_request_signal_slowly(tern_request_t *request);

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
    if (!OMPI_COMM_IS_INTRINSIC(comm))
        OBJ_RELEASE(comm);
}

/* For a blocking call, until tern_request_hand_out says otherwise. */
TERN_INLINE tern_request_t *tern_request_new(ompi_communicator_t *comm, bool is_send)
{
    tern_request_t *request = tern_pool_alloc(tern_threaded() ? tern_request_pool_of_thread()
                                                              : &tern_request_pools[0].pool);
    request->posted.link.next = NULL;
    request->super.req_complete = REQUEST_PENDING;
    request->super.req_status.MPI_ERROR = MPI_SUCCESS;
    request->super.req_status._cancelled = 0;
    request->super.req_mpi_object.comm = comm;
    request->handle = NULL;
    request->is_send = is_send;
    tern_comm_retain(comm);
    return request;
}

TERN_INLINE void tern_request_hand_out(tern_request_t *request, ompi_request_t *handle)
{
    request->handle = handle;
    request->super.req_state = OMPI_REQUEST_ACTIVE;
    tern_count_set(&request->references, 2);
}

/* For a nonblocking send or receive. */
TERN_INLINE void tern_request_note_tag(tern_request_t *request, int tag)
{
    if (TERN_UNLIKELY(tern_host_is_nonblocking_collective(tag))) {
        request->is_of_collective = true;
        tern_count_add(&tern_collective_requests, 1);
    }
}

TERN_INLINE void tern_request_recycle(tern_request_t *request)
{
    ompi_communicator_t *comm = request->super.req_mpi_object.comm;
    tern_pool_release(request->pool, request);
    tern_comm_release(comm);
}

TERN_INLINE void tern_request_release(tern_request_t *request)
{
    /* The last holder needs no atomic operation to know that it is. */
    if (atomic_load_explicit(&request->references, memory_order_acquire) != 1 &&
        tern_count_add(&request->references, -1))
        return;
    if (TERN_UNLIKELY(request->orphaned || request->owns_handle || request->is_of_collective ||
                      request->super.req_f_to_c_index != MPI_UNDEFINED))
        tern_request_recycle_slowly(request);
    else
        tern_request_recycle(request);
}

TERN_INLINE bool tern_is_complete(const ompi_request_t *request)
{
    return __atomic_load_n(&request->req_complete, __ATOMIC_ACQUIRE) == REQUEST_COMPLETED;
}

/* Wakes this process's other threads, for what did not come through a BTL's doorbell. */
TERN_INLINE void tern_wake_threads(void)
{
    if (tern_threaded())
        tern_doorbell_ring(tern_transports.doorbell);
}

TERN_INLINE void tern_handle_complete(ompi_request_t *handle)
{
    atomic_thread_fence(memory_order_release);
    tern_note_handover((void *)&handle->req_complete);
    ompi_request_complete(handle, true);
}

/* The status is filled in and the buffer is no longer needed. */
TERN_INLINE void tern_request_complete(tern_request_t *request)
{
    tern_buffer_destruct(&request->buffer);
    ompi_request_t *handle = request->handle;
    if (!handle) {
        __atomic_store_n(&request->super.req_complete, REQUEST_COMPLETED, __ATOMIC_RELEASE);
    } else if (TERN_LIKELY(handle == &request->super && !handle->req_complete_cb &&
                           !handle->req_status.MPI_ERROR)) {
        tern_handle_complete(handle);
        tern_request_release(request);
    } else {
        tern_request_signal_slowly(request);
    }
    tern_wake_threads();
}

/* Whether finishing it wakes, calls and frees nothing. Nobody can then tell when it is done. */
TERN_INLINE bool tern_request_completes_inline(const tern_request_t *request)
{
    return !tern_threaded() && !request->buffer.layout &&
           (!request->handle ||
            (request->handle == &request->super && !request->orphaned &&
             !request->super.req_complete_cb && request->super.req_complete == REQUEST_PENDING));
}

TERN_INLINE void tern_request_complete_inline(tern_request_t *request)
{
    request->super.req_complete = REQUEST_COMPLETED;
    tern_count_set(&request->references, 1);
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
