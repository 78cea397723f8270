/* btl/tern_verbs: reliable connections on RoCE, InfiniBand and iWARP. Each port in use is a rail,
 * and a BTL module.
 *
 * What has been posted leaves with no further call, so it can inject. */
#pragma once

#include <pthread.h>
#include <rdma/rdma_cma.h>

#include "btl/common/cache.h"
#include "btl/common/cookies.h"
#include "btl/verbs/credits.h"
#include "btl/verbs/ports.h"
#include "btl/verbs/settings.h"
#include "btl/verbs/wire.h"

enum {
    TERN_VERBS_MAX_RAILS = TERN_GID_MOST_LISTS,
    TERN_VERBS_QUEUE_DEPTH = 128, /* work requests on one connection, as far as the device allows */
    TERN_VERBS_SEND_BUFFERS = 64,
};

typedef enum {
    TERN_VERBS_IDLE,
    TERN_VERBS_CONNECTING,
    TERN_VERBS_ANSWERED, /* ready to receive, but the peer may not be */
    TERN_VERBS_CONNECTED,
    TERN_VERBS_CLOSED, /* one end has disconnected, and errors no longer count */
} tern_verbs_state_t;

/* This is a send buffer, or a read, write or atomic under way. */
typedef struct tern_verbs_work {
    tern_fifo_item_t link;
    uint64_t number; /* of its last work request on the connection */
    char *buffer;    /* null for a read or write */
    bool is_rma;
    tern_rma_t rma;
} tern_verbs_work_t;

typedef struct tern_verbs_endpoint {
    tern_endpoint_t super;
    struct tern_verbs_rail *rail;
    tern_verbs_work_t *reserved; /* under the endpoint's lock */

    /* The rail's lock guards the rest. */
    tern_verbs_state_t state;
    struct ibv_qp *queue;
    tern_credits_t credits;
    uint64_t posted, signalled, completed; /* work requests */
    uint32_t slots;                        /* taken in the send queue, posted or not */
    uint32_t inline_limit;
    tern_fifo_t work;
    bool owes_update, owes_rtu, has_disconnected;
    tern_fifo_item_t update_link;
    tern_depths_t depths;

    /* These serve the making of the connection. */
    tern_fifo_item_t connecting_link;
    bool is_connecting, has_receives;
    int64_t next_resend, resend_interval, silence;
    uint32_t first_sequence;
    struct ibv_ah *route;  /* not on iWARP */
    struct rdma_cm_id *id; /* on iWARP */
    /* On iWARP, this is the accepting end of the connection of a rank to itself. */
    struct tern_verbs_endpoint *loopback;
    const char *lost; /* shows that the peer is gone, unless its disconnect is still to be read */

    /* These are constant. */
    bool leads; /* this end has the lower name */
    tern_gid_t own_gid, peer_gid;
    uint8_t peer_rail, peer_choice;
    tern_verbs_address_t address;
} tern_verbs_endpoint_t;

/* Registered memory lasts as long as its rail. */
typedef struct tern_verbs_chunk {
    tern_fifo_item_t link;
    struct ibv_mr *region;
    struct tern_verbs_receive {
        char *buffer;
        uint32_t key;
    } receives[];
} tern_verbs_chunk_t;
typedef struct tern_verbs_receive tern_verbs_receive_t;

/* The listener has taken this connection message. */
typedef struct tern_verbs_request {
    tern_fifo_item_t link;
    tern_cm_message_t message;
    struct rdma_cm_id *id; /* on iWARP */
    int64_t time;
} tern_verbs_request_t;

/* This thread takes connection requests while the application computes, so that their sender can
 * tell a busy peer from one that it cannot reach. It makes no connections. */
typedef struct tern_verbs_listener {
    pthread_t thread;
    bool is_running;
    int stop; /* an eventfd */
    pthread_mutex_t lock;
    tern_table_t requests; /* the latest of each sender */
    atomic_bool has_requests;

    struct ibv_comp_channel *channel;
    struct ibv_cq *completions;
    struct ibv_qp *queue;
    struct ibv_mr *region;
    struct tern_verbs_datagrams *datagrams;

    struct rdma_event_channel *events;
    struct rdma_cm_id *ids[TERN_GID_CHOICES];
} tern_verbs_listener_t;

