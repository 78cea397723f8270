#include "pml/report/stall.h"

#include <unistd.h>

#include "pml/core/progress_counter.h"
#include "pml/protocol/handlers.h"
#include "pml/report/query.h"
#include "util/clock.h"
#include "util/control_socket.h"
#include "util/memory.h"

/* Nanoseconds */
enum {
    MILLISECOND = 1000000,
    LOOK_INTERVAL = 50 * MILLISECOND,
    /* A rank that has not looked for so long was computing, and what it was asked is out of date.
     */
    ABSENCE = 1000 * MILLISECOND,
    ASKED_THRESHOLD = 300 * MILLISECOND, /* for tern-info */
};

typedef struct packet {
    tern_fifo_item_t link;
    tern_query_header_t header;
} packet_t;

atomic_bool tern_stall_has_packets;
static tern_lock_t inbox_lock;
static tern_fifo_t inbox;

static tern_count_t last_look;
static struct {
    tern_lock_t lock;
    bool is_open;
    int64_t message_progress, poll_progress, idle;
    /* A query's own packets show in the polls, but are no progress. Some come before its first
     * packet, to connect, so the idle time that mere polling has ended is kept for a moment. */
    int64_t last_packet, ended_idle, ended_at;
    bool is_reported; /* this stall */
    bool is_querying;
    int control_socket, client;
} stall;

void tern_stall_open(void)
{
    stall.is_open = true;
    stall.idle = stall.ended_idle = 0;
    stall.client = -1;
    /* Without it only tern-info --pid fails, and says so. */
    struct sockaddr_un address;
    socklen_t size = tern_control_socket_address(&address, getpid());
    stall.control_socket = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (bind(stall.control_socket, (struct sockaddr *)&address, size) == 0)
        listen(stall.control_socket, SOMAXCONN);
}

void tern_stall_close(void)
{
    if (!stall.is_open)
        return;
    tern_query_end(NULL);
    stall.is_open = stall.is_querying = false;
    close(stall.control_socket);
    close(stall.client);
    while (inbox.first)
        free(tern_fifo_pop(&inbox));
    atomic_store(&tern_stall_has_packets, false);
}

void tern_on_stall_query(const tern_receive_descriptor_t *arrival)
{
    tern_query_header_t header;
    tern_read_header(arrival, &header, sizeof header);
    if (header.kind > TERN_QUERY_REPLY || header.rank >= tern_host_job_size())
        tern_malformed(arrival->btl, "an inquiry of an unknown kind, or from no rank of this job");
    if (!stall.is_open)
        return;
    packet_t *packet = tern_malloc(sizeof *packet);
    packet->header = header;
    tern_lock(&inbox_lock);
    tern_fifo_push(&inbox, &packet->link);
    atomic_store(&tern_stall_has_packets, true);
    tern_unlock(&inbox_lock);
}

static void add_sent(const tern_peer_t *peer, void *sum)
{
    *(int64_t *)sum += (int64_t)tern_peer_sent(peer).messages;
}

static void count_idle_time(int64_t time, int64_t gap)
{
    int64_t message_progress = tern_progress_watch(&tern_message_progress);
    tern_peers_visit(add_sent, &message_progress);
    int64_t poll_progress = tern_progress_watch(&tern_poll_progress);
    /* To wait in MPI_Init for a rank that is slow to start is no stall. */
    bool has_moved = message_progress != stall.message_progress || tern_host_is_starting();
    bool was_active = poll_progress != stall.poll_progress && time - stall.last_packet > ABSENCE;
    stall.message_progress = message_progress;
    stall.poll_progress = poll_progress;
    if (has_moved || time - stall.ended_at > ABSENCE)
        stall.ended_idle = 0;
    if (!has_moved && !was_active) {
        stall.idle += (int64_t)tern_min(gap, ABSENCE);
        return;
    }
    if (!has_moved && stall.idle > stall.ended_idle) {
        stall.ended_idle = stall.idle;
        stall.ended_at = time;
    }
    stall.idle = 0;
    stall.is_reported = false;
}

static void begin_query(const tern_waiter_t *waiter, bool of_block, int64_t threshold)
{
    tern_rank_state_t own;
    tern_rank_state_describe(&own, waiter);
    own.state = TERN_STALLED;
    tern_query_begin(&own, of_block, threshold);
    stall.is_querying = true;
}

