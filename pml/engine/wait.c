/* Polls, and decides when a wait spins, yields or sleeps. */
#include "pml/engine/wait.h"

#include "pml/engine/cores.h"
#include "pml/engine/watcher.h"
#include "util/clock.h"

enum {
    /* The host's other components and unknown peers' stock BTLs get one turn in so many, and more
     * in a wait that finds nothing. */
    HOST_TURN = 256,
    IDLE_HOST_TURN = 32,
    MOST_SPINS = 2048,
    UNTIMED_YIELDS = 8,
    NO_YIELD_FACTOR =
        32, /* after a yield to a stranger, none for so many times what that one cost */
    SLEEP_FRACTION = 32, /* of the idle time, which a sleep on networks may take */
    /* These are in nanoseconds. */
    SLOW_YIELD = 1500,     /* a yield that took this long ran somebody else */
    COSTLY_YIELD = 500000, /* and this long, somebody who keeps the core for a whole time slice */
    LONGEST_SLICE = 100000000,
    YIELD_TIME = 5000000,
    FIRST_SLEEP = 50000,
    LONGEST_SLEEP = 1000000,
    LONGEST_SLEEP_ON_NETWORKS = 25000000,
    ORPHAN_TIMEOUT = 1000000000,
};

/* A library that is loaded late cannot count on static TLS, and the other kind costs a call. */
TERN_INLINE tern_thread_t *this_thread(void)
{
    static tern_thread_t only;
    static _Thread_local tern_thread_t own;
    return tern_threaded() ? &own : &only;
}

tern_thread_t *tern_this_thread(void)
{
    return this_thread();
}

static tern_count_t yielding_threads;

/* It does the rest of a turn in which the networks have found so much. Those go first, so that
 * deciding on them does not delay a neighbour's message that has come. */
TERN_INLINE int poll_rest(tern_thread_t *thread, int events, tern_until_t until)
{
    int local_events = 0;
    for (size_t i = 0; i < tern_transports.poll_count; i++)
        local_events += tern_transports.polls[i](until);
    if (local_events)
        thread->pace.local_turns = TERN_LOCAL_TURNS;
    events += local_events;
    if (tern_engine_is_busy())
        events += tern_engine_run_busy(true);
    if (events)
        tern_progress_count(&tern_engine.poll_progress);
    return events;
}

int tern_poll(void)
{
    return poll_rest(this_thread(), tern_networks_poll_all(NULL), NULL);
}

int tern_poll_for_host(tern_thread_t *thread)
{
    int events = tern_transports.network_count ? tern_networks_poll_once(&thread->pace) : 0;
    return poll_rest(thread, events, NULL);
}

TERN_INLINE void note_idle(tern_waiter_t *waiter)
{
    if (TERN_UNLIKELY(tern_engine.on_idle))
        tern_engine.on_idle(waiter);
}

static void host_turn(tern_thread_t *thread, tern_waiter_t *waiter, int events)
{
    note_idle(waiter);
    unsigned owed = atomic_load_explicit(&tern_engine.collective_turns, memory_order_relaxed);
    if (owed)
        atomic_store_explicit(&tern_engine.collective_turns, owed - 1, memory_order_relaxed);
    tern_waiter_t *outer = thread->waiter;
    thread->waiter = waiter;
    thread->events = events;
    opal_progress();
    thread->waiter = outer;
}

void tern_host_turn(tern_waiter_t *waiter)
{
    host_turn(this_thread(), waiter, 0);
}

bool tern_is_blocked_by(opal_process_name_t process)
{
    const tern_waiter_t *waiter = this_thread()->waiter;
    if (!waiter || !tern_waiter_is_blocked(waiter))
        return false;
    const tern_request_t *request = waiter->own_request;
    const ompi_communicator_t *comm = request ? request->super.req_mpi_object.comm : waiter->probed;
    int rank = request ? request->posted.wanted.source : waiter->wanted.source;
    return comm && rank >= 0 &&
           opal_compare_proc(ompi_group_get_proc_name(comm->c_remote_group, rank), process) == 0;
}

