/* Polls the networks that are active, and the quiet ones when they are due. */
#include "pml/engine/networks.h"

#include "util/clock.h"

enum {
    /* In nanoseconds. Quiet networks then take a few percent of a thread that is busy locally. */
    QUIET_INTERVAL = 50000,
    TURNS_PER_CLOCK = 16,
};

/* It counts nanoseconds, within a factor of about two. On x86 the system's clock first waits for
 * all earlier instructions, which a loop around MPI_Test would feel. */
static uint64_t rough_time(void)
{
#ifdef __x86_64__
    return __builtin_ia32_rdtsc() / 2;
#else
    return (uint64_t)tern_now();
#endif
}

static bool is_active(const tern_network_t *network)
{
    return !network->is_active || atomic_load_explicit(network->is_active, memory_order_relaxed);
}

TERN_INLINE int poll_networks(bool with_quiet, tern_until_t until)
{
    int events = 0;
    for (size_t i = 0; i < tern_transports.network_count; i++)
        if (with_quiet || is_active(&tern_transports.networks[i]))
            events += tern_transports.networks[i].poll(until);
    return events;
}

int tern_networks_poll_all(tern_until_t until)
{
    int events = poll_networks(true, until);
    /* A process of another job may speak first. */
    if (events && !tern_transports_need_networks())
        atomic_store(&tern_transports.needs_networks, true);
    return events;
}

static bool is_overdue(tern_network_pace_t *pace)
{
    uint64_t time = rough_time();
    if (time - pace->last_poll < QUIET_INTERVAL)
        return false;
    pace->last_poll = time;
    return true;
}

/* Returns whether the thread is still dealing with its neighbours. */
static bool take_local_turn(tern_network_pace_t *pace)
{
    return pace->local_turns && --pace->local_turns;
}

int tern_networks_poll_in_wait(tern_network_pace_t *pace, tern_until_t until)
{
    if (!take_local_turn(pace))
        return poll_networks(true, until);
    if (++pace->untimed_turns < TURNS_PER_CLOCK)
        return poll_networks(false, until);
    pace->untimed_turns = 0;
    return poll_networks(is_overdue(pace), until);
}

int tern_networks_poll_once(tern_network_pace_t *pace)
{
    if (!tern_transports_need_networks())
        return tern_networks_poll_all(NULL);
    return poll_networks(!take_local_turn(pace) || is_overdue(pace), NULL);
}

void tern_networks_end_bursts(void)
{
    for (size_t i = 0; i < tern_transports.network_count; i++)
        if (tern_transports.networks[i].end_burst && is_active(&tern_transports.networks[i]))
            tern_transports.networks[i].end_burst();
}

bool tern_networks_arm(void)
{
    for (size_t i = 0; i < tern_transports.network_count; i++)
        if (tern_transports.networks[i].descriptor >= 0 && !tern_transports.networks[i].arm())
            return false;
    return true;
}

bool tern_networks_can_wait(tern_network_pace_t *pace)
{
    if (!pace->local_turns)
        return false;
    for (size_t i = 0; i < tern_transports.network_count; i++)
        if (is_active(&tern_transports.networks[i]))
            return false;
    if (++pace->untimed_turns < TURNS_PER_CLOCK)
        return true;
    /* The next turn of the wait finds the same, and polls. */
    if (rough_time() - pace->last_poll >= QUIET_INTERVAL)
        return false;
    pace->untimed_turns = 0;
    return true;
}

void tern_networks_note_source(tern_network_pace_t *pace, ompi_communicator_t *comm, int source)
{
    if (source < 0 || !tern_transports.poll_count)
        return;
    /* The host makes its record of a process on another node only when that is first needed. */
    const ompi_proc_t *proc = ompi_group_get_proc_ptr(comm->c_remote_group, source, false);
    pace->local_turns = proc && tern_host_is_on_node(&proc->super) ? TERN_LOCAL_TURNS : 0;
}
