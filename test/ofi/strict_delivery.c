/* Packets take effect only while the completion queue is read, and in any order. That is also when
 * they leave, except on a profile for hardware. */
#include "test/ofi/strict.h"

enum { MOST_ARRIVED = 128 };

void packets_add(packets_t *packets, packet_t *packet)
{
    TAILQ_INSERT_TAIL(&packets->list, packet, link);
    packets->count++;
}

static bool awaits_reply(const packet_t *packet)
{
    return packet->kind == READ || packet->flags & FI_DELIVERY_COMPLETE ||
           (packet->kind == SEND && strict.slow_acks);
}

static bool depart(device_t *device, packet_t *packet)
{
    packet->from = device->name;
    if (!inbox_put(device, packet))
        return false;
    if (packet->kind != REPLY && !awaits_reply(packet))
        complete_transmit(device, packet->operation);
    return true;
}

bool launch(device_t *device, packet_t *packet)
{
    bool bounces = strict.departs_at_once && packet->kind == SEND && !device->retries_for_ever &&
                   strict.bounce_percent && by_chance(device, strict.bounce_percent);
    device->tally.bounces += bounces;
    if (strict.departs_at_once && !bounces) {
        if (depart(device, packet)) {
            free(packet);
            return true;
        }
        if (packet->flags & FI_INJECT)
            return false;
    }
    packets_add(&device->leaving, packet);
    return true;
}

static void reply(device_t *device, const packet_t *request, const char *bytes, size_t size)
{
    packet_t *packet = zeroed(sizeof *packet + size);
    *packet = (packet_t){
        .kind = REPLY, .to = request->from, .operation = request->operation, .size = size};
    if (size)
        memcpy(packet->bytes, bytes, size);
    packets_add(&device->leaving, packet);
}

static bool receive_message(device_t *device, const packet_t *packet)
{
    operation_t *receive = TAILQ_FIRST(&device->receives);
    bool multi = receive && receive->flags & FI_MULTI_RECV;
    /* Nothing that is posted bounds the packets in such a buffer, so the provider must. */
    if (!receive || (multi && device->cq_count > device->cq_size / 2))
        return false;
    RULE(packet->size <= receive->size - receive->used, "a message is longer than its receive");
    size_t overhead = multi ? strict.multi_recv_overhead : 0;
    char *place = (char *)receive->pieces[0].iov_base + receive->used + overhead;
    receive->used += overhead ? overhead + packet->size / 8 * 8 + 8 : packet->size;
    RULE(receive->used <= receive->size, "the provider runs past a multi-receive buffer");
    memcpy(place, packet->bytes, packet->size);
    struct fi_cq_data_entry entry = {.op_context = receive->context,
                                     .flags = FI_MSG | FI_RECV,
                                     .len = packet->size,
                                     .buf = multi ? place : NULL};
    if (multi && receive->size - receive->used >= device->min_multi_recv) {
        complete(device, entry, NULL);
        return true;
    }
    TAILQ_REMOVE(&device->receives, receive, receive_link);
    if (!multi) {
        device->tally.single_receives++;
    } else if (strict.release_alone) {
        complete(device, entry, NULL);
        entry = (struct fi_cq_data_entry){.op_context = receive->context, .flags = FI_MULTI_RECV};
        if (overhead) {
            entry.buf = (char *)receive->pieces[0].iov_base + receive->used;
            entry.len = receive->size - receive->used;
        }
        device->tally.releases_alone++;
    } else {
        entry.flags |= FI_MULTI_RECV;
        device->tally.releases_with_data++;
    }
    complete(device, entry, receive);
    return true;
}

static bool receive_write(device_t *device, const packet_t *packet)
{
    bool notifies = packet->flags & FI_REMOTE_CQ_DATA && strict.write_data == CARRIED;
    bool consumes = notifies && strict.rx_cq_data;
    operation_t *receive = consumes ? TAILQ_FIRST(&device->receives) : NULL;
    if (consumes && !receive)
        return false;
    memcpy(remote_memory(device, packet, packet->size, FI_REMOTE_WRITE), packet->bytes,
           packet->size);
    if (!notifies)
        return true;
    struct fi_cq_data_entry entry = {.flags = FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA,
                                     .len = packet->size,
                                     .data = packet->data};
    if (receive) {
        TAILQ_REMOVE(&device->receives, receive, receive_link);
        entry.op_context = receive->context;
        entry.flags |= receive->flags & FI_MULTI_RECV;
    }
    ++*(receive ? &device->tally.consuming_notifications
                : &device->tally.unsolicited_notifications);
    complete(device, entry, receive);
    return true;
}

static bool is_inserted(const device_t *device, name_t name)
{
    for (size_t i = 0; i < device->peer_count; i++)
        if (device->peers[i].pid == name.pid && device->peers[i].file == name.file)
            return true;
    return false;
}

static bool take_effect(device_t *device, packet_t *packet)
{
    RULE(!strict.knows_initiator || packet->kind == SEND || packet->kind == REPLY ||
             is_inserted(device, packet->from),
         "the origin of a read or write is not in its target's address vector");
    if (packet->kind == REPLY) {
        if (packet->size)
            memcpy(packet->operation->pieces[0].iov_base, packet->bytes, packet->size);
        complete_transmit(device, packet->operation);
    } else if (packet->kind == READ) {
        reply(device, packet, remote_memory(device, packet, packet->wanted, FI_REMOTE_READ),
              packet->wanted);
    } else if (!(packet->kind == SEND ? receive_message : receive_write)(device, packet)) {
        return false;
    } else if (awaits_reply(packet)) {
        reply(device, packet, NULL, 0);
    }
    if (++device->tally.arrivals == strict.fail_arrival)
        complete(device, (struct fi_cq_data_entry){.flags = FI_REMOTE_WRITE}, NULL)->failed = true;
    return true;
}

/* When shuffling, most packets are passed over each time. */
static void work_off(device_t *device, packets_t *packets, bool (*handle)(device_t *, packet_t *))
{
    bool passed_over = false;
    for (packet_t *packet = TAILQ_FIRST(&packets->list), *next; packet; packet = next) {
        next = TAILQ_NEXT(packet, link);
        if (strict.shuffle && by_chance(device, 80)) {
            passed_over = true;
            continue;
        }
        if (!handle(device, packet))
            return;
        device->tally.overtakers += passed_over;
        TAILQ_REMOVE(&packets->list, packet, link);
        packets->count--;
        free(packet);
    }
}

void progress(device_t *device)
{
    inbox_answer(device);
    /* A card would have made an event of each packet as it came. */
    device->tally.flow_controls += strict.event_queue && inbox_count(device) > device->cq_size;
    for (packet_t *packet; device->arrived.count < MOST_ARRIVED && (packet = inbox_take(device));)
        packets_add(&device->arrived, packet);
    work_off(device, &device->arrived, take_effect);
    RULE(device->matches_in_software || !TAILQ_EMPTY(&device->receives) ||
             device->arrived.count + inbox_count(device) <= strict.list_entries,
         "unexpected messages use up the card's list entries");
    work_off(device, &device->leaving, depart);
}
