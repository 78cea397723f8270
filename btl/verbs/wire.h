/* What two ranks tell each other. docs/protocol.md gives the meaning. */
#pragma once

#include "btl/verbs/depth.h"
#include "btl/verbs/gid.h"

enum { TERN_VERBS_LAYOUT = 2 };

enum {
    TERN_VERBS_FEATURE_NOTIFIED_WRITE = 1 << 0,
    TERN_VERBS_FEATURE_ATOMICS = 1 << 1,
    TERN_VERBS_FEATURE_NEEDS_GRH = 1 << 2,
    TERN_VERBS_FEATURE_UDP = 1 << 3, /* its datagrams go through the kernel */
};

/* This is what a rank publishes for each rail. */
typedef struct tern_verbs_address {
    uint32_t layout;
    uint32_t packet_size;
    uint64_t secret; /* names this rail of this process, and turns other jobs' packets away */
    uint32_t datagram_queue;
    uint32_t largest_rma;
    uint16_t lid, pkey;
    uint8_t features;
    uint8_t mtu;  /* an enum ibv_mtu */
    uint8_t port; /* its position by name among the node's ports */
    uint8_t reserved[5];
    tern_gid_list_t choices;
    uint16_t udp_ports[TERN_GID_CHOICES];
} tern_verbs_address_t;

/* The first two are numbered, and sent until they are acknowledged. */
typedef enum {
    TERN_DATAGRAM_DATA = 1,
    TERN_DATAGRAM_CM,
    TERN_DATAGRAM_ACK,
    TERN_DATAGRAM_PROBE,
    TERN_DATAGRAM_ECHO,
    TERN_DATAGRAM_LEAVE,
} tern_datagram_kind_t;

/* It is close to the wrap, so that most tests cross it. */
#define TERN_FIRST_DATAGRAM (UINT32_MAX - 9)

/* This precedes every datagram. It has all that an answer needs. */
typedef struct tern_datagram_header {
    uint64_t secret; /* the receiver's */
    uint64_t sender_secret;
    uint32_t job, rank; /* of the sender */
    uint32_t sequence;
    uint32_t expected;   /* the number of the next datagram that its sender will take */
    uint8_t address[16]; /* the sender's */
    uint32_t size;       /* of the whole packet */
    uint8_t kind, tag;
    uint8_t choice, sender_choice; /* the positions of the two addresses in their lists */
    uint8_t rail, mtu, features;   /* the sender's */
    uint8_t saw_gap;
    uint8_t reserved[4];
} tern_datagram_header_t;

typedef enum {
    TERN_CM_REQUEST = 1,
    TERN_CM_REPLY,
    TERN_CM_REJECT,
    TERN_CM_CLOSED, /* its sender has read the connection's last packet */
} tern_cm_kind_t;

/* This is the payload of a datagram, and on iWARP also the private data of a connection. */
typedef struct tern_cm_message {
    uint64_t secret; /* the receiver's */
    uint64_t sender_secret;
    uint32_t attempt;         /* names the connection */
    uint32_t queue, sequence; /* the sender's reliable queue pair, and its first packet's number */
    uint8_t kind;
    tern_depths_t depths;
    uint8_t is_busy; /* its sender has much traffic for the receiver */
} tern_cm_message_t;

/* Those before the credit update cost a credit. */
typedef enum {
    TERN_VERBS_DATA,
    TERN_VERBS_RTU,
    TERN_VERBS_RECALL,
    TERN_VERBS_RETURN,
    TERN_VERBS_CREDIT_UPDATE,
    TERN_VERBS_CLOSE,      /* the last packet of a connection whose ends go on with datagrams */
    TERN_VERBS_DISCONNECT, /* the last packet of a process */
} tern_verbs_packet_kind_t;

/* This is the immediate data of every packet on a connection. That leaves a message of 8 bytes
 * short enough for mlx5 to put it into its completion. */
typedef struct tern_verbs_header {
    uint8_t kind;
    uint8_t tag;   /* of a return: the credits that it gives up */
    uint8_t flags; /* a write's immediate data has them above its cookie */
    uint8_t credits;
} tern_verbs_header_t;

/* iWARP has no immediate data, so there the header begins the packet, padded to this size. */
enum { TERN_VERBS_PREFIX = 8 };

_Static_assert(sizeof(tern_verbs_address_t) == 216, "wire format");
_Static_assert(sizeof(tern_datagram_header_t) == 64, "wire format");
_Static_assert(sizeof(tern_cm_message_t) == 32, "wire format");
_Static_assert(sizeof(tern_verbs_header_t) == 4, "wire format");