static void end_query(void)
{
    /* Written in one piece, so that it does not mix with other output. */
    char *text;
    size_t size;
    FILE *stream = tern_allocated(open_memstream(&text, &size), BUFSIZ);
    int64_t tenths = stall.idle / (TERN_SECOND / 10);
    fprintf(stream, "tern: rank %d on %s has made no progress for %d.%d s. The job goes on.\n",
            tern_host_rank(tern_host_self()), tern_host_name(tern_host_self()), (int)(tenths / 10),
            (int)(tenths % 10));
    tern_query_end(stream);
    fclose(stream);
    if (stall.client >= 0) {
        send(stall.client, text, size, MSG_DONTWAIT | MSG_NOSIGNAL);
        close(stall.client);
    } else if (stall.is_reported) {
        fputs(text, stderr);
    }
    free(text);
    stall.client = -1;
    stall.is_querying = false;
}

static void answer(const tern_query_header_t *question, const tern_waiter_t *waiter)
{
    tern_rank_state_t own = {.rank = tern_host_rank(tern_host_self()), .state = TERN_MOVING};
    if (stall.idle >= question->threshold) {
        tern_rank_state_describe(&own, waiter);
        own.state = TERN_STALLED;
    }
    tern_query_reply(question, &own);
    if (question->kind != TERN_QUERY_OF_BLOCK || own.state != TERN_STALLED)
        return;
    stall.is_reported = true;
    if (stall.is_querying && stall.client < 0 && question->rank < (uint32_t)own.rank) {
        tern_query_end(NULL);
        stall.is_querying = false;
    }
}

static void read_inbox(const tern_waiter_t *waiter, bool is_out_of_date)
{
    tern_lock(&inbox_lock);
    tern_fifo_t packets = tern_fifo_take_all(&inbox);
    atomic_store(&tern_stall_has_packets, false);
    tern_unlock(&inbox_lock);
    for (packet_t *packet; (packet = tern_fifo_pop(&packets)); free(packet)) {
        if (packet->header.kind == TERN_QUERY_REPLY)
            tern_query_take(&packet->header);
        else if (!is_out_of_date)
            answer(&packet->header, waiter);
    }
}

/* Of this user or root, and still connected. */
static bool accept_client(void)
{
    stall.client = accept4(stall.control_socket, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (stall.client < 0)
        return false;
    uid_t user = tern_control_socket_peer(stall.client).uid;
    if ((user == geteuid() || user == 0) && recv(stall.client, &(char){0}, 1, 0) < 0)
        return true;
    close(stall.client);
    stall.client = -1;
    return false;
}

/* The lowest stalled rank of a block goes first, and speaks for the others. */
static bool is_due(void)
{
    size_t place = (size_t)tern_host_rank(tern_host_self()) % TERN_QUERY_BLOCK;
    int64_t head_start = (int64_t)tern_log2(place + 1) * 2 * LOOK_INTERVAL;
    return tern_settings.stall && !stall.is_reported && !tern_host_is_finalizing() &&
           stall.idle >= (int64_t)tern_settings.stall * MILLISECOND + head_start;
}

void tern_stall_look(const tern_waiter_t *waiter)
{
    int64_t time = tern_roughly_now(), gap = time - tern_count_get(&last_look);
    bool has_packets = atomic_load(&tern_stall_has_packets);
    if ((gap < LOOK_INTERVAL && !has_packets) || !stall.is_open || !tern_enter(&stall.lock))
        return;
    tern_count_set(&last_look, time);
    if (has_packets || stall.is_querying)
        stall.last_packet = time;
    count_idle_time(time, gap);
    if (has_packets) {
        stall.idle += stall.ended_idle;
        stall.ended_idle = 0;
    }
    read_inbox(waiter, gap > ABSENCE);
    if (stall.is_querying) {
        if (tern_query_is_over())
            end_query();
    } else if (accept_client()) {
        begin_query(waiter, false, ASKED_THRESHOLD);
    } else if (is_due()) {
        stall.is_reported = true;
        begin_query(waiter, true, (int64_t)tern_settings.stall * MILLISECOND / 2);
    }
    tern_unlock(&stall.lock);
}
