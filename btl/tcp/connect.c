/* The connecting side of a handshake. An attempt tries a peer's addresses one after another, round
 * after round and with ever more patience, until the peer itself answers on one. */
#include <errno.h>
#include <poll.h>
#include <sys/epoll.h>

#include "btl/tcp/proof.h"
#include "btl/tcp/tcp.h"
#include "util/clock.h"
#include "util/memory.h"

enum {
    /* These are in milliseconds, and for the first round. */
    CONNECT_PATIENCE = 250,
    ANSWER_PATIENCE = 2000,
    PAUSE = 4,
    LONGEST_PAUSE = 250,
    MILLISECOND = 1000000,
    MOST_DOUBLINGS = 16,
};

/* These stand beside the values of errno. */
enum { ANOTHER_PROCESS = -1, NO_ANSWER = -2 };

typedef struct attempt {
    tern_tcp_watched_t super;
    tern_fifo_item_t link;
    tern_tcp_endpoint_t *endpoint;
    enum { PAUSED, CONNECTING, GREETING, OVER } state; /* the two in the middle have a slot */
    bool is_for_rail;        /* it has one route, and its failure does no harm */
    int64_t since, deadline; /* of the present state */
    int64_t silence;         /* spent on tries and pauses since the peer's last sign of life */
    unsigned round, pauses;
    tern_tcp_hello_t hello;
    tern_tcp_answer_t answer;
    size_t filled;
    size_t position, count;
    struct candidate {
        tern_tcp_route_t route;
        int error;
    } candidates[];
} attempt_t;

static struct attempts {
    tern_fifo_t under_way, without_slot;
    size_t slots;
} attempts;

/* An address of this node's that has failed for one peer is tried last for the next. */
static atomic_bool has_failed[TERN_TCP_MAX_ADDRESSES];

static void on_event(tern_tcp_watched_t *watched, uint32_t events);

static void start(tern_tcp_endpoint_t *endpoint, const tern_tcp_route_t *routes, size_t count,
                  bool is_for_rail)
{
    attempt_t *attempt = tern_calloc(1, sizeof *attempt + count * sizeof *attempt->candidates);
    attempt->super = (tern_tcp_watched_t){-1, on_event};
    attempt->endpoint = endpoint;
    attempt->is_for_rail = is_for_rail;
    bool is_last[TERN_TCP_MAX_ROUTES];
    for (size_t i = 0; i < count; i++)
        is_last[i] = routes[i].local != TERN_TCP_ROUTED && has_failed[routes[i].local];
    for (int pass = 0; pass < 2; pass++)
        for (size_t i = 0; i < count; i++)
            if (is_last[i] == pass)
                attempt->candidates[attempt->count++].route = routes[i];
    tern_tcp.is_in_use = true;
    tern_tcp_hand_over(&tern_tcp.attempts, &attempt->link);
    tern_tcp_wake_thread();
}

static size_t routes_to(const tern_tcp_endpoint_t *endpoint, tern_tcp_route_t *routes)
{
    const tern_tcp_modex_t *peer = endpoint->modex;
    return peer ? tern_tcp_routes(&tern_tcp.modex, tern_tcp.local, tern_tcp.local_count, peer,
                                  routes)
                : 0;
}

void tern_tcp_connect(tern_tcp_endpoint_t *endpoint)
{
    tern_tcp_route_t routes[TERN_TCP_MAX_ROUTES];
    start(endpoint, routes, routes_to(endpoint, routes), false);
}

static unsigned bit_of_link(const tern_tcp_modex_t *modex, const tern_tcp_address_t *address)
{
    for (size_t i = 0; i < modex->count; i++)
        if (tern_tcp_address_equals(&modex->addresses[i], address))
            return 1U << modex->addresses[i].link % TERN_TCP_MAX_ADDRESSES;
    return 0;
}

