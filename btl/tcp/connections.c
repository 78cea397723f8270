/* A connection's life after its handshake.
 *
 * Either side may end one at any time: it writes what it has begun, says goodbye and shuts its
 * half. The other side's thread then does the same, and each reads on to the end. So closing loses
 * nothing, and serves for a crossing, for the limit on descriptors and for finalizing alike. */
#include <errno.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>

#include "btl/tcp/tcp.h"
#include "util/clock.h"
#include "util/memory.h"

/* While there is no slot, a further connection is ended after so many nanoseconds. */
enum { EVICTION_GAP = 5000000 };

static struct connections {
    tern_tcp_connection_t **all;
    size_t count, capacity;
    size_t ending;
    tern_fifo_t drained; /* they are read to the end, and wait for their last bytes to leave */
    int64_t next_look, next_eviction;
} connections;

bool tern_tcp_slot_take(void)
{
    tern_tcp.is_in_use = true;
    if (atomic_fetch_add(&tern_tcp.slots, 1) < tern_tcp.connection_limit)
        return true;
    atomic_fetch_sub(&tern_tcp.slots, 1);
    if (!atomic_exchange(&tern_tcp.wants_room, true))
        tern_tcp_wake_thread();
    return false;
}

void tern_tcp_slot_release(void)
{
    if (atomic_fetch_sub(&tern_tcp.slots, 1) >= tern_tcp.connection_limit)
        tern_tcp_wake_application();
}

static void set_option(int socket, int level, int option, size_t value)
{
    setsockopt(socket, level, option, &(int){(int)value}, sizeof(int));
}

void tern_tcp_keep_alive(int socket)
{
    size_t timeout = tern_tcp_settings.timeout, probes = tern_min((timeout + 1) / 2, 5);
    set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, tern_max(timeout / 2, 1));
    set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, (timeout + 1) / 2 / probes);
    set_option(socket, IPPROTO_TCP, TCP_KEEPCNT, tern_max(probes, 2));
}

/* The endpoint is locked. */
static void begin_ending(tern_tcp_connection_t *connection)
{
    connections.ending += !connection->is_ending;
    connection->is_ending = true;
    if (connection->state == TERN_TCP_OPEN)
        connection->state = TERN_TCP_CLOSING;
    if (!tern_tcp_first_open(connection->endpoint))
        connection->endpoint->has_asked_for_rails = false;
}

static void end(tern_tcp_connection_t *connection)
{
    tern_tcp_endpoint_t *endpoint = connection->endpoint;
    tern_lock_acquire(&endpoint->lock);
    begin_ending(connection);
    tern_tcp_flush_unaided(endpoint);
    tern_lock_release(&endpoint->lock);
}

static void on_event(tern_tcp_watched_t *watched, uint32_t events)
{
    tern_tcp_connection_t *connection = (tern_tcp_connection_t *)watched;
    tern_tcp_endpoint_t *endpoint = connection->endpoint;
    tern_lock_acquire(&endpoint->lock);
    if (connection->awaits_room)
        tern_tcp_watch(watched, EPOLLET | EPOLLRDHUP);
    connection->awaits_room = false;
    if (events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR))
        begin_ending(connection);
    tern_tcp_flush_unaided(endpoint);
    tern_lock_release(&endpoint->lock);
}

static tern_tcp_address_t address_of_end(int socket, bool is_local)
{
    tern_tcp_socket_address_t address = {0};
    socklen_t size = sizeof address;
    (is_local ? getsockname : getpeername)(socket, &address.any, &size);
    return tern_tcp_address_of(&address.any);
}

/* Two ranks that connect to each other at once both keep the connection that the lower has made. */
static void settle_crossing(tern_tcp_connection_t *new)
{
    tern_tcp_endpoint_t *endpoint = new->endpoint;
    bool is_lower = tern_tcp.name < endpoint->name;
    for (tern_tcp_connection_t *old = endpoint->connections; old; old = old->sibling) {
        bool is_rail = old->route.speed && new->route.speed &&
                       !tern_tcp_address_equals(&old->local, &new->local);
        if (old == new || old->state != TERN_TCP_OPEN || new->state != TERN_TCP_OPEN || is_rail)
            continue;
        /* A side connects anew only when it has ended the old one. */
        begin_ending(old->is_outgoing == new->is_outgoing || new->is_outgoing == is_lower ? old
                                                                                          : new);
    }
}

void tern_tcp_connection_add(tern_tcp_endpoint_t *endpoint, int socket, tern_tcp_route_t route,
                             bool is_outgoing)
{
    set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
    tern_tcp_keep_alive(socket);
    tern_tcp_connection_t *connection = tern_malloc(sizeof *connection);
    *connection = (tern_tcp_connection_t){.super = {socket, on_event},
                                          .endpoint = endpoint,
                                          .local = address_of_end(socket, true),
                                          .remote = address_of_end(socket, false),
                                          .route = route,
                                          .is_outgoing = is_outgoing,
                                          .position = connections.count};
    tern_tcp_note_use(connection);
    if (connections.count == connections.capacity) {
        connections.capacity = 2 * connections.capacity + 16;
        connections.all =
            tern_realloc(connections.all, connections.capacity * sizeof(tern_tcp_connection_t *));
    }
    connections.all[connections.count++] = connection;
    tern_tcp_count(&tern_tcp_counters.connections, 1);
    tern_tcp_count(&tern_tcp_counters.open_connections, 1);
    tern_tcp_watch(&connection->super, EPOLLET | EPOLLRDHUP);

    tern_lock_acquire(&endpoint->lock);
    tern_tcp_connection_t **link = &endpoint->connections;
    while (*link && !tern_tcp_route_is_better(route, (*link)->route))
        link = &(*link)->sibling;
    connection->sibling = *link;
    *link = connection;
    settle_crossing(connection);
    if (!endpoint->has_asked_for_rails && endpoint->transfers.first)
        tern_tcp_connect_rails(endpoint);
    tern_tcp_flush_unaided(endpoint);
    tern_lock_release(&endpoint->lock);

    tern_note_handover(&tern_tcp.arrivals);
    if (epoll_ctl(tern_tcp.arrivals, EPOLL_CTL_ADD, socket,
                  &(struct epoll_event){EPOLLIN, {.ptr = connection}}))
        tern_out_of_memory(sizeof(struct epoll_event));
}

