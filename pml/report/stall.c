#include "pml/report/stall.h"

#include <unistd.h>

#include "pml/core/signs.h"
#include "pml/protocol/handlers.h"
#include "pml/report/inquiry.h"
#include "util/clock.h"
#include "util/hotline.h"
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

typedef struct letter {
    tern_fifo_item_t link;
    tern_inquiry_header_t header;
} letter_t;

atomic_bool tern_stall_has_mail;
static tern_lock_t mail_lock;
static tern_fifo_t mail;

static tern_count_t last_look;
static struct {
    tern_lock_t lock;
    bool is_open;
    int64_t motion, activity, idle;
    /* An inquiry's own packets are activity, but no progress. Some come before its first letter,
     * to connect, so the idle time that mere activity has ended is kept for a moment. */
    int64_t last_letter, ended_idle, ended_at;
    bool is_reported; /* this stall */
    bool is_inquiring;
    int hotline, caller;
} stall;

void tern_stall_open(void)
{
    stall.is_open = true;
    stall.idle = stall.ended_idle = 0;
    stall.caller = -1;
    /* Without it only tern-info --pid fails, and says so. */
    struct sockaddr_un address;
    socklen_t size = tern_hotline_address(&address, getpid());
    stall.hotline = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (bind(stall.hotline, (struct sockaddr *)&address, size) == 0)
        listen(stall.hotline, SOMAXCONN);
}

void tern_stall_close(void)
{
    if (!stall.is_open)
        return;
    tern_inquiry_end(NULL);
    stall.is_open = stall.is_inquiring = false;
    close(stall.hotline);
    close(stall.caller);
    while (mail.first)
        free(tern_fifo_pop(&mail));
    atomic_store(&tern_stall_has_mail, false);
}

void tern_on_inquiry(const tern_receive_descriptor_t *arrival)
{
    tern_inquiry_header_t header;
    tern_read_header(arrival, &header, sizeof header);
    if (header.kind > TERN_INQUIRY_ANSWER || header.rank >= tern_host_job_size())
        tern_malformed(arrival->btl, "an inquiry of an unknown kind, or from no rank of this job");
    if (!stall.is_open)
        return;
    letter_t *letter = tern_malloc(sizeof *letter);
    letter->header = header;
    tern_lock(&mail_lock);
    tern_fifo_push(&mail, &letter->link);
    atomic_store(&tern_stall_has_mail, true);
    tern_unlock(&mail_lock);
}

static void add_sent(const tern_peer_t *peer, void *sum)
{
    *(int64_t *)sum += (int64_t)tern_peer_sent(peer).messages;
}

static void count_idle_time(int64_t time, int64_t gap)
{
    int64_t motion = tern_sign_watch(&tern_motion);
    tern_peers_visit(add_sent, &motion);
    int64_t activity = tern_sign_watch(&tern_activity);
    /* To wait in MPI_Init for a rank that is slow to start is no stall. */
    bool has_moved = motion != stall.motion || tern_host_is_starting();
    bool was_active = activity != stall.activity && time - stall.last_letter > ABSENCE;
    stall.motion = motion;
    stall.activity = activity;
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

static void begin_inquiry(const tern_waiter_t *waiter, bool of_block, int64_t threshold)
{
    tern_situation_t own;
    tern_situation_describe(&own, waiter);
    own.state = TERN_STALLED;
    tern_inquiry_begin(&own, of_block, threshold);
    stall.is_inquiring = true;
}

static void end_inquiry(void)
{
    /* Written in one piece, so that it does not mix with other output. */
    char *text;
    size_t size;
    FILE *stream = tern_allocated(open_memstream(&text, &size), BUFSIZ);
    int64_t tenths = stall.idle / (TERN_SECOND / 10);
    fprintf(stream, "tern: rank %d on %s has made no progress for %d.%d s. The job goes on.\n",
            tern_host_rank(tern_host_self()), tern_host_name(tern_host_self()), (int)(tenths / 10),
            (int)(tenths % 10));
    tern_inquiry_end(stream);
    fclose(stream);
    if (stall.caller >= 0) {
        send(stall.caller, text, size, MSG_DONTWAIT | MSG_NOSIGNAL);
        close(stall.caller);
    } else if (stall.is_reported) {
        fputs(text, stderr);
    }
    free(text);
    stall.caller = -1;
    stall.is_inquiring = false;
}

static void answer(const tern_inquiry_header_t *question, const tern_waiter_t *waiter)
{
    tern_situation_t own = {.rank = tern_host_rank(tern_host_self()), .state = TERN_MOVING};
    if (stall.idle >= question->threshold) {
        tern_situation_describe(&own, waiter);
        own.state = TERN_STALLED;
    }
    tern_inquiry_answer(question, &own);
    if (question->kind != TERN_INQUIRY_OF_BLOCK || own.state != TERN_STALLED)
        return;
    stall.is_reported = true;
    if (stall.is_inquiring && stall.caller < 0 && question->rank < (uint32_t)own.rank) {
        tern_inquiry_end(NULL);
        stall.is_inquiring = false;
    }
}

static void read_mail(const tern_waiter_t *waiter, bool is_out_of_date)
{
    tern_lock(&mail_lock);
    tern_fifo_t letters = tern_fifo_take_all(&mail);
    atomic_store(&tern_stall_has_mail, false);
    tern_unlock(&mail_lock);
    for (letter_t *letter; (letter = tern_fifo_pop(&letters)); free(letter)) {
        if (letter->header.kind == TERN_INQUIRY_ANSWER)
            tern_inquiry_take(&letter->header);
        else if (!is_out_of_date)
            answer(&letter->header, waiter);
    }
}

/* Of this user or root, and still on the line. */
static bool take_call(void)
{
    stall.caller = accept4(stall.hotline, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (stall.caller < 0)
        return false;
    uid_t user = tern_hotline_peer(stall.caller).uid;
    if ((user == geteuid() || user == 0) && recv(stall.caller, &(char){0}, 1, 0) < 0)
        return true;
    close(stall.caller);
    stall.caller = -1;
    return false;
}

/* The lowest stalled rank of a block goes first, and speaks for the others. */
static bool is_due(void)
{
    size_t place = (size_t)tern_host_rank(tern_host_self()) % TERN_INQUIRY_BLOCK;
    int64_t head_start = (int64_t)tern_log2(place + 1) * 2 * LOOK_INTERVAL;
    return tern_settings.stall && !stall.is_reported && !tern_host_is_finalizing() &&
           stall.idle >= (int64_t)tern_settings.stall * MILLISECOND + head_start;
}

void tern_stall_look(const tern_waiter_t *waiter)
{
    int64_t time = tern_roughly_now(), gap = time - tern_count_get(&last_look);
    bool has_mail = atomic_load(&tern_stall_has_mail);
    if ((gap < LOOK_INTERVAL && !has_mail) || !stall.is_open || !tern_enter(&stall.lock))
        return;
    tern_count_set(&last_look, time);
    if (has_mail || stall.is_inquiring)
        stall.last_letter = time;
    count_idle_time(time, gap);
    if (has_mail) {
        stall.idle += stall.ended_idle;
        stall.ended_idle = 0;
    }
    read_mail(waiter, gap > ABSENCE);
    if (stall.is_inquiring) {
        if (tern_inquiry_is_over())
            end_inquiry();
    } else if (take_call()) {
        begin_inquiry(waiter, false, ASKED_THRESHOLD);
    } else if (is_due()) {
        stall.is_reported = true;
        begin_inquiry(waiter, true, (int64_t)tern_settings.stall * MILLISECOND / 2);
    }
    tern_unlock(&stall.lock);
}
