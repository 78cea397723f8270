/* Lets a wait sleep. The device wakes it for a completion on a connection, the listener for what
 * datagrams have brought, and rdma_cm for its events. */
#include <sys/epoll.h>

#include "btl/verbs/datagram.h"

static bool add(int all, int descriptor)
{
    return !epoll_ctl(all, EPOLL_CTL_ADD, descriptor, &(struct epoll_event){.events = EPOLLIN});
}

int tern_verbs_join_descriptors(void)
{
    int all = epoll_create1(EPOLL_CLOEXEC);
    for (size_t i = 0; i < tern_verbs_rail_count && all >= 0; i++) {
        const tern_verbs_rail_t *rail = &tern_verbs_rails[i];
        if (!add(all, rail->channel->fd) || !add(all, rail->datagrams.alarm) ||
            (rail->events && !add(all, rail->events->fd))) {
            close(all);
            all = -1;
        }
    }
    return all;
}

/* A request covers only the completions that come after it. So the queue counts as armed once a
 * poll has found it empty since, and until the one event that the request is good for. */
static bool arm_completions(tern_verbs_rail_t *rail)
{
    if (!rail->completions)
        return true;
    struct ibv_cq *queue;
    void *context;
    while (!ibv_get_cq_event(rail->channel, &queue, &context)) {
        ibv_ack_cq_events(queue, 1);
        rail->has_asked_for_event = false;
    }
    if (!rail->has_asked_for_event) {
        rail->has_asked_for_event = !ibv_req_notify_cq(rail->completions, 0);
        rail->was_found_empty = false;
    }
    return rail->was_found_empty;
}

bool tern_verbs_rail_arm(tern_verbs_rail_t *rail)
{
    tern_lock(&rail->lock);
    tern_verbs_watch_soon(rail);
    bool is_armed = arm_completions(rail);
    tern_unlock(&rail->lock);
    return is_armed && tern_verbs_listener_arm(rail);
}
