/* Writes an endpoint's packets and transfers to its connections. What does not go at once is
 * written by the next poll or, if a timer runs out before that, by the thread. */
#include <errno.h>
#include <netinet/tcp.h>
#include <sys/timerfd.h>

#include "btl/tcp/tcp.h"
#include "util/clock.h"

/* The thread takes a transfer over when the application has written nothing for so long. */
enum { ABSENT_AFTER = 2000000 };

/* Rails share a transfer in slices of these sizes. A single one gets longer slices, since each end
 * of a write lowers the rate that the kernel's pacing arrives at. */
enum { LEAST_SHARE = 64 << 10, MOST_SHARE = 1 << 20 };

/* A shallow socket holds so many unsent bytes. */
enum { SHALLOW = 64 << 10, SHALLOW_ABOVE = 256 << 10 };

tern_tcp_connection_t *tern_tcp_first_open(const tern_tcp_endpoint_t *endpoint)
{
    tern_tcp_connection_t *connection = endpoint->connections;
    while (connection && connection->state != TERN_TCP_OPEN)
        connection = connection->sibling;
    return connection;
}

static void end_output(tern_tcp_connection_t *connection)
{
    struct tern_tcp_output *output = &connection->output;
    tern_tcp_chunk_free(output->chunk);
    if (output->transfer) {
        output->transfer->unwritten -= output->header.frame.size;
        output->transfer->is_queued = output->transfer->unwritten;
        tern_tcp_transfer_check(output->transfer);
    }
    output->size = output->written = 0;
    output->chunk = NULL;
    output->transfer = NULL;
}

void tern_tcp_shut(tern_tcp_connection_t *connection, int error)
{
    if (!connection->error)
        connection->error = error;
    if (connection->state == TERN_TCP_SHUT)
        return;
    connection->state = TERN_TCP_SHUT;
    end_output(connection);
    tern_tcp_connection_t **link = &connection->endpoint->connections;
    while (*link != connection)
        link = &(*link)->sibling;
    *link = connection->sibling;
    /* After an error the poll finds the end of the stream, and reports it. */
    shutdown(connection->super.socket, error ? SHUT_RDWR : SHUT_WR);
}

size_t tern_tcp_write(tern_tcp_connection_t *connection, struct iovec *parts, size_t count)
{
    int socket = connection->super.socket;
    /* The C library's calls would let the thread be cancelled here, and take time for that. */
    ssize_t written =
        count == 1
            ? syscall(SYS_sendto, socket, parts->iov_base, parts->iov_len, MSG_NOSIGNAL, NULL, 0)
            : syscall(SYS_sendmsg, socket, &(struct msghdr){.msg_iov = parts, .msg_iovlen = count},
                      MSG_NOSIGNAL);
    if (written > 0) {
        tern_tcp_count(&tern_tcp_counters.writes, 1);
        tern_tcp_note_use(connection);
        return (size_t)written;
    }
    if (errno != EAGAIN && errno != EINTR && errno != ENOBUFS && errno != ENOMEM)
        tern_tcp_shut(connection, errno);
    return 0;
}

void tern_tcp_take_packets(tern_tcp_connection_t *connection, size_t written)
{
    tern_tcp_chunk_t *chunk = connection->output.chunk = connection->endpoint->packets;
    connection->endpoint->packets = NULL;
    connection->output.size = chunk->size;
    connection->output.written = written;
}

static void take_frame(tern_tcp_connection_t *connection, tern_tcp_header_t header)
{
    connection->output.header = header;
    connection->output.size = tern_tcp_header_size(header.frame.kind) + header.frame.size +
                              tern_tcp_padding(header.frame.size);
}

/* A slower link would hold a transfer up. */
static bool is_rail(const tern_tcp_connection_t *connection, const tern_tcp_connection_t *first)
{
    return connection->state == TERN_TCP_OPEN && connection->route.speed == first->route.speed;
}

/* A long transfer is faster if the socket takes it only as it is sent: the kernel's buffers stay in
 * the cache, and packets do not queue behind megabytes. That needs a writer who is there all the
 * time, and a receiver who is. Whenever either is not, the socket takes all that it can. */
static void set_shallow(tern_tcp_connection_t *connection, bool is_shallow)
{
    if (connection->is_shallow != is_shallow)
        tern_tcp_set_option(connection->super.socket, IPPROTO_TCP, TCP_NOTSENT_LOWAT,
                            is_shallow ? SHALLOW : 0);
    connection->is_shallow = is_shallow;
}

