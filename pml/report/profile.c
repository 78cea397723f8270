/* Divides the time into computing, work in MPI and idling, and samples whom each wait is for and
 * from where each call comes. */
#include "pml/report/profile.h"

#include "pml/protocol/transfer.h"
#include "pml/report/fast_clock.h"
#include "util/memory.h"

enum {
    /* These two are in nanoseconds. */
    POLL_GAP = 500,          /* less than this between two vain polls is no computing */
    SITE_INTERVAL = 500000,  /* of time in MPI, for each backtrace of a short call */
    SCAN_PAUSE_FACTOR = 100, /* of what the last look through the posted receives has taken */
};

typedef struct site {
    uintptr_t address;
    const char *call;
    int64_t time, idle_time;
} site_t;

/* Times count from the origin. */
static struct profile {
    tern_lock_t call_lock; /* a timed call holds it throughout */
    const tern_thread_t *_Atomic thread;

    tern_lock_t lock;
    bool is_running, is_in_call;
    tern_fast_clock_t clock;
    int64_t origin, start;
    int64_t mark; /* all before it is accounted for */
    int64_t mpi_time, idle_time;
    tern_samples_t *samples;

    /* These describe the present or the last call. */
    int64_t call_start, idle_time_before, progress;
    const ompi_communicator_t *comm;
    int rank;
    bool is_vain; /* it polls, and had found nothing at the mark */
    tern_activity_t activity;
    int64_t any_since; /* when it began to await any rank, or INT64_MAX */

    int64_t next_scan;
    tern_activity_t scanned;

    tern_table_t sites, functions; /* by address */
    site_t unsampled, finalize;
    int64_t next_site;
} profile;

/* The lock is held. */
TERN_INLINE int64_t now(void)
{
    return tern_fast_clock_read(&profile.clock) - profile.origin;
}

static int64_t progress_so_far(void)
{
    return tern_progress_watch(&tern_engine.poll_progress) +
           tern_progress_watch(&tern_engine.message_progress);
}

TERN_INLINE void account(int64_t time, tern_activity_t activity)
{
    if (activity != TERN_COMPUTING)
        profile.mpi_time += time - profile.mark;
    if (activity != TERN_COMPUTING && activity != TERN_BUSY_IN_MPI)
        profile.idle_time += time - profile.mark;
    if (activity == TERN_AWAITING_ANY && profile.any_since > profile.mark)
        profile.any_since = profile.mark;
    if (TERN_UNLIKELY(profile.samples->next < time))
        tern_samples_fill(profile.samples, time, activity);
    profile.mark = time;
}

static tern_activity_t awaiting(const ompi_communicator_t *comm, int rank)
{
    int32_t job_rank = comm ? tern_job_rank_of(comm, rank) : TERN_NOBODY;
    return job_rank == TERN_NOBODY ? TERN_AWAITING_ANY : job_rank + 1;
}

static tern_activity_t awaiting_request(const tern_request_t *request)
{
    const ompi_communicator_t *comm = request->super.req_mpi_object.comm;
    tern_lock(&tern_context_of(comm)->lock);
    bool is_matched = !request->is_send && !request->posted.link.next;
    tern_unlock(&tern_context_of(comm)->lock);
    return is_matched ? TERN_AWAITING_BYTES : awaiting(comm, request->posted.wanted.source);
}

static void note_if_of_collective(const tern_posted_entry_t *entry, void *comm)
{
    if (tern_host_is_nonblocking_collective(entry->wanted.tag))
        profile.scanned = awaiting(comm, entry->wanted.source);
}

static void scan_context(tern_context_t *context, void *unused)
{
    (void)unused;
    tern_posted_visit(&context->posted, note_if_of_collective, context->comm);
}

static void note_if_collective_send(const tern_request_t *request, void *unused)
{
    (void)unused;
    if (request->is_of_collective)
        profile.scanned = request->is_send ? awaiting(request->super.req_mpi_object.comm,
                                                      request->posted.wanted.source)
                                           : TERN_AWAITING_BYTES;
}

/* A nonblocking collective keeps its requests to itself. */
static tern_activity_t awaiting_collective(int64_t time)
{
    if (time >= profile.next_scan) {
        profile.scanned = TERN_AWAITING_ANY;
        tern_transfers_visit(note_if_collective_send, NULL);
        tern_contexts_visit(scan_context, NULL, true);
        profile.next_scan = time + SCAN_PAUSE_FACTOR * (now() - time);
    }
    return profile.scanned;
}

