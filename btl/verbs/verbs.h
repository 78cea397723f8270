/* btl/tern_verbs: RoCE, InfiniBand and iWARP. Each port in use is a rail, and a BTL module.
 *
 * A bounded number of peers have reliable connections (connection.h). Datagrams reach all others
 * (datagram.h). Either way a packet arrives with no further call, so this BTL can inject. */
#pragma once

#include <poll.h>
#include <pthread.h>
#include <rdma/rdma_cma.h>
#include <sys/queue.h>

#include "btl/common/activity.h"
#include "btl/common/cache.h"
#include "btl/common/cookies.h"
#include "btl/verbs/ports.h"
#include "btl/verbs/settings.h"
#include "btl/verbs/wire.h"

enum {
    TERN_VERBS_MAX_RAILS = TERN_GID_MOST_LISTS,
    TERN_VERBS_SEND_BUFFERS = 64,
    TERN_VERBS_MOST_PIECES = 3, /* of an inline send: a prefix, a header and a payload */
};

typedef enum { TERN_PATH_UNTRIED, TERN_PATH_ANSWERS, TERN_PATH_SILENT } tern_path_state_t;

/* This is the way from an address of a rail to one of another port. All processes on that port
 * share it, and with it an address handle and the outcome of a probe. */
typedef struct tern_verbs_path {
    tern_gid_t peer_gid;
    uint16_t lid;
    uint8_t own_choice, peer_choice;
    bool needs_grh;
    /* The datagrams' lock guards the rest. */
    tern_path_state_t state;
    struct ibv_ah *handle;
    int64_t next_lookup; /* of its Ethernet address, after one has failed */
} tern_verbs_path_t;

/* This is one rail of one peer, as seen from one rail here. A rank may have 100,000 of them. */
typedef struct tern_verbs_endpoint {
    tern_endpoint_t super;

    /* These are constant. */
    struct tern_verbs_rail *rail;
    tern_verbs_path_t *path;
    uint64_t secret;
    opal_process_name_t name;
    uint32_t datagram_queue; /* or the UDP port */
    uint8_t peer_rail, mtu;
    uint8_t features; /* that both ends have */
    atomic_bool has_left;

    /* The datagrams' lock guards these. */
    uint32_t next_sequence, expected;
    struct tern_verbs_flow *flow; /* null while nothing is under way */

    /* The rail's lock guards the rest. */
    struct tern_verbs_connection *connection;
    void *reserved; /* a send buffer, or a packet for datagrams */
    /* It leads to another rail of the peer's, which holds its windows. */
    struct tern_verbs_endpoint *detour;
    uint32_t demand_since, rejected_at; /* milliseconds */
    uint8_t demand, rejections;
    uint8_t detour_rail; /* its position plus one, once it has been looked for */
    bool has_reserved_buffer;
} tern_verbs_endpoint_t;

/* This is a send buffer, or a read, write or atomic under way. */
typedef struct tern_verbs_work {
    tern_fifo_item_t link;
    uint64_t number; /* of its last work request on the connection */
    char *buffer;    /* null for a read or write */
    bool is_rma;
    tern_rma_t rma;
} tern_verbs_work_t;

/* These receives wait to be posted together. */
typedef struct tern_verbs_unposted {
    tern_fifo_t receives;
    size_t count;
} tern_verbs_unposted_t;

/* The application's threads and the listener share this. */
typedef struct tern_verbs_datagrams {
    const struct tern_verbs_carrier *carrier;
    struct tern_verbs_ud *ud;
    int sockets[TERN_GID_CHOICES];
    pthread_t listener;
    int wake, alarm; /* eventfds, which wake the listener and the application */
    bool has_listener;
    atomic_bool needs_application;
    atomic_bool has_stale_handles;    /* an address may have moved in the port's table */
    unsigned eager_polls, lazy_polls; /* under `polling` */

    /* It guards all below. It may be taken beneath the rail's lock. */
    pthread_mutex_t lock;
    tern_table_t peers; /* endpoints, by their secrets */
    tern_table_t paths;
    LIST_HEAD(, tern_verbs_flow) flows;
    tern_fifo_t ready; /* flows with something to send */
    tern_fifo_t inbox; /* whole packets */
    size_t flow_count, unacknowledged_bytes, stored_bytes;
    int64_t last_timeouts, longest_interval;
    uint64_t polls, traffic; /* by which the listener sees whether it is needed */
    uint64_t random;
    tern_verbs_endpoint_t *silent; /* a peer that has stopped answering */
    bool listener_sleeps, listener_stands_by, listener_stops;
    bool has_sleeper, has_rung; /* the alarm is wanted, or has been written */
} tern_verbs_datagrams_t;

