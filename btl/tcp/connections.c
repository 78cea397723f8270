/* A connection's life after its handshake.
 *
 * Either side may end one at any time: it writes what it has begun, says goodbye and shuts its
 * half. The other side's thread then does the same, and each reads on to the end. So closing loses
 * nothing, and serves for a crossing, for the limit on descriptors and for finalizing alike. */
#include <errno.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>

#include "btl/tcp/tcp.h"
#include "util/clock.h"
#include "util/memory.h"

/* While there is no slot, a further connection is ended after so many nanoseconds. */
enum { EVICTION_GAP = 5000000 };

enum { READ_STEP = 64 << 10 };

static struct connections {
    tern_tcp_connection_t **all;
    size_t count, capacity;
    size_t ending, slots;
    bool wants_room;
    tern_fifo_t drained; /* they are read to the end, and wait for their last bytes to leave */
    int64_t next_look, next_eviction;
} connections;

bool tern_tcp_slot_take(void)
{
    bool has_room = connections.slots < tern_tcp.connection_limit;
    connections.slots += has_room;
    connections.wants_room |= !has_room;
    return has_room;
}

void tern_tcp_slot_release(void)
{
    connections.slots--;
}

void tern_tcp_make_room(void)
{
    connections.wants_room = true;
}

size_t tern_tcp_slots_taken(void)
{
    return connections.slots;
}

void tern_tcp_connection_watch(tern_tcp_connection_t *connection)
{
    uint32_t events = EPOLLET | EPOLLRDHUP | (connection->awaits_room ? EPOLLOUT : 0) |
                      (connection->is_reading ? EPOLLIN : 0);
    bool is_spared =
        connection->is_favourite && connection->state == TERN_TCP_OPEN && !connection->awaits_room;
    tern_tcp_watch(&connection->super, is_spared ? 0 : events);
}

/* The endpoint is locked. */
static void begin_ending(tern_tcp_connection_t *connection)
{
    if (connection->is_ending)
        return;
    connections.ending++;
    connection->is_ending = true;
    if (connection->state == TERN_TCP_OPEN)
        connection->state = TERN_TCP_CLOSING;
    if (connection->is_favourite)
        tern_tcp_connection_watch(connection);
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

/* The endpoint is locked. */
static void read_on(tern_tcp_connection_t *connection)
{
    ssize_t size;
    do {
        connection->unread = tern_realloc(connection->unread, connection->unread_size + READ_STEP);
        size = recv(connection->super.socket, connection->unread + connection->unread_size,
                    READ_STEP, 0);
        connection->unread_size += size > 0 ? (size_t)size : 0;
    } while (size > 0);
    if (size && errno == EAGAIN)
        return;
    if (size)
        tern_tcp_shut(connection, errno);
    connection->unread = tern_realloc(connection->unread, connection->unread_size + 1);
    connection->is_reading = false;
    tern_fifo_push(&connections.drained, &connection->drained_link);
}

static void on_event(tern_tcp_watched_t *watched, uint32_t events)
{
    tern_tcp_connection_t *connection = (tern_tcp_connection_t *)watched;
    tern_tcp_endpoint_t *endpoint = connection->endpoint;
    tern_lock_acquire(&endpoint->lock);
    if (connection->awaits_room) {
        connection->awaits_room = false;
        tern_tcp_connection_watch(connection);
    }
    if (events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR))
        begin_ending(connection);
    if (connection->is_reading)
        read_on(connection);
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
    tern_tcp.is_in_use = true;
    tern_tcp_set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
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

    tern_lock_acquire(&endpoint->lock);
    tern_tcp_connection_watch(connection);
    tern_tcp_connection_t **link = &endpoint->connections;
    while (*link && !tern_tcp_route_is_better(route, (*link)->route))
        link = &(*link)->sibling;
    connection->sibling = *link;
    *link = connection;
    endpoint->was_connected = true;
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

/* The kernel would give up on the last bytes of a closed socket while their receiver computes. */
static bool has_finished(tern_tcp_connection_t *connection)
{
    tern_lock_acquire(&connection->endpoint->lock);
    bool is_shut = connection->state == TERN_TCP_SHUT;
    int error = connection->error;
    tern_lock_release(&connection->endpoint->lock);
    if (!is_shut)
        return false;
    int socket = connection->super.socket;
    if (!error && !tern_tcp_is_acknowledged(socket) && tern_tcp_socket_state(socket) != TCP_CLOSE)
        return false;
    if (!error)
        getsockopt(socket, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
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
    if (connection->unread) {
        tern_tcp_hand_over(&tern_tcp.unread, &connection->drained_link);
        tern_tcp.has_news = true;
        tern_tcp_wake_application();
    } else {
        free(connection);
    }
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

/* A socket can be closed only when it has been read to its end, and the application may be away.
 * Once the peer has this side's goodbye, that end is about to come. */
static bool read_in_place_of_application(void)
{
    bool has_begun = false;
    for (size_t i = 0; i < connections.count; i++) {
        tern_tcp_connection_t *connection = connections.all[i];
        if (!connection->is_ending || connection->unread)
            continue;
        int state = tern_tcp_socket_state(connection->super.socket);
        if ((state != TCP_FIN_WAIT2 && state != TCP_CLOSE) || !tern_tcp_stop_reading(connection))
            continue;
        tern_lock_acquire(&connection->endpoint->lock);
        connection->is_reading = true;
        tern_tcp_connection_watch(connection);
        read_on(connection);
        tern_lock_release(&connection->endpoint->lock);
        has_begun = true;
    }
    return has_begun;
}

/* Several end at once, since each takes a round trip. More follow if those are held up. */
static int64_t make_room(int64_t time)
{
    if (!connections.wants_room)
        return INT64_MAX;
    connections.wants_room = false;
    size_t wanted = tern_min(tern_tcp.connection_limit / 8 + 1, connections.count);
    if (connections.ending >= wanted) {
        if (time < connections.next_eviction)
            return connections.next_eviction;
        if (!read_in_place_of_application())
            evict_least_used();
    }
    while (connections.ending < wanted)
        evict_least_used();
    return connections.next_eviction = time + EVICTION_GAP;
}

static void look_at_all(void)
{
    for (size_t i = 0; i < connections.count; i++) {
        tern_tcp_connection_t *connection = connections.all[i];
        int socket = connection->super.socket;
        /* The favourite is not watched, and the application may have stopped reading it. */
        if (!connection->is_ending && tern_tcp_socket_state(socket) != TCP_ESTABLISHED)
            end(connection);
        bool was_silent = connection->was_silent;
        connection->was_silent = tern_tcp_is_silent(socket);
        /* At a single look, the answer may just be on its way. */
        if (!was_silent || !connection->was_silent)
            continue;
        tern_lock_acquire(&connection->endpoint->lock);
        tern_tcp_shut(connection, ETIMEDOUT);
        tern_lock_release(&connection->endpoint->lock);
        shutdown(socket, SHUT_RDWR);
    }
}

int64_t tern_tcp_connections_advance(int64_t time)
{
    for (size_t i = 0; tern_tcp.is_finalizing && connections.ending < connections.count; i++)
        if (!connections.all[i]->is_ending)
            end(connections.all[i]);
    if (time >= connections.next_look) {
        look_at_all();
        connections.next_look = time + TERN_SECOND;
    }
    int64_t next = make_room(time);
    size_t slots = connections.slots;
    release_drained();
    /* An attempt may be waiting for one of those slots. */
    if (connections.slots < slots)
        return time;
    return connections.count && connections.next_look < next ? connections.next_look : next;
}
