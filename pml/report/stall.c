/* Watches for stalls, and answers stall queries and the control socket. */
#include "pml/report/stall.h"

#include "pml/protocol/handlers.h"
#include "pml/report/idle_time.h"
#include "pml/report/query.h"
#include "util/control_socket.h"
#include "util/memory.h"

/* These are in nanoseconds. */
enum {
    MILLISECOND = 1000000,
    LOOK_INTERVAL = 50 * MILLISECOND,
    ASKED_THRESHOLD = 300 * MILLISECOND, /* for tern-info */
};

typedef struct packet {
    tern_fifo_item_t link;
    tern_query_header_t header;
} packet_t;

static struct stall {
    tern_count_t last_look;
    atomic_bool has_packets;
    tern_lock_t inbox_lock;
    tern_fifo_t inbox;

    tern_lock_t lock;
    bool is_open;
    tern_idle_time_t idle;
    bool is_reported; /* this stall */
    bool is_querying;
    int control_socket, client;
} stall;

void tern_stall_open(void)
{
    stall = (struct stall){
        .is_open = true, .control_socket = tern_control_socket_listen(), .client = -1};
}

void tern_stall_close(void)
{
    if (!stall.is_open)
        return;
    stall.is_open = false;
    tern_query_end(NULL);
    close(stall.control_socket);
    close(stall.client);
    while (stall.inbox.first)
        free(tern_fifo_pop(&stall.inbox));
}

void tern_on_stall_query(const tern_receive_descriptor_t *arrival)
{
    tern_query_header_t header;
    tern_read_header(arrival, &header, sizeof header);
    if (header.kind > TERN_QUERY_REPLY || header.rank >= tern_host_job_size())
        tern_malformed(arrival->btl,
                       "a stall query of an unknown kind, or from no rank of this job");
    if (!stall.is_open)
        return;
    packet_t *packet = tern_malloc(sizeof *packet);
    packet->header = header;
    tern_lock(&stall.inbox_lock);
    tern_fifo_push(&stall.inbox, &packet->link);
    atomic_store(&stall.has_packets, true);
    tern_unlock(&stall.inbox_lock);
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
    /* It is written in one piece, so that it does not mix with other output. */
    char *text;
    size_t size;
    FILE *stream = tern_allocated(open_memstream(&text, &size), BUFSIZ);
    int64_t tenths = stall.idle.nanoseconds / (TERN_SECOND / 10);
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
    if (stall.idle.nanoseconds >= question->threshold) {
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
    tern_lock(&stall.inbox_lock);
    tern_fifo_t packets = tern_fifo_take_all(&stall.inbox);
    atomic_store(&stall.has_packets, false);
    tern_unlock(&stall.inbox_lock);
    for (packet_t *packet; (packet = tern_fifo_pop(&packets)); free(packet)) {
        if (packet->header.kind == TERN_QUERY_REPLY)
            tern_query_take(&packet->header);
        else if (!is_out_of_date)
            answer(&packet->header, waiter);
    }
}

/* The lowest stalled rank of a block goes first, and speaks for the others. */
static bool is_due(void)
{
    size_t place = (size_t)tern_host_rank(tern_host_self()) % TERN_QUERY_BLOCK;
    int64_t head_start = (int64_t)tern_log2(place + 1) * 2 * LOOK_INTERVAL;
    return tern_settings.stall && !stall.is_reported && !tern_host_is_finalizing() &&
           stall.idle.nanoseconds >= (int64_t)tern_settings.stall * MILLISECOND + head_start;
}

void tern_stall_look(const tern_waiter_t *waiter, unsigned *ticks)
{
    bool has_packets = atomic_load(&stall.has_packets);
    if (++*ticks % 8 && !has_packets)
        return;
    int64_t time = tern_roughly_now(), gap = time - tern_count_get(&stall.last_look);
    if ((gap < LOOK_INTERVAL && !has_packets) || !stall.is_open || !tern_enter(&stall.lock))
        return;
    tern_count_set(&stall.last_look, time);
    if (has_packets || stall.is_querying)
        stall.idle.last_query = time;
    if (tern_idle_time_update(&stall.idle, time, gap))
        stall.is_reported = false;
    if (has_packets) {
        stall.idle.nanoseconds += stall.idle.ended;
        stall.idle.ended = 0;
    }
    read_inbox(waiter, gap > TERN_ABSENCE);
    if (stall.is_querying) {
        if (tern_query_is_over())
            end_query();
    } else if ((stall.client = tern_control_socket_accept(stall.control_socket)) >= 0) {
        begin_query(waiter, false, ASKED_THRESHOLD);
    } else if (is_due()) {
        stall.is_reported = true;
        begin_query(waiter, true, (int64_t)tern_settings.stall * MILLISECOND / 2);
    }
    tern_unlock(&stall.lock);
}
