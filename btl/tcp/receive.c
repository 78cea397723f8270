/* The poll: reads the connections and hands their frames on. */
#include <errno.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "btl/tcp/tcp.h"
#include "util/clock.h"
#include "util/memory.h"

enum {
    READ_LIMIT = 128 << 10,
    SHORT_READ = 4 << 10, /* so that little of a long payload takes the way through the buffer */
    MOST_EVENTS = 32,
    FAVOURITE_AFTER = 16, /* reads in a row from one connection */
    QUIET_AFTER = 512,    /* empty polls */
    /* The other connections get a look after so many nanoseconds, if the favourite has nothing or
     * has something. */
    LOOK_WHEN_IDLE = 2000,
    LOOK_WHEN_BUSY = 50000,
};

static struct reader {
    tern_lock_t polling;
    /* While one connection has all the traffic, a read is its poll, and a message one system call.
     */
    tern_tcp_connection_t *favourite, *last;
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

/* Each epoll descriptor that has a socket delays every arrival on it. With threads the favourite
 * stays in them, since one may sleep while another polls. */
static void set_watched(tern_tcp_connection_t *connection, bool is_watched)
{
    if (tern_threaded())
        return;
    tern_lock_acquire(&connection->endpoint->lock);
    connection->is_favourite = !is_watched;
    tern_tcp_connection_watch(connection);
    tern_lock_release(&connection->endpoint->lock);
    if (epoll_ctl(tern_tcp.arrivals, is_watched ? EPOLL_CTL_ADD : EPOLL_CTL_DEL,
                  connection->super.socket, &(struct epoll_event){EPOLLIN, {.ptr = connection}}))
        tern_out_of_memory(sizeof(struct epoll_event));
}

static void drop_favourite(void)
{
    if (reader.favourite)
        set_watched(reader.favourite, true);
    reader.favourite = reader.last = NULL;
}

static void note_read(tern_tcp_connection_t *connection)
{
    tern_tcp_note_use(connection);
    if (connection != reader.last) {
        drop_favourite();
        reader.last = connection;
        reader.streak = 0;
    } else if (!reader.favourite && ++reader.streak == FAVOURITE_AFTER) {
        set_watched(reader.favourite = connection, false);
    }
}

static void stop_reading(tern_tcp_connection_t *connection)
{
    if (reader.last == connection)
        drop_favourite();
    epoll_ctl(tern_tcp.arrivals, EPOLL_CTL_DEL, connection->super.socket, NULL);
    connection->is_drained = true;
}

bool tern_tcp_stop_reading(tern_tcp_connection_t *connection)
{
    if (!tern_lock_try(&reader.polling))
        return false;
    bool was_drained = connection->is_drained;
    if (!was_drained)
        stop_reading(connection);
    tern_lock_release(&reader.polling);
    return !was_drained;
}

static void check_end(tern_tcp_connection_t *connection, bool has_error)
{
    if (!connection->stream.has_ended && !tern_tcp.is_finalizing && !has_error)
        tern_tcp_fail(connection, "the other side has closed it without a goodbye");
    tern_tcp_chunk_free(connection->partial);
}

/* From here on the connection is the thread's, which reports its error. */
static TERN_COLD void end_of_stream(tern_tcp_connection_t *connection, int error)
{
    tern_lock_acquire(&connection->endpoint->lock);
    if (error)
        tern_tcp_shut(connection, error);
    /* A write takes the socket's error away from the read. */
    check_end(connection, connection->error);
    tern_lock_release(&connection->endpoint->lock);
    stop_reading(connection);
    tern_tcp_hand_over(&tern_tcp.drained, &connection->drained_link);
    tern_tcp_wake_thread();
}

static void parse(tern_tcp_connection_t *connection, const char *buffer, size_t size)
{
    static const tern_tcp_consumer_t consumer = {place, take};
    const char *fault = tern_tcp_stream_parse(&connection->stream, &consumer, buffer, size);
    if (fault)
        tern_malformed(&tern_tcp.btl.module.super, fault);
}

/* Takes the last bytes of a connection that the thread has read to its end and closed. */
static TERN_COLD void take_unread(tern_tcp_connection_t *connection)
{
    for (size_t at = 0, size; at < connection->unread_size && !tern_tcp.is_finalizing; at += size) {
        struct iovec to = tern_tcp_stream_target(&connection->stream);
        char *buffer = reader.buffer + tern_tcp_stream_offset(&connection->stream);
        size = tern_min(connection->unread_size - at, to.iov_len ? to.iov_len : READ_LIMIT);
        memcpy(to.iov_len ? to.iov_base : buffer, connection->unread + at, size);
        parse(connection, buffer, size);
    }
    check_end(connection, connection->error);
    free(connection->unread);
    free(connection);
}

TERN_INLINE ssize_t read_into(const tern_tcp_connection_t *connection, char *buffer)
{
    struct iovec parts[] = {tern_tcp_stream_target(&connection->stream), {buffer, READ_LIMIT}};
    if (atomic_load_explicit(&connection->endpoint->awaited, memory_order_relaxed))
        parts[1].iov_len = SHORT_READ;
    int socket = connection->super.socket;
    return parts[0].iov_len
               ? syscall(SYS_recvmsg, socket, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2},
                         0)
               : syscall(SYS_recvfrom, socket, buffer, parts[1].iov_len, 0, NULL, NULL);
}