TERN_INLINE bool host_has_work(void)
{
    return atomic_load_explicit(&tern_transports.host_polls, memory_order_relaxed) |
           tern_count_get(&tern_engine.collective_requests) |
           atomic_load_explicit(&tern_engine.collective_turns, memory_order_relaxed);
}

TERN_INLINE void spin_longer(tern_thread_t *thread)
{
    thread->spin_limit = tern_min(2 * thread->spin_limit + 16, MOST_SPINS);
}

/* A peer that shares the core needs it. A stranger would only keep it for a time slice while the
 * awaited message lies here, so after one such gift this thread spins for a long time instead. */
static void yield(tern_thread_t *thread, int64_t before)
{
    if (before < thread->yields_from)
        return;
    if (!thread->has_yielded)
        tern_count_add(&yielding_threads, 1);
    thread->has_yielded = true;
    sched_yield();
    int64_t took = tern_now() - before;
    if (took > COSTLY_YIELD) {
        thread->spin_limit = tern_max(thread->spin_limit, MOST_SPINS / 2);
        if (!opal_progress_yield_when_idle &&
            !tern_cores_are_shared((size_t)tern_count_get(&yielding_threads)))
            thread->yields_from = before + NO_YIELD_FACTOR * (int64_t)tern_min(took, LONGEST_SLICE);
    } else if (took > SLOW_YIELD) {
        thread->spin_limit /= 4;
    } else {
        spin_longer(thread);
    }
}

/* Sleeps are bounded, because nothing rings for room in a peer's ring, for a file or for a
 * generalized request. Each one costs every network some system calls, so there a long wait takes
 * longer ones. */
static size_t longest_sleep(int64_t idle_time)
{
    size_t part = tern_watcher_hears_networks() ? (size_t)idle_time / SLEEP_FRACTION : 0;
    return tern_min(tern_max(part, LONGEST_SLEEP), LONGEST_SLEEP_ON_NETWORKS);
}

static bool sleep_on_doorbell(tern_waiter_t *waiter, int64_t idle_time)
{
    unsigned rings = tern_watcher_rings();
    if (!tern_watcher_arm())
        return false;
    if (tern_doorbell_sleep(tern_transports.doorbell, waiter->armed, waiter->sleep_time))
        waiter->sleep_time = (long)tern_min(2 * waiter->sleep_time, longest_sleep(idle_time));
    else
        tern_count_add(&tern_counters.wakeups, 1);
    /* A network may move a long message for a while before its poll has anything to show. */
    if (tern_watcher_rings() != rings)
        waiter->idle_since = 0;
    return true;
}

/* Returns false if a network has to be polled first. The first call only arms the doorbell. */
static bool rest(tern_thread_t *thread, tern_waiter_t *waiter, int64_t idle_time)
{
    if (waiter->armed && !sleep_on_doorbell(waiter, idle_time))
        return false;
    uint32_t armed = tern_doorbell_arm(tern_transports.doorbell);
    if (armed != waiter->armed)
        waiter->sleep_time = FIRST_SLEEP;
    waiter->armed = armed;
    /* The hang report looks at the clock only in some turns, and these are rare. */
    if (waiter->sleep_time > LONGEST_SLEEP)
        thread->ticks = UINT_MAX;
    host_turn(thread, waiter, 0);
    return true;
}

