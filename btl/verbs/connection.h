/* Reliable connections. The rail is locked for all of this, unless a comment says otherwise. */
#pragma once

#include "btl/verbs/credits.h"
#include "btl/verbs/verbs.h"

enum {
    TERN_VERBS_QUEUE_DEPTH = 128, /* work requests on one connection, as far as the device allows */
    TERN_VERBS_CONTROL_SLOTS = 2, /* of those, kept for a credit update and the last packet */
    TERN_VERBS_FIRST_RECEIVES = TERN_FIRST_WINDOW + TERN_SPARE_RECEIVES,
    /* Receives are posted so many at a time, so a queue has so many more than credits stand for. */
    TERN_VERBS_SHARED_BATCH = 16,
    TERN_VERBS_OWN_BATCH = 4,
};

/* The id of a receive is its address plus this, and that of a send twice its number. */
enum { TERN_VERBS_RECEIVE_BIT = 1 };

typedef enum {
    TERN_VERBS_REQUESTED,
    TERN_VERBS_ANSWERED, /* both have agreed, but the peer may not be ready to receive */
    TERN_VERBS_CONNECTED,
    TERN_VERBS_CLOSING, /* new packets go as datagrams */
} tern_verbs_state_t;

typedef struct tern_verbs_receive {
    tern_fifo_item_t link;
    tern_fifo_item_t owner_link; /* on a device with no shared receive queue */
    char *buffer;
    uint32_t key;
} tern_verbs_receive_t;

typedef struct tern_verbs_connection {
    tern_verbs_endpoint_t *endpoint;
    tern_verbs_rail_t *rail;
    tern_verbs_state_t state;
    struct ibv_qp *queue;
    tern_credits_t credits;
    uint64_t posted, signalled, completed; /* numbers of work requests */
    uint32_t slots;                        /* taken in the send queue, posted or not */
    uint32_t inline_limit;
    uint32_t transfers; /* reads, writes and atomics under way */
    tern_fifo_t work;
    bool was_used, was_heard; /* since the last sweep */
    bool is_owing, is_recalled;
    unsigned owed; /* a bit for each kind of control packet */
    tern_fifo_item_t owing_link;
    tern_depths_t depths;
    tern_fifo_t own_receives; /* these two on a device with no shared receive queue */
    tern_verbs_unposted_t unposted;

    LIST_ENTRY(tern_verbs_connection) link;
    uint32_t attempt, first_sequence;
    struct rdma_cm_id *id; /* these two on iWARP */
    bool is_active;
    bool has_receives, has_carried_data;
    int64_t idle_since;
    bool has_sent_last, has_read_last, is_last_read;
    const char *lost; /* shows that the peer is gone, unless its last packet is still to be read */
    unsigned lost_looks;
} tern_verbs_connection_t;

/* Tells whether no read, write or atomic is under way, and no packet is reserved. */
static inline bool tern_verbs_is_quiet(const tern_verbs_connection_t *connection)
{
    return !connection->transfers &&
           connection->slots == connection->posted - connection->completed;
}

/* admission.c: which peers have connections. */
void tern_verbs_set_connection_limit(const tern_ports_t *ports);
size_t tern_verbs_connection_limit(void);

/* Notes traffic, in KiB, for a peer that has no connection, and may ask for one. */
void tern_verbs_note_demand(tern_verbs_endpoint_t *endpoint, size_t weight);

/* Takes a place among this rank's connections. */
bool tern_verbs_admit(tern_verbs_rail_t *rail, bool is_busy);
void tern_verbs_give_up_place(void);

/* Has no connection made on the rail for a while, because the device lacks something. */
void tern_verbs_back_off(tern_verbs_rail_t *rail, const char *call, int error);
void tern_verbs_note_rejection(tern_verbs_endpoint_t *endpoint);

/* Takes back credits and connections that others need and their holders do not use. */
void tern_verbs_sweep(tern_verbs_rail_t *rail);

/* connect.c. Only a thread that is polling the rail may end a connection that it has not just
 * made, so a connection outlasts the delivery of its packet. */

