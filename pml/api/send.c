/* MPI_Send and its relatives, in all four modes. */
#include "pml/api/calls.h"
#include "pml/engine/peers.h"
#include "pml/engine/progress_thread.h"
#include "pml/engine/wait.h"
#include "pml/protocol/sender.h"
#include "util/memory.h"

/* Up to so many bytes of a derived datatype are packed on the stack, and then need no request. */
enum { MOST_PACKED = 4096 };

static bool inject_packed(const tern_send_t *send, tern_comm_peer_t *comm_peer, size_t size)
{
    if (size > MOST_PACKED || size >= (size_t)tern_count_get(&comm_peer->inject_below))
        return false;
    _Alignas(TERN_CACHE_LINE) char packed[MOST_PACKED];
    tern_pack(send->address, send->count, send->datatype, packed);
    return tern_sender_inject(tern_context_of(send->comm), comm_peer, send->tag, packed, size);
}

static bool inject_short(const tern_send_t *send, tern_comm_peer_t *comm_peer, size_t size,
                         bool is_blocking)
{
    _Alignas(TERN_CACHE_LINE) char packed[MOST_PACKED];
    const void *payload = packed;
    if (tern_is_contiguous(send->datatype, send->count))
        payload = tern_displace(send->address, send->datatype->super.true_lb);
    else if (size <= MOST_PACKED)
        tern_pack(send->address, send->count, send->datatype, packed);
    else
        return false;
    return tern_sender_inject_short(tern_context_of(send->comm), comm_peer, send->tag, payload,
                                    size, is_blocking);
}

/* This follows try_inject, for the messages that need more than it does. */
static bool try_inject_slowly(const tern_send_t *send, bool is_blocking)
{
    if (send->mode == MCA_PML_BASE_SEND_SYNCHRONOUS)
        return false;
    const opal_datatype_t *type = &send->datatype->super;
    size_t size = send->count * type->size;
    tern_comm_peer_t *comm_peer = tern_comm_peer_of(send->comm, send->destination);
    bool is_sent = size < tern_peer_behind(comm_peer)->short_below
                       ? inject_short(send, comm_peer, size, is_blocking)
                   : tern_is_contiguous(send->datatype, send->count)
                       ? tern_sender_inject_tuned(tern_context_of(send->comm), comm_peer, send->tag,
                                                  tern_displace(send->address, type->true_lb), size)
                       : inject_packed(send, comm_peer, size);
    if (is_sent)
        tern_engine_run();
    return is_sent;
}

TERN_INLINE bool try_inject(const tern_send_t *send)
{
    const opal_datatype_t *type = &send->datatype->super;
    bool is_sent =
        TERN_LIKELY(send->mode != MCA_PML_BASE_SEND_SYNCHRONOUS &&
                    tern_is_contiguous(send->datatype, send->count)) &&
        tern_sender_inject(tern_context_of(send->comm),
                           tern_comm_peer_of(send->comm, send->destination), send->tag,
                           tern_displace(send->address, type->true_lb), send->count * type->size);
    if (TERN_LIKELY(is_sent))
        tern_engine_run();
    return is_sent;
}

static tern_request_t *request_for(const tern_send_t *send)
{
    tern_request_t *request = tern_request_new(send->comm, true);
    if (send->device)
        tern_buffer_construct_on_device(&request->buffer, send->address, send->count,
                                        send->datatype, send->device);
    else
        tern_buffer_construct(&request->buffer, send->address, send->count, send->datatype);
    return request;
}

static void start(const tern_send_t *send, tern_request_t *request, void (*free_copy)(void *))
{
    request->posted.wanted = (tern_envelope_t){send->destination, send->tag};
    tern_sender_start(request, tern_comm_peer_of(send->comm, send->destination),
                      send->mode == MCA_PML_BASE_SEND_SYNCHRONOUS, free_copy);
}