/* A further rail is as fast as the first, and shares no interface with another on either side. */
void tern_tcp_connect_rails(tern_tcp_endpoint_t *endpoint)
{
    const tern_tcp_connection_t *first = tern_tcp_first_open(endpoint);
    const tern_tcp_modex_t *own = &tern_tcp.modex, *peer = endpoint->modex;
    if (!first || !peer)
        return;
    endpoint->has_asked_for_rails = true;
    unsigned own_links = 0, peer_links = 0, rails = 0;
    for (const tern_tcp_connection_t *each = first; each; each = each->sibling, rails++) {
        own_links |= bit_of_link(own, &each->local);
        peer_links |= bit_of_link(peer, &each->remote);
    }
    tern_tcp_route_t routes[TERN_TCP_MAX_ROUTES];
    size_t count = routes_to(endpoint, routes);
    for (size_t i = 0; i < count && rails < TERN_TCP_MAX_RAILS; i++) {
        if (routes[i].local == TERN_TCP_ROUTED || routes[i].speed != first->route.speed)
            continue;
        unsigned from = bit_of_link(own, &own->addresses[routes[i].local]);
        unsigned to = bit_of_link(peer, &peer->addresses[routes[i].remote]);
        if (from & own_links || to & peer_links)
            continue;
        own_links |= from, peer_links |= to, rails++;
        start(endpoint, &routes[i], 1, true);
    }
}

/* A process that has been stopped for a while does not count that time against its peer. */
static void wait_for(attempt_t *attempt, int64_t milliseconds)
{
    int64_t time = tern_now();
    attempt->silence += (time < attempt->deadline ? time : attempt->deadline) - attempt->since;
    attempt->since = time;
    attempt->deadline = time + milliseconds * MILLISECOND;
}

static int64_t patience(const attempt_t *attempt, int64_t first)
{
    return first << tern_min(attempt->round, MOST_DOUBLINGS);
}

static void close_socket(attempt_t *attempt)
{
    if (attempt->super.socket >= 0)
        close(tern_tcp_unwatch(&attempt->super));
    tern_tcp_slot_release();
    attempts.slots--;
    attempt->state = PAUSED;
    wait_for(attempt, 0);
}

/* Its length varies, so that two ranks that have turned each other away do not meet again. */
static void pause_briefly(attempt_t *attempt)
{
    size_t most = tern_min(PAUSE << tern_min(attempt->pauses++, MOST_DOUBLINGS), LONGEST_PAUSE);
    wait_for(attempt, (int64_t)(most / 2 + tern_tcp_nonce() % (most / 2)));
}

static void end(attempt_t *attempt, bool is_lost)
{
    tern_tcp_endpoint_t *endpoint = attempt->endpoint;
    attempt->state = OVER;
    if (attempt->is_for_rail)
        return;
    tern_lock_acquire(&endpoint->lock);
    endpoint->is_connecting = false;
    endpoint->is_lost = is_lost;
    tern_tcp_flush_unaided(endpoint);
    tern_lock_release(&endpoint->lock);
}

static const char *cause_of(int error)
{
    return error == ANOTHER_PROCESS ? "another process answers there"
           : error == NO_ANSWER     ? "nothing answers on the connection"
                                    : strerror(error);
}

/* A connection that the peer has made may have taken everything, and may already have ended. */
static bool lacks_connection(tern_tcp_endpoint_t *endpoint)
{
    tern_lock_acquire(&endpoint->lock);
    bool lacks = (endpoint->packets || endpoint->transfers.first) && !endpoint->has_left &&
                 !tern_tcp_first_open(endpoint);
    tern_lock_release(&endpoint->lock);
    return lacks;
}

static void give_up(attempt_t *attempt, bool was_refused)
{
    char details[TERN_TCP_MAX_ROUTES * 192] = "  No address of it is known.\n";
    const tern_tcp_modex_t *peer = attempt->endpoint->modex;
    for (size_t i = 0, length = 0; i < attempt->count; i++) {
        tern_tcp_route_t route = attempt->candidates[i].route;
        tern_tcp_address_t from = tern_tcp.modex.addresses[route.local % TERN_TCP_MAX_ADDRESSES];
        from.port = 0;
        bool is_routed = route.local == TERN_TCP_ROUTED;
        length +=
            snprintf(details + length, sizeof details - length, "  %s%s%s: %.64s\n",
                     tern_tcp_address_text(&peer->addresses[route.remote]).text,
                     is_routed ? "" : " from ", is_routed ? "" : tern_tcp_address_text(&from).text,
                     cause_of(attempt->candidates[i].error));
    }
    /* Behind a firewall that works one way, the peer may have connected meanwhile. */
    bool is_lost = !attempt->is_for_rail && lacks_connection(attempt->endpoint);
    if (is_lost)
        tern_tcp_fail_to_connect(attempt->endpoint, was_refused, details);
    end(attempt, is_lost);
}

static int64_t time_left(const attempt_t *attempt)
{
    return (int64_t)tern_tcp_settings.timeout * TERN_SECOND - attempt->silence;
}

