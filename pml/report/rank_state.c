/* Looks through this rank's queues and transfers, and puts what it finds into words. */
#include "pml/report/rank_state.h"

#include <inttypes.h>
#include <stdarg.h>

#include "pml/engine/peers.h"
#include "pml/engine/wait.h"
#include "pml/protocol/message.h"
#include "pml/protocol/transfer.h"

enum { LISTED = 3 }; /* of each kind; the rest is counted */

typedef enum { RECEIVE, SEND, PROBE, ARRIVED } kind_t;

typedef struct pending {
    kind_t kind;
    tern_envelope_t envelope;
    size_t size;
    /* This is that of its communicator, which another thread may free. */
    const void *context;
    char comm[MPI_MAX_OBJECT_NAME];
    int32_t job_rank;
} pending_t;

typedef struct list {
    size_t count;
    pending_t first[LISTED];
} list_t;

typedef struct scan {
    tern_rank_state_t *rank_state;
    tern_context_t *context; /* that is being visited */
    const pending_t *wanted;
    list_t receives, sends, near;
    size_t unexpected, gaps, throttled;
} scan_t;

__attribute__((format(printf, 2, 3))) static void say(tern_rank_state_t *rank_state,
                                                      const char *format, ...)
{
    if (rank_state->line_count == TERN_MOST_LINES)
        return;
    char *line = rank_state->lines[rank_state->line_count++];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, TERN_LINE_SIZE, format, arguments);
    va_end(arguments);
    tern_make_printable(line);
}

static pending_t pending_of(kind_t kind, ompi_communicator_t *comm, tern_envelope_t envelope,
                            size_t size)
{
    pending_t pending = {kind, envelope, size, tern_context_of(comm), .job_rank = TERN_NOBODY};
    snprintf(pending.comm, sizeof pending.comm, "%s", tern_comm_name(comm));
    if (envelope.source >= 0) {
        opal_process_name_t name = ompi_group_get_proc_name(comm->c_remote_group, envelope.source);
        if (name.jobid == tern_host_self()->proc_name.jobid)
            pending.job_rank = (int32_t)name.vpid;
    }
    return pending;
}

static pending_t pending_of_request(const tern_request_t *request)
{
    return pending_of(request->is_send ? SEND : RECEIVE, request->super.req_mpi_object.comm,
                      request->posted.wanted, request->buffer.size);
}

static const char *owner_of(int tag)
{
    static const char *const blocking[] = {
        [-MCA_COLL_BASE_TAG_ALLGATHER] = "MPI_Allgather",
        [-MCA_COLL_BASE_TAG_ALLGATHERV] = "MPI_Allgatherv",
        [-MCA_COLL_BASE_TAG_ALLREDUCE] = "MPI_Allreduce",
        [-MCA_COLL_BASE_TAG_ALLTOALL] = "MPI_Alltoall",
        [-MCA_COLL_BASE_TAG_ALLTOALLV] = "MPI_Alltoallv",
        [-MCA_COLL_BASE_TAG_ALLTOALLW] = "MPI_Alltoallw",
        [-MCA_COLL_BASE_TAG_BARRIER] = "MPI_Barrier",
        [-MCA_COLL_BASE_TAG_BCAST] = "MPI_Bcast",
        [-MCA_COLL_BASE_TAG_EXSCAN] = "MPI_Exscan",
        [-MCA_COLL_BASE_TAG_GATHER] = "MPI_Gather",
        [-MCA_COLL_BASE_TAG_GATHERV] = "MPI_Gatherv",
        [-MCA_COLL_BASE_TAG_REDUCE] = "MPI_Reduce",
        [-MCA_COLL_BASE_TAG_REDUCE_SCATTER] = "MPI_Reduce_scatter",
        [-MCA_COLL_BASE_TAG_REDUCE_SCATTER_BLOCK] = "MPI_Reduce_scatter_block",
        [-MCA_COLL_BASE_TAG_SCAN] = "MPI_Scan",
        [-MCA_COLL_BASE_TAG_SCATTER] = "MPI_Scatter",
        [-MCA_COLL_BASE_TAG_SCATTERV] = "MPI_Scatterv"};
    size_t index = -(size_t)tag;
    return index < TERN_COUNT_OF(blocking) && blocking[index] ? blocking[index]
                                                              : "a collective call";
}

