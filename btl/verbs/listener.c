/* The thread that serves a rail's datagrams while the application computes. It answers probes,
 * stores and acknowledges packets, and sends again what was lost. It delivers nothing, makes no
 * connection and calls nothing of the host's. */
#include <errno.h>
#include <sys/eventfd.h>

#include "btl/verbs/datagram.h"
#include "util/thread.h"

/* This is well below the time after which a peer would miss its acknowledgement. */
enum { TICK_MILLISECONDS = 4 };

void tern_verbs_listener_wake(tern_verbs_rail_t *rail)
{
    if (rail->datagrams.listener_sleeps)
        eventfd_write(rail->datagrams.wake, 1);
    rail->datagrams.listener_sleeps = false;
}

bool tern_verbs_listener_arm(tern_verbs_rail_t *rail)
{
    tern_verbs_datagrams_t *datagrams = &rail->datagrams;
    pthread_mutex_lock(&datagrams->lock);
    eventfd_t rings;
    if (datagrams->has_rung)
        eventfd_read(datagrams->alarm, &rings);
    bool is_armed = !atomic_load(&datagrams->needs_application);
    datagrams->has_rung = false;
    datagrams->has_sleeper |= is_armed;
    if (is_armed && datagrams->listener_stands_by) {
        datagrams->listener_stands_by = false;
        eventfd_write(datagrams->wake, 1);
    }
    pthread_mutex_unlock(&datagrams->lock);
    return is_armed;
}

/* A sleeper may be after a packet, or after the room that an acknowledgement makes. */
static bool serve(tern_verbs_rail_t *rail)
{
    tern_verbs_datagrams_t *datagrams = &rail->datagrams;
    size_t unacknowledged = datagrams->unacknowledged_bytes;
    bool has_arrivals = tern_verbs_datagrams_serve(rail);
    if (datagrams->unacknowledged_bytes < unacknowledged)
        atomic_store(&datagrams->needs_application, true);
    if (datagrams->has_sleeper && atomic_load(&datagrams->needs_application)) {
        datagrams->has_sleeper = false;
        datagrams->has_rung = true;
        eventfd_write(datagrams->alarm, 1);
    }
    return has_arrivals;
}

static void *listen_for_datagrams(void *argument)
{
    tern_verbs_rail_t *rail = argument;
    tern_verbs_datagrams_t *datagrams = &rail->datagrams;
    struct pollfd watched[1 + TERN_GID_CHOICES] = {{.fd = datagrams->wake, .events = POLLIN}};
    uint64_t polls = 0, traffic = 0;
    pthread_mutex_lock(&datagrams->lock);
    while (!datagrams->listener_stops) {
        /* While the application takes the arrivals itself, they need cost no interrupt. */
        bool stands_by = datagrams->listener_stands_by =
            datagrams->polls != polls && datagrams->traffic != traffic && !datagrams->has_sleeper;
        size_t count = stands_by ? 0 : datagrams->carrier->arm(rail, watched + 1);
        bool has_more = serve(rail) && !stands_by;
        polls = datagrams->polls;
        traffic = datagrams->traffic;
        int timeout = has_more ? 0 : stands_by || datagrams->flow_count ? TICK_MILLISECONDS : -1;
        datagrams->listener_sleeps = timeout < 0;
        pthread_mutex_unlock(&datagrams->lock);
        eventfd_t wakes;
        if (poll(watched, 1 + count, timeout) > 0 && watched[0].revents)
            eventfd_read(datagrams->wake, &wakes);
        pthread_mutex_lock(&datagrams->lock);
        datagrams->listener_sleeps = false;
    }
    pthread_mutex_unlock(&datagrams->lock);
    return NULL;
}

static void close_eventfds(const tern_verbs_datagrams_t *datagrams)
{
    close(datagrams->wake);
    close(datagrams->alarm);
}

const char *tern_verbs_listener_start(tern_verbs_rail_t *rail)
{
    tern_verbs_datagrams_t *datagrams = &rail->datagrams;
    datagrams->wake = eventfd(0, EFD_CLOEXEC);
    if (datagrams->wake < 0)
        return "eventfd";
    datagrams->alarm = eventfd(0, EFD_CLOEXEC);
    if (datagrams->alarm < 0) {
        close(datagrams->wake);
        return "eventfd";
    }
    int error = tern_thread_start(&datagrams->listener, listen_for_datagrams, rail);
    datagrams->has_listener = !error;
    if (error)
        close_eventfds(datagrams);
    errno = error;
    return error ? "pthread_create" : NULL;
}

void tern_verbs_listener_stop(tern_verbs_rail_t *rail)
{
    tern_verbs_datagrams_t *datagrams = &rail->datagrams;
    if (!datagrams->has_listener)
        return;
    pthread_mutex_lock(&datagrams->lock);
    datagrams->listener_stops = true;
    pthread_mutex_unlock(&datagrams->lock);
    eventfd_write(datagrams->wake, 1);
    pthread_join(datagrams->listener, NULL);
    close_eventfds(datagrams);
    datagrams->has_listener = false;
}
