/* What goes wrong, and what to tell the user. */
#include <errno.h>
#include <sys/resource.h>

#include "btl/verbs/verbs.h"
#include "common/help.h"
#include "util/clock.h"

enum { POLLS_PER_LOOK = 256, LOOK_INTERVAL = 250000000 /* nanoseconds */ };

static bool is_down(const tern_verbs_rail_t *rail)
{
    struct ibv_port_attr state;
    return ibv_query_port(rail->context, rail->port->number, &state) ||
           state.state != IBV_PORT_ACTIVE;
}

void tern_verbs_fail(const tern_verbs_rail_t *rail, const tern_verbs_endpoint_t *peer,
                     const char *what, const char *likely_cause)
{
    char other[320] = "its peers", gids[160] = "any";
    /* A failure of the whole rail is told of one of the peers that it cuts off. */
    for (size_t at = 0; !peer && at < rail->queues.capacity; at++)
        peer = rail->queues.slots[at].value;
    if (peer) {
        snprintf(other, sizeof other, "rank %d on %s", tern_host_rank(peer->super.proc),
                 tern_host_name(peer->super.proc));
        snprintf(gids, sizeof gids, "%s here, %s there (%s)", tern_gid_text(&peer->own_gid).text,
                 tern_gid_text(&peer->peer_gid).text, tern_gid_kind_name(&peer->own_gid));
    }
    if (is_down(rail))
        likely_cause = "The link of this port is down. Check its cable, interface and switch.";
    else if (!likely_cause)
        likely_cause = "The peer has ended early (look for its error above), or its link is down,\n"
                       "or the network does not carry packets between these two addresses.\n"
                       "btl_tern_verbs_gid and btl_tern_verbs_if_include choose others.";
    tern_fatal("verbs-failed", tern_host_rank(tern_host_self()), tern_host_name(tern_host_self()),
               other, rail->port->device->name, (int)rail->port->number, gids, what, likely_cause);
}

/* Returns the limit in bytes if that is what the error suggests, and otherwise SIZE_MAX. */
static size_t limit_behind(int error)
{
    struct rlimit limit;
    bool may_be = error == ENOMEM || error == EPERM || error == EAGAIN;
    return may_be && !getrlimit(RLIMIT_MEMLOCK, &limit) ? limit.rlim_cur : SIZE_MAX;
}

tern_availability_t tern_verbs_rail_fault(const tern_verbs_rail_t *rail, const char *call,
                                          int error)
{
    if (limit_behind(error) == SIZE_MAX)
        return tern_availability(
            TERN_FAULTY,
            "Check it with ibv_devinfo, or leave it out with btl_tern_verbs_if_exclude.",
            "the port %s does not open (%s: %s)", rail->port->name, call, strerror(error));
    size_t need = tern_verbs_rail_need(rail, rail->connections + 1) * (rail->index + 1);
    return tern_availability(
        TERN_FAULTY,
        "Raise it with \"ulimit -l unlimited\" where the ranks start: in "
        "/etc/security/limits.conf, with LimitMEMLOCK in the batch system's service, "
        "or with \"docker run --ulimit memlock=-1\".",
        "the memory for the queues of %s cannot be locked (%s). The limit is %zu KiB, "
        "and it needs about %zu KiB",
        rail->port->name, call, limit_behind(error) / TERN_KIB, need / TERN_KIB);
}

void tern_verbs_fail_call(const tern_verbs_rail_t *rail, const tern_verbs_endpoint_t *peer,
                          const char *call, int error)
{
    char what[256];
    snprintf(what, sizeof what, "%s: %s", call, strerror(error));
    if (limit_behind(error) != SIZE_MAX) {
        tern_availability_t availability = tern_verbs_rail_fault(rail, call, error);
        tern_btl_refuse(&mca_btl_tern_verbs_component, &availability);
    }
    const char *cause = NULL;
    if (error == ENOSPC)
        cause = "This rank has more peers than its shared receive queue can serve. Lower\n"
                "btl_tern_verbs_shared_receives, or have fewer ranks talk to one.";
    else if (error == EINVAL)
        cause = "The device refuses a setting, or its address has gone. Check\n"
                "btl_tern_verbs_service_level and btl_tern_verbs_pkey_index.";
    tern_verbs_fail(rail, peer, what, cause);
}

