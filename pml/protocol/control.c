/* Packets that are a header and nothing else. */
#include "pml/engine/peers.h"
#include "pml/protocol/packets.h"
#include "pml/protocol/transfer.h"

typedef struct control {
    tern_packets_t super;
    _Alignas(8) char header[sizeof(tern_put_header_t)]; /* the longest of them */
} control_t;

static tern_operation_t *control_new(tern_peer_t *peer, tern_request_t *request, tern_rail_t *rail,
                                     uint8_t tag, const void *header, size_t size)
{
    control_t *control = TERN_WORKER_ALLOC(peer->worker, control);
    tern_copy_header(control->header, header, size);
    tern_packets_construct(&control->super, peer, request);
    tern_packets_set(&control->super, rail, tag, control->header, size, 0, 0);
    return &control->super.super;
}

tern_operation_t *tern_control_new(tern_request_t *request, tern_rail_t *rail, uint8_t tag,
                                   const void *header, size_t size)
{
    tern_transfer_retain(request);
    return control_new(request->transfer.peer, request, rail, tag, header, size);
}

void tern_control_send(tern_peer_t *peer, uint8_t tag, const void *header, size_t size)
{
    tern_count_add(&tern_engine.orphans, 1);
    tern_operation_queue(control_new(peer, NULL, peer->rails, tag, header, size),
                         TERN_QUEUE_ORDERED);
}

void tern_control_send_now(tern_peer_t *peer, uint8_t tag, const void *header, size_t size)
{
    tern_lock(peer->lock);
    bool is_sent = peer->send && peer->send(peer->endpoint, tag, header, size, NULL, 0);
    tern_unlock(peer->lock);
    if (!is_sent)
        tern_control_send(peer, tag, header, size);
}

typedef struct addressed {
    tern_worker_t *worker;
    opal_process_name_t name;
    uint8_t tag;
    size_t size;
    char header[sizeof(tern_put_header_t)];
} addressed_t;

static void send_addressed(void *data)
{
    addressed_t *packet = data;
    tern_control_send_to(packet->worker, packet->name, packet->tag, packet->header, packet->size);
    tern_worker_free(packet->worker, packet);
}

void tern_control_send_to(tern_worker_t *worker, opal_process_name_t name, uint8_t tag,
                          const void *header, size_t size)
{
    if (!tern_on_progress_thread() || tern_peer_find_alone(worker, name)) {
        ompi_proc_t *proc = tern_host_proc_named(name);
        if (proc)
            tern_control_send(tern_peer_of(worker, proc), tag, header, size);
        return;
    }
    addressed_t *packet = TERN_WORKER_ALLOC(worker, packet);
    *packet = (addressed_t){worker, name, tag, .size = size};
    memcpy(packet->header, header, size);
    tern_leave_to_application(worker, send_addressed, packet);
}
