/* Receive buffers, and the packets that arrive in them. */
#include "btl/ofi/ofi.h"

void tern_ofi_post_receives(tern_ofi_rail_t *rail)
{
    while (rail->unposted_receives.first) {
        tern_ofi_operation_t *receive =
            TERN_CONTAINER_OF(rail->unposted_receives.first, tern_ofi_operation_t, link);
        receive->received = receive->furthest = 0;
        receive->released = false;
        struct fi_msg message = {.msg_iov = &(struct iovec){receive->buffer, rail->receive_size},
                                 .desc = tern_ofi_descriptors(rail, &rail->memory_descriptor),
                                 .iov_count = 1,
                                 .addr = FI_ADDR_UNSPEC,
                                 .context = receive};
        ssize_t result = fi_recvmsg(rail->endpoint, &message,
                                    FI_COMPLETION | (rail->multi_receive ? FI_MULTI_RECV : 0));
        if (result == -FI_EAGAIN)
            return;
        if (result)
            tern_ofi_fail(rail, NULL, "fi_recvmsg", tern_libfabric.strerror((int)-result));
        tern_fifo_pop(&rail->unposted_receives);
    }
}

static void deliver(tern_ofi_rail_t *rail, const char *packet, size_t size)
{
    tern_ofi_header_t header;
    memcpy(&header, packet, tern_min(size, sizeof header));
    if (TERN_UNLIKELY(size < sizeof header || header.secret != rail->address.secret)) {
        tern_count_add(&tern_ofi_counters.foreign_packets, 1);
        return;
    }
    if (size > rail->address.packet_size)
        tern_malformed(&rail->btl.module.super, "the wrong length");
    tern_count_add(&tern_ofi_counters.packets, 1);
    tern_btl_deliver(&rail->btl, tern_ofi_sender_of(rail, &header), (uint8_t)header.tag,
                     (tern_segment_t){packet + sizeof header, size - sizeof header},
                     (tern_segment_t){0});
}

/* Returns whether the provider and this BTL are both done with the buffer. */
static bool take_from_multi_buffer(tern_ofi_rail_t *rail, tern_ofi_operation_t *receive,
                                   const struct fi_cq_data_entry *entry)
{
    if (entry->len) {
        size_t offset = (uintptr_t)entry->buf - (uintptr_t)receive->buffer;
        if (offset > rail->receive_size || entry->len > rail->receive_size - offset)
            tern_malformed(&rail->btl.module.super, "a place outside its receive buffer");
        deliver(rail, receive->buffer + offset, entry->len);
        receive->received += entry->len;
        receive->furthest = tern_max(receive->furthest, offset + entry->len);
    }
    receive->released |= (entry->flags & FI_MULTI_RECV) != 0;
    if (!receive->released || !tern_ofi_has(rail, TERN_OFI_RELEASES_EARLY))
        return receive->released;
    return receive->received == receive->furthest &&
           rail->receive_size - receive->furthest <= rail->address.packet_size;
}

void tern_ofi_on_receive(tern_ofi_rail_t *rail, tern_ofi_operation_t *receive,
                         const struct fi_cq_data_entry *entry)
{
    if (rail->multi_receive) {
        if (!take_from_multi_buffer(rail, receive, entry))
            return;
    } else if (!(entry->flags & FI_REMOTE_CQ_DATA)) {
        deliver(rail, receive->buffer, entry->len);
    }
    /* It goes in front, so that the buffer that is still in the cache is the next to be posted. */
    tern_lock(&rail->lock);
    tern_fifo_push_front(&rail->unposted_receives, &receive->link);
    tern_unlock(&rail->lock);
}
