/* btl/tern_shm: ranks of one job on one node.
 *
 * Everything that a sender writes lies in the receiver's segment, so a rank that does not poll
 * holds up only those who send to it. A sender starts in the inbox, which all share, and takes one
 * of a few rings once it has proved busy. Packets too long for a record lie in the bulk area. */
#pragma once

#include "btl/common/rma.h"
#include "btl/shm/segment.h"
#include "btl/shm/variants.h"

/* This says whether a peer's process id means that peer in this process's namespace too. */
typedef enum { TERN_PID_UNPROVED, TERN_PID_PROVED, TERN_PID_FOREIGN } tern_pid_proof_t;

/* This belongs to access.c. */
typedef struct tern_shm_accesses {
    uint16_t absences, to_skip;
    tern_tuner_t *tuners; /* null until the first long put */
} tern_shm_accesses_t;

typedef struct tern_shm_endpoint {
    tern_endpoint_t super;
    tern_segment_header_t *segment; /* null until the first send */
    tern_writer_t writer;           /* its ring is null while this sender uses the inbox */
    tern_claimant_t inbox, bulk;
    char *bulk_area;
    uint32_t inbox_records;
    tern_shm_accesses_t accesses;
    /* These describe the record that is being written. */
    uint64_t position;
    tern_bulk_reference_t reference;
    tern_choice_t choice;
    char *stage; /* where a packet is put together before it is copied; null until then */
    tern_shm_address_t address;
    _Atomic tern_pid_proof_t pid_proof;
    tern_shm_variants_t *variants; /* null until the first long packet */
    struct tern_shm_endpoint *_Atomic next_shard;
} tern_shm_endpoint_t;

typedef enum { TERN_STREAMING_AUTO, TERN_STREAMING_ALWAYS, TERN_STREAMING_NEVER } tern_streaming_t;

/* This rank polls such a ring. Threads read different ones at the same time. */
typedef struct tern_shm_channel {
    _Alignas(TERN_CACHE_LINE) tern_reader_t reader;
    tern_count_t packets, taken_packets;
    tern_lock_t lock;
    /* The inbox's lock guards the rest. */
    bool is_open;
    uint16_t sender;
    int64_t packets_at_review;
} tern_shm_channel_t;

typedef struct tern_shm {
    tern_shm_channel_t inbox;
    tern_shm_channel_t rings[TERN_SHM_MAX_RINGS];
    tern_lock_t bulk_lock;
    tern_releaser_t bulk;

    /* Unless there has been a poll since the last bulk packet, the next is part of a burst. */
    _Alignas(TERN_CACHE_LINE) atomic_bool has_polled;

    _Alignas(TERN_CACHE_LINE) atomic_size_t ring_bound; /* no ring from here on has been open */
    char *bulk_area;
    tern_segment_header_t *segment;
    tern_shm_address_t address;
    tern_shm_endpoint_t **endpoints; /* by local rank */
    size_t endpoint_count;
    unsigned copy_variants; /* a bit for each that may be used */
    atomic_bool cma_allowed;
    tern_count_t streamed_packets, cma_bytes, rings_opened, served_accesses;
    tern_btl_t btl;
} tern_shm_t;

extern tern_shm_t tern_shm;
TERN_EXPORT extern tern_btl_component_t mca_btl_tern_shm_component;

static inline tern_shm_endpoint_t *tern_shm_endpoint_of(tern_endpoint_t *super)
{
    return (tern_shm_endpoint_t *)super;
}

/* send.c */
bool tern_shm_send(tern_endpoint_t *super, uint8_t tag, const void *header, size_t header_size,
                   const void *payload, size_t payload_size);
void *tern_shm_reserve(tern_endpoint_t *super, size_t size);
void tern_shm_commit(tern_endpoint_t *super, uint8_t tag, size_t size);
bool tern_shm_has_room(tern_endpoint_t *super, size_t size);

/* Both give up if the peer's inbox is full, and the eviction is tried again later. */
void tern_shm_ask_for_ring_back(tern_shm_endpoint_t *endpoint, size_t ring);
void tern_shm_leave_ring(tern_shm_endpoint_t *endpoint, size_t ring);

/* The caller holds the endpoint's lock. The second counts one use of the inbox. */
void tern_shm_attach(tern_shm_endpoint_t *endpoint);
void tern_shm_earn_ring(tern_shm_endpoint_t *endpoint);

/* receive.c */
void tern_shm_open_channels(void);
int tern_shm_poll(tern_until_t until);
bool tern_shm_await(unsigned spins, size_t likely_size, tern_taker_t take, void *data);
int64_t tern_shm_packets(const void *only_taken);

/* access.c */
tern_rma_outcome_t tern_shm_perform(const tern_rma_t *rma);
void tern_shm_serve(tern_shm_access_t *access, size_t body_size);

/* cma.c */
void tern_shm_cma_enable(void);
tern_availability_t tern_shm_cma_try(void);
bool tern_shm_cma_reaches(tern_endpoint_t *super);
tern_rma_outcome_t tern_shm_cma_perform(const tern_rma_t *rma);