static void end_round(attempt_t *attempt)
{
    bool is_refused = true, is_slow = false;
    for (size_t i = 0; i < attempt->count; i++) {
        int error = attempt->candidates[i].error;
        is_refused &= error == ECONNREFUSED || error == ANOTHER_PROCESS;
        is_slow |= error == ETIMEDOUT || error == NO_ANSWER;
    }
    attempt->position = 0;
    attempt->round += is_slow;
    if (is_refused || time_left(attempt) <= 0)
        give_up(attempt, is_refused);
    else
        pause_briefly(attempt);
}

static void try_next(attempt_t *attempt, int error)
{
    close_socket(attempt);
    struct candidate *candidate = &attempt->candidates[attempt->position];
    candidate->error = error;
    tern_tcp_count(&tern_tcp_counters.unusable_addresses, 1);
    if (candidate->route.local != TERN_TCP_ROUTED)
        has_failed[candidate->route.local] = true;
    /* The kernel of a process that has been stopped still takes a hello. */
    if (error == NO_ANSWER && !attempt->is_for_rail)
        attempt->silence = 0;
    if (++attempt->position == attempt->count)
        end_round(attempt);
}

/* Returns zero or the error. */
static int open_socket(attempt_t *attempt, tern_tcp_route_t route)
{
    const tern_tcp_address_t *remote = &attempt->endpoint->modex->addresses[route.remote];
    int socket = attempt->super.socket = tern_tcp_socket(remote);
    if (socket < 0)
        return errno;
    tern_tcp_socket_address_t address;
    if (route.local != TERN_TCP_ROUTED) {
        tern_tcp_address_t local = tern_tcp.modex.addresses[route.local];
        local.port = 0;
        /* Otherwise each connection would need a port that no other on this node has. */
        setsockopt(socket, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, &(int){1}, sizeof(int));
        if (bind(socket, &address.any, tern_tcp_socket_address_of(&local, &address)))
            return errno;
    }
    bool has_begun = !connect(socket, &address.any, tern_tcp_socket_address_of(remote, &address));
    return has_begun || errno == EINPROGRESS ? 0 : errno;
}

static void begin_connecting(attempt_t *attempt)
{
    int error = open_socket(attempt, attempt->candidates[attempt->position].route);
    if (error) {
        if (error == EMFILE)
            tern_tcp_make_room();
        try_next(attempt, error);
        return;
    }
    attempt->state = CONNECTING;
    /* The last round does not run far past the timeout. */
    int64_t left = time_left(attempt) / MILLISECOND / (int64_t)attempt->count;
    wait_for(attempt, (int64_t)tern_min(patience(attempt, CONNECT_PATIENCE),
                                        left > CONNECT_PATIENCE ? left : CONNECT_PATIENCE));
    tern_tcp_watch(&attempt->super, EPOLLOUT);
}

static void say_hello(attempt_t *attempt)
{
    tern_tcp_route_t route = attempt->candidates[attempt->position].route;
    tern_tcp_hello_t *hello = &attempt->hello;
    *hello = (tern_tcp_hello_t){.magic = TERN_TCP_MAGIC,
                                .layout = TERN_TCP_LAYOUT,
                                .speed = route.speed,
                                .order = route.order,
                                .from = tern_tcp.name,
                                .to = attempt->endpoint->name,
                                .nonce = tern_tcp_nonce()};
    hello->proof = tern_tcp_proof(attempt->endpoint->modex->key, TERN_TCP_HELLO, hello, NULL);
    /* This also fetches the error of a connect that has failed. */
    errno = ENOBUFS;
    if (send(attempt->super.socket, hello, sizeof *hello, MSG_NOSIGNAL) != sizeof *hello) {
        try_next(attempt, errno);
        return;
    }
    attempt->state = GREETING;
    attempt->filled = 0;
    wait_for(attempt, patience(attempt, ANSWER_PATIENCE));
    tern_tcp_watch(&attempt->super, EPOLLIN);
}

/* The peer uses the connection only once it has the confirmation, so until then it may be dropped.
 */
static void confirm(attempt_t *attempt)
{
    tern_tcp_route_t route = attempt->candidates[attempt->position].route;
    uint64_t proof = tern_tcp_proof(attempt->endpoint->modex->key, TERN_TCP_CONFIRMATION,
                                    &attempt->hello, &attempt->answer);
    errno = ENOBUFS;
    if (send(attempt->super.socket, &proof, sizeof proof, MSG_NOSIGNAL) != sizeof proof) {
        try_next(attempt, errno);
        return;
    }
    if (route.local != TERN_TCP_ROUTED)
        has_failed[route.local] = false;
    attempts.slots--;
    tern_tcp_connection_add(attempt->endpoint, tern_tcp_unwatch(&attempt->super), route, true);
    end(attempt, false);
}

