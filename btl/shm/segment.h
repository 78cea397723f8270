/* The layout of the shared memory in which one rank receives. */
#pragma once

#include "btl/shm/ring.h"
#include "common/shared_memory.h"
#include "tern/btl.h"

enum {
    TERN_SHM_LAYOUT = 5,
    TERN_SHM_MAX_RINGS = 64,
    TERN_SHM_TIMINGS = 256,
    TERN_SHM_MAX_PACKET = (32 << 10) + 512,
};

typedef enum {
    TERN_RECORD_INLINE, /* the body is the packet */
    TERN_RECORD_BULK,   /* the body is a tern_bulk_reference_t, then the start of the packet */
    TERN_RECORD_SKIP,
    TERN_RECORD_OPEN,   /* the sender goes on in the ring that the tag names */
    TERN_RECORD_CLOSE,  /* the sender has left that ring */
    TERN_RECORD_EVICT,  /* the sender wants back that ring, which it lent to the receiver */
    TERN_RECORD_ACCESS, /* the body is a tern_shm_access_t */
    /* These are added to TERN_RECORD_BULK. See variants.h. */
    TERN_RECORD_STREAMED = 1 << 6,
    TERN_RECORD_TIMED = 1 << 7, /* the sender wants the receiver's time for it */
} tern_record_kind_t;

typedef struct tern_bulk_reference {
    uint32_t first_line;
    uint16_t lines;
    uint16_t size;
} tern_bulk_reference_t;

enum {
    TERN_ACCESS_PUT = 1,
    TERN_ACCESS_GET,
    TERN_ACCESS_CLAIMED,
    TERN_ACCESS_DONE,
    TERN_ACCESS_WITHDRAWN
};

/* The data of a short put or get follows. See access.c. */
typedef struct tern_shm_access {
    uint8_t scribbled;
    _Atomic uint8_t state;
    uint16_t size;
    uint32_t first_line; /* of its data, if that lies in the bulk area */
    uint64_t key, address;
} tern_shm_access_t;

/* This is the receiver's time for a timed packet. */
typedef struct tern_shm_timing {
    _Alignas(8) uint32_t first_line;
    uint32_t nanoseconds; /* never zero */
} tern_shm_timing_t;

/* After the rings comes the bulk area, with slack for a packet that runs over its end. */
typedef struct tern_segment_header {
    _Alignas(TERN_APART) tern_doorbell_t doorbell;
    _Alignas(TERN_APART) tern_progress_state_t progress_state;
    _Alignas(TERN_APART) atomic_bool ring_taken[TERN_SHM_MAX_RINGS];
    _Alignas(TERN_APART) _Atomic tern_shm_timing_t timings[TERN_SHM_TIMINGS]; /* by sender */
    _Alignas(TERN_APART) tern_wait_state_t wait_state;
    uint64_t version;
    tern_space_t bulk_space;
    tern_ring_t inbox;
    tern_ring_t rings[];
} tern_segment_header_t;

/* This is what a rank publishes. */
typedef struct tern_shm_address {
    uint32_t layout;
    uint32_t local_rank;
    uint32_t ring_count;
    uint32_t bulk_lines; /* a power of two */
    tern_shared_name_t segment;
    uint64_t scope; /* from tern_shared_scope */
    /* These serve cross-memory attach. The process keeps its segment's token at `token_address`. */
    uint64_t pid, pid_namespace, token_address;
} tern_shm_address_t;

static inline size_t tern_segment_size(const tern_shm_address_t *address)
{
    return sizeof(tern_segment_header_t) + address->ring_count * sizeof(tern_ring_t) +
           (size_t)address->bulk_lines * TERN_CACHE_LINE + TERN_SHM_MAX_PACKET;
}

static inline char *tern_segment_bulk(tern_segment_header_t *segment,
                                      const tern_shm_address_t *address)
{
    return (char *)&segment->rings[address->ring_count];
}
