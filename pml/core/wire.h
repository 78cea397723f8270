/* The PML's packets. docs/protocol.md gives their meaning. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { TERN_WIRE_VERSION = 4 };

/* It is close to the wrap, so that every long job and many tests cross it. */
#define TERN_FIRST_SEQUENCE (UINT32_MAX - 999)

/* The batches of one-sided commands have this MPI tag, on a window's own communicator. */
enum { TERN_ONE_SIDED_TAG = INT32_MIN + 2 };

/* This is what each process publishes. */
typedef struct tern_version {
    uint32_t wire_version;
    uint8_t features;
    uint8_t release[3]; /* major, minor and patch; zeros in the first release */
} tern_version_t;

enum { TERN_FEATURE_REPORT = 1 << 1 }; /* that of rank 0 holds for its whole job */

/* This bit in `context` says that the rest of it and `epoch` are a digest of an extended id. */
#define TERN_CONTEXT_EXTENDED (UINT32_C(1) << 31)

enum {
    TERN_FLAG_CAN_PUT = 1 << 0,
    TERN_FLAG_BLOCKED = 1 << 1, /* the sender does nothing else until this send is complete */
    TERN_FLAG_TIMED = 1 << 2,
    TERN_FLAG_WANTS_COPY = 1 << 3, /* one of these three is set if the sender has a tuner */
    TERN_FLAG_WANTS_GET = 1 << 4,
    TERN_FLAG_WANTS_SPLIT = 1 << 5,
    TERN_FLAGS_WANTS = TERN_FLAG_WANTS_COPY | TERN_FLAG_WANTS_GET | TERN_FLAG_WANTS_SPLIT,
    TERN_FLAG_LEADS = 1 << 6, /* the receiver is to send its side of the exchange in the same way */
    TERN_FLAGS_KNOWN = (1 << 7) - 1,
};

typedef struct tern_match_header {
    uint32_t context;
    uint16_t epoch;
    uint16_t flags;
    int32_t source;
    int32_t tag;
    uint32_t sequence;
    uint32_t number; /* among its process's sends that are timed or want an answer */
} tern_match_header_t;

typedef struct tern_rendezvous_header {
    tern_match_header_t match;
    uint64_t size;
    uint64_t send_id;    /* zero if the sender wants no answer */
    uint32_t eager_size; /* the bytes that come without one, in packets with this same header */
    uint32_t offset;     /* of this packet's payload */
} tern_rendezvous_header_t;

enum { TERN_KEY_LIMIT = 256 };

/* Only `key_size` bytes of the key travel, rounded up to a multiple of 8. */
typedef struct tern_region {
    uint64_t address; /* of the message's first byte */
    uint32_t key_size;
    uint32_t cookie; /* in a put request: for a notified write, or zero */
    uint64_t key[TERN_KEY_LIMIT / sizeof(uint64_t)];
} tern_region_t;

static inline size_t tern_region_size(const tern_region_t *region)
{
    return offsetof(tern_region_t, key) + ((size_t)region->key_size + 7) / 8 * 8;
}

typedef struct tern_get_header {
    tern_rendezvous_header_t rendezvous;
    tern_region_t region;
} tern_get_header_t;

typedef struct tern_ack_header {
    uint64_t send_id;
    uint64_t receive_id;
    uint64_t offset;
    uint64_t length;
} tern_ack_header_t;

typedef struct tern_put_header {
    tern_ack_header_t range;
    tern_region_t region;
} tern_put_header_t;

typedef struct tern_fragment_header {
    uint64_t receive_id;
    uint64_t offset;
} tern_fragment_header_t;

typedef struct tern_fin_header {
    uint64_t id;
    uint64_t length;
} tern_fin_header_t;

/* This precedes each match packet in a batch, and the batch as a whole with its payload's size.
 * Each packet is padded to a multiple of 8 bytes. */
typedef struct tern_batch_header {
    uint32_t size;
    uint32_t reserved;
} tern_batch_header_t;

/* As a grant's window, this says that the answer has been put off. */
#define TERN_NOT_GRANTED UINT32_MAX

enum { TERN_CREDIT_OVER_BUDGET = 1 << 0 };

/* This serves a credit request, and the grant that echoes it with another window. */
typedef struct tern_credit_header {
    uint32_t context;
    uint16_t epoch;
    uint16_t flags;
    int32_t source, destination; /* of the messages, in their communicator */
    uint32_t job_rank;           /* of their sender */
    uint32_t window;
} tern_credit_header_t;

/* This is the receiver's part of the time for a timed message. */
typedef struct tern_timing_header {
    uint32_t context;
    uint16_t epoch;
    uint16_t reserved;
    int32_t destination; /* of the message, in its communicator */
    uint32_t number;
    uint64_t nanoseconds;
} tern_timing_header_t;

/* A cancel and a buffer request name a message that has been sent. */
typedef struct tern_send_name {
    tern_match_header_t match;
    uint64_t send_id;
    uint32_t job, job_rank; /* of the sender */
} tern_send_name_t;

typedef enum {
    TERN_QUERY_OF_ONE,
    TERN_QUERY_OF_BLOCK,
    TERN_QUERY_REPLY,
    TERN_QUERY_END
} tern_query_kind_t;

enum { TERN_QUERY_PIECE = 224 };

/* This is a question, or one piece of an answer. */
typedef struct tern_query_header {
    uint32_t kind;
    uint32_t rank; /* of the packet's sender, in the job */
    uint32_t number;
    uint16_t piece, piece_count;
    int64_t threshold; /* nanoseconds without progress that count as a stall */
    int64_t end;       /* of the run, if the figures of the report are wanted too */
    char data[TERN_QUERY_PIECE];
} tern_query_header_t;

_Static_assert(sizeof(tern_credit_header_t) == 24, "wire format");
_Static_assert(sizeof(tern_timing_header_t) == 24, "wire format");
_Static_assert(sizeof(tern_send_name_t) == 40, "wire format");
_Static_assert(sizeof(tern_query_header_t) == 256, "wire format");
_Static_assert(sizeof(tern_batch_header_t) == 8, "wire format");
_Static_assert(sizeof(tern_match_header_t) == 24, "wire format");
_Static_assert(sizeof(tern_rendezvous_header_t) == 48, "wire format");
_Static_assert(offsetof(tern_get_header_t, region.key) == 64, "wire format");
_Static_assert(sizeof(tern_ack_header_t) == 32, "wire format");
_Static_assert(offsetof(tern_put_header_t, region.key) == 48, "wire format");
_Static_assert(sizeof(tern_fragment_header_t) == 16, "wire format");
_Static_assert(sizeof(tern_fin_header_t) == 16, "wire format");
