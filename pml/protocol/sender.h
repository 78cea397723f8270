/* The sender's side of the protocols. */
#pragma once

#include "pml/protocol/packets.h"

/* This operation sends the packets with which a message begins. */
typedef struct tern_first_packets {
    tern_packets_t super;
    tern_get_header_t header; /* only the part that belongs to their tag is sent */
} tern_first_packets_t;

/* Returns about what a message that waits costs its receiver. */
TERN_INLINE int64_t tern_charge_for(size_t eager_size)
{
    return (int64_t)eager_size + 128;
}

/* It writes whole words, which the BTL's loads can take straight from the stores: see
 * tern_copy_header. */
TERN_INLINE void tern_match_header_write(uint64_t words[3], const tern_match_header_t *common,
                                         int32_t tag, uint32_t sequence)
{
    _Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the wire is little-endian");
    memcpy(words, common, sizeof *words);
    words[1] = (uint32_t)common->source | (uint64_t)(uint32_t)tag << 32;
    words[2] = sequence;
}

/* The peer is locked. The number is taken under the same lock as the room, so threads cannot
 * overtake each other. */
TERN_INLINE bool tern_sender_inject_locked(const tern_context_t *context,
                                           tern_comm_peer_t *comm_peer, tern_peer_t *peer, int tag,
                                           const void *payload, size_t size)
{
    uint64_t header[3];
    tern_match_header_write(header, &context->header, tag, comm_peer->next_to_send);
    bool sent = TERN_LIKELY(comm_peer->credit >= tern_charge_for(size) &&
                            !tern_count_get(&peer->backlog)) &&
                peer->send(peer->endpoint, TERN_TAG_MATCH, header, sizeof header, payload, size);
    if (TERN_LIKELY(sent)) {
        comm_peer->next_to_send++;
        comm_peer->credit -= tern_charge_for(size);
        tern_peer_count(peer, TERN_SENT_EAGER, size);
        tern_progress_count(&tern_engine.message_progress);
    }
    return sent;
}

/* Sends a message of one packet with no request, if it can leave now.
 * It costs one call, into the BTL, and no allocation, convertor, atomic or lock without threads. */
TERN_INLINE bool tern_sender_inject(const tern_context_t *context, tern_comm_peer_t *comm_peer,
                                    int tag, const void *payload, size_t size)
{
    tern_peer_t *peer = tern_peer_behind(comm_peer);
    if (TERN_UNLIKELY(size >= (size_t)tern_count_get(&comm_peer->inject_below)))
        return false;
    tern_lock(peer->lock);
    bool sent = tern_sender_inject_locked(context, comm_peer, peer, tag, payload, size);
    tern_unlock(peer->lock);
    return sent;
}

/* This does the same for a packet of more than `tuned_above` bytes, if its tuner agrees. */
bool tern_sender_inject_tuned(tern_context_t *context, tern_comm_peer_t *comm_peer, int tag,
                              const void *payload, size_t size);

/* This does the same for fewer than `short_below` bytes. */
bool tern_sender_inject_short(tern_context_t *context, tern_comm_peer_t *comm_peer, int tag,
                              const void *payload, size_t size, bool is_blocking);

/* Sends the request's buffer. If that is a copy, `free_copy` gets it back at the end. */
void tern_sender_start(tern_request_t *request, tern_comm_peer_t *comm_peer, bool synchronous,
                       void (*free_copy)(void *copy));

/* These two are for a message that is about to enter its peer's queue. The peer is locked. */
void tern_sender_drop_payload(tern_first_packets_t *first);
void tern_sender_count(const tern_first_packets_t *first);

tern_send_name_t tern_sender_name(const tern_request_t *request);

/* This is in cancel.c, and takes receives too. */
int tern_request_cancel(ompi_request_t *super, int unused);