static __attribute__((noinline)) void back_off(tern_thread_t *thread, tern_waiter_t *waiter,
                                               bool host_has_yielded)
{
    /* Turns that give the core away are too long for a network to miss any. */
    thread->pace.local_turns = 0;
    /* Most waits among ranks that are known to share cores end after a yield or two, and the clock
     * is slow right after a switch. */
    if (opal_progress_yield_when_idle && waiter->idle_turns <= UNTIMED_YIELDS && !waiter->armed) {
        if (!host_has_yielded)
            sched_yield();
        note_idle(waiter);
        return;
    }
    int64_t time = tern_now(), seen = tern_progress_watch(&tern_engine.poll_progress);
    if (!waiter->idle_since || waiter->poll_progress != seen) {
        waiter->idle_since = time;
        waiter->poll_progress = seen;
        waiter->armed = 0;
    }
    int64_t idle_time = time - waiter->idle_since;
    bool may_sleep = idle_time > YIELD_TIME && !atomic_load(&tern_transports.never_sleep);
    if (!(may_sleep && rest(thread, waiter, idle_time)) && !host_has_yielded)
        yield(thread, time);
    note_idle(waiter);
}

TERN_INLINE void turn(tern_thread_t *thread, tern_waiter_t *waiter, tern_until_t until)
{
    bool hosts_turn = waiter->needs_host || ++thread->turns % HOST_TURN == 0 ||
                      (waiter->idle_turns + 1) % IDLE_HOST_TURN == 0 || host_has_work();
    int events =
        tern_transports_need_networks() ? tern_networks_poll_in_wait(&thread->pace, until) : 0;
    events = poll_rest(thread, events, until);
    if (TERN_UNLIKELY(hosts_turn))
        host_turn(thread, waiter, events);
    if (events || tern_has_come(until)) {
        if (waiter->idle_turns && waiter->idle_turns <= thread->spin_limit)
            spin_longer(thread);
        waiter->idle_turns = 0;
        return;
    }
    /* The host sets its flag only after MPI_Init has enabled the PML. */
    if (++waiter->idle_turns > thread->spin_limit || opal_progress_yield_when_idle)
        back_off(thread, waiter, hosts_turn && opal_progress_yield_when_idle);
    else
        tern_pause();
}

TERN_INLINE unsigned take_spins(tern_thread_t *thread, unsigned most)
{
    if (!tern_transports.await || (thread->turns + 1) % HOST_TURN == 0 || host_has_work() ||
        tern_engine_is_busy())
        return 0;
    thread->turns++;
    return opal_progress_yield_when_idle ? 1 : 1 + tern_min(thread->spin_limit, most);
}

static __attribute__((noinline)) unsigned spins_beside_networks(ompi_communicator_t *comm,
                                                                int source)
{
    tern_thread_t *thread = this_thread();
    tern_networks_note_source(&thread->pace, comm, source);
    return tern_networks_can_wait(&thread->pace) ? take_spins(thread, TERN_LOCAL_TURNS) : 0;
}

unsigned tern_wait_spins_in_transport(ompi_communicator_t *comm, int source)
{
    return tern_transports_need_networks() ? spins_beside_networks(comm, source)
                                           : take_spins(this_thread(), MOST_SPINS / 4);
}

void tern_wait_turn(tern_waiter_t *waiter, tern_until_t until)
{
    turn(this_thread(), waiter, until);
}

void tern_wait_slowly(const ompi_request_t *request, bool needs_host)
{
    tern_thread_t *thread = this_thread();
    tern_waiter_t waiter = {.needs_host = needs_host, .request = request};
    do
        turn(thread, &waiter, (tern_until_t)&request->req_complete);
    while (!tern_is_complete(request));
    tern_wait_end(&waiter, request);
}

/* This runs after the fence in MPI_Finalize, when every receive has been posted that ever will be.
 * An orphan that nothing moves has no match, and the program is at fault. */
void tern_wait_for_orphans(void)
{
    int64_t last_change = tern_now(), seen = -1;
    tern_waiter_t waiter = {.needs_host = true};
    for (int64_t orphans; (orphans = tern_count_get(&tern_engine.orphans));) {
        tern_wait_turn(&waiter, NULL);
        int64_t state = tern_progress_watch(&tern_engine.poll_progress) - orphans;
        if (state != seen)
            last_change = tern_now();
        else if (tern_now() - last_change > ORPHAN_TIMEOUT)
            return;
        seen = state;
    }
}
