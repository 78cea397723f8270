/* Watches for stalls, and answers stall queries and the control socket. */
#include "pml/report/stall.h"

#include <sys/syscall.h>

#include "pml/protocol/handlers.h"
#include "pml/report/describe.h"
#include "pml/report/hang_report.h"
#include "pml/report/idle_time.h"
#include "pml/report/profile.h"
#include "pml/report/report.h"
#include "util/control_socket.h"
#include "util/memory.h"

/* These are in nanoseconds. */
enum {
    MILLISECOND = 1000000,
    LOOK_INTERVAL = 50 * MILLISECOND,
    ASKED_THRESHOLD = 300 * MILLISECOND, /* for tern-info */
};

/* A rank outside MPI has to wake its thread and run tern-frames before it can answer. */
#define PATIENCE (3 * TERN_SECOND)

typedef struct packet {
    tern_fifo_item_t link;
    tern_query_header_t header;
} packet_t;

/* This is who looks: the application in a call, or the progress thread for one that is away. */
typedef struct observer {
    const tern_waiter_t *waiter;
    int64_t absence; /* zero for the application */
} observer_t;

static struct stall {
    tern_count_t last_look;
    atomic_bool has_packets;
    tern_lock_t inbox_lock;
    tern_fifo_t inbox;

    tern_lock_t lock;
    bool is_open;
    pid_t main_thread;
    tern_idle_time_t idle;
    int64_t reported_at; /* the idle time of this stall's last report, or zero */
    bool is_querying, is_repeating;
    int64_t end; /* of the figures that the query asks for */
    int control_socket, client;
} stall;

static int64_t stall_time(void)
{
    return (int64_t)tern_settings.stall * MILLISECOND;
}

