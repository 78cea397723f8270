/* btl/tern_verbs in one process, on a modelled card and a modelled clock, with no listener. It
 * serves what needs more peers or more messages than any device here could deliver. The calls to
 * libibverbs and librdmacm end in model_card.c, and those to the host in model_host.c. */
#pragma once

#include "btl/verbs/connection.h"
#include "btl/verbs/datagram.h"

enum { MODEL_MAX_QP = 131072, MODEL_DEPTH = 16, MODEL_LID = 1 };

/* A program sets the members up to the first empty line, and calls model_open. */
typedef struct model {
    size_t job_size, ranks_on_node;
    bool is_iwarp, has_srq;
    bool (*fails)(void); /* whether the device refuses a call that it might refuse; or null */
    void (*on_datagram)(uint32_t queue, const char *bytes, size_t size);
    void (*on_packet)(uint32_t queue, uint32_t peer_queue, tern_verbs_header_t header,
                      const char *bytes, size_t size);
    void (*on_time)(void); /* runs whenever the card is polled; or null */
    tern_verbs_address_t (*address_of)(uint32_t rank);

    int64_t time, tick; /* nanoseconds; each look at the clock takes a tick */
    size_t objects, queue_pairs, most_queue_pairs, refused_queue_pairs;
    size_t queue_bytes; /* that mlx5 would allocate for the queues */
} model_t;

extern model_t model;

void model_require(bool holds, const char *rule);

/* model_host.c. The handler gets the packets with TERN_TAG_MATCH. */
tern_verbs_rail_t *model_open(tern_handler_t handler);
void model_close(void);

/* model_card.c. The first returns false if no receive is posted. */
bool model_receive_datagram(const void *bytes, size_t size, uint16_t lid, uint32_t queue);

/* The completion names the queue pair. Nothing happens if that is gone, or has no receive. */
void model_receive_packet(struct ibv_wc completion, const void *bytes);
void model_raise_event(enum rdma_cm_event_type type, struct rdma_cm_id *id, const void *data,
                       size_t size);
