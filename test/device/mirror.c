/* Linked with a test program, this moves its point-to-point buffers to the device.
 *
 * Each call gets a copy of its buffer, gaps and all, between two guards, and a receive's is copied
 * back when it is complete. DEVICE_SIDE=send or receive leaves the other side in host memory. */
#include <pthread.h>

#include "test/device/memory.h"

#pragma GCC visibility push(default)

enum { GUARD = 64, GUARD_BYTE = 0xa5 };

typedef struct mirror {
    struct mirror *next;
    MPI_Request request;
    char *host, *device; /* the lowest byte of each */
    size_t span;
    void *address; /* what MPI is given */
    bool is_receive, is_persistent, is_active;
} mirror_t;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static mirror_t *mirrors;

static void load(mirror_t *mirror)
{
    mirror->is_active = true;
    if (mirror->span)
        device_copy(mirror->device, mirror->host, mirror->span);
}

static void unload(mirror_t *mirror)
{
    if (mirror->span && mirror->is_receive && mirror->is_active)
        device_copy(mirror->host, mirror->device, mirror->span);
    mirror->is_active = false;
}

/* Writes the guards, or checks them. */
static void guard(const mirror_t *mirror, bool checks)
{
    char wanted[GUARD], found[GUARD];
    memset(wanted, GUARD_BYTE, GUARD);
    for (int side = 0; side < 2; side++) {
        char *place = side ? mirror->device + mirror->span : mirror->device - GUARD;
        device_copy(checks ? found : place, checks ? place : wanted, GUARD);
        EXPECT(!checks || !memcmp(wanted, found, GUARD), "nothing beyond the buffer is written");
    }
}

static mirror_t *mirror_new(const void *address, int count, MPI_Datatype type, bool is_receive)
{
    mirror_t *mirror = malloc(sizeof *mirror);
    *mirror = (mirror_t){.address = (void *)address, .is_receive = is_receive};
    MPI_Aint lower, extent, first, length;
    MPI_Type_get_extent(type, &lower, &extent);
    MPI_Type_get_true_extent(type, &first, &length);
    const char *side = getenv("DEVICE_SIDE");
    if (!count || length <= 0 || (side && strcmp(side, is_receive ? "receive" : "send") != 0))
        return mirror;
    first += extent < 0 ? (count - 1) * extent : 0;
    mirror->span = length + (count - 1) * labs(extent);
    // NOLINTNEXTLINE(performance-no-int-to-ptr): MPI_BOTTOM is null
    mirror->host = (char *)((uintptr_t)address + first);
    mirror->device = device_alloc(mirror->span + 2 * (size_t)GUARD) + GUARD;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    mirror->address = (void *)((uintptr_t)mirror->device - first);
    guard(mirror, false);
    load(mirror);
    return mirror;
}

static int mirror_end(mirror_t *mirror, int result)
{
    unload(mirror);
    if (mirror->span) {
        guard(mirror, true);
        device_free(mirror->device - GUARD);
    }
    free(mirror);
    return result;
}

static int keep(mirror_t *mirror, MPI_Request request, int result)
{
    pthread_mutex_lock(&mutex);
    mirror->request = request;
    mirror->next = mirrors;
    mirrors = mirror;
    pthread_mutex_unlock(&mutex);
    return result;
}

/* Sends that have ended at once share a handle, and any of their mirrors will do. */
static mirror_t *take(MPI_Request request)
{
    pthread_mutex_lock(&mutex);
    mirror_t **link = &mirrors;
    while (*link && (*link)->request != request)
        link = &(*link)->next;
    mirror_t *mirror = *link;
    if (mirror)
        *link = mirror->next;
    pthread_mutex_unlock(&mutex);
    return mirror;
}

static int settle(mirror_t *mirror, MPI_Request request, bool is_complete, int result)
{
    if (!mirror)
        return result;
    if (is_complete)
        unload(mirror);
    return is_complete && (!mirror->is_persistent || request == MPI_REQUEST_NULL)
               ? mirror_end(mirror, result)
               : keep(mirror, request, result);
}

