/* What tcp publishes and sends. docs/protocol.md gives the meaning. */
#pragma once

#include <stdint.h>

enum { TERN_TCP_LAYOUT = 1, TERN_TCP_MAGIC = 0x6e726574 };

enum { TERN_TCP_MAX_ADDRESSES = 8 };

typedef struct tern_tcp_address {
    uint8_t bytes[16]; /* IPv4 is mapped into IPv6 */
    uint32_t speed;    /* of its link, in Mbit/s */
    uint16_t port;
    uint8_t prefix; /* bits of the 128 that its subnet shares */
    uint8_t link;   /* the same for all addresses of one interface */
} tern_tcp_address_t;

/* This is a process's entry in the modex. It ends after `count` addresses. */
typedef struct tern_tcp_modex {
    uint32_t layout, count;
    uint64_t key[2];
    uint64_t network_namespace; /* a digest, the same for processes that share their loopback */
    tern_tcp_address_t addresses[TERN_TCP_MAX_ADDRESSES];
} tern_tcp_modex_t;

/* A connection begins with a hello, its answer, and a proof that confirms the answer. */
typedef struct tern_tcp_hello {
    uint32_t magic, layout;
    uint32_t speed, order; /* of the route, by which both sides rank their connections */
    uint64_t from, to;
    uint64_t nonce;
    uint64_t proof;
} tern_tcp_hello_t;

typedef enum { TERN_TCP_ACCEPTED = 1, TERN_TCP_BUSY, TERN_TCP_UNKNOWN } tern_tcp_verdict_t;

typedef struct tern_tcp_answer {
    uint32_t magic, verdict;
    uint64_t nonce;
    uint64_t proof;
} tern_tcp_answer_t;

/* Frames follow. Each is padded to a multiple of 8 bytes. */
typedef enum {
    TERN_TCP_PACKET = 1,
    TERN_TCP_GOODBYE, /* the last frame of a connection */
    TERN_TCP_FINAL_GOODBYE,
    TERN_TCP_PUT, /* from here on, a frame's header has a range */
    TERN_TCP_NOTIFIED_PUT,
    TERN_TCP_PUT_ACK,
    TERN_TCP_GET,
    TERN_TCP_GET_REPLY,
    TERN_TCP_KINDS
} tern_tcp_kind_t;

enum {
    TERN_TCP_PACKET_LIMIT = (64 << 10) + 64,
    TERN_TCP_SLICE_LIMIT = 16 << 20, /* of the payload of a put or a reply */
};

typedef struct tern_tcp_frame {
    uint32_t size; /* of the payload */
    uint8_t kind, tag;
    uint16_t reserved;
} tern_tcp_frame_t;

typedef struct tern_tcp_range {
    uint64_t id; /* of the origin's operation, or the cookie of a notified put */
    uint64_t key;
    uint64_t address; /* in a reply, the offset within the get */
    uint64_t length;  /* of the whole put or get; in an ack, of what has landed */
} tern_tcp_range_t;

typedef struct tern_tcp_header {
    tern_tcp_frame_t frame;
    tern_tcp_range_t range;
} tern_tcp_header_t;

static inline unsigned tern_tcp_header_size(uint8_t kind)
{
    return kind >= TERN_TCP_PUT ? sizeof(tern_tcp_header_t) : sizeof(tern_tcp_frame_t);
}

static inline unsigned tern_tcp_padding(uint64_t size)
{
    return -size & 7;
}

_Static_assert(sizeof(tern_tcp_address_t) == 24, "wire format");
_Static_assert(sizeof(tern_tcp_hello_t) == 48, "wire format");
_Static_assert(sizeof(tern_tcp_answer_t) == 24, "wire format");
_Static_assert(sizeof(tern_tcp_header_t) == 40, "wire format");