/* The caller has a place for it, unless it leads to this rank itself. */
tern_verbs_connection_t *tern_verbs_connection_new(tern_verbs_endpoint_t *endpoint);
void tern_verbs_connect(tern_verbs_endpoint_t *endpoint, bool is_busy);
void tern_verbs_on_cm_message(tern_verbs_endpoint_t *endpoint, const tern_cm_message_t *message);
tern_cm_message_t tern_verbs_cm_message_of(const tern_verbs_connection_t *connection,
                                           tern_cm_kind_t kind);

/* The end that learns first that both are ready sends an RTU (ready to use). */
void tern_verbs_on_connected(tern_verbs_connection_t *connection, bool sends_rtu);

/* Ends a connection that has carried nothing, and tells the peer. */
void tern_verbs_abandon(tern_verbs_connection_t *connection);
void tern_verbs_begin_closing(tern_verbs_connection_t *connection);
void tern_verbs_on_last_packet(tern_verbs_connection_t *connection);
void tern_verbs_connection_free(tern_verbs_connection_t *connection);

/* queues.c. Each of the first three backs off and returns false if the device lacks something. */
bool tern_verbs_open_queues(tern_verbs_rail_t *rail);
bool tern_verbs_make_queue(tern_verbs_connection_t *connection);

/* Connects the queue pair to the one in the message. This is not for iWARP. */
bool tern_verbs_join(tern_verbs_connection_t *connection, const tern_cm_message_t *message);
void tern_verbs_drop_queue(tern_verbs_connection_t *connection);
void tern_verbs_close_queues(tern_verbs_rail_t *rail);

/* iwarp.c. The rail is not in use for the first two. */
const char *tern_verbs_iwarp_open(tern_verbs_rail_t *rail);
void tern_verbs_iwarp_close(tern_verbs_rail_t *rail);

/* Begins to connect to the TCP port on which the peer listens. */
bool tern_verbs_iwarp_connect(tern_verbs_connection_t *connection, uint16_t port);
void tern_verbs_iwarp_poll(tern_verbs_rail_t *rail);

/* receives.c */

/* Sets so many posted receives aside. A null connection stands for the shared queue itself. On
 * failure it sets errno. */
bool tern_verbs_take_receives(tern_verbs_rail_t *rail, tern_verbs_connection_t *connection,
                              size_t count);
void tern_verbs_repost(tern_verbs_rail_t *rail, tern_verbs_connection_t *connection,
                       tern_verbs_receive_t *receive);

/* A peer that is short of credits gets more, while the rail has them to give. */
void tern_verbs_widen_window(tern_verbs_connection_t *connection, bool is_starved);

/* The peer has given up so many credits. */
void tern_verbs_narrow_window(tern_verbs_connection_t *connection, uint32_t count);

/* Its queue pair is gone. */
void tern_verbs_release_receives(tern_verbs_connection_t *connection);

/* post.c */
bool tern_verbs_take_slots(tern_verbs_connection_t *connection, uint32_t count, uint32_t leave);

/* Returns a send buffer together with a slot, or null. */
tern_verbs_work_t *tern_verbs_take_buffer(tern_verbs_connection_t *connection, uint32_t leave);

/* The work is null if the request holds nothing. */
void tern_verbs_post(tern_verbs_connection_t *connection, struct ibv_send_wr *request,
                     tern_verbs_work_t *work, bool signals);

/* Returns false if there is no room. */
bool tern_verbs_post_control(tern_verbs_connection_t *connection, tern_verbs_packet_kind_t kind);

/* Ends the job if the peer has ended. */
void tern_verbs_expect_present(const tern_verbs_endpoint_t *endpoint);

/* control.c */
void tern_verbs_owe(tern_verbs_connection_t *connection, tern_verbs_packet_kind_t kind);
void tern_verbs_send_owed(tern_verbs_rail_t *rail);
void tern_verbs_forget_owed(tern_verbs_connection_t *connection);

/* Sends a disconnect on every connection, and returns whether nothing is left to wait for. */
bool tern_verbs_take_leave(tern_verbs_rail_t *rail);

/* complete.c. Both unlock the rail around handlers and callbacks. */
int tern_verbs_read_completions(tern_verbs_rail_t *rail);

/* Ends the work requests up to this number. */
void tern_verbs_on_transmitted(tern_verbs_connection_t *connection, uint64_t number);
