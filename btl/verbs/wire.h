/* What two ranks tell each other. docs/protocol.md gives the meaning. */
#pragma once

#include "btl/verbs/depth.h"
#include "btl/verbs/gid.h"

enum { TERN_VERBS_LAYOUT = 1 };

enum { TERN_VERBS_FEATURE_NOTIFIED_WRITE = 1 << 0, TERN_VERBS_FEATURE_ATOMICS = 1 << 1 };

/* This is what a rank publishes for each rail. */
typedef struct tern_verbs_address {
    uint32_t layout;
    uint32_t features;
    uint64_t secret; /* that a request must show, so that other jobs' packets are turned away */
    uint32_t packet_size;
    uint32_t datagram_queue;
    uint32_t largest_rma;
    uint16_t lid;
    uint8_t mtu; /* an enum ibv_mtu */
    uint8_t needs_grh;
    tern_gid_list_t choices;
    uint32_t reserved;
} tern_verbs_address_t;

typedef enum {
    TERN_CM_REQUEST = 1,
    TERN_CM_REPLY,
    TERN_CM_RECEIPT, /* the request has reached the process, which may be busy */
} tern_cm_kind_t;

/* This is a datagram, or the private data of a connection on iWARP. */
typedef struct tern_cm_message {
    uint64_t secret;        /* the receiver's */
    uint64_t sender_secret; /* for the answer */
    uint32_t job, rank;
    uint32_t queue, sequence; /* the sender's reliable queue pair, and its first packet's number */
    uint8_t kind;
    tern_depths_t depths;
    uint8_t choice; /* the position of the receiver's address in its list */
    uint8_t needs_grh;
    uint8_t reserved[3];
    uint8_t address[16]; /* the sender's */
} tern_cm_message_t;

/* The first two cost a credit. */
typedef enum {
    TERN_VERBS_DATA,
    TERN_VERBS_RTU,
    TERN_VERBS_CREDIT_UPDATE,
    TERN_VERBS_DISCONNECT
} tern_verbs_packet_kind_t;

/* This precedes every packet. */
typedef struct tern_verbs_header {
    uint8_t kind;
    uint8_t tag;
    uint16_t flags; /* a write's immediate data has them above its cookie */
    uint32_t credits;
} tern_verbs_header_t;

_Static_assert(sizeof(tern_verbs_address_t) == 200, "wire format");
_Static_assert(sizeof(tern_cm_message_t) == 56, "the most that rdma_connect takes");
_Static_assert(sizeof(tern_verbs_header_t) == 8, "wire format");
