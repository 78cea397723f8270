/* The poll: reads the connections and hands their frames on. */
#include <errno.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "btl/tcp/tcp.h"
#include "util/clock.h"

enum {
    READ_LIMIT = 128 << 10,
    SHORT_READ = 4 << 10, /* so that little of a long payload takes the way through the buffer */
    MOST_EVENTS = 32,
    FAVOURITE_AFTER = 4, /* reads in a row from one connection */
    QUIET_AFTER = 512,   /* empty polls */
    /* The other connections get a look after so many nanoseconds, if the favourite has nothing or
     * has something. */
    LOOK_WHEN_IDLE = 2000,
    LOOK_WHEN_BUSY = 50000,
};

static struct reader {
    tern_lock_t polling;
    /* While one connection has all the traffic, a read is its poll, and a message one system call.
     */
    tern_tcp_connection_t *last;
    unsigned streak, empty_polls;
    int64_t last_look;
    _Alignas(TERN_CACHE_LINE) char buffer[READ_LIMIT + 8];
} reader;

static tern_tcp_connection_t *connection_of(tern_tcp_stream_t *stream)
{
    return TERN_CONTAINER_OF(stream, tern_tcp_connection_t, stream);
}

static void *place(tern_tcp_stream_t *stream, const tern_tcp_header_t *header)
{
    tern_tcp_connection_t *connection = connection_of(stream);
    if (header->frame.kind != TERN_TCP_PACKET)
        return tern_tcp_transfer_place(connection->endpoint, header);
    connection->partial = tern_tcp_chunk_extend(NULL, header->frame.size);
    return connection->partial->bytes;
}

static void take(tern_tcp_stream_t *stream, const tern_tcp_header_t *header, const void *payload)
{
    tern_tcp_connection_t *connection = connection_of(stream);
    tern_tcp_endpoint_t *endpoint = connection->endpoint;
    const tern_tcp_frame_t *frame = &header->frame;
    if (frame->kind == TERN_TCP_PACKET) {
        /* A PML may get a packet from a job to which this process is only about to be introduced.
         */
        if (frame->tag < MCA_BTL_TAG_PML)
            tern_tcp_introduce(endpoint);
        tern_count_add_alone(&tern_tcp_counters.packets, 1);
        tern_btl_deliver(&tern_tcp.btl, endpoint->modex ? &endpoint->super : NULL, frame->tag,
                         (tern_segment_t){payload, frame->size}, (tern_segment_t){0});
        tern_tcp_chunk_free(connection->partial);
        connection->partial = NULL;
    } else if (frame->kind == TERN_TCP_FINAL_GOODBYE) {
        endpoint->has_left = true;
    } else if (frame->kind != TERN_TCP_GOODBYE) {
        tern_tcp_transfer_take(endpoint, header);
    }
}

/* From here on the connection is the thread's. */
static TERN_COLD void end_of_stream(tern_tcp_connection_t *connection, int error)
{
    tern_tcp_endpoint_t *endpoint = connection->endpoint;
    tern_lock_acquire(&endpoint->lock);
    if (!connection->stream.has_ended && !tern_tcp.is_finalizing && !error && !connection->error)
        tern_tcp_fail(connection, "the other side has closed it without a goodbye");
    if (error)
        tern_tcp_shut(connection, error);
    /* A write takes the socket's error away from the read. */
    if (connection->error)
        tern_tcp_fail(connection, strerror(connection->error));
    tern_lock_release(&endpoint->lock);
    epoll_ctl(tern_tcp.arrivals, EPOLL_CTL_DEL, connection->super.socket, NULL);
    tern_tcp_chunk_free(connection->partial);
    if (reader.last == connection)
        reader.last = NULL;
    tern_tcp_hand_over(&tern_tcp.drained, &connection->drained_link);
    tern_tcp_wake_thread();
}

static ssize_t read_into(const tern_tcp_connection_t *connection, char *buffer)
{
    struct iovec parts[] = {tern_tcp_stream_target(&connection->stream), {buffer, READ_LIMIT}};
    if (atomic_load_explicit(&connection->endpoint->awaited, memory_order_relaxed))
        parts[1].iov_len = SHORT_READ;
    int socket = connection->super.socket;
    return parts[0].iov_len
               ? recvmsg(socket, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, 0)
               : recv(socket, buffer, parts[1].iov_len, 0);
}