/* The copy travels as a request that nobody waits for. */
static int send_buffered(const tern_send_t *send)
{
    size_t size = send->count * send->datatype->super.size;
    void (*free_copy)(void *) = tern_host_bsend_free;
    /* Each failure polls, and a finished send may need a few polls to give its room back. */
    void *copy = NULL;
    for (int attempt = 0; size && !copy && attempt < 16; attempt++)
        copy = tern_host_bsend_alloc(send->comm, size);
    if (!copy) {
        /* A message of one packet usually needs no room, so programs come to rely on that. */
        const tern_peer_t *peer =
            tern_peer_behind(tern_comm_peer_of(send->comm, send->destination));
        if (size > peer->tuning.eager_limit)
            return OMPI_ERR_BUFFER;
        copy = tern_malloc(size + 1);
        free_copy = free;
    }
    tern_request_t *request = request_for(send);
    tern_buffer_pack(&request->buffer, 0, copy, size);
    tern_buffer_destruct(&request->buffer);
    request->buffer.base = copy;
    tern_request_hand_out(request, &request->super);
    start(send, request, free_copy);
    tern_request_abandon(request);
    tern_progress_thread_note_start();
    return OMPI_SUCCESS;
}

/* The slow ways take the arguments one by one. A copy of the structure would load what has just
 * been stored in narrower parts, and wait for all earlier stores: see tern_copy_header. */
static __attribute__((noinline)) int send_and_wait(const void *address, size_t count,
                                                   ompi_datatype_t *datatype, int destination,
                                                   int tag, mca_pml_base_send_mode_t mode,
                                                   ompi_communicator_t *comm)
{
    const tern_send_t send = {address, count, datatype, comm, destination, tag, .mode = mode};
    if (try_inject_slowly(&send, true))
        return OMPI_SUCCESS;
    if (send.mode == MCA_PML_BASE_SEND_BUFFERED)
        return send_buffered(&send);
    tern_request_t *request = request_for(&send);
    start(&send, request, NULL);
    return tern_wait_and_recycle(request, MPI_STATUS_IGNORE);
}

int tern_send(const void *address, size_t count, ompi_datatype_t *datatype, int destination,
              int tag, mca_pml_base_send_mode_t mode, ompi_communicator_t *comm)
{
    TERN_CALL_SCOPE;
    const tern_send_t send = {address, count, datatype, comm, destination, tag, .mode = mode};
    return TERN_LIKELY(try_inject(&send))
               ? OMPI_SUCCESS
               : send_and_wait(address, count, datatype, destination, tag, mode, comm);
}

/* Without a handle the request is its own. `*started` is set before anything can complete. */
static void send_later(const tern_send_t *send, ompi_request_t *handle, tern_request_t **started)
{
    tern_request_t *request = *started = request_for(send);
    tern_request_hand_out(request, handle ? handle : &request->super);
    if (!handle)
        tern_request_note_tag(request, send->tag);
    start(send, request, send->is_copy ? free : NULL);
    tern_progress_thread_note_start();
}

TERN_INLINE int hand_out_empty(int tag, ompi_request_t **handle)
{
    if (TERN_UNLIKELY(tern_host_is_nonblocking_collective(tag)))
        tern_note_collective();
    *handle = &ompi_request_empty;
    return OMPI_SUCCESS;
}

static __attribute__((noinline)) int
isend_slowly(const void *address, size_t count, ompi_datatype_t *datatype, int destination, int tag,
             mca_pml_base_send_mode_t mode, ompi_communicator_t *comm, ompi_request_t **handle)
{
    const tern_send_t send = {address, count, datatype, comm, destination, tag, .mode = mode};
    if (try_inject_slowly(&send, false))
        return hand_out_empty(send.tag, handle);
    if (send.mode == MCA_PML_BASE_SEND_BUFFERED) {
        *handle = &ompi_request_empty;
        return send_buffered(&send);
    }
    tern_request_t *request;
    send_later(&send, NULL, &request);
    *handle = &request->super;
    return OMPI_SUCCESS;
}

