/* The accepting side of a handshake. Until its hello has proved it, a connection has no slot and no
 * endpoint, and only a few such are kept, the newest ones. */
#include <errno.h>
#include <sys/epoll.h>

#include "btl/tcp/proof.h"
#include "btl/tcp/tcp.h"
#include "util/clock.h"
#include "util/memory.h"

enum { SILENCE_SECONDS = 5, ACCEPTS_PER_TURN = 16 };

/* The listeners rest for so many nanoseconds when the process is out of descriptors. */
enum { REST = 10000000 };

typedef struct greeting {
    tern_tcp_watched_t super;
    tern_fifo_item_t link;
    int64_t deadline;
    bool is_accepted;
    size_t filled;
    tern_tcp_hello_t hello;
    tern_tcp_answer_t answer;
    uint64_t confirmation;
} greeting_t;

static struct greetings {
    tern_fifo_t all;
    size_t unproved;
    int64_t resting_until;
} greetings;

static void drop(greeting_t *greeting, bool is_stranger)
{
    close(tern_tcp_unwatch(&greeting->super));
    if (greeting->is_accepted)
        tern_tcp_slot_release();
    else
        greetings.unproved--;
    tern_tcp_count(&tern_tcp_counters.strangers, is_stranger);
}

static void answer_hello(greeting_t *greeting)
{
    const tern_tcp_hello_t *hello = &greeting->hello;
    tern_tcp_answer_t *answer = &greeting->answer;
    const uint64_t *key = tern_tcp.modex.key;
    bool is_known = hello->layout == TERN_TCP_LAYOUT && hello->to == tern_tcp.name &&
                    hello->proof == tern_tcp_proof(key, TERN_TCP_HELLO, hello, NULL);
    greeting->is_accepted = is_known && tern_tcp_slot_take();
    greetings.unproved -= greeting->is_accepted;
    *answer = (tern_tcp_answer_t){.magic = TERN_TCP_MAGIC, .verdict = TERN_TCP_UNKNOWN};
    if (is_known) {
        answer->verdict = greeting->is_accepted ? TERN_TCP_ACCEPTED : TERN_TCP_BUSY;
        answer->nonce = tern_tcp_nonce();
        answer->proof = tern_tcp_proof(key, TERN_TCP_ANSWER, hello, answer);
    }
    /* A rank that has reached the wrong process learns so at once. */
    bool is_sent =
        hello->magic == TERN_TCP_MAGIC &&
        send(greeting->super.socket, answer, sizeof *answer, MSG_NOSIGNAL) == sizeof *answer;
    if (!is_sent || !greeting->is_accepted) {
        drop(greeting, !is_known);
        return;
    }
    /* Data may already be behind the confirmation, so no deadline may drop the connection now. */
    tern_tcp_keep_alive(greeting->super.socket);
    greeting->deadline = INT64_MAX;
    greeting->filled = 0;
}

static void take_confirmation(greeting_t *greeting)
{
    const tern_tcp_hello_t *hello = &greeting->hello;
    if (greeting->confirmation !=
        tern_tcp_proof(tern_tcp.modex.key, TERN_TCP_CONFIRMATION, hello, &greeting->answer)) {
        drop(greeting, true);
        return;
    }
    tern_tcp_connection_add(
        tern_tcp_endpoint_named(hello->from), tern_tcp_unwatch(&greeting->super),
        (tern_tcp_route_t){.order = hello->order, .speed = hello->speed}, false);
}

static void on_event(tern_tcp_watched_t *watched, uint32_t events)
{
    (void)events;
    greeting_t *greeting = (greeting_t *)watched;
    int error = greeting->is_accepted
                    ? tern_tcp_read_part(watched->socket, &greeting->confirmation,
                                         sizeof greeting->confirmation, &greeting->filled)
                    : tern_tcp_read_part(watched->socket, &greeting->hello, sizeof greeting->hello,
                                         &greeting->filled);
    if (!error)
        (greeting->is_accepted ? take_confirmation : answer_hello)(greeting);
    else if (error != EAGAIN)
        drop(greeting, !greeting->is_accepted);
}

static bool is_unproved(const greeting_t *greeting)
{
    return greeting->super.socket >= 0 && !greeting->is_accepted;
}

static void drop_oldest_unproved(void)
{
    tern_fifo_item_t *link = greetings.all.first;
    while (!is_unproved(TERN_CONTAINER_OF(link, greeting_t, link)))
        link = link->next;
    drop(TERN_CONTAINER_OF(link, greeting_t, link), true);
}

static void watch_listeners(uint32_t events)
{
    for (size_t i = 0; i < tern_tcp.modex.count; i++)
        if (tern_tcp.listeners[i].socket >= 0)
            tern_tcp_watch(&tern_tcp.listeners[i], events);
}

void tern_tcp_on_listener(tern_tcp_watched_t *listener, uint32_t events)
{
    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        int socket = accept4(listener->socket, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (socket < 0 && errno != EAGAIN && errno != ECONNABORTED) {
            tern_tcp_make_room();
            greetings.resting_until = tern_now() + REST;
            watch_listeners(0);
        }
        if (socket < 0)
            return;
        greeting_t *greeting = tern_malloc(sizeof *greeting);
        *greeting = (greeting_t){.super = {socket, on_event},
                                 .deadline = tern_now() + SILENCE_SECONDS * TERN_SECOND};
        tern_fifo_push(&greetings.all, &greeting->link);
        greetings.unproved++;
        tern_tcp_watch(&greeting->super, EPOLLIN);
        /* The kernel has held the connection back until its first bytes came. */
        on_event(&greeting->super, events);
        if (greetings.unproved > TERN_TCP_MOST_UNPROVED)
            drop_oldest_unproved();
    }
}

int64_t tern_tcp_greetings_advance(int64_t time)
{
    bool is_finalizing = tern_tcp.is_finalizing;
    for (size_t i = 0; is_finalizing && i < tern_tcp.modex.count; i++)
        if (tern_tcp.listeners[i].socket >= 0)
            close(tern_tcp_unwatch(&tern_tcp.listeners[i]));
    if (greetings.resting_until && (greetings.resting_until <= time || is_finalizing)) {
        greetings.resting_until = 0;
        watch_listeners(EPOLLIN);
    }
    int64_t next = greetings.resting_until ? greetings.resting_until : INT64_MAX;
    tern_fifo_t all = tern_fifo_take_all(&greetings.all);
    for (tern_fifo_item_t *link; (link = tern_fifo_pop(&all));) {
        greeting_t *greeting = TERN_CONTAINER_OF(link, greeting_t, link);
        if (is_unproved(greeting) && (greeting->deadline <= time || is_finalizing))
            drop(greeting, true);
        if (greeting->super.socket < 0) {
            free(greeting);
            continue;
        }
        next = greeting->deadline < next ? greeting->deadline : next;
        tern_fifo_push(&greetings.all, link);
    }
    return next;
}