#define BLOCKING_SEND(name)                                                                        \
    int name(const void *buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm)  \
    {                                                                                              \
        mirror_t *mirror = mirror_new(buf, count, datatype, false);                                \
        return mirror_end(mirror, P##name(mirror->address, count, datatype, dest, tag, comm));     \
    }

#define WITH_REQUEST(name, pointer, receives, persists)                                            \
    int name(pointer buf, int count, MPI_Datatype datatype, int peer, int tag, MPI_Comm comm,      \
             MPI_Request *request)                                                                 \
    {                                                                                              \
        mirror_t *mirror = mirror_new(buf, count, datatype, receives);                             \
        mirror->is_persistent = (persists);                                                        \
        mirror->is_active = !(persists);                                                           \
        int result = P##name(mirror->address, count, datatype, peer, tag, comm, request);          \
        return keep(mirror, *request, result);                                                     \
    }

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
BLOCKING_SEND(MPI_Send)
BLOCKING_SEND(MPI_Ssend)
BLOCKING_SEND(MPI_Bsend)
BLOCKING_SEND(MPI_Rsend)
WITH_REQUEST(MPI_Isend, const void *, false, false)
WITH_REQUEST(MPI_Issend, const void *, false, false)
WITH_REQUEST(MPI_Ibsend, const void *, false, false)
WITH_REQUEST(MPI_Irsend, const void *, false, false)
WITH_REQUEST(MPI_Irecv, void *, true, false)
WITH_REQUEST(MPI_Send_init, const void *, false, true)
WITH_REQUEST(MPI_Ssend_init, const void *, false, true)
WITH_REQUEST(MPI_Bsend_init, const void *, false, true)
WITH_REQUEST(MPI_Rsend_init, const void *, false, true)
WITH_REQUEST(MPI_Recv_init, void *, true, true)

int MPI_Recv(void *buffer, int count, MPI_Datatype type, int source, int tag, MPI_Comm comm,
             MPI_Status *status)
{
    mirror_t *mirror = mirror_new(buffer, count, type, true);
    return mirror_end(mirror, PMPI_Recv(mirror->address, count, type, source, tag, comm, status));
}

int MPI_Mrecv(void *buffer, int count, MPI_Datatype type, MPI_Message *message, MPI_Status *status)
{
    mirror_t *mirror = mirror_new(buffer, count, type, true);
    return mirror_end(mirror, PMPI_Mrecv(mirror->address, count, type, message, status));
}

int MPI_Imrecv(void *buffer, int count, MPI_Datatype type, MPI_Message *message,
               MPI_Request *request)
{
    mirror_t *mirror = mirror_new(buffer, count, type, true);
    int result = PMPI_Imrecv(mirror->address, count, type, message, request);
    return keep(mirror, *request, result);
}

int MPI_Start(MPI_Request *request)
{
    mirror_t *mirror = take(*request);
    load(mirror);
    int result = PMPI_Start(request);
    return keep(mirror, *request, result);
}

int MPI_Startall(int count, MPI_Request *requests)
{
    for (int i = 0; i < count; i++) {
        mirror_t *mirror = take(requests[i]);
        load(mirror);
        keep(mirror, requests[i], 0);
    }
    return PMPI_Startall(count, requests);
}

int MPI_Wait(MPI_Request *request, MPI_Status *status)
{
    mirror_t *mirror = take(*request);
    int result = PMPI_Wait(request, status);
    return settle(mirror, *request, true, result);
}

int MPI_Test(MPI_Request *request, int *is_complete, MPI_Status *status)
{
    mirror_t *mirror = take(*request);
    int result = PMPI_Test(request, is_complete, status);
    return settle(mirror, *request, *is_complete, result);
}

int MPI_Waitall(int count, MPI_Request *requests, MPI_Status *statuses)
{
    mirror_t **taken = calloc(count + 1, sizeof(mirror_t *));
    for (int i = 0; i < count; i++)
        taken[i] = take(requests[i]);
    int result = PMPI_Waitall(count, requests, statuses);
    for (int i = 0; i < count; i++)
        settle(taken[i], requests[i], true, result);
    free(taken);
    return result;
}

int MPI_Request_free(MPI_Request *request)
{
    mirror_t *mirror = take(*request);
    EXPECT(!mirror || !mirror->is_active, "no active request is freed");
    int result = PMPI_Request_free(request);
    return mirror ? mirror_end(mirror, result) : result;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