/* Returns whether anything has happened. */
static bool read_from(tern_tcp_connection_t *connection)
{
    static const tern_tcp_consumer_t consumer = {place, take};
    char *buffer = reader.buffer + tern_tcp_stream_offset(&connection->stream);
    ssize_t size = read_into(connection, buffer);
    if (size < 0 && (errno == EAGAIN || errno == EINTR))
        return false;
    if (size <= 0) {
        end_of_stream(connection, size ? errno : 0);
        return true;
    }
    reader.streak = connection == reader.last ? tern_min(reader.streak + 1, FAVOURITE_AFTER) : 1;
    reader.last = connection;
    tern_tcp_note_use(connection);
    const char *fault = tern_tcp_stream_parse(&connection->stream, &consumer, buffer, (size_t)size);
    if (fault)
        tern_malformed(&tern_tcp.btl.module.super, fault);
    return true;
}

static bool take_wake_up(void)
{
    eventfd_t count;
    return eventfd_read(tern_tcp.news, &count) == 0;
}

static int read_ready(bool (*read_one)(tern_tcp_connection_t *connection), int timeout)
{
    struct epoll_event events[MOST_EVENTS];
    int ready = epoll_wait(tern_tcp.arrivals, events, MOST_EVENTS, timeout), count = 0;
    for (int i = 0; i < ready; i++) {
        tern_tcp_connection_t *connection = events[i].data.ptr;
        tern_note_takeover(&tern_tcp.arrivals);
        count += connection ? read_one(connection) : take_wake_up();
    }
    return count;
}

static int read_all(void)
{
    if (!reader.last || reader.streak < FAVOURITE_AFTER)
        return read_ready(read_from, 0);
    bool is_alone = tern_count_get(&tern_tcp_counters.open_connections) == 1;
    int64_t time = is_alone ? reader.last_look : tern_now();
    int count = read_from(reader.last);
    if (time - reader.last_look < (count ? LOOK_WHEN_BUSY : LOOK_WHEN_IDLE))
        return count;
    reader.last_look = time;
    return count + read_ready(read_from, 0);
}

static int take_news(void)
{
    tern_tcp.has_news = false;
    return tern_tcp_transfers_complete();
}

TERN_INLINE bool is_set(const atomic_bool *flag)
{
    return atomic_load_explicit(flag, memory_order_relaxed);
}

static void note_activity(int count)
{
    bool is_busy = count || tern_count_get(&tern_tcp.pending) || is_set(&tern_tcp.has_news);
    reader.empty_polls = is_busy || !is_set(&tern_tcp.is_active) ? 0 : reader.empty_polls + 1;
    if (is_busy || reader.empty_polls >= QUIET_AFTER)
        atomic_store_explicit(&tern_tcp.is_active, is_busy, memory_order_relaxed);
}

int tern_tcp_poll(tern_until_t until)
{
    if (!is_set(&tern_tcp.is_in_use))
        return 0;
    tern_tcp_burst_end(&tern_tcp.bursts);
    /* Nothing that is held waits for another thread's poll to end. */
    int count = is_set(&tern_tcp.has_unflushed) ? tern_tcp_flush_all() : 0;
    if (!tern_enter(&reader.polling))
        return count;
    if (is_set(&tern_tcp.has_news))
        count += take_news();
    if (!count || !tern_has_come(until))
        count += read_all();
    if (TERN_UNLIKELY(is_set(&tern_tcp.has_failures)))
        tern_tcp_report_failures();
    note_activity(count);
    tern_unlock(&reader.polling);
    return count + tern_btl_retry(&tern_tcp.btl);
}

static int descriptor(void)
{
    return tern_tcp.arrivals;
}

static bool arm(void)
{
    return !is_set(&tern_tcp.is_in_use) ||
           !(take_wake_up() || tern_tcp.has_news || tern_tcp.has_failures);
}

const tern_btl_wait_t tern_tcp_wait = {TERN_BTL_CONTRACT(tern_btl_wait_t), .descriptor = descriptor,
                                       .arm = arm, .is_active = &tern_tcp.is_active};

static bool drop_from(tern_tcp_connection_t *connection)
{
    ssize_t size = recv(connection->super.socket, reader.buffer, READ_LIMIT, 0);
    if (!size || (size < 0 && errno != EAGAIN && errno != EINTR))
        end_of_stream(connection, size ? errno : 0);
    return true;
}

/* A socket that is closed with unread bytes is reset, and loses what it had still to send. */
void tern_tcp_drain(void)
{
    while (!tern_tcp.has_ended)
        read_ready(drop_from, -1);
    take_news();
}