/* Where any of several requests would do, all are late, and one stands for them. */
static tern_activity_t activity_of(const tern_waiter_t *waiter, int64_t time)
{
    if (waiter && waiter->probed)
        return awaiting(waiter->probed, waiter->wanted.source);
    const ompi_request_t *handle = tern_awaited_handle(waiter);
    const tern_request_t *request = handle ? tern_find_request(handle) : NULL;
    if (request)
        return awaiting_request(request);
    if (!profile.comm && tern_count_get(&tern_engine.collective_requests))
        return awaiting_collective(time);
    bool awaits_something = handle || (waiter && !waiter->is_polling);
    return awaits_something ? awaiting(profile.comm, profile.rank) : TERN_BUSY_IN_MPI;
}

static bool is_timed_thread(void)
{
    return atomic_load_explicit(&profile.thread, memory_order_relaxed) == tern_this_thread();
}

/* The time since the mark was idle if nothing has moved in it. For whom matters only at an instant,
 * or if the call may end before the next look. */
static void on_idle(tern_waiter_t *waiter)
{
    if (!is_timed_thread())
        return;
    tern_lock(&profile.lock);
    int64_t time = now(), progress = progress_so_far();
    bool is_idle = progress == profile.progress, is_polling = !waiter || waiter->is_polling;
    profile.progress = progress;
    profile.is_vain = is_idle && is_polling;
    profile.activity = !is_idle                                     ? TERN_BUSY_IN_MPI
                       : is_polling || profile.samples->next < time ? activity_of(waiter, time)
                                                                    : TERN_AWAITING_BYTES;
    if (waiter && profile.activity == TERN_AWAITING_ANY)
        waiter->wants_source = true;
    account(time, profile.activity);
    tern_unlock(&profile.lock);
}

void tern_profile_note_poll(void)
{
    on_idle(NULL);
}

void tern_profile_note_source(const ompi_communicator_t *comm, int source)
{
    if (!is_timed_thread())
        return;
    tern_lock(&profile.lock);
    if (profile.any_since != INT64_MAX)
        tern_samples_resolve(profile.samples, profile.any_since, awaiting(comm, source));
    profile.any_since = INT64_MAX;
    tern_unlock(&profile.lock);
}

static void on_source(const ompi_request_t *handle)
{
    const tern_request_t *request = tern_find_request(handle);
    if (request && tern_is_complete(handle))
        tern_profile_note_source(request->super.req_mpi_object.comm,
                                 request->is_send ? request->posted.wanted.source
                                                  : request->super.req_status.MPI_SOURCE);
}

bool tern_profile_begin_call(const ompi_communicator_t *comm, int rank)
{
    if (!profile.is_running || !tern_enter(&profile.call_lock))
        return false;
    tern_lock(&profile.lock);
    int64_t time = now();
    profile.call_start = profile.is_vain && time - profile.mark < POLL_GAP ? profile.mark : time;
    profile.idle_time_before = profile.idle_time;
    account(time, profile.call_start < time ? profile.activity : TERN_COMPUTING);
    if (!profile.is_vain)
        profile.any_since = INT64_MAX;
    profile.is_vain = false;
    profile.is_in_call = true;
    profile.progress = progress_so_far();
    profile.comm = comm;
    profile.rank = rank;
    atomic_store_explicit(&profile.thread, tern_this_thread(), memory_order_relaxed);
    tern_unlock(&profile.lock);
    return true;
}

static void add_to_caller(int64_t time, int64_t idle_time)
{
    const char *call;
    uintptr_t address = tern_call_site(&call, &profile.functions);
    if (!address)
        return;
    tern_slot_t *slot = tern_table_claim(&profile.sites, address);
    if (!slot->value)
        slot->value = tern_calloc(1, sizeof(site_t));
    site_t *site = slot->value;
    *site = (site_t){address, call, site->time + time, site->idle_time + idle_time};
}

/* A backtrace takes microseconds. So a short call gets one only if it is the one in which the time
 * in such calls passes a mark, and then stands for the others since the last. */
static void sample_site(void)
{
    int64_t time = profile.mark - profile.call_start;
    int64_t idle_time = profile.idle_time - profile.idle_time_before;
    profile.call_start = profile.mark;
    profile.idle_time_before = profile.idle_time;
    if (time >= SITE_INTERVAL / 2) {
        add_to_caller(time, idle_time);
        return;
    }
    site_t *owed = &profile.unsampled;
    owed->time += time;
    if (TERN_LIKELY(owed->time < profile.next_site))
        return;
    int64_t share = time ? owed->time * idle_time / time : 0;
    add_to_caller(owed->time, share);
    profile.next_site =
        SITE_INTERVAL / 2 + (int64_t)(tern_hash(profile.mark) >> 32) % SITE_INTERVAL;
    owed->time = 0;
}

