/* Flow control on one connection. Plain C.
 *
 * A credit stands for a receive that the peer has posted, so no packet ever finds the shared queue
 * empty. Credits come back with every packet. If there is none to carry them, a note does, which
 * costs no credit: the next note may follow only when a packet has acknowledged the last. */
#pragma once

#include "util/base.h"

enum {
    TERN_FIRST_WINDOW = 4,
    TERN_MOST_WINDOW = 128,
    TERN_SPARE_RECEIVES = 2, /* for a note and the goodbye */
};

/* The flags of a packet. */
enum {
    TERN_CREDIT_STARVED = 1 << 0, /* it took its sender's last credit */
    TERN_CREDIT_NOTED = 1 << 1,   /* its sender has read the last note */
};

typedef struct tern_credits {
    uint32_t held; /* for sending */
    uint32_t window, owed;
    bool note_unread; /* by the peer, as far as this end knows */
    bool has_read_note;
} tern_credits_t;

static inline tern_credits_t tern_credits_new(void)
{
    return (tern_credits_t){.held = TERN_FIRST_WINDOW, .window = TERN_FIRST_WINDOW};
}

/* The flags for a packet whose credit has been taken from `held`, or for a note. */
static inline unsigned tern_credits_flags(tern_credits_t *credits, bool is_note)
{
    unsigned flags = (credits->held || is_note ? 0 : TERN_CREDIT_STARVED) |
                     (credits->has_read_note ? TERN_CREDIT_NOTED : 0);
    credits->has_read_note = false;
    credits->note_unread |= is_note;
    return flags;
}

static inline uint32_t tern_credits_repay(tern_credits_t *credits)
{
    uint32_t owed = credits->owed;
    credits->owed = 0;
    return owed;
}

/* After the packet's receive has been posted again. */
static inline void tern_credits_on_arrival(tern_credits_t *credits, unsigned flags, uint32_t repaid,
                                           bool is_note)
{
    credits->held += repaid;
    credits->owed += !is_note;
    credits->has_read_note |= is_note;
    if (flags & TERN_CREDIT_NOTED)
        credits->note_unread = false;
}

/* How many more receives the peer should get. */
static inline uint32_t tern_credits_wanted(const tern_credits_t *credits, unsigned flags)
{
    return flags & TERN_CREDIT_STARVED && credits->window < TERN_MOST_WINDOW ? credits->window : 0;
}

static inline void tern_credits_widen(tern_credits_t *credits, uint32_t posted)
{
    credits->window += posted;
    credits->owed += posted;
}

static inline bool tern_credits_need_note(const tern_credits_t *credits)
{
    return 2 * credits->owed >= credits->window && !credits->note_unread;
}
