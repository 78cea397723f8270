/* btl/tern_tcp. The application's threads write and read the sockets. One thread of the BTL's own
 * makes and ends the connections, and writes what the application has left behind.
 *
 * That thread exists even where the host has no threads, so the locks here are always taken. It
 * parses no frame and calls nothing of the host's. An endpoint's lock comes before the shared one.
 */
#pragma once

#include <pthread.h>

#include "btl/common/cookies.h"
#include "btl/tcp/address.h"
#include "btl/tcp/burst.h"
#include "btl/tcp/stream.h"

enum {
    TERN_TCP_MAX_RAILS = 4,
    TERN_TCP_MOST_UNPROVED = 8,     /* connections that have not yet said a whole hello */
    TERN_TCP_HOLD_LIMIT = 64 << 10, /* bytes for one peer that a burst may keep back */
    TERN_TCP_CHUNK_LIMIT = TERN_TCP_HOLD_LIMIT + sizeof(tern_tcp_frame_t) + TERN_TCP_PACKET_LIMIT,
};

/* Whatever the thread waits on begins with this. */
typedef struct tern_tcp_watched {
    int socket;
    void (*on_event)(struct tern_tcp_watched *watched, uint32_t events);
} tern_tcp_watched_t;

/* Whole frames that wait to be written, or one packet that is being read. */
typedef struct tern_tcp_chunk {
    tern_fifo_item_t link;
    size_t size, capacity;
    char bytes[];
} tern_tcp_chunk_t;

/* A put or a get, or the answer to one. It leaves as frames of one slice each. */
typedef struct tern_tcp_transfer {
    tern_fifo_item_t link;
    tern_tcp_header_t header; /* of its next frame */
    const char *data;
    size_t untaken, unwritten; /* bytes of the data */
    size_t unanswered;         /* bytes that the peer has still to acknowledge or to send */
    bool is_queued;            /* a frame of it has not been written yet */
    tern_rma_t rma;            /* all zeros for an answer */
} tern_tcp_transfer_t;

typedef enum {
    TERN_TCP_OPEN,
    TERN_TCP_CLOSING, /* it takes no further transfer */
    TERN_TCP_SAYING_GOODBYE,
    TERN_TCP_SHUT, /* for writing; it is read until the peer has done the same */
} tern_tcp_state_t;

typedef struct tern_tcp_connection {
    tern_tcp_watched_t super;
    struct tern_tcp_endpoint *endpoint;
    tern_tcp_address_t local, remote;
    tern_tcp_route_t route;
    bool is_outgoing;
    _Atomic uint64_t last_use; /* as the number of a burst */

    /* The endpoint's lock guards these. */
    struct tern_tcp_connection *sibling;
    tern_tcp_state_t state;
    int error;
    bool awaits_room;  /* the thread hears when the socket has some */
    bool is_shallow;   /* the socket takes little more than it can send at once */
    bool is_favourite; /* the poll reads it without asking, and nobody else watches it */
    struct tern_tcp_output {
        size_t size, written;
        tern_tcp_chunk_t *chunk; /* or else it is one frame: */
        tern_tcp_header_t header;
        const char *payload;
        tern_tcp_transfer_t *transfer;
    } output;

    /* These belong to whoever polls. */
    tern_tcp_stream_t stream;
    tern_tcp_chunk_t *partial;
    bool is_drained; /* nothing more is read here */
    tern_fifo_item_t drained_link;

    /* These belong to the thread. */
    size_t position; /* among all connections */
    bool is_ending, was_silent;
    bool is_reading; /* in place of the poll, which gets these bytes at the end: */
    char *unread;
    size_t unread_size;
} tern_tcp_connection_t;

typedef struct tern_tcp_endpoint {
    tern_endpoint_t super;
    uint64_t name;
    tern_tcp_modex_t *_Atomic modex; /* null while the peer is known only from its hello */
    _Atomic int64_t awaited;         /* puts and replies that this process expects of it */
    atomic_bool has_left;            /* it has finalized */

    tern_lock_t lock;                   /* guards the rest */
    tern_tcp_connection_t *connections; /* those that are not shut, the best first */
    tern_tcp_chunk_t *packets;
    tern_fifo_t transfers;
    tern_tcp_burst_t burst;
    int64_t held_at; /* when the last of the packets was held, or zero */
    bool is_pending; /* something has not been written yet */
    bool is_listed;  /* among the unflushed */
    bool is_connecting, has_asked_for_rails, was_connected;
    bool is_unaided; /* the thread is writing */
    bool is_lost;    /* none of its addresses works */
    tern_fifo_item_t unflushed_link;
} tern_tcp_endpoint_t;

/* The thread cannot end the job, so it leaves one of these for the next poll. */
typedef struct tern_tcp_failure {
    tern_fifo_item_t link;
    tern_tcp_endpoint_t *endpoint;
    int64_t time;
    enum {
        TERN_TCP_LOST,
        TERN_TCP_UNREACHABLE,
        TERN_TCP_REFUSED,
        TERN_TCP_REFUSED_NOW /* by a peer that had a connection earlier */
    } kind;
    char details[];
} tern_tcp_failure_t;