typedef struct tern_verbs_rail {
    tern_btl_t btl;
    size_t index;
    opal_process_name_t name; /* of this process */
    const tern_port_t *port;
    tern_verbs_address_t address;
    tern_depths_t depths;
    uint32_t queue_depth, most_pieces, prefix;
    struct ibv_context *context;
    struct ibv_pd *domain;
    struct ibv_comp_channel *channel;  /* of the connections' completions */
    struct rdma_event_channel *events; /* these two on iWARP */
    struct rdma_cm_id *listening[TERN_GID_CHOICES];
    tern_verbs_endpoint_t *self;
    tern_verbs_datagrams_t datagrams;
    tern_cookies_t cookies;
    tern_lock_t polling;
    atomic_bool in_use;
    bool is_draining; /* the PML is gone */

    /* It guards all below. No handler or callback runs beneath it. */
    tern_lock_t lock;
    struct ibv_cq *completions; /* null until the first connection */
    struct ibv_srq *receives;   /* null also on a device that has none */
    tern_table_t queues;        /* connections, by the number of their queue pair */
    LIST_HEAD(, tern_verbs_connection) connections;
    size_t handshakes;
    uint32_t attempts;
    tern_fifo_t owing; /* connections with a control packet to send */
    tern_fifo_t chunks, idle_buffers, idle_receives;
    tern_verbs_unposted_t unposted;
    tern_verbs_work_t buffers[TERN_VERBS_SEND_BUFFERS];
    tern_pool_t transfers;
    char *scratch; /* for reads whose bytes do not matter */
    uint32_t send_key;
    size_t idle_buffer_count;
    size_t slots, slot_limit;
    size_t receive_count, receive_limit, spare_receives, surplus, whole_surplus;
    bool has_chosen_receives, lacks_receives, has_told_of_shortage;
    bool has_asked_for_event, was_found_empty; /* see sleep.c */
    unsigned idle_polls;
    int64_t last_watch, last_sweep, last_closing, next_attempt, down_since;
    const char *change; /* the last event that has changed the port's addresses */
    tern_count_t bytes_sent;
} tern_verbs_rail_t;

typedef struct tern_verbs_counters {
    tern_count_t packets, rma_bytes, atomics, notifications;
    tern_count_t work_requests, inline_sends, copied_sends, completions, updates, receive_posts;
    tern_count_t connections, closed_connections, open_connections, recalled_credits;
    /* The listener adds to these too, so they are always changed atomically. */
    tern_count_t datagrams, resent_datagrams, repeated_calls;
} tern_verbs_counters_t;

extern tern_verbs_counters_t tern_verbs_counters;
extern tern_activity_t tern_verbs_activity;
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

static inline const tern_gid_t *tern_verbs_own_gid(const tern_verbs_rail_t *rail,
                                                   const tern_verbs_path_t *path)
{
    return &rail->address.choices.gids[path->own_choice];
}

/* rail.c */

/* Returns null, or the call that failed, with errno set. The rail has to be closed anyway. */
const char *tern_verbs_rail_open(tern_verbs_rail_t *rail);
void tern_verbs_rail_close(tern_verbs_rail_t *rail);

/* Returns about how much locked memory the rail needs with one connection. */
size_t tern_verbs_rail_need(const tern_verbs_rail_t *rail);
int tern_verbs_rail_poll(tern_verbs_rail_t *rail);

/* Tells the peers that this process leaves, and waits a bounded time for what has been sent. */
void tern_verbs_rail_drain(tern_verbs_rail_t *rail);

/* memory.c */

/* Returns registered pages that last as long as the rail, or null with errno set. */
struct ibv_mr *tern_verbs_add_chunk(tern_verbs_rail_t *rail, size_t size, unsigned access,
                                    size_t record_size, void **record);
