/* The wire: each endpoint has a ring of bytes in shared memory, which all its peers write to. */
#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include "test/ofi/strict.h"

enum { CAPACITY = 4 << 20 };

struct inbox {
    atomic_bool being_written;
    atomic_size_t written, taken, packets, polls;
    bool is_first; /* in its process */
    char bytes[CAPACITY];
};

static inbox_t *map(int file)
{
    void *inbox = mmap(NULL, sizeof(inbox_t), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    RULE(inbox != MAP_FAILED, "an address names no endpoint");
    return inbox;
}

void inbox_create(device_t *device)
{
    device->name = (name_t){getpid(), memfd_create("strict inbox", MFD_CLOEXEC)};
    if (ftruncate(device->name.file, sizeof(inbox_t)))
        abort();
    device->inboxes[0].name = device->name;
    static size_t count;
    device->inboxes[0].inbox = map(device->name.file);
    device->inboxes[0].inbox->is_first = !count++;
}

static inbox_t *inbox_of(device_t *device, name_t name)
{
    size_t i = 0;
    for (; device->inboxes[i].inbox; i++)
        if (device->inboxes[i].name.pid == name.pid && device->inboxes[i].name.file == name.file)
            return device->inboxes[i].inbox;
    RULE(i + 1 < PEER_LIMIT, "too many peers for the stand-in");
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", name.pid, name.file);
    int file = open(path, O_RDWR);
    device->inboxes[i].name = name;
    device->inboxes[i].inbox = map(file);
    close(file);
    return device->inboxes[i].inbox;
}

static size_t before_wrap(size_t position, size_t size)
{
    size_t room = CAPACITY - position % CAPACITY;
    return size < room ? size : room;
}

bool inbox_put(device_t *device, const packet_t *packet)
{
    inbox_t *inbox = inbox_of(device, packet->to);
    while (atomic_exchange(&inbox->being_written, true))
        sched_yield();
    size_t at = inbox->written, size = sizeof *packet + packet->size, first = before_wrap(at, size);
    bool fits = at + size - inbox->taken <= CAPACITY;
    if (fits) {
        memcpy(inbox->bytes + at % CAPACITY, packet, first);
        memcpy(inbox->bytes, (const char *)packet + first, size - first);
        inbox->packets++;
        inbox->written += size;
    }
    inbox->being_written = false;
    return fits;
}

static void peek(const inbox_t *inbox, void *copy, size_t size)
{
    size_t at = inbox->taken, first = before_wrap(at, size);
    memcpy(copy, inbox->bytes + at % CAPACITY, first);
    memcpy((char *)copy + first, inbox->bytes, size - first);
}

packet_t *inbox_take(device_t *device)
{
    inbox_t *inbox = device->inboxes[0].inbox;
    if (inbox->taken == inbox->written)
        return NULL;
    packet_t header;
    peek(inbox, &header, sizeof header);
    packet_t *packet = zeroed(sizeof header + header.size);
    peek(inbox, packet, sizeof header + header.size);
    inbox->taken += sizeof header + header.size;
    inbox->packets--;
    return packet;
}

size_t inbox_count(const device_t *device)
{
    return device->inboxes[0].inbox->packets;
}

void inbox_answer(device_t *device)
{
    device->inboxes[0].inbox->polls++;
}

bool inbox_await_answer(device_t *device, name_t name)
{
    const inbox_t *inbox = inbox_of(device, name);
    double deadline = now() + (double)strict.connect_seconds;
    for (size_t polls = inbox->polls; !inbox->is_first && inbox->polls == polls; sched_yield()) {
        if (now() > deadline)
            return false;
        inbox_answer(device);
    }
    return true;
}