typedef struct tern_tcp {
    tern_btl_t btl;
    uint64_t name;
    tern_tcp_modex_t modex;
    tern_tcp_address_t *local; /* all of the node's addresses, used or not */
    size_t local_count;
    tern_tcp_watched_t listeners[TERN_TCP_MAX_ADDRESSES];
    size_t connection_limit;
    int send_buffer, receive_buffer;

    int arrivals; /* an epoll descriptor for all connections and for `news` */
    int news;     /* an eventfd by which the thread wakes the application */
    int timer;    /* has the thread write what the application has not */
    atomic_bool is_in_use, is_active, has_news, has_failures;
    atomic_bool is_finalizing, has_ended;
    _Atomic int64_t pending; /* endpoints */
    tern_tcp_bursts_t bursts;

    tern_lock_t lock; /* guards the rest, and nothing runs beneath it */
    tern_table_t endpoints;
    tern_fifo_t unflushed, finished, failures, drained, unread, attempts, spare_chunks;
    size_t spare_count;
    atomic_bool has_unflushed;
    int64_t deadline; /* of the timer, or zero */
} tern_tcp_t;

typedef struct tern_tcp_settings {
    size_t connections, timeout, hold;
} tern_tcp_settings_t;

typedef struct tern_tcp_counters {
    tern_count_t packets, rma_bytes, writes, held, connections, open_connections, evictions;
    tern_count_t strangers, unusable_addresses;
} tern_tcp_counters_t;

extern tern_tcp_t tern_tcp;
extern tern_tcp_settings_t tern_tcp_settings;
extern tern_tcp_counters_t tern_tcp_counters;
TERN_EXPORT extern tern_btl_component_t mca_btl_tern_tcp_component;

static inline void tern_tcp_count(tern_count_t *counter, int64_t amount)
{
    atomic_fetch_add_explicit(counter, amount, memory_order_relaxed);
}

static inline void tern_tcp_set_option(int socket, int level, int option, size_t value)
{
    setsockopt(socket, level, option, &(int){(int)value}, sizeof(int));
}

static inline tern_tcp_endpoint_t *tern_tcp_endpoint(tern_endpoint_t *super)
{
    return (tern_tcp_endpoint_t *)super;
}

/* These two serve the queues that the shared lock guards. */
static inline void tern_tcp_hand_over(tern_fifo_t *queue, tern_fifo_item_t *item)
{
    tern_lock_acquire(&tern_tcp.lock);
    tern_fifo_push(queue, item);
    tern_lock_release(&tern_tcp.lock);
}

static inline tern_fifo_t tern_tcp_take_over(tern_fifo_t *queue)
{
    tern_lock_acquire(&tern_tcp.lock);
    tern_fifo_t all = tern_fifo_take_all(queue);
    tern_lock_release(&tern_tcp.lock);
    return all;
}

static inline void tern_tcp_note_use(tern_tcp_connection_t *connection)
{
    atomic_store_explicit(&connection->last_use, tern_tcp_burst_number(&tern_tcp.bursts),
                          memory_order_relaxed);
}

/* interfaces.c */

/* Listens on the chosen addresses, and lists all in `info` unless that is null. */
tern_availability_t tern_tcp_interfaces_open(tern_info_t *info);
void tern_tcp_interfaces_close(void);

/* Returns a nonblocking socket with the settings' buffers, or -1. */
int tern_tcp_socket(const tern_tcp_address_t *address);

/* endpoints.c */

tern_tcp_endpoint_t *tern_tcp_endpoint_named(uint64_t name);
tern_endpoint_t *tern_tcp_reach(tern_btl_t *btl, opal_proc_t *proc);

/* Finds the process and the addresses of a peer that has connected and will need an answer. */
void tern_tcp_introduce(tern_tcp_endpoint_t *endpoint);
void tern_tcp_endpoints_free(void);

/* chunks.c */

/* Returns the chunk, which may be null, or a larger one, with room for so many more bytes. */
tern_tcp_chunk_t *tern_tcp_chunk_extend(tern_tcp_chunk_t *chunk, size_t size);
void tern_tcp_chunk_free(tern_tcp_chunk_t *chunk);

/* send.c */

extern const tern_btl_inject_t tern_tcp_inject;

/* output.c. The endpoint is locked for all but the last three. */

/* Returns the connection that takes the packets, or null if none is open. */
tern_tcp_connection_t *tern_tcp_first_open(const tern_tcp_endpoint_t *endpoint);

/* Returns the number of bytes that the socket has taken. An error shuts the connection. */
size_t tern_tcp_write(tern_tcp_connection_t *connection, struct iovec *parts, size_t count);

