#include "pml/wait.h"

#include "common/clock.h"
#include "pml/report/stall.h"

enum {
    /* Nonblocking collectives and unknown peers' stock BTLs get one turn in so many, and more in a
     * wait that finds nothing. */
    HOST_TURN = 256,
    IDLE_HOST_TURN = 32,
    MOST_SPINS = 4096,
    UNTIMED_YIELDS = 8,
    /* Nanoseconds */
    SLOW_YIELD = 1500,      /* a yield that took this long ran somebody else */
    COSTLY_YIELD = 1000000, /* and this long, somebody who keeps the core for a whole time slice */
    YIELD_TIME = 5000000,
    FIRST_NAP = 50000,
    LONGEST_NAP = 1000000,
    ORPHAN_PATIENCE = 1000000000,
};

static _Thread_local unsigned turns;

/* It falls to zero while ranks take turns on this core, since a peer then gets on only when this
 * rank does not. It grows when a spin pays, or when nobody else wants the core. */
static _Thread_local unsigned spin_limit;

static _Thread_local const tern_waiter_t *hosts_waiter;

tern_sign_t tern_activity, tern_motion;

TERN_INLINE int poll_all(tern_until_t until)
{
    int events = 0;
    for (size_t i = 0; i < tern_transports.poll_count; i++)
        events += tern_transports.polls[i](until);
    events += tern_tasks_run();
    if (events)
        tern_sign_give(&tern_activity);
    return events;
}

int tern_progress(void)
{
    int events = poll_all(NULL);
    tern_stall_tick(hosts_waiter);
    return events;
}

void tern_host_turn(const tern_waiter_t *waiter)
{
    const tern_waiter_t *outer = hosts_waiter;
    hosts_waiter = waiter;
    opal_progress();
    hosts_waiter = outer;
}

TERN_INLINE void spin_longer(void)
{
    spin_limit = tern_min(2 * spin_limit + 16, MOST_SPINS);
}

static void yield(int64_t before)
{
    sched_yield();
    int64_t took = tern_now() - before;
    if (took > COSTLY_YIELD)
        spin_limit = tern_max(spin_limit, MOST_SPINS / 2);
    else if (took > SLOW_YIELD)
        spin_limit /= 4;
    else
        spin_longer();
}

/* Naps are bounded, because nothing rings for room in a peer's ring, for a file or for a
 * generalized request. */
static void nap(tern_waiter_t *waiter)
{
    if (waiter->armed && tern_doorbell_sleep(tern_transports.doorbell, waiter->armed, waiter->nap))
        waiter->nap = (long)tern_min(2 * waiter->nap, LONGEST_NAP);
    uint32_t armed = tern_doorbell_arm(tern_transports.doorbell);
    if (armed != waiter->armed)
        waiter->nap = FIRST_NAP;
    waiter->armed = armed;
    tern_host_turn(waiter);
}

static __attribute__((noinline)) void rest(tern_waiter_t *waiter, bool host_has_yielded)
{
    /* Most waits among ranks that are known to share cores end after a yield or two, and the clock
     * is slow right after a switch. */
    if (opal_progress_yield_when_idle && waiter->idle_turns <= UNTIMED_YIELDS && !waiter->armed) {
        if (!host_has_yielded)
            sched_yield();
        return;
    }
    int64_t time = tern_now(), seen = tern_sign_watch(&tern_activity);
    if (!waiter->idle_since || waiter->activity != seen) {
        waiter->idle_since = time;
        waiter->activity = seen;
        waiter->armed = 0;
    }
    if (time - waiter->idle_since > YIELD_TIME && !atomic_load(&tern_transports.never_sleep))
        nap(waiter);
    else if (!host_has_yielded)
        yield(time);
}

TERN_INLINE void turn(tern_waiter_t *waiter, tern_until_t until)
{
    bool hosts_turn = waiter->needs_host || ++turns % HOST_TURN == 0 ||
                      (waiter->idle_turns + 1) % IDLE_HOST_TURN == 0 ||
                      atomic_load_explicit(&tern_transports.host_polls, memory_order_relaxed);
    int events = poll_all(until);
    if (TERN_UNLIKELY(hosts_turn))
        tern_host_turn(waiter);
    if (events || tern_has_come(until)) {
        if (waiter->idle_turns && waiter->idle_turns <= spin_limit)
            spin_longer();
        waiter->idle_turns = 0;
        return;
    }
    /* The host sets its flag only after MPI_Init has enabled the PML. */
    if (++waiter->idle_turns > spin_limit || opal_progress_yield_when_idle)
        rest(waiter, hosts_turn && opal_progress_yield_when_idle);
}

unsigned tern_wait_spins_in_transport(void)
{
    if (!tern_transports.await || (turns + 1) % HOST_TURN == 0 ||
        atomic_load_explicit(&tern_transports.host_polls, memory_order_relaxed) ||
        tern_count_get(&tern_tasks_waiting))
        return 0;
    turns++;
    return opal_progress_yield_when_idle ? 1 : 1 + tern_min(spin_limit, MOST_SPINS / 4);
}

void tern_wait_turn(tern_waiter_t *waiter, tern_until_t until)
{
    turn(waiter, until);
}

void tern_wait_slowly(const ompi_request_t *request)
{
    tern_waiter_t waiter = {.request = request};
    do
        turn(&waiter, (tern_until_t)&request->req_complete);
    while (!tern_is_complete(request));
}

/* This runs after the fence in MPI_Finalize, when every receive has been posted that ever will be.
 * An orphan that nothing moves has no partner, and the program is at fault. */
void tern_wait_for_orphans(void)
{
    int64_t last_change = tern_now(), seen = -1;
    tern_waiter_t waiter = {.needs_host = true};
    for (int64_t orphans; (orphans = tern_count_get(&tern_orphans));) {
        tern_wait_turn(&waiter, NULL);
        int64_t state = tern_sign_watch(&tern_activity) - orphans;
        if (state != seen)
            last_change = tern_now();
        else if (tern_now() - last_change > ORPHAN_PATIENCE)
            return;
        seen = state;
    }
}
