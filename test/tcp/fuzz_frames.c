/* Fuzzes what tcp does with a connection's bytes: the parser, and the puts and gets behind it.
 * Frames are made up for the puts and gets under way, damaged, and read in pieces of any length. */
#include "btl/tcp/tcp.h"
#include "test/support/fuzz.h"
#include "test/tcp/reads.h"

enum { REGION_SIZE = 200, MOST_STARTED = 8 };

tern_tcp_t tern_tcp;
tern_tcp_counters_t tern_tcp_counters;

static struct world {
    tern_tcp_endpoint_t endpoint;
    tern_tcp_stream_t stream;
    tern_cookies_t cookies;
    char *region, *local, *packet;
    mca_btl_base_registration_handle_t *handle;
    tern_tcp_header_t started[MOST_STARTED]; /* the answers that they wait for */
    size_t started_count;
    volatile char sum;
} world;

/* These stand in for the sockets' side, and read all that it would write. */
bool tern_tcp_flush(tern_tcp_endpoint_t *endpoint)
{
    for (tern_tcp_transfer_t *transfer; (transfer = tern_fifo_pop(&endpoint->transfers));) {
        for (size_t i = 0; i < transfer->untaken; i++)
            world.sum = transfer->data[i];
        tern_tcp_range_t range = transfer->header.range;
        bool is_get = transfer->rma.kind == TERN_RMA_GET;
        if (transfer->rma.kind)
            world.started[world.started_count++ % MOST_STARTED] =
                (tern_tcp_header_t){{.size = is_get ? range.length : 0,
                                     .kind = is_get ? TERN_TCP_GET_REPLY : TERN_TCP_PUT_ACK},
                                    {.id = range.id, .length = range.length}};
        transfer->is_queued = false;
        tern_tcp_transfer_check(transfer);
    }
    return true;
}

void tern_tcp_follow_up(tern_tcp_endpoint_t *endpoint, bool has_written)
{
    (void)endpoint, (void)has_written;
}

void tern_tcp_connect_rails(tern_tcp_endpoint_t *endpoint)
{
    (void)endpoint;
}

void tern_tcp_introduce(tern_tcp_endpoint_t *endpoint)
{
    (void)endpoint;
}

static void *place(tern_tcp_stream_t *stream, const tern_tcp_header_t *header)
{
    (void)stream;
    if (header->frame.kind != TERN_TCP_PACKET)
        return tern_tcp_transfer_place(&world.endpoint, header);
    fuzz_require(header->frame.size <= TERN_TCP_PACKET_LIMIT, "a packet fits a chunk");
    free(world.packet);
    return world.packet = tern_malloc(header->frame.size);
}

static void take(tern_tcp_stream_t *stream, const tern_tcp_header_t *header, const void *payload)
{
    (void)stream;
    if (header->frame.kind >= TERN_TCP_PUT) {
        tern_tcp_transfer_take(&world.endpoint, header);
    } else if (header->frame.size) {
        fuzz_require((uintptr_t)payload % 8 == 0, "a packet is aligned");
        world.sum = ((const char *)payload)[header->frame.size - 1];
    }
}

static void on_fin(const tern_receive_descriptor_t *arrival)
{
    fuzz_require(arrival->segments[0].size == 1, "a notified put delivers what was left for it");
}

static tern_tcp_header_t made_up(void)
{
    uint8_t kind = 1 + fuzz_byte() % (TERN_TCP_KINDS - 1);
    if (kind == TERN_TCP_PUT_ACK || kind == TERN_TCP_GET_REPLY)
        return world
            .started[fuzz_byte() % tern_max(tern_min(world.started_count, MOST_STARTED), 1)];
    size_t size = 1 + fuzz_byte() % (REGION_SIZE / 2), offset = fuzz_byte() % (REGION_SIZE / 2 + 8);
    bool has_payload =
        kind == TERN_TCP_PACKET || kind == TERN_TCP_PUT || kind == TERN_TCP_NOTIFIED_PUT;
    return (tern_tcp_header_t){
        {.size = has_payload ? size : 0, .kind = kind},
        {tern_tcp_notified_write.expect(&world.endpoint.super, TERN_TAG_FIN, "", 1),
         world.handle->key, (uintptr_t)world.region + offset, size}};
}

static void send_frame(void)
{
    static const tern_tcp_consumer_t consumer = {place, take};
    char bytes[sizeof(tern_tcp_header_t) + REGION_SIZE + 8] = {0};
    tern_tcp_header_t header = made_up();
    size_t header_size = tern_tcp_header_size(header.frame.kind);
    size_t size = header_size + tern_round_up(header.frame.size, 8);
    memcpy(bytes, &header, header_size);
    fuzz_damage(bytes, header_size);
    for (size_t at = 0, length; at < size; at += length) {
        length = tern_min(size - at, 1 + (uint8_t)(fuzz_byte() - 1));
        if (read_bytes(&world.stream, &consumer, bytes + at, length))
            tern_fatal("malformed-packet");
    }
}

void fuzz_run(void)
{
    static mca_btl_base_component_t component;
    mca_btl_base_module_t *module = &tern_tcp.btl.module.super;
    tern_tcp = (tern_tcp_t){.btl = {.module.super.btl_component = &component,
                                    .callbacks.fin = on_fin,
                                    .cookies = &world.cookies}};
    world = (struct world){.endpoint.super.btl = &tern_tcp.btl,
                           .region = tern_calloc(1, REGION_SIZE),
                           .local = tern_calloc(1, REGION_SIZE)};
    tern_rma_construct(&tern_tcp.btl);
    world.handle = module->btl_register_mem(module, NULL, world.region, REGION_SIZE, 0);
    while (fuzz_has_input()) {
        uint8_t step = fuzz_byte() % 8;
        size_t size = step < 2 ? 1 + fuzz_byte() % REGION_SIZE : 0;
        if (size)
            tern_tcp_perform(&(tern_rma_t){.kind = step ? TERN_RMA_GET : TERN_RMA_PUT,
                                           .endpoint = &world.endpoint.super,
                                           .local = world.local + REGION_SIZE - size,
                                           .size = size});
        else
            send_frame();
        tern_tcp_transfers_complete();
    }
}

void fuzz_reset(void)
{
    mca_btl_base_module_t *module = &tern_tcp.btl.module.super;
    tern_tcp_transfers_complete();
    tern_tcp_transfers_free();
    module->btl_deregister_mem(module, world.handle);
    tern_rma_destruct(&tern_tcp.btl);
    free(world.region), free(world.local), free(world.packet);
}