static struct tcp_info info_of(const tern_tcp_connection_t *connection)
{
    struct tcp_info info = {0};
    socklen_t size = sizeof info;
    getsockopt(connection->super.socket, IPPROTO_TCP, TCP_INFO, &info, &size);
    return info;
}

/* The kernel would give up on the last bytes of a closed socket while their receiver computes. */
static bool has_finished(tern_tcp_connection_t *connection)
{
    tern_lock_acquire(&connection->endpoint->lock);
    bool is_shut = connection->state == TERN_TCP_SHUT;
    int error = connection->error, unsent = 0;
    tern_lock_release(&connection->endpoint->lock);
    if (!is_shut)
        return false;
    ioctl(connection->super.socket, SIOCOUTQ, &unsent);
    if (!error && unsent && info_of(connection).tcpi_state != TCP_CLOSE)
        return false;
    if (!error)
        getsockopt(connection->super.socket, SOL_SOCKET, SO_ERROR, &error,
                   &(socklen_t){sizeof error});
    /* The poll has stopped reading, and so would miss what went wrong since. */
    if (error)
        tern_tcp_fail(connection, strerror(error));
    return true;
}

static void release(tern_tcp_connection_t *connection)
{
    close(tern_tcp_unwatch(&connection->super));
    tern_tcp_connection_t *moved = connections.all[--connections.count];
    connections.all[moved->position = connection->position] = moved;
    connections.ending--;
    free(connection);
    if (!connections.count) {
        free(connections.all);
        connections.all = NULL;
        connections.capacity = 0;
    }
    tern_tcp_count(&tern_tcp_counters.open_connections, -1);
    tern_tcp_slot_release();
}

static void release_drained(void)
{
    tern_fifo_t old = tern_fifo_take_all(&connections.drained);
    tern_fifo_t new = tern_tcp_take_over(&tern_tcp.drained);
    for (tern_fifo_item_t *link; (link = tern_fifo_pop(old.first ? &old : &new));) {
        tern_tcp_connection_t *connection =
            TERN_CONTAINER_OF(link, tern_tcp_connection_t, drained_link);
        if (!connection->is_ending)
            end(connection);
        if (has_finished(connection))
            release(connection);
        else
            tern_fifo_push(&connections.drained, link);
    }
}

static void evict_least_used(void)
{
    tern_tcp_connection_t *least = NULL;
    for (size_t i = 0; i < connections.count; i++)
        if (!connections.all[i]->is_ending &&
            (!least || connections.all[i]->last_use < least->last_use))
            least = connections.all[i];
    if (!least)
        return;
    tern_tcp_count(&tern_tcp_counters.evictions, 1);
    end(least);
}

/* Several end at once, since each takes a round trip. More follow if those are held up. */
static int64_t make_room(int64_t time)
{
    if (!tern_tcp.wants_room)
        return INT64_MAX;
    size_t wanted = tern_min((size_t)tern_tcp.connection_limit / 8 + 1, connections.count);
    if (connections.ending >= wanted && time < connections.next_eviction)
        return connections.next_eviction;
    tern_tcp.wants_room = false;
    connections.next_eviction = time + EVICTION_GAP;
    do
        evict_least_used();
    while (connections.ending < wanted);
    return INT64_MAX;
}

/* Keepalives cover only an idle connection. TCP_USER_TIMEOUT would cover the others, but also ends
 * one whose receiver only computes. That one's host still answers what it is sent. */
static bool is_silent(const tern_tcp_connection_t *connection)
{
    struct tcp_info info = info_of(connection);
    bool is_unanswered =
        (info.tcpi_retransmits && info.tcpi_last_data_sent < info.tcpi_last_ack_recv) ||
        info.tcpi_probes > 1;
    return is_unanswered && info.tcpi_last_ack_recv / 1000 + 1 >= tern_tcp_settings.timeout;
}

static void look_for_silence(void)
{
    for (size_t i = 0; i < connections.count; i++) {
        tern_tcp_connection_t *connection = connections.all[i];
        bool was_silent = connection->was_silent;
        connection->was_silent = is_silent(connection);
        /* At a single look, the answer may just be on its way. */
        if (!was_silent || !connection->was_silent)
            continue;
        tern_lock_acquire(&connection->endpoint->lock);
        tern_tcp_shut(connection, ETIMEDOUT);
        tern_lock_release(&connection->endpoint->lock);
        shutdown(connection->super.socket, SHUT_RDWR);
    }
}

int64_t tern_tcp_connections_advance(int64_t time)
{
    for (size_t i = 0; tern_tcp.is_finalizing && connections.ending < connections.count; i++)
        if (!connections.all[i]->is_ending)
            end(connections.all[i]);
    if (time >= connections.next_look) {
        look_for_silence();
        connections.next_look = time + TERN_SECOND;
    }
    release_drained();
    int64_t next = make_room(time);
    return connections.count && connections.next_look < next ? connections.next_look : next;
}