void tern_verbs_free_chunks(tern_verbs_rail_t *rail);
bool tern_verbs_make_send_buffers(tern_verbs_rail_t *rail);
bool tern_verbs_register_memory(tern_btl_t *btl, void *base, size_t size, bool writable,
                                tern_registration_t *registration);
void tern_verbs_deregister_memory(tern_btl_t *btl, tern_registration_t *registration);

/* A device key has the rkey below the position of its rail. */
static inline size_t tern_verbs_rail_of_key(tern_device_key_t device)
{
    return device.key >> 32;
}

/* peers.c. The first two need the datagrams' lock, and make what they do not find. */
tern_verbs_path_t *tern_verbs_path_to(tern_verbs_rail_t *rail, tern_verbs_path_t wanted);

/* The header is one that the peer has sent, or would send. */
tern_verbs_endpoint_t *tern_verbs_endpoint_for(tern_verbs_rail_t *rail, tern_verbs_path_t *path,
                                               const tern_datagram_header_t *header,
                                               uint32_t datagram_queue);
struct ibv_ah_attr tern_verbs_attributes_of(const tern_verbs_rail_t *rail,
                                            const tern_verbs_path_t *path);
void tern_verbs_free_peers(tern_verbs_rail_t *rail);

/* pairing.c. No lock is held, since the first two may wait for PMIx and for probes. */
tern_endpoint_t *tern_verbs_reach(tern_btl_t *btl, opal_proc_t *proc);

/* Returns the endpoint of the same rail that leads to that rail of the peer's, or null. */
tern_verbs_endpoint_t *tern_verbs_detour(tern_verbs_endpoint_t *endpoint, size_t peer_rail);

/* This is for a rail that has just been opened. */
void tern_verbs_pair_with_self(tern_verbs_rail_t *rail);

/* post.c */
bool tern_verbs_send(tern_endpoint_t *super, uint8_t tag, const void *header, size_t header_size,
                     const void *payload, size_t payload_size);
void *tern_verbs_reserve(tern_endpoint_t *super, size_t size);
void tern_verbs_commit(tern_endpoint_t *super, uint8_t tag, size_t size);

/* transfer.c */
tern_rma_outcome_t tern_verbs_perform(const tern_rma_t *rma);
bool tern_verbs_is_zero_copy(tern_endpoint_t *super);

/* query.c. The second is for tern-info, while the rails are open. */
tern_availability_t tern_verbs_availability_of_ports(const tern_ports_t *ports);
void tern_verbs_list_ports(tern_info_t *info, const tern_ports_t *ports);

/* failure.c. The first three end the job. The peer may be null. */
_Noreturn TERN_COLD void tern_verbs_fail(const tern_verbs_rail_t *rail,
                                         const tern_verbs_endpoint_t *peer, const char *what,
                                         const char *likely_cause);
_Noreturn TERN_COLD void tern_verbs_fail_call(const tern_verbs_rail_t *rail, const char *call,
                                              int error);
_Noreturn TERN_COLD void tern_verbs_fail_work(const tern_verbs_rail_t *rail,
                                              const tern_verbs_endpoint_t *peer,
                                              const struct ibv_wc *completion);

/* Explains why a rail did not open. */
tern_availability_t tern_verbs_rail_fault(const tern_verbs_rail_t *rail, const char *call,
                                          int error);

/* Says once that the rail could not make a connection. */
TERN_COLD void tern_verbs_tell_of_shortage(tern_verbs_rail_t *rail, const char *call, int error);

bool tern_verbs_is_down(const tern_verbs_rail_t *rail);

/* watch.c. The rail is locked, and its completion queue empty. */
void tern_verbs_watch(tern_verbs_rail_t *rail);

/* Has the next idle poll look, since a process that sleeps polls rarely. The rail is locked. */
void tern_verbs_watch_soon(tern_verbs_rail_t *rail);

/* sleep.c. The first returns a descriptor for the caller to close, or -1. */
int tern_verbs_join_descriptors(void);
bool tern_verbs_rail_arm(tern_verbs_rail_t *rail);