static const char *cause_of(enum ibv_wc_status status)
{
    switch (status) {
    case IBV_WC_RETRY_EXC_ERR:
        return "The peer has ended early (look for its error above), or its link is down, or\n"
               "the network loses packets. On RoCE, match btl_tern_verbs_service_level and\n"
               "btl_tern_verbs_traffic_class to the lossless class of the switches, check\n"
               "their MTU, or raise btl_tern_verbs_ack_timeout.";
    case IBV_WC_LOC_PROT_ERR:
    case IBV_WC_REM_ACCESS_ERR:
    case IBV_WC_REM_INV_REQ_ERR:
        return "A buffer or window was freed while in use, or an access was misaligned or\n"
               "outside it. Check the program with a memory checker.";
    default:
        return "The device or the address of one of the two has failed, or the peer has\n"
               "ended early. Look for its error above, and at dmesg on both hosts.";
    }
}

void tern_verbs_fail_work(const tern_verbs_rail_t *rail, const tern_verbs_endpoint_t *peer,
                          const struct ibv_wc *completion)
{
    char what[256];
    snprintf(what, sizeof what, "%s: %s (vendor code %#x)",
             completion->wr_id & TERN_VERBS_RECEIVE_BIT ? "a receive" : "a send, read or write",
             ibv_wc_status_str(completion->status), completion->vendor_err);
    tern_verbs_fail(rail, peer, what, cause_of(completion->status));
}

static void on_device_event(tern_verbs_rail_t *rail, const struct ibv_async_event *event)
{
    const char *name = ibv_event_type_str(event->event_type);
    switch (event->event_type) {
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR: {
        tern_verbs_endpoint_t *endpoint = event->element.qp->qp_context;
        if (!endpoint)
            tern_verbs_fail(rail, NULL, name, cause_of(IBV_WC_GENERAL_ERR));
        endpoint->lost = name;
        break;
    }
    case IBV_EVENT_CQ_ERR:
    case IBV_EVENT_SRQ_ERR:
    case IBV_EVENT_DEVICE_FATAL:
        if (rail->connections)
            tern_verbs_fail(rail, NULL, name, "The device has failed. Look at dmesg on this host.");
        break;
    default:
        break;
    }
}

/* A port that is down for a moment does no harm, and a sender's retries tell of most others. */
static void look_at_port(tern_verbs_rail_t *rail, int64_t time)
{
    rail->down_since = !is_down(rail) ? 0 : rail->down_since ? rail->down_since : time;
    if (rail->down_since && rail->connections &&
        time - rail->down_since > (int64_t)tern_verbs_settings.timeout * TERN_SECOND)
        tern_verbs_fail(rail, NULL, "the port is not active", NULL);
}

void tern_verbs_watch(tern_verbs_rail_t *rail)
{
    if (++rail->idle_polls % POLLS_PER_LOOK)
        return;
    int64_t time = tern_now();
    if (time - rail->last_watch < LOOK_INTERVAL)
        return;
    rail->last_watch = time;
    /* These were lost before the queue was last found empty, so no disconnect is on its way. */
    for (size_t at = 0; at < rail->queues.capacity; at++) {
        const tern_verbs_endpoint_t *endpoint = rail->queues.slots[at].value;
        if (endpoint && endpoint->lost && endpoint->state != TERN_VERBS_CLOSED)
            tern_verbs_fail(rail, endpoint, endpoint->lost, NULL);
    }
    bool port_has_changed = rail->down_since;
    for (struct ibv_async_event event; !ibv_get_async_event(rail->context, &event);) {
        port_has_changed |= event.event_type == IBV_EVENT_PORT_ERR;
        on_device_event(rail, &event);
        ibv_ack_async_event(&event);
    }
    if (port_has_changed)
        look_at_port(rail, time);
    if (tern_verbs_method(rail)->poll)
        tern_verbs_method(rail)->poll(rail);
}
