/* Decides which peers have connections, and takes back what those that are silent hold.
 *
 * Half of a rank's connections go to whichever peers come first, which covers all in a small job.
 * The other half are for busy peers. When none is left for one, an idle connection is closed. */
#include "btl/verbs/connection.h"
#include "util/clock.h"

enum {
    /* With more, a rank would outgrow 64 MiB, and a node's queue pairs the card's cache. */
    MOST_BY_DEFAULT = 192,
    OWN_QUEUES = 2, /* for datagrams, and to the rank itself */
    BUSY = 64,      /* packets or KiB in a second */
    /* These are milliseconds. */
    DEMAND_SPAN = 1000,
    FIRST_RETRY = 250,
    MOST_RETRY_DOUBLINGS = 7,
    /* These are nanoseconds. A new connection costs about a millisecond on each side. */
    SWEEP_INTERVAL = 10000000,
    IDLE_TIME = 100000000,
    CLOSING_INTERVAL = 25000000,
    BACK_OFF_TIME = 250000000,
};

static size_t limit;
static atomic_bool lacks_connections;

/* An eighth of a device's queue pairs are left to the kernel and to other programs. */
void tern_verbs_set_connection_limit(const tern_ports_t *ports)
{
    size_t share = MOST_BY_DEFAULT + OWN_QUEUES;
    for (size_t i = 0; i < tern_min(ports->usable_count, TERN_VERBS_MAX_RAILS); i++) {
        const struct ibv_device_attr *limits = &ports->all[i].limits;
        size_t queues = (size_t)limits->max_qp - limits->max_qp / 8;
        share = tern_min(share, queues / tern_max(limits->phys_port_cnt, 1) /
                                    tern_max(tern_host_local_count(), 1));
    }
    limit =
        tern_unless_auto(tern_verbs_settings.max_connections, share - tern_min(share, OWN_QUEUES));
    atomic_store(&lacks_connections, false);
}

size_t tern_verbs_connection_limit(void)
{
    return limit;
}

static uint32_t milliseconds(void)
{
    return (uint32_t)(tern_roughly_now() / (TERN_SECOND / 1000));
}

void tern_verbs_note_demand(tern_verbs_endpoint_t *endpoint, size_t weight)
{
    tern_verbs_rail_t *rail = endpoint->rail;
    uint32_t time = milliseconds();
    if (time - endpoint->demand_since > DEMAND_SPAN) {
        endpoint->demand_since = time;
        endpoint->demand = 0;
    }
    endpoint->demand = (uint8_t)tern_min(endpoint->demand + weight, BUSY);
    bool is_busy = endpoint->demand == BUSY;
    if (endpoint->rejections &&
        (!is_busy || time - endpoint->rejected_at < (uint32_t)FIRST_RETRY
                                                        << (endpoint->rejections - 1)))
        return;
    if (endpoint != rail->self && !atomic_load(&endpoint->has_left) &&
        tern_verbs_admit(rail, is_busy))
        tern_verbs_connect(endpoint, is_busy);
}

void tern_verbs_note_rejection(tern_verbs_endpoint_t *endpoint)
{
    endpoint->rejected_at = milliseconds();
    endpoint->rejections = (uint8_t)tern_min(endpoint->rejections + 1, MOST_RETRY_DOUBLINGS);
}

void tern_verbs_give_up_place(void)
{
    tern_count_add(&tern_verbs_counters.open_connections, -1);
}

bool tern_verbs_admit(tern_verbs_rail_t *rail, bool is_busy)
{
    if (tern_roughly_now() < rail->next_attempt)
        return false;
    size_t count = (size_t)tern_count_add(&tern_verbs_counters.open_connections, 1);
    bool fits = count <= (is_busy ? limit : (limit + 1) / 2);
    if (fits && tern_verbs_open_queues(rail))
        return true;
    tern_verbs_give_up_place();
    if (!fits && is_busy) {
        atomic_store(&lacks_connections, true);
        tern_verbs_sweep(rail);
    }
    return false;
}

void tern_verbs_back_off(tern_verbs_rail_t *rail, const char *call, int error)
{
    rail->next_attempt = tern_roughly_now() + BACK_OFF_TIME;
    atomic_store(&lacks_connections, true);
    tern_verbs_tell_of_shortage(rail, call, error);
}

/* What has been posted to a connection's own receive queue comes back only with its end. */
static void recall_credits(tern_verbs_connection_t *connection, bool is_idle)
{
    if (connection->credits.window == TERN_FIRST_WINDOW || connection->is_recalled)
        return;
    if (connection->rail->receives) {
        connection->is_recalled = true;
        tern_verbs_owe(connection, TERN_VERBS_RECALL);
    } else if (is_idle) {
        tern_verbs_begin_closing(connection);
    }
}

void tern_verbs_sweep(tern_verbs_rail_t *rail)
{
    if (!rail->lacks_receives && !atomic_load(&lacks_connections))
        return;
    int64_t time = tern_roughly_now();
    if (time - rail->last_sweep < SWEEP_INTERVAL)
        return;
    rail->last_sweep = time;
    tern_verbs_connection_t *connection, *idlest = NULL;
    LIST_FOREACH (connection, &rail->connections, link) {
        if (connection->state != TERN_VERBS_CONNECTED || connection->endpoint == rail->self ||
            atomic_load(&connection->endpoint->has_left))
            continue;
        if (connection->was_used || connection->was_heard)
            connection->idle_since = time;
        bool is_idle = time - connection->idle_since >= IDLE_TIME;
        if (rail->lacks_receives && !connection->was_heard)
            recall_credits(connection, is_idle);
        if (is_idle && (!idlest || connection->idle_since < idlest->idle_since))
            idlest = connection;
        connection->was_used = connection->was_heard = false;
    }
    rail->lacks_receives = false;
    if (idlest && time - rail->last_closing >= CLOSING_INTERVAL &&
        atomic_exchange(&lacks_connections, false)) {
        rail->last_closing = time;
        tern_verbs_begin_closing(idlest);
    }
}
