/* Puts and gets. Their data goes from the one side's memory to the socket, and from the socket to
 * the other side's. Atomics are left to the emulation. */
#include "btl/tcp/tcp.h"
#include "util/memory.h"

/* A transfer of so many bytes is a reason to connect on further rails. */
enum { RAILS_FROM = 128 << 10 };

static struct transfers {
    tern_ids_t ids;                /* of those that wait for an answer */
    uint64_t landed[TERN_COOKIES]; /* bytes of the notified puts; only the poll uses them */
} transfers;

static _Noreturn void refuse(const char *fault)
{
    tern_malformed(&tern_tcp.btl.module.super, fault);
}

static tern_tcp_transfer_t *transfer_new(tern_tcp_kind_t kind, tern_tcp_range_t range,
                                         const char *data)
{
    tern_tcp_transfer_t *transfer = tern_malloc(sizeof *transfer);
    size_t size = data ? range.length : 0;
    *transfer = (tern_tcp_transfer_t){.header = {{.kind = kind}, range},
                                      .data = data,
                                      .untaken = size,
                                      .unwritten = size,
                                      .is_queued = true};
    return transfer;
}

static void start(tern_tcp_endpoint_t *endpoint, tern_tcp_transfer_t *transfer)
{
    tern_lock_acquire(&endpoint->lock);
    atomic_store_explicit(&tern_tcp.is_active, true, memory_order_relaxed);
    /* A frame without data need not wait behind those that have some. */
    (transfer->data ? tern_fifo_push : tern_fifo_push_front)(&endpoint->transfers, &transfer->link);
    if (transfer->untaken >= RAILS_FROM && !endpoint->has_asked_for_rails)
        tern_tcp_connect_rails(endpoint);
    tern_tcp_follow_up(endpoint, tern_tcp_flush(endpoint));
    tern_lock_release(&endpoint->lock);
}

tern_rma_outcome_t tern_tcp_perform(const tern_rma_t *rma)
{
    if (rma->kind == TERN_RMA_ATOMIC)
        return TERN_RMA_EMULATE;
    tern_tcp_endpoint_t *endpoint = tern_tcp_endpoint(rma->endpoint);
    bool is_get = rma->kind == TERN_RMA_GET;
    tern_tcp_transfer_t *transfer =
        transfer_new(is_get        ? TERN_TCP_GET
                     : rma->cookie ? TERN_TCP_NOTIFIED_PUT
                                   : TERN_TCP_PUT,
                     (tern_tcp_range_t){rma->cookie, rma->key, rma->remote, rma->size},
                     is_get ? NULL : rma->local);
    transfer->rma = *rma;
    /* Only a put that carries its own completion is done once it has left. */
    if (!rma->cookie) {
        transfer->header.range.id = tern_ids_add(&transfers.ids, transfer);
        transfer->unanswered = rma->size;
    }
    tern_tcp_count(&endpoint->awaited, is_get);
    tern_tcp_count(&tern_tcp_counters.rma_bytes, (int64_t)rma->size);
    start(endpoint, transfer);
    return TERN_RMA_STARTED;
}

void tern_tcp_transfer_check(tern_tcp_transfer_t *transfer)
{
    if (transfer->is_queued || transfer->unanswered)
        return;
    if (!transfer->rma.kind) {
        free(transfer);
        return;
    }
    tern_tcp_hand_over(&tern_tcp.finished, &transfer->link);
    tern_tcp.has_news = true;
}

static void finish(tern_tcp_transfer_t *transfer, bool completes)
{
    if (!transfer->rma.cookie)
        tern_ids_remove(&transfers.ids, transfer->header.range.id);
    tern_tcp_count(&tern_tcp_endpoint(transfer->rma.endpoint)->awaited,
                   -(transfer->rma.kind == TERN_RMA_GET));
    if (completes)
        tern_rma_complete(&tern_tcp.btl, &transfer->rma);
    free(transfer);
}

int tern_tcp_transfers_complete(void)
{
    int count = 0;
    tern_fifo_t finished = tern_tcp_take_over(&tern_tcp.finished);
    for (tern_tcp_transfer_t *transfer; (transfer = tern_fifo_pop(&finished)); count++)
        finish(transfer, !tern_tcp.is_finalizing);
    return count;
}

/* Only the poll changes `unanswered`, so it may read that without the lock. */
static tern_tcp_transfer_t *answered_by(const tern_tcp_endpoint_t *endpoint, uint64_t id,
                                        tern_rma_kind_t kind, size_t size)
{
    tern_tcp_transfer_t *transfer = tern_ids_find(&transfers.ids, id);
    if (!transfer || transfer->rma.kind != kind || transfer->rma.endpoint != &endpoint->super)
        refuse("an answer to no put or get");
    if (!size || size > transfer->unanswered)
        refuse("an answer for more bytes than its put or get has left");
    return transfer;
}

