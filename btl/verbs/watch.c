/* What an idle poll looks after now and then: the device's events, and connections that are lost,
 * left or idle. */
#include "btl/verbs/connection.h"
#include "util/clock.h"

enum { POLLS_PER_LOOK = 256, LOOKS_PER_SECOND = 4 };

static void on_device_event(tern_verbs_rail_t *rail, const struct ibv_async_event *event)
{
    const char *name = ibv_event_type_str(event->event_type);
    switch (event->event_type) {
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR: {
        tern_verbs_connection_t *connection = event->element.qp->qp_context;
        if (!connection)
            tern_verbs_fail(rail, NULL, name, "The device has failed. Look at dmesg on this host.");
        connection->lost = name;
        break;
    }
    case IBV_EVENT_CQ_ERR:
    case IBV_EVENT_SRQ_ERR:
    case IBV_EVENT_DEVICE_FATAL:
        if (atomic_load(&rail->in_use))
            tern_verbs_fail(rail, NULL, name, "The device has failed. Look at dmesg on this host.");
        break;
    case IBV_EVENT_GID_CHANGE:
    case IBV_EVENT_LID_CHANGE:
    case IBV_EVENT_PKEY_CHANGE:
        rail->change = name;
        atomic_store(&rail->datagrams.has_stale_handles, true);
        break;
    default:
        break;
    }
}

/* A port that is down for a moment does no harm, and a sender's retries tell of most others. */
static void look_at_port(tern_verbs_rail_t *rail, int64_t time)
{
    rail->down_since = !tern_verbs_is_down(rail) ? 0 : rail->down_since ? rail->down_since : time;
    if (rail->down_since && !LIST_EMPTY(&rail->connections) &&
        time - rail->down_since > (int64_t)tern_verbs_settings.timeout * TERN_SECOND)
        tern_verbs_fail(rail, NULL, "the port is not active", NULL);
}

/* What this finds was so before the completion queue was last found empty. A datagram that
 * explains a loss may still be on its way while a connection is new or closing. */
static void look_at_connection(tern_verbs_connection_t *connection)
{
    if (atomic_load(&connection->endpoint->has_left)) {
        if ((connection->has_read_last || connection->state == TERN_VERBS_REQUESTED) &&
            tern_verbs_is_quiet(connection))
            tern_verbs_connection_free(connection);
        return;
    }
    bool is_established = connection->state == TERN_VERBS_CONNECTED && connection->has_carried_data;
    if (connection->lost && (is_established || ++connection->lost_looks >
                                                   LOOKS_PER_SECOND * tern_verbs_settings.timeout))
        tern_verbs_fail(connection->rail, connection->endpoint, connection->lost, NULL);
}

static void look(tern_verbs_rail_t *rail, int64_t time)
{
    rail->last_watch = time;
    for (tern_verbs_connection_t *each = LIST_FIRST(&rail->connections), *next; each; each = next) {
        next = LIST_NEXT(each, link);
        look_at_connection(each);
    }
    bool port_has_changed = rail->down_since;
    for (struct ibv_async_event event; !ibv_get_async_event(rail->context, &event);) {
        port_has_changed |= event.event_type == IBV_EVENT_PORT_ERR;
        on_device_event(rail, &event);
        ibv_ack_async_event(&event);
    }
    if (port_has_changed)
        look_at_port(rail, time);
}

void tern_verbs_watch(tern_verbs_rail_t *rail)
{
    if (++rail->idle_polls % POLLS_PER_LOOK)
        return;
    tern_verbs_sweep(rail);
    int64_t time = tern_now();
    if (time - rail->last_watch >= TERN_SECOND / LOOKS_PER_SECOND)
        look(rail, time);
    /* An event that is left unread would keep every wait from sleeping. */
    if (rail->events)
        tern_verbs_iwarp_poll(rail);
}

void tern_verbs_watch_soon(tern_verbs_rail_t *rail)
{
    rail->idle_polls = POLLS_PER_LOOK - 1;
}
