/* Looks through this rank's queues and transfers, and puts what it finds into words. */
#include "pml/report/describe.h"

#include <inttypes.h>
#include <stdarg.h>

#include "pml/engine/peers.h"
#include "pml/protocol/message.h"
#include "pml/protocol/transfer.h"
#include "pml/report/words.h"

enum { LISTED = 3 }; /* of each kind; the rest is counted */

typedef enum { RECEIVE, SEND, PROBE, ARRIVED } kind_t;

typedef struct pending {
    kind_t kind;
    tern_envelope_t envelope;
    size_t size;
    /* This is that of its communicator, which another thread may free. */
    const tern_context_t *context;
    tern_name_t comm;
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
    tern_window_wait_t window_wait;
    pending_t window; /* that is waited on, with the target for a source */
    size_t lock_count;
} scan_t;

tern_request_t *(*tern_find_request)(const ompi_request_t *handle);
void (*tern_describe_window)(const ompi_win_t *win, tern_window_state_t *state);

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
    tern_make_printable(line, TERN_LINE_SIZE);
}

static pending_t pending_of(kind_t kind, ompi_communicator_t *comm, tern_envelope_t envelope,
                            size_t size)
{
    return (pending_t){kind,
                       envelope,
                       size,
                       tern_context_of(comm),
                       tern_comm_name(comm),
                       tern_job_rank_of(comm, envelope.source)};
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

typedef struct phrase {
    char text[64];
} phrase_t;

static phrase_t peer_of(const pending_t *pending)
{
    phrase_t peer = {"any rank"};
    int source = pending->envelope.source;
    if (source == pending->job_rank && source >= 0)
        snprintf(peer.text, sizeof peer.text, "rank %d", source);
    else if (pending->job_rank >= 0)
        snprintf(peer.text, sizeof peer.text, "rank %d (%d in the job)", source, pending->job_rank);
    else if (source >= 0)
        snprintf(peer.text, sizeof peer.text, "rank %d (of another job)", source);
    return peer;
}

static phrase_t tag_of(const pending_t *pending)
{
    phrase_t tag = {"any tag"};
    if (pending->envelope.tag >= 0)
        snprintf(tag.text, sizeof tag.text, "tag %d", pending->envelope.tag);
    else if (pending->envelope.tag != TERN_ANY_TAG)
        snprintf(tag.text, sizeof tag.text, "in %s", owner_of(pending->envelope.tag));
    return tag;
}

static void say_pending(tern_rank_state_t *rank_state, const char *lead, const pending_t *pending)
{
    char size[48] = "";
    if (pending->kind != PROBE)
        snprintf(size, sizeof size, ", %s%zu bytes", pending->kind == RECEIVE ? "up to " : "",
                 pending->size);
    say(rank_state, "%s %s %s, %s%s, on %s", lead, pending->kind == SEND ? "to" : "from",
        peer_of(pending).text, tag_of(pending).text, size, pending->comm.text);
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

/* It differs in one of communicator, source and tag. A collective's message is none that the
 * application could have meant for a receive. */
static void list_if_near(const tern_unexpected_entry_t *entry, void *data)
{
    scan_t *scan = data;
    scan->unexpected++;
    if (!scan->wanted || entry->envelope.tag < 0)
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
            comm_peer->next_to_match, (uint32_t)earliest - 1, rank, where.comm.text);
    if (throttled && scan->throttled++ < LISTED)
        say(scan->rank_state,
            "held back: %" PRId64 " messages to rank %d on %s, until it has taken earlier ones",
            throttled, rank, where.comm.text);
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

static uint64_t name_of(const tern_context_t *context)
{
    return (uint64_t)context->header.context << 16 | context->header.epoch;
}

static void note_window(tern_context_t *context, void *data)
{
    scan_t *scan = data;
    if (!context->window)
        return;
    tern_window_state_t state = {0};
    tern_describe_window(context->window, &state);
    uint64_t name = name_of(context);
    for (size_t i = 0; i < state.lock_count && scan->lock_count < TERN_MOST_LOCKS; i++)
        scan->rank_state->locks[scan->lock_count++] =
            (tern_window_lock_t){name, tern_job_rank_of(context->comm, state.locks[i].target),
                                 state.locks[i].is_granted};
    if (state.wait <= scan->window_wait)
        return;
    scan->window_wait = state.wait;
    scan->window = pending_of(SEND, context->comm, (tern_envelope_t){state.target, 0}, 0);
    if (state.wait == TERN_WINDOW_LOCKING)
        scan->rank_state->wanted_lock = (tern_window_lock_t){name, scan->window.job_rank, false};
}

static void say_window(const scan_t *scan)
{
    static const char *const leads[] = {[TERN_WINDOW_UNPOSTED] = "MPI_Win_post of",
                                        [TERN_WINDOW_ACCESSING] = "the end of its accesses to",
                                        [TERN_WINDOW_LOCKING] = "the lock of"};
    const char *window = scan->window.comm.text;
    snprintf(scan->rank_state->window, TERN_NAME_SIZE, "%s", window);
    if (scan->window_wait == TERN_WINDOW_EXPOSED)
        say(scan->rank_state, "waits for MPI_Win_complete of its origins, on %s", window);
    else
        say(scan->rank_state, "waits for %s %s, on %s", leads[scan->window_wait],
            peer_of(&scan->window).text, window);
}

/* Returns false if the rank waits for no send, receive or probe. */
static bool find_awaited(const tern_waiter_t *waiter, pending_t *awaited)
{
    if (waiter && waiter->probed) {
        *awaited = pending_of(PROBE, waiter->probed, waiter->wanted, 0);
        return true;
    }
    const ompi_request_t *handle = tern_awaited_handle(waiter);
    const tern_request_t *own = handle ? tern_find_request(handle) : NULL;
    if (own)
        *awaited = pending_of_request(own);
    return own;
}

static const char *other_wait(const ompi_request_t *handle)
{
    if (!handle)
        return tern_host_is_finalizing() ? "waits in MPI_Finalize"
                                         : "polls, in a loop or in a call that tern does not see";
    return handle->req_type == OMPI_REQUEST_COLL ? "waits for a nonblocking collective call"
                                                 : "waits for a request that is no send or receive";
}

/* The rank is waiting on the communicator, which therefore lasts. */
static void note_collective(tern_rank_state_t *rank_state, const pending_t *awaited,
                            bool has_choice)
{
    int tag = awaited->envelope.tag;
    if (tag >= TERN_ANY_TAG || tag <= MCA_COLL_BASE_TAG_NONBLOCKING_BASE)
        return;
    rank_state->collective = name_of(awaited->context) + 1;
    if (awaited->job_rank != TERN_NOBODY && !has_choice)
        return;
    for (int rank = 0; rank < (int)awaited->context->size; rank++) {
        int32_t member = tern_job_rank_of(awaited->context->comm, rank);
        if (member >= 0 && member / TERN_QUERY_BLOCK == rank_state->rank / TERN_QUERY_BLOCK)
            rank_state->members[member % TERN_QUERY_BLOCK / 8] |= 1 << member % 8;
    }
}

/* Says the first line, and returns what that is about. */
static pending_t say_wait(scan_t *scan, const tern_waiter_t *waiter)
{
    static const char *const waits[] = {
        [RECEIVE] = "waits to receive", [SEND] = "waits to send", [PROBE] = "probes for a message"};
    tern_rank_state_t *rank_state = scan->rank_state;
    const ompi_request_t *handle = tern_awaited_handle(waiter);
    pending_t awaited = {.kind = SEND, .job_rank = TERN_NOBODY};
    bool is_named = find_awaited(waiter, &awaited);
    if (!is_named && scan->window_wait && (!handle || handle->req_type == OMPI_REQUEST_WIN)) {
        say_window(scan);
        return scan->window;
    }
    rank_state->wanted_lock.window = 0;
    if (!is_named) {
        say(rank_state, "%s", other_wait(handle));
        return scan->receives.count ? scan->receives.first[0]
               : scan->sends.count  ? scan->sends.first[0]
                                    : awaited;
    }
    say_pending(rank_state, waits[awaited.kind], &awaited);
    note_collective(rank_state, &awaited, waiter && waiter->has_choice);
    /* The only one of its kind is the one just named. */
    list_t *own = awaited.kind == SEND ? &scan->sends : &scan->receives;
    if (own->count == 1 && own->first->context == awaited.context && awaited.kind != PROBE &&
        memcmp(&own->first->envelope, &awaited.envelope, sizeof awaited.envelope) == 0)
        own->count = 0;
    return awaited;
}

/* A message from another rank than the awaited one is more often early than misdirected. */
static void note_mismatch(const scan_t *scan)
{
    for (size_t i = 0; i < tern_min(scan->near.count, LISTED); i++) {
        const pending_t *wanted = scan->wanted, *near = &scan->near.first[i];
        if (wanted->envelope.source != TERN_ANY_SOURCE && near->job_rank != wanted->job_rank)
            continue;
        bool is_elsewhere = near->context != wanted->context;
        snprintf(scan->rank_state->mismatch, TERN_LINE_SIZE,
                 "%.20s from %.44s on %.80s, but %.44s has sent %s%.80s", tag_of(wanted).text,
                 peer_of(wanted).text, wanted->comm.text, peer_of(near).text,
                 is_elsewhere ? "that on " : "",
                 is_elsewhere ? near->comm.text : tag_of(near).text);
        return;
    }
}

void tern_rank_state_describe(tern_rank_state_t *rank_state, const tern_waiter_t *waiter)
{
    scan_t scan = {.rank_state = rank_state};
    tern_contexts_visit(find_posted, &scan, true);
    tern_contexts_visit(note_window, &scan, true);
    tern_transfers_visit(list_request, &scan);

    pending_t awaited = say_wait(&scan, waiter);
    rank_state->awaited = waiter && waiter->has_choice ? TERN_NOBODY : awaited.job_rank;
    say_list(rank_state, "posted receive:", &scan.receives);
    say_list(rank_state, "pending send:", &scan.sends);

    bool is_applications = awaited.kind != SEND && awaited.envelope.tag >= TERN_ANY_TAG;
    scan.wanted = is_applications ? &awaited : NULL;
    tern_contexts_visit(find_rest, &scan, true);
    tern_peers_visit(say_backlog, &scan);
    note_mismatch(&scan);
    say_list(rank_state, "arrived, and nearly matches:", &scan.near);
    if (scan.unexpected > scan.near.count)
        say(rank_state, "arrived and not received: %zu message%s in all", scan.unexpected,
            scan.unexpected == 1 ? "" : "s");
    if (scan.gaps > LISTED || scan.throttled > LISTED)
        say(rank_state, "in all: gaps from %zu ranks, and messages held back for %zu", scan.gaps,
            scan.throttled);
}