typedef struct tern_verbs_rail {
    tern_btl_t btl;
    size_t index;
    opal_process_name_t name; /* of this process */
    const tern_port_t *port;
    tern_verbs_address_t address;
    tern_depths_t depths;
    uint32_t queue_depth;
    struct ibv_context *context;
    struct ibv_pd *domain;
    struct ibv_cq *completions;
    struct ibv_srq *receives;
    struct rdma_event_channel *events; /* of the connections, on iWARP */
    tern_verbs_listener_t listener;
    tern_cookies_t cookies;
    tern_lock_t polling;
    atomic_bool in_use;
    bool is_draining; /* the PML is gone */

    /* It guards all below. No handler or callback runs beneath it. */
    tern_lock_t lock;
    tern_table_t peers;  /* by job and rank */
    tern_table_t queues; /* endpoints, by the number of their queue pair */
    tern_fifo_t connecting, owing_updates;
    tern_fifo_t chunks, idle_buffers;
    tern_verbs_work_t buffers[TERN_VERBS_SEND_BUFFERS];
    tern_pool_t transfers;
    char *scratch; /* for reads whose bytes do not matter */
    uint32_t send_key;
    size_t idle_buffer_count;
    size_t slots, slot_limit;
    size_t receive_count, receive_limit, spare_receives, surplus;
    size_t connections;
    unsigned idle_polls;
    int64_t last_watch, down_since;
    tern_count_t bytes_sent;
} tern_verbs_rail_t;

typedef struct tern_verbs_counters {
    tern_count_t packets, rma_bytes, atomics, notifications;
    tern_count_t work_requests, inline_sends, completions, updates;
    tern_count_t connections, resends;
} tern_verbs_counters_t;

extern tern_verbs_counters_t tern_verbs_counters;
extern tern_verbs_rail_t tern_verbs_rails[TERN_VERBS_MAX_RAILS];
extern size_t tern_verbs_rail_count;
TERN_EXPORT extern tern_btl_component_t mca_btl_tern_verbs_component;

static inline tern_verbs_endpoint_t *tern_verbs_endpoint_of(tern_endpoint_t *super)
{
    return (tern_verbs_endpoint_t *)super;
}

static inline tern_verbs_rail_t *tern_verbs_rail_of(tern_btl_t *btl)
{
    return (tern_verbs_rail_t *)btl;
}

/* The id of a receive is its address plus this, and that of a send twice its number. */
enum { TERN_VERBS_RECEIVE_BIT = 1 };

/* rail.c */

/* Returns null, or the call that failed, with errno set. The rail has to be closed anyway. */
const char *tern_verbs_rail_open(tern_verbs_rail_t *rail);
void tern_verbs_rail_close(tern_verbs_rail_t *rail);

/* Returns about how much locked memory the rail needs with so many connections. */
size_t tern_verbs_rail_need(const tern_verbs_rail_t *rail, size_t connections);

/* memory.c. The rail is locked for the first two, or not yet in use. */
bool tern_verbs_make_send_buffers(tern_verbs_rail_t *rail);

/* Sets so many posted receives aside for a connection. On failure it sets errno. */
bool tern_verbs_take_receives(tern_verbs_rail_t *rail, size_t count);
void tern_verbs_post_receive(tern_verbs_rail_t *rail, tern_verbs_receive_t *receive);
void tern_verbs_free_buffers(tern_verbs_rail_t *rail);
bool tern_verbs_register_memory(tern_btl_t *btl, void *base, size_t size, bool writable,
                                tern_registration_t *registration);
void tern_verbs_deregister_memory(tern_btl_t *btl, tern_registration_t *registration);

/* peers.c */
tern_endpoint_t *tern_verbs_reach(tern_btl_t *btl, opal_proc_t *proc);

/* Returns null for a process that this one has not been introduced to. */
tern_verbs_endpoint_t *tern_verbs_sender_of(tern_verbs_rail_t *rail,
                                            const tern_cm_message_t *message);

/* connect.c. The rail is locked for all but the last. */
void tern_verbs_connect(tern_verbs_endpoint_t *endpoint);
void tern_verbs_keep_connecting(tern_verbs_endpoint_t *endpoint);
void tern_verbs_make_queue(tern_verbs_endpoint_t *endpoint);
void tern_verbs_drop_queue(tern_verbs_endpoint_t *endpoint);
tern_cm_message_t tern_verbs_cm_message_of(const tern_verbs_endpoint_t *endpoint,
                                           tern_cm_kind_t kind);

