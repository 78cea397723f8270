/* Hands the hang report to tern-info or to the job's log, and ends a job that hangs. */
#include "pml/report/hang_report.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/help.h"
#include "pml/engine/wait.h"
#include "pml/report/files.h"
#include "util/clock.h"
#include "util/memory.h"

/* The block of rank 0 gets so long to end the job before another does, since its files are the ones
 * that the user will look for. */
enum { GRACE_SECONDS = 10 };

typedef struct report {
    size_t count;
    tern_reply_t **replies;
    const tern_rank_state_t *own;
    tern_hang_t hang;
} report_t;

static void report_construct(report_t *report)
{
    report->replies = tern_query_replies(&report->count);
    const tern_rank_state_t **states = tern_calloc(report->count, sizeof(tern_rank_state_t *));
    for (size_t i = 0; i < report->count; i++) {
        states[i] = &report->replies[i]->state;
        if (!i || states[i]->rank == tern_host_rank(tern_host_self()))
            report->own = states[i];
    }
    tern_hang_construct(&report->hang, states, report->count);
    free(states);
}

static void report_destruct(report_t *report)
{
    tern_hang_destruct(&report->hang);
    free(report->replies);
}

static void write_text(FILE *stream, const report_t *report, bool ends_job)
{
    const tern_rank_state_t *own = report->own;
    tern_text_t occasion;
    fprintf(tern_text_open(&occasion), "rank %d on %s ", own->rank, own->host);
    if (own->status == TERN_MOVING)
        fputs("is getting on.", occasion.stream);
    else
        fprintf(occasion.stream, "has made no progress for %d.%d s.",
                (int)(own->idle_time / 1000000000), (int)(own->idle_time / 100000000 % 10));
    if (ends_job)
        fprintf(occasion.stream, " The job ends, with status %d.", TERN_HANG_STATUS);
    else
        fputs(" The job goes on.", occasion.stream);
    if (report->count < tern_host_job_size())
        fprintf(occasion.stream, " This is about %zu of its %zu ranks.", report->count,
                tern_host_job_size());
    tern_hang_write(stream, &report->hang, tern_text_close(&occasion));
    free(occasion.text);
}

void tern_hang_tell_client(int client)
{
    report_t report;
    report_construct(&report);
    tern_text_t both;
    tern_json_t json = {.stream = tern_text_open(&both)};
    write_text(json.stream, &report, false);
    fputc('\0', json.stream);
    tern_json_open(&json, NULL, '{');
    tern_json_number(&json, "format_version", TERN_JSON_VERSION);
    tern_json_number(&json, "rank_count", tern_host_job_size());
    tern_hang_write_json(&json, &report.hang);
    tern_json_close(&json, '}');
    const char *text = tern_text_close(&both);
    for (ssize_t size = 1; size > 0 && both.size; both.size -= (size_t)size, text += size)
        size = TEMP_FAILURE_RETRY(send(client, text, both.size, MSG_NOSIGNAL));
    free(both.text);
    report_destruct(&report);
}

static void write_files(const report_t *report, const char *text, int64_t end)
{
    tern_summary_t *summary = tern_summary_new(tern_host_job_size(), end, TERN_SAMPLES_IN_A_HANG);
    summary->hang = &report->hang;
    summary->hang_text = text;
    summary->hang_since = end - report->own->idle_time;
    for (size_t i = 0; i < report->count; i++)
        if (report->replies[i]->record.wall_time)
            tern_summary_add(summary, report->replies[i]->state.rank, &report->replies[i]->record);
    tern_report_files_write(summary);
    tern_summary_free(summary);
}

void tern_hang_await_end(void)
{
    if (!tern_host_is_finalizing())
        tern_host_enter_final_fence();
    tern_wait_for_abort();
}

/* mpirun often crashes or hangs in PMIx if a job is aborted while some of its ranks are in the
 * fence of MPI_Finalize. So all enter that fence first, and none goes on from it. */
static void complete_final_fence(const report_t *report)
{
    bool is_open = false;
    for (size_t i = 0; i < report->count; i++)
        is_open |= report->replies[i]->state.status == TERN_FINALIZING;
    if (!is_open || report->count < tern_host_job_size())
        return;
    for (size_t i = 0; i < report->count; i++)
        if (&report->replies[i]->state != report->own)
            tern_query_announce_end(report->replies[i]->state.rank);
    for (int64_t end = tern_now() + TERN_SECOND / 2; tern_now() < end; usleep(1000))
        tern_poll();
    tern_host_enter_final_fence();
    sleep(1);
}

void tern_hang_tell_user(bool is_repeating, int64_t end)
{
    report_t report;
    report_construct(&report);
    bool ends_job = tern_settings.stall_abort && report.hang.is_certain;
    /* It is written in one piece, so that it does not mix with other output. */
    tern_text_t text;
    write_text(tern_text_open(&text), &report, ends_job);
    tern_text_close(&text);
    if (ends_job || !is_repeating)
        fputs(text.text, stderr);
    if (ends_job) {
        if (report.own->rank >= TERN_QUERY_BLOCK)
            sleep(GRACE_SECONDS);
        if (end)
            write_files(&report, text.text, end);
        complete_final_fence(&report);
        tern_host_exit(TERN_HANG_STATUS);
    }
    free(text.text);
    report_destruct(&report);
}