void tern_profile_end_call(void)
{
    tern_lock(&profile.lock);
    profile.is_vain = profile.is_vain && progress_so_far() == profile.progress;
    account(now(), profile.is_vain ? profile.activity : TERN_BUSY_IN_MPI);
    sample_site();
    profile.is_in_call = false;
    atomic_store_explicit(&profile.thread, NULL, memory_order_relaxed);
    tern_unlock(&profile.lock);
    tern_unlock(&profile.call_lock);
}

void tern_profile_start(int64_t origin)
{
    profile = (struct profile){.origin = origin,
                               .samples = tern_malloc(sizeof *profile.samples),
                               .any_since = INT64_MAX,
                               .next_site = SITE_INTERVAL};
    tern_samples_construct(profile.samples);
    profile.start = now();
    account(profile.start, TERN_COMPUTING);
    /* A receive that waits in the transport would look like work. */
    tern_transports.await = NULL;
    tern_engine.on_idle = on_idle;
    tern_engine.on_source = on_source;
    profile.is_running = true;
}

void tern_profile_stop(void)
{
    if (!profile.is_running)
        return;
    tern_lock(&profile.lock);
    account(now(), TERN_COMPUTING);
    profile.finalize.address = tern_call_site(&profile.finalize.call, &profile.functions);
    profile.finalize.call = "MPI_Finalize";
    profile.is_running = false;
    tern_engine.on_idle = NULL;
    tern_unlock(&profile.lock);
}

int64_t tern_profile_time(void)
{
    return !profile.samples
               ? 0
               : (int64_t)tern_max(profile.is_running ? tern_now() - profile.origin : profile.mark,
                                   1);
}

static void wait_in_finalize(int64_t end, tern_activity_t activity)
{
    if (end <= profile.mark)
        return;
    profile.finalize.idle_time = profile.finalize.time += end - profile.mark;
    account(end, activity);
}

void tern_profile_finish(int64_t end, int32_t last_rank)
{
    wait_in_finalize(end, last_rank + 1);
}

static void insert_site(site_t *list, const site_t *site)
{
    size_t at = TERN_RANK_SITES;
    for (; at && list[at - 1].time < site->time; at--)
        list[at] = list[at - 1];
    list[at] = *site;
}

static void describe_sites(tern_site_t *described)
{
    site_t costliest[TERN_RANK_SITES + 1] = {0};
    if (profile.finalize.address)
        insert_site(costliest, &profile.finalize);
    for (size_t at = 0; at < profile.sites.capacity; at++)
        if (profile.sites.slots[at].value)
            insert_site(costliest, profile.sites.slots[at].value);
    for (const site_t *site = costliest; site < costliest + TERN_RANK_SITES && site->time; site++) {
        described->time = (uint64_t)site->time;
        described->idle_time = (uint64_t)site->idle_time;
        snprintf(described->call, TERN_CALL_SIZE, "%s", site->call ? site->call : "");
        tern_frame_locate(&described++->frame, site->address);
    }
}

/* In a hang the rank may be anywhere, and its time is brought up to date. */
void tern_profile_describe(tern_rank_record_t *record, int64_t end, size_t most_samples)
{
    if (!profile.samples)
        return;
    tern_lock(&profile.lock);
    if (!profile.is_running)
        wait_in_finalize(end, TERN_AWAITING_ANY);
    else if (!profile.is_in_call)
        account(now(), TERN_COMPUTING);
    else if (is_timed_thread() && !tern_on_progress_thread())
        sample_site();
    record->wall_time = (uint64_t)tern_max(profile.mark - profile.start, 1);
    record->mpi_time = (uint64_t)profile.mpi_time;
    record->idle_time = (uint64_t)profile.idle_time;
    record->finalize_time = (uint64_t)profile.finalize.time;
    describe_sites(record->sites);
    tern_samples_export(profile.samples, end, most_samples, record->samples);
    tern_unlock(&profile.lock);
}

void tern_profile_close(void)
{
    for (size_t at = 0; at < profile.sites.capacity; at++)
        free(profile.sites.slots[at].value);
    tern_table_destruct(&profile.sites);
    tern_table_destruct(&profile.functions);
    free(profile.samples);
    profile = (struct profile){0};
}
