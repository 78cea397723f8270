/* Flow control on one connection. Plain C.
 *
 * A credit stands for a receive that the peer has posted, so no packet ever finds the shared queue
 * empty. Credits come back with every packet. If there is none to carry them, a credit update does,
 * which costs no credit: the next update may follow only when a packet has acknowledged the last.
 */
#pragma once

#include "util/base.h"

enum {
    TERN_FIRST_WINDOW = 4,
    TERN_MOST_WINDOW = 128,
    TERN_SPARE_RECEIVES = 2, /* for a credit update and the last packet */
};

/* These are the flags of a packet. */
enum {
    TERN_CREDIT_STARVED = 1 << 0,     /* it took its sender's last credit */
    TERN_CREDIT_UPDATE_READ = 1 << 1, /* its sender has read the last update */
};

typedef struct tern_credits {
    uint32_t available; /* for sending */
    uint32_t window, owed;
    bool update_unread; /* by the peer, as far as this end knows */
    bool has_read_update;
} tern_credits_t;

static inline tern_credits_t tern_credits_new(void)
{
    return (tern_credits_t){.available = TERN_FIRST_WINDOW, .window = TERN_FIRST_WINDOW};
}

/* Returns the flags for a credit update, or a packet whose credit has left `available`. */
static inline unsigned tern_credits_flags(tern_credits_t *credits, bool is_update)
{
    unsigned flags = (credits->available || is_update ? 0 : TERN_CREDIT_STARVED) |
                     (credits->has_read_update ? TERN_CREDIT_UPDATE_READ : 0);
    credits->has_read_update = false;
    credits->update_unread |= is_update;
    return flags;
}

static inline uint32_t tern_credits_repay(tern_credits_t *credits)
{
    uint32_t owed = credits->owed;
    credits->owed = 0;
    return owed;
}

/* The packet's receive has been posted again. */
static inline void tern_credits_on_arrival(tern_credits_t *credits, unsigned flags, uint32_t repaid,
                                           bool is_update)
{
    credits->available += repaid;
    credits->owed += !is_update;
    credits->has_read_update |= is_update;
    if (flags & TERN_CREDIT_UPDATE_READ)
        credits->update_unread = false;
}

/* Returns how many more receives would double the peer's window. */
static inline uint32_t tern_credits_wanted(const tern_credits_t *credits)
{
    return (uint32_t)tern_min(credits->window, TERN_MOST_WINDOW - credits->window);
}

static inline void tern_credits_widen(tern_credits_t *credits, uint32_t posted)
{
    credits->window += posted;
    credits->owed += posted;
}

/* Answers a recall, with a packet whose credit has left `available`. Returns how many credits this
 * end gives up: all but those that make a first window together with that one. */
static inline uint32_t tern_credits_give_up(tern_credits_t *credits)
{
    uint32_t count = credits->available - tern_min(credits->available, TERN_FIRST_WINDOW - 1);
    credits->available -= count;
    return count;
}

/* Returns false if the peer cannot have had so many to give up. */
static inline bool tern_credits_narrow(tern_credits_t *credits, uint32_t given_up)
{
    if (given_up > credits->window - TERN_FIRST_WINDOW)
        return false;
    credits->window -= given_up;
    return true;
}

static inline bool tern_credits_need_update(const tern_credits_t *credits)
{
    return 2 * credits->owed >= credits->window && !credits->update_unread;
}
