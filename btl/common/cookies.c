/* Gives out the cookies of notified writes, and delivers their packets. */
#include "btl/common/cookies.h"

_Static_assert((uint32_t)(UINT16_MAX + 1) * TERN_COOKIES <= 1U << TERN_COOKIE_BITS, "numbers fit");

static uint32_t take_cookie(tern_endpoint_t *endpoint, uint8_t tag, const void *packet, size_t size)
{
    if (!endpoint->btl || size > TERN_NOTIFICATION_LIMIT)
        return 0;
    tern_cookies_t *cookies = endpoint->btl->cookies;
    uint32_t number = 0;
    tern_lock(&cookies->lock);
    for (size_t tried = 0; tried < TERN_COOKIES && !number; tried++) {
        size_t position = cookies->next++ % TERN_COOKIES;
        tern_cookie_t *cookie = &cookies->all[position];
        if (cookie->taken)
            continue;
        uint32_t uses = cookie->number / TERN_COOKIES % UINT16_MAX + 1;
        number = uses * TERN_COOKIES + position;
        *cookie = (tern_cookie_t){.number = number,
                                  .taken = true,
                                  .awaited = true,
                                  .tag = tag,
                                  .size = (uint8_t)size,
                                  .endpoint = endpoint};
        memcpy(cookie->packet, packet, size);
    }
    tern_unlock(&cookies->lock);
    return number;
}

static void release_cookie(tern_endpoint_t *endpoint, uint32_t number)
{
    tern_cookies_t *cookies = endpoint->btl->cookies;
    tern_cookie_t *cookie = &cookies->all[number % TERN_COOKIES];
    tern_lock(&cookies->lock);
    cookie->taken = cookie->awaited = false;
    tern_unlock(&cookies->lock);
}

static int write_with_cookie(tern_endpoint_t *endpoint, void *local, uint64_t remote,
                             mca_btl_base_registration_handle_t *local_handle,
                             mca_btl_base_registration_handle_t *remote_handle, size_t size,
                             uint32_t cookie, mca_btl_base_rdma_completion_fn_t callback,
                             void *data)
{
    if (!endpoint->btl || cookie >> TERN_COOKIE_BITS)
        return OPAL_ERR_NOT_SUPPORTED;
    tern_rma_t rma = {TERN_RMA_PUT, endpoint,         local,       local_handle, remote, callback,
                      .data = data, .cookie = cookie, .size = size};
    return tern_rma_start(endpoint->btl, rma, remote_handle);
}

const tern_btl_notified_write_t tern_notified_write = {
    TERN_BTL_CONTRACT(tern_btl_notified_write_t), take_cookie, release_cookie, write_with_cookie};

void tern_cookies_deliver(tern_btl_t *btl, uint32_t number)
{
    tern_cookies_t *cookies = btl->cookies;
    tern_lock(&cookies->lock);
    tern_cookie_t cookie = cookies->all[number % TERN_COOKIES];
    cookies->all[number % TERN_COOKIES].awaited = false;
    tern_unlock(&cookies->lock);
    if (!cookie.awaited || cookie.number != number)
        tern_malformed(&btl->module.super, "the cookie of no write that is expected");
    tern_btl_deliver(btl, cookie.endpoint, cookie.tag, (tern_segment_t){cookie.packet, cookie.size},
                     (tern_segment_t){0});
}