/* Returns whether anything has happened. It is inline since each return after a system call is
 * mispredicted. */
TERN_INLINE bool read_from(tern_tcp_connection_t *connection)
{
    char *buffer = reader.buffer + tern_tcp_stream_offset(&connection->stream);
    ssize_t size = read_into(connection, buffer);
    if (size < 0 && (errno == EAGAIN || errno == EINTR))
        return false;
    if (size <= 0) {
        end_of_stream(connection, size ? errno : 0);
        return true;
    }
    note_read(connection);
    parse(connection, buffer, (size_t)size);
    return true;
}

static bool take_wake_up(void)
{
    eventfd_t count;
    return eventfd_read(tern_tcp.news, &count) == 0;
}

static bool read_reported(tern_tcp_connection_t *connection)
{
    return read_from(connection);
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

TERN_INLINE int read_all(void)
{
    if (!reader.favourite)
        return read_ready(read_reported, 0);
    bool is_alone = tern_count_get(&tern_tcp_counters.open_connections) == 1;
    int64_t time = is_alone ? reader.last_look : tern_now();
    int count = read_from(reader.favourite);
    if (time - reader.last_look < (count ? LOOK_WHEN_BUSY : LOOK_WHEN_IDLE))
        return count;
    reader.last_look = time;
    return count + read_ready(read_reported, 0);
}

static int take_news(void)
{
    tern_tcp.has_news = false;
    int count = 0;
    tern_fifo_t unread = tern_tcp_take_over(&tern_tcp.unread);
    for (tern_fifo_item_t *link; (link = tern_fifo_pop(&unread)); count++)
        take_unread(TERN_CONTAINER_OF(link, tern_tcp_connection_t, drained_link));
    return count + tern_tcp_transfers_complete();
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

static int flush_burst(void)
{
    tern_tcp_burst_end(&tern_tcp.bursts);
    return is_set(&tern_tcp.has_unflushed) ? tern_tcp_flush_all() : 0;
}

static void end_burst(void)
{
    flush_burst();
}

int tern_tcp_poll(tern_until_t until)
{
    if (!is_set(&tern_tcp.is_in_use))
        return 0;
    /* Nothing that is held waits for another thread's poll to end. */
    int count = flush_burst();
    if (is_set(&reader.polling.held) || !tern_lock_try(&reader.polling))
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
    if (!tern_threaded() && is_set(&tern_tcp.is_in_use)) {
        if (!tern_lock_try(&reader.polling))
            return false;
        drop_favourite();
        tern_lock_release(&reader.polling);
    }
    /* Nothing would tell the sleeper of room in a socket. */
    if (is_set(&tern_tcp.has_unflushed))
        tern_tcp_flush_all_unaided();
    return !is_set(&tern_tcp.is_in_use) ||
           !(take_wake_up() || tern_tcp.has_news || tern_tcp.has_failures);
}

const tern_btl_wait_t tern_tcp_wait = {TERN_BTL_CONTRACT(tern_btl_wait_t), .descriptor = descriptor,
                                       .arm = arm, .is_active = &tern_tcp.is_active,
                                       .end_burst = end_burst};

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
    tern_lock_acquire(&reader.polling);
    drop_favourite();
    while (!tern_tcp.has_ended)
        read_ready(drop_from, -1);
    take_news();
    tern_lock_release(&reader.polling);
}
