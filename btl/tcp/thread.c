/* The thread, and the descriptors on which it and the application wait. It sleeps unless a
 * connection begins or ends, or the application has left something unwritten. */
#include <errno.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

#include "btl/tcp/tcp.h"
#include "util/clock.h"
#include "util/memory.h"
#include "util/siphash.h"
#include "util/thread.h"

enum { MOST_EVENTS = 64, MILLISECOND = 1000000 };

static struct thread {
    pthread_t handle;
    int events; /* an epoll descriptor */
    tern_tcp_watched_t wake_up, timer;
    uint64_t nonces;
} thread;

void tern_tcp_wake_thread(void)
{
    eventfd_write(thread.wake_up.socket, 1);
}

void tern_tcp_wake_application(void)
{
    tern_tcp.is_active = true;
    eventfd_write(tern_tcp.news, 1);
}

void tern_tcp_watch(tern_tcp_watched_t *watched, uint32_t events)
{
    struct epoll_event event = {events, {.ptr = watched}};
    if (!events)
        epoll_ctl(thread.events, EPOLL_CTL_DEL, watched->socket, NULL);
    else if (epoll_ctl(thread.events, EPOLL_CTL_MOD, watched->socket, &event) &&
             epoll_ctl(thread.events, EPOLL_CTL_ADD, watched->socket, &event))
        tern_out_of_memory(sizeof event);
}

/* Closing alone would not do it, since a child of fork may have the socket too. */
int tern_tcp_unwatch(tern_tcp_watched_t *watched)
{
    int socket = watched->socket;
    tern_tcp_watch(watched, 0);
    watched->socket = -1;
    return socket;
}

uint64_t tern_tcp_nonce(void)
{
    thread.nonces++;
    return tern_siphash(tern_tcp.modex.key, &thread.nonces, 1);
}

int tern_tcp_read_part(int socket, void *message, size_t size, size_t *filled)
{
    ssize_t got = recv(socket, (char *)message + *filled, size - *filled, 0);
    if (got <= 0)
        return got ? errno : ECONNRESET;
    *filled += (size_t)got;
    return *filled < size ? EAGAIN : 0;
}

static void on_count(tern_tcp_watched_t *watched, uint32_t events)
{
    (void)events;
    uint64_t count;
    if (read(watched->socket, &count, sizeof count) > 0 && watched == &thread.timer)
        tern_tcp_on_timer();
}

static int64_t earlier(int64_t one, int64_t other)
{
    return one < other ? one : other;
}

/* Only this frees what is watched, so no event of the same batch can name something that is gone.
 */
static int advance(void)
{
    int64_t time = tern_now(), next = tern_tcp_attempts_advance(time);
    next = earlier(next, tern_tcp_greetings_advance(time));
    next = earlier(next, tern_tcp_connections_advance(time));
    return next == INT64_MAX ? -1 : next <= time ? 0 : (int)((next - time) / MILLISECOND) + 1;
}

static void *serve(void *unused)
{
    tern_thread_prefer_short_slices();
    for (;;) {
        bool is_finalizing = tern_tcp.is_finalizing;
        int timeout = advance();
        if (is_finalizing && !tern_tcp_slots_taken() && !tern_tcp_has_attempts())
            break;
        struct epoll_event events[MOST_EVENTS];
        int ready = epoll_wait(thread.events, events, MOST_EVENTS, timeout);
        for (int i = 0; i < ready; i++) {
            tern_tcp_watched_t *watched = events[i].data.ptr;
            if (watched->socket >= 0)
                watched->on_event(watched, events[i].events);
        }
    }
    tern_tcp.has_ended = true;
    tern_tcp_wake_application();
    return unused;
}

static void close_descriptors(void)
{
    int error = errno;
    int all[] = {thread.events, thread.wake_up.socket, tern_tcp.timer, tern_tcp.arrivals,
                 tern_tcp.news};
    for (size_t i = 0; i < TERN_COUNT_OF(all); i++)
        if (all[i] >= 0)
            close(all[i]);
    errno = error;
}

const char *tern_tcp_thread_start(void)
{
    tern_tcp.arrivals = epoll_create1(EPOLL_CLOEXEC);
    tern_tcp.news = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    tern_tcp.timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    thread = (struct thread){.events = epoll_create1(EPOLL_CLOEXEC),
                             .wake_up = {eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), on_count},
                             .timer = {tern_tcp.timer, on_count}};
    if (tern_tcp.timer < 0 || thread.events < 0 || thread.wake_up.socket < 0 ||
        epoll_ctl(tern_tcp.arrivals, EPOLL_CTL_ADD, tern_tcp.news,
                  &(struct epoll_event){.events = EPOLLIN})) {
        close_descriptors();
        return "its descriptors";
    }
    tern_tcp_watch(&thread.wake_up, EPOLLIN);
    tern_tcp_watch(&thread.timer, EPOLLIN);
    for (size_t i = 0; i < tern_tcp.modex.count; i++)
        tern_tcp_watch(&tern_tcp.listeners[i], EPOLLIN);
    errno = tern_thread_start(&thread.handle, serve, NULL);
    if (!errno)
        return NULL;
    close_descriptors();
    return "its thread";
}

void tern_tcp_thread_stop(void)
{
    tern_tcp.is_finalizing = true;
    tern_tcp_wake_thread();
    tern_tcp_drain();
    pthread_join(thread.handle, NULL);
    tern_tcp_report_failures();
    close_descriptors();
}