static void take_slice(tern_tcp_connection_t *connection, const tern_tcp_connection_t *first)
{
    tern_fifo_t *transfers = &connection->endpoint->transfers;
    tern_tcp_transfer_t *transfer = (tern_tcp_transfer_t *)transfers->first;
    size_t rails = 1;
    for (const tern_tcp_connection_t *other = first->sibling; other; other = other->sibling)
        rails += is_rail(other, first);
    size_t share = tern_round_up(transfer->header.range.length / rails + 1, LEAST_SHARE);
    size_t size =
        tern_min(transfer->untaken, rails > 1 ? tern_min(share, MOST_SHARE) : TERN_TCP_SLICE_LIMIT);
    if (size > SHALLOW_ABOVE && !connection->endpoint->is_unaided)
        set_shallow(connection, true);
    transfer->header.frame.size = size;
    take_frame(connection, transfer->header);
    connection->output.payload = transfer->data;
    connection->output.transfer = transfer;
    transfer->untaken -= size;
    if (transfer->untaken) {
        transfer->data += size;
        transfer->header.range.address += size;
    } else {
        tern_fifo_pop(transfers);
    }
}

/* Packets go before transfers, and on one connection, so that they mostly arrive in order. */
static bool take_next(tern_tcp_connection_t *connection)
{
    tern_tcp_endpoint_t *endpoint = connection->endpoint;
    const tern_tcp_connection_t *first = tern_tcp_first_open(endpoint);
    if (endpoint->packets && (!first || connection == first)) {
        tern_tcp_take_packets(connection, 0);
    } else if (connection->state == TERN_TCP_CLOSING) {
        uint8_t kind = tern_tcp.is_finalizing ? TERN_TCP_FINAL_GOODBYE : TERN_TCP_GOODBYE;
        take_frame(connection, (tern_tcp_header_t){.frame.kind = kind});
        connection->state = TERN_TCP_SAYING_GOODBYE;
    } else if (endpoint->transfers.first && first && is_rail(connection, first)) {
        take_slice(connection, first);
    }
    return connection->output.size;
}

static size_t write_output(tern_tcp_connection_t *connection)
{
    static const uint64_t zeros;
    struct tern_tcp_output *output = &connection->output;
    if (output->chunk)
        return tern_tcp_write(
            connection,
            &(struct iovec){output->chunk->bytes + output->written, output->size - output->written},
            1);
    const tern_tcp_frame_t *frame = &output->header.frame;
    struct iovec parts[] = {{&output->header, tern_tcp_header_size(frame->kind)},
                            {(void *)output->payload, frame->size},
                            {(void *)&zeros, tern_tcp_padding(frame->size)}};
    size_t first = 0, skipped = output->written;
    while (first < TERN_COUNT_OF(parts) - 1 && skipped >= parts[first].iov_len)
        skipped -= parts[first++].iov_len;
    parts[first].iov_base = (char *)parts[first].iov_base + skipped;
    parts[first].iov_len -= skipped;
    return tern_tcp_write(connection, parts + first, TERN_COUNT_OF(parts) - first);
}

/* It stops after a slice of data, so that arrivals and the other rails get their turn. */
static bool flush_connection(tern_tcp_connection_t *connection)
{
    struct tern_tcp_output *output = &connection->output;
    bool has_written = false, is_slice = false;
    while (output->size || (!is_slice && take_next(connection))) {
        size_t written = write_output(connection);
        has_written |= written > 0;
        output->written += written;
        if (!written || output->written < output->size)
            break;
        is_slice = output->transfer && output->header.frame.size;
        end_output(connection);
        if (connection->state == TERN_TCP_SAYING_GOODBYE) {
            tern_tcp_shut(connection, 0);
            break;
        }
    }
    return has_written;
}

/* What is sent to a process that has finalized can only be the late answer to something. */
static void connect_or_discard(tern_tcp_endpoint_t *endpoint)
{
    if (endpoint->is_lost || endpoint->has_left) {
        tern_tcp_chunk_free(endpoint->packets);
        endpoint->packets = NULL;
    } else if (!endpoint->is_connecting) {
        endpoint->is_connecting = true;
        tern_tcp_connect(endpoint);
    }
}

bool tern_tcp_flush(tern_tcp_endpoint_t *endpoint)
{
    if (endpoint->held_at) {
        int64_t time = tern_now();
        tern_tcp_burst_judge(&tern_tcp.bursts, time, tern_tcp_burst_gap(&tern_tcp.bursts, time));
        endpoint->held_at = 0;
    }
    bool has_written = false;
    for (tern_tcp_connection_t *each = endpoint->connections, *next; each; each = next) {
        next = each->sibling;
        has_written |= flush_connection(each);
    }
    if ((endpoint->packets || endpoint->transfers.first) && !tern_tcp_first_open(endpoint))
        connect_or_discard(endpoint);
    return has_written;
}

static bool has_output(const tern_tcp_connection_t *connection)
{
    const tern_tcp_endpoint_t *endpoint = connection->endpoint;
    const tern_tcp_connection_t *first = tern_tcp_first_open(endpoint);
    return connection->output.size || connection->state != TERN_TCP_OPEN ||
           (endpoint->packets && connection == first) ||
           (endpoint->transfers.first && is_rail(connection, first));
}