/* Has the connection go on with the endpoint's packets, of which it has written so many bytes. */
void tern_tcp_take_packets(tern_tcp_connection_t *connection, size_t written);

/* Writes some of what waits, or has a connection made for it. Returns whether it has written. */
bool tern_tcp_flush(tern_tcp_endpoint_t *endpoint);

/* This follows every change to an endpoint's output. It sees to it that the rest is written. */
void tern_tcp_follow_up(tern_tcp_endpoint_t *endpoint, bool has_written);

/* This is the thread's flush and follow-up, which need no poll. */
void tern_tcp_flush_unaided(tern_tcp_endpoint_t *endpoint);

/* Writes nothing more on the connection. */
void tern_tcp_shut(tern_tcp_connection_t *connection, int error);

/* Returns the number of endpoints for which it has written something. */
int tern_tcp_flush_all(void);
void tern_tcp_flush_all_unaided(void);
void tern_tcp_on_timer(void);

/* transfers.c */

extern const tern_btl_notified_write_t tern_tcp_notified_write;
tern_rma_outcome_t tern_tcp_perform(const tern_rma_t *rma);
void *tern_tcp_transfer_place(tern_tcp_endpoint_t *endpoint, const tern_tcp_header_t *header);
void tern_tcp_transfer_take(tern_tcp_endpoint_t *endpoint, const tern_tcp_header_t *header);

/* Passes the transfer on to the next poll if nothing of it is left. Its endpoint is locked. */
void tern_tcp_transfer_check(tern_tcp_transfer_t *transfer);
int tern_tcp_transfers_complete(void);
void tern_tcp_transfers_free(void);

/* receive.c */

int tern_tcp_poll(tern_until_t until);
extern const tern_btl_wait_t tern_tcp_wait;

/* This is for the thread. If it returns true, the poll leaves the connection alone from now on. */
bool tern_tcp_stop_reading(tern_tcp_connection_t *connection);

/* Reads and drops all that comes, until every connection has ended. */
void tern_tcp_drain(void);

/* failure.c */

/* The details are lines for the message. */
void tern_tcp_fail_to_connect(tern_tcp_endpoint_t *endpoint, bool was_refused, const char *details);
void tern_tcp_fail(const tern_tcp_connection_t *connection, const char *cause);

/* Ends the job if a failure matters. */
void tern_tcp_report_failures(void);

/* thread.c */

/* Returns the name of the call that has failed, with errno set, or null. */
const char *tern_tcp_thread_start(void);

/* It returns once no connection is left. */
void tern_tcp_thread_stop(void);
void tern_tcp_wake_thread(void);
void tern_tcp_wake_application(void);

/* With no events, it does not hear of errors either. */
void tern_tcp_watch(tern_tcp_watched_t *watched, uint32_t events);

/* The rest is for the thread alone. */

/* Takes the socket out of the thread's sight, and returns it. */
int tern_tcp_unwatch(tern_tcp_watched_t *watched);
uint64_t tern_tcp_nonce(void);

/* Reads on in a message of the handshake. Returns 0 when it is whole, or else EAGAIN or the error.
 * The end of the stream counts as ECONNRESET. */
int tern_tcp_read_part(int socket, void *message, size_t size, size_t *filled);

/* connect.c. Any thread may call the first two. */

void tern_tcp_connect(tern_tcp_endpoint_t *endpoint);
void tern_tcp_connect_rails(tern_tcp_endpoint_t *endpoint);

/* This and the others of its kind do what is due, and return the time at which more will be. */
int64_t tern_tcp_attempts_advance(int64_t time);
bool tern_tcp_has_attempts(void);

/* accept.c */

void tern_tcp_on_listener(tern_tcp_watched_t *listener, uint32_t events);
int64_t tern_tcp_greetings_advance(int64_t time);

/* connections.c. Any thread may call the first. */

/* Has the thread watch for what the connection's state calls for. Its endpoint is locked. */
void tern_tcp_connection_watch(tern_tcp_connection_t *connection);

/* Each connection takes a slot, from its hello on. A failure has others make room. */
bool tern_tcp_slot_take(void);
void tern_tcp_slot_release(void);
void tern_tcp_make_room(void);
size_t tern_tcp_slots_taken(void);

/* Takes over a socket whose handshake is done, and its slot. */
void tern_tcp_connection_add(tern_tcp_endpoint_t *endpoint, int socket, tern_tcp_route_t route,
                             bool is_outgoing);
int64_t tern_tcp_connections_advance(int64_t time);

/* liveness.c */

/* Has the kernel find out when the host at the other end of an idle socket is gone. */
void tern_tcp_keep_alive(int socket);

/* Tells whether the host has left what was sent to it unanswered for about the timeout. */
bool tern_tcp_is_silent(int socket);

/* Returns one of the kernel's, such as TCP_ESTABLISHED. */
int tern_tcp_socket_state(int socket);
bool tern_tcp_is_acknowledged(int socket);
