/* What goes wrong, and what to tell the user. */
#include <errno.h>
#include <sys/resource.h>

#include "btl/verbs/connection.h"
#include "common/help.h"

bool tern_verbs_is_down(const tern_verbs_rail_t *rail)
{
    struct ibv_port_attr state;
    return ibv_query_port(rail->context, rail->port->number, &state) ||
           state.state != IBV_PORT_ACTIVE;
}

void tern_verbs_fail(const tern_verbs_rail_t *rail, const tern_verbs_endpoint_t *peer,
                     const char *what, const char *likely_cause)
{
    char other[320] = "its peers", gids[200] = "any", partition[32] = "", changed[256];
    /* A failure of the whole rail is told of one of the peers that it cuts off. */
    const tern_verbs_connection_t *each;
    LIST_FOREACH (each, &rail->connections, link)
        if (!peer && each->endpoint != rail->self)
            peer = each->endpoint;
    if (peer) {
        const opal_proc_t *proc = opal_proc_for_name(peer->name);
        const tern_gid_t *own = tern_verbs_own_gid(rail, peer->path);
        snprintf(other, sizeof other, "rank %u on %s", peer->name.vpid,
                 proc ? tern_host_name(proc) : "another host");
        if (own->kind == TERN_GID_INFINIBAND)
            snprintf(partition, sizeof partition, ", partition %#06x", rail->address.pkey);
        snprintf(gids, sizeof gids, "%s here, %s there (%s%s)", tern_gid_text(own).text,
                 tern_gid_text(&peer->path->peer_gid).text, tern_gid_kind_name(own), partition);
    }
    if (rail->change && !likely_cause) {
        snprintf(changed, sizeof changed,
                 "This port's addresses have changed while the job ran (%s).\n"
                 "If the job used one that is gone, start it again. Otherwise the peer has\n"
                 "ended early (look for its error above), or its link is down.",
                 rail->change);
        likely_cause = changed;
    }
    if (tern_verbs_is_down(rail))
        likely_cause = "The link of this port is down. Check its cable, interface and switch.";
    else if (!likely_cause)
        likely_cause = "The peer has ended early (look for its error above), or its link is down,\n"
                       "or the network does not carry packets between these two addresses.\n"
                       "btl_tern_verbs_gid and btl_tern_verbs_if_include choose others.";
    tern_fatal("verbs-failed", tern_host_rank(tern_host_self()), tern_host_name(tern_host_self()),
               other, rail->port->device->name, (int)rail->port->number, gids, what, likely_cause);
}

/* Returns the limit in bytes if that is what the error suggests, and otherwise SIZE_MAX. A queue
 * pair that cannot be made gives the same error when the device has no more. */
static size_t limit_behind(const char *call, int error)
{
    struct rlimit limit;
    bool may_be = (error == ENOMEM || error == EPERM || error == EAGAIN) &&
                  strcmp(call, "ibv_create_qp") != 0;
    return may_be && !getrlimit(RLIMIT_MEMLOCK, &limit) ? limit.rlim_cur : SIZE_MAX;
}

tern_availability_t tern_verbs_rail_fault(const tern_verbs_rail_t *rail, const char *call,
                                          int error)
{
    if (limit_behind(call, error) == SIZE_MAX)
        return tern_availability(
            TERN_FAULTY,
            "Check it with ibv_devinfo, or leave it out with btl_tern_verbs_if_exclude.",
            "the port %s does not open (%s: %s)", rail->port->name, call, strerror(error));
    size_t need = tern_verbs_rail_need(rail) * (rail->index + 1);
    return tern_availability(
        TERN_FAULTY,
        "Raise it with \"ulimit -l unlimited\" where the ranks start: in "
        "/etc/security/limits.conf, with LimitMEMLOCK in the batch system's service, "
        "or with \"docker run --ulimit memlock=-1\".",
        "the memory for the queues of %s cannot be locked (%s). The limit is %zu KiB, "
        "and it needs about %zu KiB",
        rail->port->name, call, limit_behind(call, error) / TERN_KIB, need / TERN_KIB);
}

void tern_verbs_tell_of_shortage(tern_verbs_rail_t *rail, const char *call, int error)
{
    if (rail->has_told_of_shortage)
        return;
    rail->has_told_of_shortage = true;
    char remedy[200];
    if (limit_behind(call, error) != SIZE_MAX)
        snprintf(remedy, sizeof remedy,
                 "The limit on locked memory is %zu KiB: raise it with \"ulimit -l unlimited\".",
                 limit_behind(call, error) / TERN_KIB);
    else if (error == ENOMEM || error == ENOSPC)
        snprintf(remedy, sizeof remedy,
                 "The device has %d queue pairs for all its users, and this rank may take %zu: "
                 "lower btl_tern_verbs_max_connections, or check \"ulimit -l\".",
                 rail->port->limits.max_qp, tern_verbs_connection_limit());
    else
        snprintf(remedy, sizeof remedy,
                 "Check btl_tern_verbs_service_level, and that the port still has its address.");
    tern_btl_slow_path(&mca_btl_tern_verbs_component, "verbs-shortage",
                       "verbs reaches some peers with datagrams, which is slower: on %s, %s gives "
                       "no further connection (%s: %s). %s",
                       tern_host_name(tern_host_self()), rail->port->name, call, strerror(error),
                       remedy);
}

void tern_verbs_fail_call(const tern_verbs_rail_t *rail, const char *call, int error)
{
    char what[256];
    snprintf(what, sizeof what, "%s: %s", call, strerror(error));
    tern_verbs_fail(rail, NULL, what, "The device has failed. Look at dmesg on this host.");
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
