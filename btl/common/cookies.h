/* The notified write. The target gives out a cookie for each, which comes back as the write's
 * completion data. With no cookie left a write is followed by a packet as usual, so there are never
 * more notifications than a completion queue has room for. */
#pragma once

#include "btl/common/rma.h"

enum { TERN_COOKIES = 256, TERN_COOKIE_BITS = 24 };

typedef struct tern_cookie {
    uint32_t number; /* its position, and above that how often it has been taken */
    bool taken, awaited;
    uint8_t tag, size;
    tern_endpoint_t *endpoint;
    char packet[TERN_NOTIFICATION_LIMIT];
} tern_cookie_t;

typedef struct tern_cookies {
    tern_lock_t lock;
    size_t next;
    tern_cookie_t all[TERN_COOKIES];
} tern_cookies_t;

/* It serves endpoints that have a `btl`. */
extern const tern_btl_notified_write_t tern_notified_write;

/* Delivers the packet that was left with the cookie. */
void tern_cookies_deliver(tern_btl_t *btl, uint32_t number);
