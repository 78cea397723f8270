/* Messages that wait for their turn or for a receive. */
#pragma once

#include "pml/engine/completion.h"

/* A rendezvous request has the sender's terms for a message that is more than one match packet. */
typedef struct tern_rendezvous {
    mca_btl_base_module_t *btl;
    bool readable; /* the header has a region */
    tern_get_header_t header;
} tern_rendezvous_t;

static inline size_t tern_rendezvous_size(const tern_rendezvous_t *rndv)
{
    return offsetof(tern_rendezvous_t, header.region) +
           (rndv->readable ? tern_region_size(&rndv->header.region) : 0);
}

/* This is an eager packet, after the first, of a message that waits. */
typedef struct tern_piece {
    tern_fifo_item_t link;
    uint32_t offset, size;
    char data[];
} tern_piece_t;

typedef struct tern_kept_rendezvous {
    tern_fifo_t pieces;
    tern_assembly_t *assembly; /* null once all eager packets are there */
    tern_rendezvous_t rndv;    /* cut to its size */
} tern_kept_rendezvous_t;

typedef struct tern_message {
    union {
        tern_unexpected_entry_t queued;
        struct { /* while it is not in the unexpected queue */
            tern_envelope_t envelope;
            tern_fifo_item_t link;
            tern_request_t *receive;
        };
    };
    tern_kept_rendezvous_t *kept; /* null for one match packet */
    uint32_t sequence;
    uint32_t payload_size;
    char tail[]; /* the payload or, above the unexpected limit, a pointer to it */
} tern_message_t;

TERN_INLINE tern_message_t *tern_message_of(tern_unexpected_entry_t *entry)
{
    return (tern_message_t *)entry;
}

static inline tern_message_t *tern_message_pop(tern_fifo_t *messages)
{
    tern_fifo_item_t *link = tern_fifo_pop(messages);
    return link ? TERN_CONTAINER_OF(link, tern_message_t, link) : NULL;
}

TERN_INLINE bool tern_payload_is_inline(size_t size)
{
    return size <= tern_settings.unexpected_limit;
}

TERN_INLINE size_t tern_message_record_size(size_t payload_size)
{
    return sizeof(tern_message_t) +
           (tern_payload_is_inline(payload_size) ? payload_size : sizeof(char *));
}

/* This message is one packet, whose payload is the tail. */
TERN_INLINE bool tern_message_is_inline(const tern_message_t *message)
{
    return !message->kept && tern_payload_is_inline(message->payload_size);
}

/* Returns the size of the whole message. */
static inline size_t tern_message_size(const tern_message_t *message)
{
    return message->kept ? message->kept->rndv.header.rendezvous.size : message->payload_size;
}

/* Its sender may yet cancel it, or ask for a buffer. */
TERN_INLINE bool tern_message_awaits_answer(const tern_message_t *message)
{
    return message->kept && message->kept->rndv.header.rendezvous.send_id;
}

/* The context is locked for the functions from here to tern_message_claim. */

/* These two keep the index by which a sender's later packets find its message. */
void tern_message_index(tern_context_t *context, tern_message_t *message);
void tern_message_unindex(tern_context_t *context, const tern_message_t *message);

TERN_INLINE void tern_message_enqueue(tern_context_t *context, tern_comm_peer_t *comm_peer,
                                      tern_message_t *message)
{
    comm_peer->backlog.kept++;
    comm_peer->keeps_internal_tags = message->envelope.tag < 0;
    tern_unexpected_add(&context->unexpected, &message->queued);
    if (tern_message_awaits_answer(message))
        tern_message_index(context, message);
}

/* The message has left the unexpected queue. */
TERN_INLINE void tern_message_count_taken(tern_context_t *context, const tern_message_t *message)
{
    tern_comm_peer_if_known(context, message->envelope.source)->backlog.taken++;
    tern_progress_count(&tern_engine.message_progress);
    if (tern_message_awaits_answer(message))
        tern_message_unindex(context, message);
}

TERN_INLINE void tern_message_dequeue(tern_context_t *context, tern_message_t *message)
{
    tern_unexpected_remove(&context->unexpected, &message->queued);
    tern_message_count_taken(context, message);
}

/* Returns false until the message and all its eager bytes are here. Then `*message` is set, to null
 * unless it still awaits its answer in the unexpected queue. */
bool tern_message_find(tern_context_t *context, const tern_send_name_t *name,
                       tern_message_t **message);

/* Turns a message that has come with no payload into a medium one, whose bytes are on their way. */
void tern_message_expect_payload(tern_context_t *context, tern_message_t *message);

/* `rndv` is null for one match packet. */
tern_message_t *tern_message_new(tern_context_t *context, const tern_match_header_t *header,
                                 const tern_rendezvous_t *rndv, tern_segment_t payload);
void tern_message_claim(tern_message_t *message, tern_request_t *receive);

/* These two need no lock. Delivery releases the message. */
void tern_message_deliver(tern_context_t *context, tern_message_t *message);
void tern_message_release(tern_context_t *context, tern_message_t *message);

/* The rest is in assembly.c, and needs the context locked. */

/* This follows a message's first packet. It returns null if that was its only eager one. */
tern_assembly_t *tern_assembly_begin(tern_context_t *context, const tern_rendezvous_t *rndv,
                                     size_t payload_size);

/* The assembly, if any, retains the receive until its last packet, whatever a fin may claim. */
void tern_assembly_attach(tern_assembly_t *assembly, tern_request_t *receive);

/* Returns false if this is the first packet of its message. Otherwise the payload has been kept, or
 * is for the caller to give to `*receive`, on which it then has a reference. */
bool tern_assembly_continue(tern_context_t *context, const tern_rendezvous_t *rndv,
                            tern_segment_t payload, tern_request_t **receive);
