/* Work that a transfer has to do. A packet's handler only queues it, and whatever finds no room
 * stays queued, so that polling alone brings every transfer to its end. */
#pragma once

#include "pml/protocol/message.h"

typedef enum {
    TERN_TASK_DONE,    /* and no longer the caller's to touch */
    TERN_TASK_BLOCKED, /* by a transport that has no room */
    TERN_TASK_PAUSED,  /* to let arrivals and other peers have a turn */
} tern_task_outcome_t;

typedef struct tern_task {
    tern_fifo_item_t link;
    tern_request_t *request;
    union {
        tern_task_outcome_t (*advance)(struct tern_task *task);
        void (*chore)(struct tern_task *task);
        bool (*vigil)(struct tern_task *task);
    };
    tern_rail_t *rail;  /* null for packets that are striped over all */
    size_t offset, end; /* what is left of the message's bytes */

    /* Packets: the header, with its offset kept up, before each piece of the bytes. */
    size_t piece_size;
    size_t header_size;
    size_t packets;
    mca_btl_base_descriptor_t *refused; /* packed, and to be offered again */
    uint8_t tag;

    /* Put and get: the range and the peer's region are in `put`. */
    atomic_bool failed;
    tern_count_t in_flight;

    union {
        tern_match_header_t match;
        tern_rendezvous_header_t rendezvous;
        tern_get_header_t get;
        tern_ack_header_t ack;
        tern_put_header_t put;
        tern_fragment_header_t fragment;
        tern_fin_header_t fin;
        tern_batch_header_t batch;
        tern_query_header_t query;

        /* What chores and vigils work on */
        void *context;
        tern_rendezvous_t rndv;
        struct {
            tern_credit_header_t header;
            tern_delay_t delay;
        } credit_request;
        struct {
            tern_send_name_t name;
            tern_delay_t delay;
        } buffer_request;
        struct {
            tern_comm_peer_t *comm_peer;
            int64_t since;
        } throttled;
        struct {
            tern_send_name_t header;
            int64_t deadline;
        } cancel;
    } header;
} tern_task_t;

extern tern_count_t tern_tasks_waiting; /* chores, callbacks, vigils, and peers with tasks */

tern_task_t *tern_task_new(tern_request_t *request);

/* Releases a task that has a reference on its transfer. */
void tern_task_end(tern_task_t *task);

/* These two may be called from a handler. A chore runs once, beneath no BTL and with no lock. */
void tern_task_queue(tern_task_t *task, tern_task_lane_t lane);
void tern_chore_defer(tern_task_t *task, void (*chore)(tern_task_t *task));

/* A chore that calls the host's other components. It runs only in a poll, because they may hold
 * their own locks during any other call. */
void tern_callback_defer(tern_task_t *task, void (*chore)(tern_task_t *task));

/* A chore that is run again and again, in later turns, until it returns true. */
void tern_vigil_keep(tern_task_t *task, bool (*vigil)(tern_task_t *task));

/* Runs the task now as far as it gets, and queues the rest. */
void tern_task_start(tern_task_t *task);

int tern_tasks_run_slowly(bool is_poll);

/* Sends what is held or owed, and returns how many tasks got on. Every call of the application's
 * does this, since it may be the last for a long time. */
TERN_INLINE int tern_tasks_run(void)
{
    return TERN_UNLIKELY(tern_count_get(&tern_tasks_waiting)) ? tern_tasks_run_slowly(false) : 0;
}

TERN_INLINE int tern_tasks_run_in_poll(void)
{
    return TERN_UNLIKELY(tern_count_get(&tern_tasks_waiting)) ? tern_tasks_run_slowly(true) : 0;
}

void tern_tasks_destruct(void);

/* packets.c: sets a task up to send its header, and the bytes from `offset` to `end`. */
void tern_task_set_packets(tern_task_t *task, tern_rail_t *rail, uint8_t tag, size_t header_size,
                           size_t offset, size_t end);

/* The same for the range that an ack asks for. */
void tern_task_set_fragments(tern_task_t *task, tern_ack_header_t range);

/* rdma.c: sets a task up to put, if it is a sender's, or else to get what `header.put` says. */
void tern_task_set_rdma(tern_task_t *task, tern_rail_t *rail);

/* control.c: queues a packet of its own. The second drops it if there is no such process, and is
 * not for a handler. */
void tern_control_send(tern_peer_t *peer, uint8_t tag, const void *packet, size_t size);
void tern_control_send_to(uint32_t job, uint32_t rank, uint8_t tag, const void *packet,
                          size_t size);

/* cancel.c */
void tern_send_cancel(tern_request_t *request);

/* budget.c */
void tern_budget_open(void);

/* Says whose messages have taken the memory. */
void tern_budget_explain(void);

/* batch.c */

/* Whether a send should wait for the ones that will follow it. The peer is locked. */
bool tern_batch_delays(tern_peer_t *peer, const tern_task_t *task);

/* Moves from the head of the lane to `members` the tasks that can share one packet, if there are
 * several. The lane is locked. */
bool tern_batch_gather(tern_fifo_t *lane, tern_fifo_t *members);

/* The task that sends them, and ends them when it ends. */
tern_task_t *tern_batch_pack(tern_fifo_t members);