/* Setting the timer is a system call, so one that runs out in about the right time is left alone.
 * One that runs out sooner may stand for another endpoint, unless `may_put_off`. */
static void set_timer(int64_t period, bool may_put_off)
{
    int64_t time = tern_now();
    tern_lock_acquire(&tern_tcp.lock);
    int64_t left = tern_tcp.deadline - time;
    if (!tern_tcp.deadline || left > period || (may_put_off && left < period / 2)) {
        tern_tcp.deadline = time + period;
        timerfd_settime(tern_tcp.timer, 0, &(struct itimerspec){.it_value.tv_nsec = period}, NULL);
    }
    tern_lock_release(&tern_tcp.lock);
}

/* Returns whether something is left that a connection could take, and that the thread would miss.
 */
static bool list_if_pending(tern_tcp_endpoint_t *endpoint)
{
    bool is_pending = endpoint->packets || endpoint->transfers.first, is_unwatched = false;
    for (const tern_tcp_connection_t *each = endpoint->connections; each; each = each->sibling) {
        is_pending |= has_output(each);
        is_unwatched |= has_output(each) && !each->awaits_room;
    }
    if (is_pending != endpoint->is_pending)
        tern_tcp_count(&tern_tcp.pending, is_pending ? 1 : -1);
    endpoint->is_pending = is_pending;
    if (is_pending && !endpoint->is_listed) {
        endpoint->is_listed = true;
        tern_tcp_hand_over(&tern_tcp.unflushed, &endpoint->unflushed_link);
        tern_tcp.has_unflushed = true;
    }
    return is_unwatched;
}

void tern_tcp_follow_up(tern_tcp_endpoint_t *endpoint, bool has_written)
{
    bool was_pending = endpoint->is_pending;
    bool is_unwatched = list_if_pending(endpoint);
    if (endpoint->held_at)
        set_timer(TERN_TCP_LONGEST_HOLD, !was_pending && tern_tcp.pending == 1);
    else if (is_unwatched)
        set_timer(ABSENT_AFTER, (has_written || !was_pending) && tern_tcp.pending == 1);
}

void tern_tcp_flush_unaided(tern_tcp_endpoint_t *endpoint)
{
    bool is_awaited = !endpoint->held_at;
    for (tern_tcp_connection_t *each = endpoint->connections; each; each = each->sibling)
        set_shallow(each, false);
    endpoint->is_unaided = true;
    bool has_written = tern_tcp_flush(endpoint);
    endpoint->is_unaided = false;
    /* The application may be asleep, waiting for room or for the end of a put. */
    if (has_written && (is_awaited || tern_tcp.has_news))
        tern_tcp_wake_application();
    for (tern_tcp_connection_t *each = endpoint->connections; each; each = each->sibling)
        if (has_output(each) && !each->awaits_room) {
            each->awaits_room = true;
            tern_tcp_connection_watch(each);
        }
    list_if_pending(endpoint);
}

static tern_fifo_t take_unflushed(void)
{
    tern_tcp.has_unflushed = false;
    return tern_tcp_take_over(&tern_tcp.unflushed);
}

/* Returns the endpoint locked, or null. */
static tern_tcp_endpoint_t *pop_unflushed(tern_fifo_t *unflushed)
{
    tern_fifo_item_t *link = tern_fifo_pop(unflushed);
    if (!link)
        return NULL;
    tern_tcp_endpoint_t *endpoint = TERN_CONTAINER_OF(link, tern_tcp_endpoint_t, unflushed_link);
    tern_lock_acquire(&endpoint->lock);
    endpoint->is_listed = false;
    return endpoint;
}

int tern_tcp_flush_all(void)
{
    int count = 0;
    tern_fifo_t unflushed = take_unflushed();
    for (tern_tcp_endpoint_t *endpoint; (endpoint = pop_unflushed(&unflushed));) {
        count += tern_tcp_flush(endpoint);
        bool is_unwatched = list_if_pending(endpoint);
        tern_lock_release(&endpoint->lock);
        if (is_unwatched)
            set_timer(ABSENT_AFTER, count);
    }
    return count;
}

void tern_tcp_flush_all_unaided(void)
{
    tern_fifo_t unflushed = take_unflushed();
    for (tern_tcp_endpoint_t *endpoint; (endpoint = pop_unflushed(&unflushed));) {
        tern_tcp_flush_unaided(endpoint);
        tern_lock_release(&endpoint->lock);
    }
}

void tern_tcp_on_timer(void)
{
    tern_lock_acquire(&tern_tcp.lock);
    tern_tcp.deadline = 0;
    tern_lock_release(&tern_tcp.lock);
    tern_tcp_flush_all_unaided();
}