/* The end that learns first that both are ready sends an RTU (ready to use). */
void tern_verbs_on_connected(tern_verbs_endpoint_t *endpoint, bool sends_rtu);
int tern_verbs_tend_connections(tern_verbs_rail_t *rail);

/* datagram.c, for RoCE and InfiniBand, and iwarp.c. Each has a part that runs in the listener's
 * thread; for the rest the rail is locked, or not yet in use. */
typedef struct tern_verbs_method {
    const char *(*open)(tern_verbs_rail_t *rail); /* as tern_verbs_rail_open */
    void (*close)(tern_verbs_rail_t *rail);
    int (*descriptor)(const tern_verbs_rail_t *rail); /* on which the listener waits */
    void (*take_requests)(tern_verbs_rail_t *rail);   /* in the listener's thread */
    void (*connect)(tern_verbs_endpoint_t *endpoint); /* again and again until it is connected */
    /* The endpoint is null for a sender that is not known yet. */
    void (*answer)(tern_verbs_endpoint_t *endpoint, const tern_verbs_request_t *request);
    void (*poll)(tern_verbs_rail_t *rail); /* or null */
} tern_verbs_method_t;

extern const tern_verbs_method_t tern_verbs_datagram_method, tern_verbs_iwarp_method;

static inline const tern_verbs_method_t *tern_verbs_method(const tern_verbs_rail_t *rail)
{
    return rail->port->is_iwarp ? &tern_verbs_iwarp_method : &tern_verbs_datagram_method;
}

/* listener.c */
const char *tern_verbs_listener_start(tern_verbs_rail_t *rail);
void tern_verbs_listener_stop(tern_verbs_rail_t *rail);

/* Returns the request that the new one replaces, or null. Requests are for the caller to free. */
tern_verbs_request_t *tern_verbs_listener_add(tern_verbs_listener_t *listener,
                                              const tern_cm_message_t *message,
                                              struct rdma_cm_id *id);
tern_fifo_t tern_verbs_listener_take(tern_verbs_listener_t *listener, int64_t until);

/* post.c */
bool tern_verbs_send(tern_endpoint_t *super, uint8_t tag, const void *header, size_t header_size,
                     const void *payload, size_t payload_size);
void *tern_verbs_reserve(tern_endpoint_t *super, size_t size);
void tern_verbs_commit(tern_endpoint_t *super, uint8_t tag, size_t size);
tern_rma_outcome_t tern_verbs_perform(const tern_rma_t *rma);

/* The rail is locked. Returns false if there is no room. */
bool tern_verbs_post_control(tern_verbs_endpoint_t *endpoint, tern_verbs_packet_kind_t kind);

/* complete.c. The rail is locked for the first. */
void tern_verbs_owe_update(tern_verbs_endpoint_t *endpoint);
int tern_verbs_rail_poll(tern_verbs_rail_t *rail);

/* Sends a disconnect on every connection, and waits a bounded time for what has been posted. */
void tern_verbs_drain(tern_verbs_rail_t *rail);

/* query.c. The second is for tern-info, while the rails are open. */
tern_availability_t tern_verbs_availability_of_ports(const tern_ports_t *ports);
void tern_verbs_list_ports(tern_info_t *info, const tern_ports_t *ports);

/* failure.c. The first three end the job. The peer may be null. */
_Noreturn TERN_COLD void tern_verbs_fail(const tern_verbs_rail_t *rail,
                                         const tern_verbs_endpoint_t *peer, const char *what,
                                         const char *likely_cause);
_Noreturn TERN_COLD void tern_verbs_fail_call(const tern_verbs_rail_t *rail,
                                              const tern_verbs_endpoint_t *peer, const char *call,
                                              int error);
_Noreturn TERN_COLD void tern_verbs_fail_work(const tern_verbs_rail_t *rail,
                                              const tern_verbs_endpoint_t *peer,
                                              const struct ibv_wc *completion);

/* Explains why a rail did not open. */
tern_availability_t tern_verbs_rail_fault(const tern_verbs_rail_t *rail, const char *call,
                                          int error);

/* Reads the device's events now and then. The rail is locked, and its completion queue empty. */
void tern_verbs_watch(tern_verbs_rail_t *rail);