static void say_pending(tern_rank_state_t *rank_state, const char *lead, const pending_t *pending)
{
    char peer[64] = "any rank", tag[48] = "any tag", size[48] = "";
    tern_envelope_t envelope = pending->envelope;
    if (envelope.source == pending->job_rank && envelope.source >= 0)
        snprintf(peer, sizeof peer, "rank %d", envelope.source);
    else if (pending->job_rank >= 0)
        snprintf(peer, sizeof peer, "rank %d (%d in the job)", envelope.source, pending->job_rank);
    else if (envelope.source >= 0)
        snprintf(peer, sizeof peer, "rank %d (of another job)", envelope.source);
    if (envelope.tag >= 0)
        snprintf(tag, sizeof tag, "tag %d", envelope.tag);
    else if (envelope.tag != TERN_ANY_TAG)
        snprintf(tag, sizeof tag, "in %s", owner_of(envelope.tag));
    if (pending->kind != PROBE)
        snprintf(size, sizeof size, ", %s%zu bytes", pending->kind == RECEIVE ? "up to " : "",
                 pending->size);
    say(rank_state, "%s %s %s, %s%s, on %s", lead, pending->kind == SEND ? "to" : "from", peer, tag,
        size, pending->comm);
}

static void say_list(tern_rank_state_t *rank_state, const char *lead, const list_t *list)
{
    for (size_t i = 0; i < tern_min(list->count, LISTED); i++)
        say_pending(rank_state, lead, &list->first[i]);
    if (list->count > LISTED)
        say(rank_state, "%s and %zu more", lead, list->count - LISTED);
}

static void list_request(const tern_request_t *request, void *data)
{
    scan_t *scan = data;
    list_t *list = request->is_send ? &scan->sends : &scan->receives;
    if (list->count++ < LISTED)
        list->first[list->count - 1] = pending_of_request(request);
}

static void list_posted(const tern_posted_entry_t *entry, void *scan)
{
    /* Every window has such a receive at all times. */
    if (entry->wanted.tag != TERN_ONE_SIDED_TAG)
        list_request((const tern_request_t *)entry, scan);
}

static void find_posted(tern_context_t *context, void *scan)
{
    tern_posted_visit(&context->posted, list_posted, scan);
}

/* It differs in one of communicator, source and tag. */
static void list_if_near(const tern_unexpected_entry_t *entry, void *data)
{
    scan_t *scan = data;
    scan->unexpected++;
    if (!scan->wanted)
        return;
    tern_envelope_t wanted = scan->wanted->envelope, message = entry->envelope;
    int differences =
        (scan->context != scan->wanted->context) +
        !tern_envelope_matches((tern_envelope_t){wanted.source, message.tag}, message) +
        !tern_envelope_matches((tern_envelope_t){message.source, wanted.tag}, message);
    if (differences == 1 && scan->near.count++ < LISTED)
        scan->near.first[scan->near.count - 1] =
            pending_of(ARRIVED, scan->context->comm, message,
                       tern_message_size((const tern_message_t *)entry));
}

static void note_first_range(uint32_t first, uint32_t last, void *data)
{
    int64_t *earliest = data;
    (void)last;
    if (*earliest < 0)
        *earliest = first;
}

static void say_comm_peer(scan_t *scan, int rank, const tern_comm_peer_t *comm_peer)
{
    pending_t where = pending_of(PROBE, scan->context->comm, (tern_envelope_t){rank, 0}, 0);
    int64_t earliest = -1, throttled = tern_count_get(&comm_peer->throttled_count);
    tern_cant_match_visit(&comm_peer->early, note_first_range, &earliest);
    if (earliest >= 0 && scan->gaps++ < LISTED)
        say(scan->rank_state,
            "gap: numbers %" PRIu32 " to %" PRIu32 " from rank %d on %s are missing, and later "
            "messages wait for them",
            comm_peer->next_to_match, (uint32_t)earliest - 1, rank, where.comm);
    if (throttled && scan->throttled++ < LISTED)
        say(scan->rank_state,
            "held back: %" PRId64 " messages to rank %d on %s, until it has taken earlier ones",
            throttled, rank, where.comm);
}