void tern_on_stall_query(const tern_receive_descriptor_t *arrival)
{
    tern_query_header_t header;
    tern_read_header(arrival, &header, sizeof header);
    if (header.kind > TERN_QUERY_END || header.rank >= tern_host_job_size())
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

/* A rank that sleeps between its tests is outside MPI most of the time, and waits all the same. */
static tern_rank_status_t status_for(observer_t observer, int64_t threshold)
{
    if (observer.absence && observer.absence >= threshold)
        return TERN_OUTSIDE;
    if (tern_host_is_finalizing() && !observer.waiter)
        return TERN_FINALIZING;
    return stall.idle.nanoseconds >= threshold && !tern_idle_time_is_over(&stall.idle)
               ? TERN_STALLED
               : TERN_MOVING;
}

static tern_reply_t *reply_to(const tern_query_header_t *question, observer_t observer)
{
    tern_reply_t *reply = tern_calloc(1, sizeof *reply);
    tern_rank_state_t *own = &reply->state;
    own->rank = tern_host_rank(tern_host_self());
    own->awaited = TERN_NOBODY;
    own->status = status_for(observer, question->threshold);
    own->process = getpid();
    snprintf(own->host, sizeof own->host, "%s", tern_host_name(tern_host_self()));
    if (question->end)
        tern_report_describe(&reply->record, question->end, TERN_SAMPLES_IN_A_HANG);
    if (own->status == TERN_MOVING)
        return reply;

    if (observer.absence)
        tern_stack_of_thread(&own->stack, stall.main_thread);
    else
        tern_stack_of_this_thread(&own->stack);
    if (own->status == TERN_FINALIZING)
        strcpy(own->stack.call, "MPI_Finalize");
    own->idle_time = own->status == TERN_OUTSIDE ? observer.absence : stall.idle.nanoseconds;
    tern_rank_state_describe(own, observer.waiter);
    if (own->status == TERN_OUTSIDE)
        snprintf(own->lines[0], TERN_LINE_SIZE, "has been outside MPI for %s",
                 tern_time_figure((uint64_t)observer.absence).text);
    if (own->status != TERN_STALLED)
        own->awaited = TERN_NOBODY;
    return reply;
}

static void begin_query(tern_query_header_t question, observer_t observer, int64_t patience)
{
    stall.end = question.end;
    tern_query_begin(question, reply_to(&question, observer), patience);
    stall.is_querying = true;
}

static void end_query(void)
{
    if (stall.client >= 0) {
        tern_hang_tell_client(stall.client);
        close(stall.client);
    } else if (stall.reported_at && !tern_idle_time_is_over(&stall.idle)) {
        tern_hang_tell_user(stall.is_repeating, stall.end);
    }
    tern_query_end();
    stall.client = -1;
    stall.is_querying = false;
}

static void answer(const tern_query_header_t *question, observer_t observer)
{
    tern_reply_t *own = reply_to(question, observer);
    tern_query_reply(question, own);
    bool is_spoken_for = question->kind == TERN_QUERY_OF_BLOCK && own->state.status == TERN_STALLED;
    if (is_spoken_for)
        stall.reported_at = stall.idle.nanoseconds;
    if (is_spoken_for && stall.is_querying && stall.client < 0 &&
        question->rank < (uint32_t)own->state.rank) {
        tern_query_end();
        stall.is_querying = false;
    }
    free(own);
}

static void read_inbox(observer_t observer)
{
    tern_lock(&stall.inbox_lock);
    tern_fifo_t packets = tern_fifo_take_all(&stall.inbox);
    atomic_store(&stall.has_packets, false);
    tern_unlock(&stall.inbox_lock);
    for (packet_t *packet; (packet = tern_fifo_pop(&packets)); free(packet)) {
        if (packet->header.kind == TERN_QUERY_REPLY)
            tern_query_take(&packet->header);
        else if (packet->header.kind != TERN_QUERY_END)
            answer(&packet->header, observer);
        else if (tern_settings.stall_abort)
            tern_hang_await_end();
    }
}

/* Returns whether a query is under way. */
static bool serve(observer_t observer)
{
    read_inbox(observer);
    if (stall.is_querying) {
        if (tern_query_is_over())
            end_query();
    } else if ((stall.client = tern_control_socket_accept(stall.control_socket)) >= 0) {
        begin_query((tern_query_header_t){TERN_QUERY_OF_ONE, .threshold = ASKED_THRESHOLD},
                    observer, PATIENCE);
    }
    return stall.is_querying;
}

/* The lowest stalled rank of a block goes first, and speaks for the others. A job that is to be
 * ended is asked again and again, since the rank that was getting on may be the next to stop. */
static bool is_due(void)
{
    size_t place = (size_t)tern_host_rank(tern_host_self()) % TERN_QUERY_BLOCK;
    int64_t head_start = (int64_t)tern_log2(place + 1) * 2 * LOOK_INTERVAL;
    return tern_settings.stall && (!stall.reported_at || tern_settings.stall_abort) &&
           !tern_host_is_finalizing() &&
           stall.idle.nanoseconds >= stall.reported_at + stall_time() + head_start;
}

/* A silent rank must not be taken for a stuck one lightly, if that ends the job. */
static void begin_report(observer_t observer)
{
    bool ends_job = tern_settings.stall_abort;
    tern_query_header_t question = {TERN_QUERY_OF_BLOCK, .threshold = stall_time() / 2,
                                    .end = ends_job ? tern_profile_time() : 0};
    stall.is_repeating = stall.reported_at;
    stall.reported_at = stall.idle.nanoseconds;
    begin_query(question, observer, (int64_t)tern_max(PATIENCE, ends_job ? question.threshold : 0));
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
        stall.reported_at = 0;
    if (has_packets) {
        stall.idle.nanoseconds += stall.idle.ended;
        stall.idle.ended = 0;
    }
    observer_t application = {.waiter = waiter};
    if (!serve(application) && is_due())
        begin_report(application);
    tern_unlock(&stall.lock);
}

/* An application that has only just left will probably be back to answer for itself. */
static void look_in_absence(int64_t absence)
{
    static int64_t last_look;
    int64_t time = tern_roughly_now();
    if (absence < ASKED_THRESHOLD ||
        (time - last_look < LOOK_INTERVAL && !atomic_load(&stall.has_packets)) || !stall.is_open ||
        !tern_enter(&stall.lock))
        return;
    last_look = time;
    if (atomic_load(&stall.has_packets) || stall.is_querying)
        stall.idle.last_query = time;
    serve((observer_t){.absence = absence});
    tern_unlock(&stall.lock);
}

void tern_stall_open(void)
{
    if (tern_settings.stall_abort && !tern_settings.stall) {
        tern_wait_for_first_rank();
        tern_fatal("stall-abort-alone");
    }
    stall = (struct stall){.is_open = true,
                           .main_thread = (pid_t)syscall(SYS_gettid),
                           .control_socket = tern_control_socket_listen(),
                           .client = -1};
    tern_engine.on_absence = look_in_absence;
}

void tern_stall_close(void)
{
    if (!stall.is_open)
        return;
    stall.is_open = false;
    tern_query_end();
    close(stall.control_socket);
    close(stall.client);
    while (stall.inbox.first)
        free(tern_fifo_pop(&stall.inbox));
}