int tern_isend(const void *address, size_t count, ompi_datatype_t *datatype, int destination,
               int tag, mca_pml_base_send_mode_t mode, ompi_communicator_t *comm,
               ompi_request_t **handle)
{
    TERN_CALL_SCOPE;
    const tern_send_t send = {address, count, datatype, comm, destination, tag, .mode = mode};
    return TERN_LIKELY(try_inject(&send))
               ? hand_out_empty(tag, handle)
               : isend_slowly(address, count, datatype, destination, tag, mode, comm, handle);
}

/* The error goes into the status too, since MPI_Startall discards what is returned. */
static int complete_at_once(ompi_request_t *handle, int error)
{
    int result = error == OMPI_SUCCESS ? MPI_SUCCESS : MPI_ERR_BUFFER;
    handle->req_status.MPI_ERROR = result;
    if (result != MPI_SUCCESS)
        tern_count_add(&tern_engine.failures, 1);
    tern_handle_complete(handle);
    return result;
}

int tern_send_for(ompi_request_t *handle, const void *address, size_t count,
                  ompi_datatype_t *datatype, int destination, int tag,
                  mca_pml_base_send_mode_t mode, ompi_communicator_t *comm,
                  tern_request_t **started)
{
    const tern_send_t send = {address, count, datatype, comm, destination, tag, .mode = mode};
    *started = NULL;
    bool is_sent = try_inject(&send) || try_inject_slowly(&send, false);
    if (!is_sent && mode != MCA_PML_BASE_SEND_BUFFERED) {
        send_later(&send, handle, started);
        return OMPI_SUCCESS;
    }
    return complete_at_once(handle, is_sent ? OMPI_SUCCESS : send_buffered(&send));
}

/* A message that may leave before it has a receive is copied at once, and is then like any other.
 * This returns false if the send needs a request. */
static bool end_send_from_device(tern_send_t *send, bool is_blocking, int *result)
{
    size_t size = send->count * send->datatype->super.size;
    if (tern_peer_sends_unasked(tern_peer_behind(tern_comm_peer_of(send->comm, send->destination)),
                                size)) {
        tern_buffer_t buffer;
        tern_buffer_construct_on_device(&buffer, send->address, send->count, send->datatype,
                                        send->device);
        void *copy = tern_malloc(size);
        tern_buffer_pack(&buffer, 0, copy, size);
        tern_buffer_destruct(&buffer);
        *send = (tern_send_t){copy,      size,       MPI_BYTE,       send->comm, send->destination,
                              send->tag, send->mode, .is_copy = true};
    }
    bool is_sent = send->is_copy && (try_inject(send) || try_inject_slowly(send, is_blocking));
    if (!is_sent && send->mode != MCA_PML_BASE_SEND_BUFFERED)
        return false;
    *result = is_sent ? OMPI_SUCCESS : send_buffered(send);
    if (send->is_copy)
        free((void *)send->address);
    return true;
}

int tern_send_from_device(tern_send_t send)
{
    TERN_CALL_SCOPE;
    int result;
    if (end_send_from_device(&send, true, &result))
        return result;
    tern_request_t *request = request_for(&send);
    start(&send, request, send.is_copy ? free : NULL);
    return tern_wait_and_recycle(request, MPI_STATUS_IGNORE);
}

int tern_isend_from_device(tern_send_t send, ompi_request_t **handle)
{
    TERN_CALL_SCOPE;
    int result;
    if (end_send_from_device(&send, false, &result)) {
        hand_out_empty(send.tag, handle);
        return result;
    }
    tern_request_t *request;
    send_later(&send, NULL, &request);
    *handle = &request->super;
    return OMPI_SUCCESS;
}

int tern_send_from_device_for(ompi_request_t *handle, tern_send_t send, tern_request_t **started)
{
    int result;
    *started = NULL;
    if (end_send_from_device(&send, false, &result))
        return complete_at_once(handle, result);
    send_later(&send, handle, started);
    return OMPI_SUCCESS;
}