static void find_rest(tern_context_t *context, void *data)
{
    scan_t *scan = data;
    scan->context = context;
    tern_unexpected_visit(&context->unexpected, list_if_near, scan);
    for (const tern_comm_peer_t *each = context->first_peer; each; each = each->next)
        if (each->early.ranges || tern_count_get(&each->throttled_count))
            say_comm_peer(scan, each->rank, each);
}

static void say_backlog(const tern_peer_t *peer, void *data)
{
    scan_t *scan = data;
    int64_t backlog = tern_count_get(&peer->backlog);
    if (backlog && scan->throttled++ < LISTED)
        say(scan->rank_state, "held back: %" PRId64 " messages to rank %d, for room in %s", backlog,
            tern_host_rank(&peer->proc->super), tern_transport_name(peer->rails[0].btl));
}

/* Returns false if the rank waits for nothing that is tern's. */
static bool find_awaited(const tern_waiter_t *waiter, pending_t *awaited)
{
    if (waiter && waiter->probed) {
        *awaited = pending_of(PROBE, waiter->probed, waiter->wanted, 0);
        return true;
    }
    const tern_request_t *own = waiter ? waiter->own_request : NULL;
    if (own)
        *awaited = pending_of_request(own);
    return own;
}

static const char *other_wait(const tern_waiter_t *waiter)
{
    if (!waiter || !waiter->request)
        return tern_host_is_finalizing()
                   ? "waits in MPI_Finalize"
                   : "polls, with MPI_Test or in a one-sided or file operation";
    return waiter->request->req_type == OMPI_REQUEST_COLL
               ? "waits for a nonblocking collective call"
               : "waits for a request that is no send or receive";
}

void tern_rank_state_describe(tern_rank_state_t *rank_state, const tern_waiter_t *waiter)
{
    static const char *const waits[] = {
        [RECEIVE] = "waits to receive", [SEND] = "waits to send", [PROBE] = "probes for a message"};
    scan_t scan = {.rank_state = rank_state};
    tern_contexts_visit(find_posted, &scan, true);
    tern_transfers_visit(list_request, &scan);

    pending_t awaited = {.kind = SEND, .job_rank = TERN_NOBODY};
    rank_state->line_count = 0;
    if (find_awaited(waiter, &awaited)) {
        say_pending(rank_state, waits[awaited.kind], &awaited);
        /* The only one of its kind is the one just named. */
        list_t *own = awaited.kind == SEND ? &scan.sends : &scan.receives;
        if (own->count == 1 && own->first->context == awaited.context && awaited.kind != PROBE &&
            memcmp(&own->first->envelope, &awaited.envelope, sizeof awaited.envelope) == 0)
            own->count = 0;
    } else {
        say(rank_state, "%s", other_wait(waiter));
        if (scan.receives.count || scan.sends.count)
            awaited = scan.receives.count ? scan.receives.first[0] : scan.sends.first[0];
    }
    rank_state->rank = tern_host_rank(tern_host_self());
    rank_state->awaited = waiter && waiter->has_choice ? TERN_NOBODY : awaited.job_rank;
    say_list(rank_state, "posted receive:", &scan.receives);
    say_list(rank_state, "pending send:", &scan.sends);

    scan.wanted = awaited.kind == SEND ? NULL : &awaited;
    tern_contexts_visit(find_rest, &scan, true);
    tern_peers_visit(say_backlog, &scan);
    say_list(rank_state, "arrived, and nearly matches:", &scan.near);
    if (scan.unexpected > scan.near.count)
        say(rank_state, "arrived and not received: %zu messages in all", scan.unexpected);
    if (scan.gaps > LISTED || scan.throttled > LISTED)
        say(rank_state, "in all: gaps from %zu ranks, and messages held back for %zu", scan.gaps,
            scan.throttled);
}
