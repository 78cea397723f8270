/* Finds peers that cannot be reached.
 *
 * The providers over TCP answer -FI_EAGAIN for ever to a connection that is refused, just as they
 * do while a healthy peer computes outside MPI. Time alone cannot tell the two apart, but the
 * peer's kernel can: it accepts a connection to the provider's port whatever the process is doing.
 */
#include <errno.h>
#include <sys/socket.h>

#include "btl/ofi/ofi.h"
#include "util/clock.h"

enum { POLLS_PER_LOOK = 256, FIRST_PROBE_SECONDS = 2 };

/* Returns zero or the error. */
static int probe(const tern_ofi_address_t *address)
{
    struct sockaddr_storage peer = {0};
    memcpy(&peer, address->name, tern_min(address->name_size, sizeof peer));
    int connection = socket(peer.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (connection < 0)
        return 0; /* this says nothing about the peer */
    struct timeval limit = {.tv_sec = (time_t)tern_ofi_settings.timeout};
    setsockopt(connection, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
    int error = connect(connection, (struct sockaddr *)&peer, address->name_size) ? errno : 0;
    close(connection);
    return error == EINPROGRESS ? ETIMEDOUT : error == EINTR ? 0 : error;
}

/* A send completes once the socket has it, so a peer that is lost later shows only by its silence.
 * One of this job keeps its port open until this rank is in MPI_Finalize too; one of another job
 * may leave at any time. */
static bool may_owe_answer(const tern_ofi_endpoint_t *endpoint)
{
    return endpoint->unanswered && !tern_host_is_finalizing() &&
           endpoint->super.proc->proc_name.jobid == tern_host_self()->proc_name.jobid;
}

static void look_at(tern_ofi_endpoint_t *endpoint)
{
    bool stalled =
        (endpoint->refused || endpoint->operations || may_owe_answer(endpoint)) && !endpoint->moved;
    endpoint->moved = false;
    unsigned seconds = endpoint->stalled_seconds = stalled ? endpoint->stalled_seconds + 1 : 0;
    /* Probes come ever more rarely, since each waits in the queue of a peer that is only busy. */
    if (seconds < FIRST_PROBE_SECONDS || seconds & (seconds - 1))
        return;
    int error = probe(&endpoint->address);
    if (!error)
        return;
    char cause[256];
    snprintf(cause, sizeof cause, "%s (the provider only says: %s)", strerror(error),
             tern_libfabric.strerror(endpoint->refused ? FI_EAGAIN : FI_EINPROGRESS));
    tern_ofi_fail(endpoint->rail, endpoint, "connecting", cause);
}

void tern_ofi_watch(tern_ofi_rail_t *rail)
{
    if (!tern_ofi_has(rail, TERN_OFI_OVER_TCP) || ++rail->idle_polls % POLLS_PER_LOOK ||
        !tern_ofi_settings.timeout)
        return;
    int64_t time = tern_now();
    if (time - rail->last_watch < TERN_SECOND)
        return;
    rail->last_watch = time;
    for (size_t at = 0; at < rail->peers.capacity; at++)
        if (rail->peers.slots[at].value)
            look_at(rail->peers.slots[at].value);
}

void tern_ofi_watch_soon(tern_ofi_rail_t *rail)
{
    rail->idle_polls = POLLS_PER_LOOK - 1;
}