static void read_answer(attempt_t *attempt)
{
    tern_tcp_answer_t *answer = &attempt->answer;
    int error = tern_tcp_read_part(attempt->super.socket, answer, sizeof *answer, &attempt->filled);
    if (error == EAGAIN)
        return;
    if (error || answer->proof != tern_tcp_proof(attempt->endpoint->modex->key, TERN_TCP_ANSWER,
                                                 &attempt->hello, answer)) {
        try_next(attempt, error ? error : ANOTHER_PROCESS);
    } else if (answer->verdict == TERN_TCP_ACCEPTED) {
        confirm(attempt);
    } else if (attempt->is_for_rail) {
        try_next(attempt, ECONNREFUSED);
    } else {
        close_socket(attempt);
        attempt->silence = 0;
        pause_briefly(attempt);
    }
}

static void on_event(tern_tcp_watched_t *watched, uint32_t events)
{
    (void)events;
    attempt_t *attempt = (attempt_t *)watched;
    (attempt->state == CONNECTING ? say_hello : read_answer)(attempt);
}

/* A thread that was kept from running must not take its own delay for the peer's. */
static bool has_event(const attempt_t *attempt)
{
    struct pollfd watched = {attempt->super.socket, attempt->state == CONNECTING ? POLLOUT : POLLIN,
                             0};
    return poll(&watched, 1, 0) > 0;
}

static attempt_t *pop(tern_fifo_t *queue)
{
    tern_fifo_item_t *link = tern_fifo_pop(queue);
    return link ? TERN_CONTAINER_OF(link, attempt_t, link) : NULL;
}

/* No rail is worth another peer's connection. */
static bool is_needed(const attempt_t *attempt)
{
    if (attempt->is_for_rail)
        return !tern_tcp.is_finalizing && tern_tcp_slots_taken() < tern_tcp.connection_limit / 2;
    return attempt->count && lacks_connection(attempt->endpoint);
}

/* Half of the slots are left for the peers' attempts, or ranks could turn each other away for ever.
 */
static void begin_while_there_is_room(void)
{
    for (attempt_t *attempt; (attempt = pop(&attempts.without_slot));) {
        if (!is_needed(attempt)) {
            give_up(attempt, false);
        } else if (attempts.slots < tern_tcp.connection_limit / 2 && tern_tcp_slot_take()) {
            attempts.slots++;
            begin_connecting(attempt);
        } else {
            tern_fifo_push_front(&attempts.without_slot, &attempt->link);
            return;
        }
        tern_fifo_push(&attempts.under_way, &attempt->link);
    }
}

static void expire(attempt_t *attempt)
{
    if (attempt->is_for_rail && tern_tcp.is_finalizing)
        try_next(attempt, ECONNREFUSED);
    else if (attempt->deadline <= tern_now() && !has_event(attempt))
        try_next(attempt,
                 attempt->state == GREETING && tern_tcp_is_acknowledged(attempt->super.socket)
                     ? NO_ANSWER
                     : ETIMEDOUT);
}

int64_t tern_tcp_attempts_advance(int64_t time)
{
    tern_fifo_t all = tern_tcp_take_over(&tern_tcp.attempts);
    for (attempt_t *attempt; (attempt = pop(&all));)
        tern_fifo_push(&attempts.without_slot, &attempt->link);
    begin_while_there_is_room();

    int64_t next = INT64_MAX;
    all = tern_fifo_take_all(&attempts.under_way);
    for (attempt_t *attempt; (attempt = pop(&all));) {
        if (attempt->state == CONNECTING || attempt->state == GREETING) {
            expire(attempt);
            /* Another attempt may be waiting for its slot. */
            if (attempt->super.socket < 0)
                next = time;
        }
        if (attempt->state == OVER) {
            free(attempt);
            continue;
        }
        next = attempt->deadline < next ? attempt->deadline : next;
        bool is_due = attempt->state == PAUSED && attempt->deadline <= time;
        tern_fifo_push(is_due ? &attempts.without_slot : &attempts.under_way, &attempt->link);
    }
    return next;
}

bool tern_tcp_has_attempts(void)
{
    tern_lock_acquire(&tern_tcp.lock);
    bool has_new = tern_tcp.attempts.first;
    tern_lock_release(&tern_tcp.lock);
    return has_new || attempts.under_way.first || attempts.without_slot.first;
}