static void account(tern_tcp_endpoint_t *endpoint, uint64_t id, tern_rma_kind_t kind, size_t size)
{
    tern_tcp_transfer_t *transfer = answered_by(endpoint, id, kind, size);
    tern_lock_acquire(&endpoint->lock);
    transfer->unanswered -= size;
    tern_tcp_transfer_check(transfer);
    tern_lock_release(&endpoint->lock);
}

void *tern_tcp_transfer_place(tern_tcp_endpoint_t *endpoint, const tern_tcp_header_t *header)
{
    const tern_tcp_range_t *range = &header->range;
    size_t size = header->frame.size;
    if (header->frame.kind != TERN_TCP_GET_REPLY)
        return tern_rma_locate(&tern_tcp.btl, range->key, range->address, size, NULL);
    const tern_rma_t *get = &answered_by(endpoint, range->id, TERN_RMA_GET, size)->rma;
    if (range->address > get->size - size)
        refuse("a reply outside its get");
    return get->local + range->address;
}

/* Its slices may come on several rails, in any order. */
static void on_notified_put(const tern_tcp_header_t *header)
{
    uint64_t *landed = &transfers.landed[header->range.id % TERN_COOKIES];
    *landed += header->frame.size;
    if (*landed > header->range.length || header->range.id >> TERN_COOKIE_BITS)
        refuse("a put of more bytes than it has announced");
    if (*landed < header->range.length)
        return;
    *landed = 0;
    tern_cookies_deliver(&tern_tcp.btl, (uint32_t)header->range.id);
}

static void answer(tern_tcp_endpoint_t *endpoint, tern_tcp_kind_t kind, uint64_t id, size_t length,
                   const char *data)
{
    if (!length)
        refuse("a get of no bytes");
    tern_tcp_introduce(endpoint);
    start(endpoint, transfer_new(kind, (tern_tcp_range_t){.id = id, .length = length}, data));
}

void tern_tcp_transfer_take(tern_tcp_endpoint_t *endpoint, const tern_tcp_header_t *header)
{
    const tern_tcp_range_t *range = &header->range;
    switch (header->frame.kind) {
    case TERN_TCP_NOTIFIED_PUT:
        on_notified_put(header);
        break;
    case TERN_TCP_PUT:
        answer(endpoint, TERN_TCP_PUT_ACK, range->id, header->frame.size, NULL);
        break;
    case TERN_TCP_PUT_ACK:
        account(endpoint, range->id, TERN_RMA_PUT, range->length);
        break;
    case TERN_TCP_GET:
        answer(endpoint, TERN_TCP_GET_REPLY, range->id, range->length,
               tern_rma_locate(&tern_tcp.btl, range->key, range->address, range->length, NULL));
        break;
    default:
        account(endpoint, range->id, TERN_RMA_GET, header->frame.size);
    }
}

void tern_tcp_transfers_free(void)
{
    tern_table_t *table = &transfers.ids.objects;
    for (size_t at = 0; at < table->capacity; at++)
        free(table->slots[at].value);
    tern_table_destruct(table);
    transfers = (struct transfers){0};
}

/* The poll reads in smaller steps from a peer whose put is on its way. */
static uint32_t expect(tern_endpoint_t *endpoint, uint8_t tag, const void *packet, size_t size)
{
    uint32_t cookie = tern_notified_write.expect(endpoint, tag, packet, size);
    tern_tcp_count(&tern_tcp_endpoint(endpoint)->awaited, cookie != 0);
    return cookie;
}

static void release(tern_endpoint_t *endpoint, uint32_t cookie)
{
    tern_tcp_count(&tern_tcp_endpoint(endpoint)->awaited, -1);
    tern_notified_write.release(endpoint, cookie);
}

static int put_with_cookie(tern_endpoint_t *endpoint, void *local, uint64_t remote,
                           mca_btl_base_registration_handle_t *local_handle,
                           mca_btl_base_registration_handle_t *remote_handle, size_t size,
                           uint32_t cookie, mca_btl_base_rdma_completion_fn_t callback, void *data)
{
    return tern_notified_write.write(endpoint, local, remote, local_handle, remote_handle, size,
                                     cookie, callback, data);
}

const tern_btl_notified_write_t tern_tcp_notified_write = {
    TERN_BTL_CONTRACT(tern_btl_notified_write_t), expect, release, put_with_cookie};
