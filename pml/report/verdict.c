/* The sentences with which each form of the report opens. */
#include "pml/report/summary.h"
#include "pml/report/words.h"
#include "util/memory.h"

enum {
    LEAST_WAITING_PERCENT = 5,
    LEAST_WAITING = 100000000, /* nanoseconds for each rank, which a start alone can cause */
    LATE_FACTOR = 3,           /* of the waiting that each of the other ranks has caused */
    LEAST_INSTANTS = 8,        /* in a large job, some ranks are the last at fewer by chance */
    NOTABLE_DRIFT = 1000000,   /* nanoseconds */
};

static bool has_notable_waiting(const tern_summary_t *summary)
{
    return tern_percent(summary->times.waiting, tern_times_sum(summary->times)) >=
               LEAST_WAITING_PERCENT &&
           summary->times.waiting >= (uint64_t)LEAST_WAITING * summary->known_count;
}

/* Late ranks are at most half of all, and alike. Together they cause a quarter of the waiting. */
static size_t count_late_ranks(const tern_summary_t *summary)
{
    uint64_t rest = 0, caused = 0;
    for (size_t i = 0; i < summary->cause_count; i++)
        rest += summary->causes[i].time;
    size_t late = 0, ranks = summary->rank_count;
    for (size_t i = 0; i < tern_min(summary->cause_count, (ranks + 1) / 2) && i + 1 < ranks; i++) {
        uint64_t time = summary->causes[i].time;
        if (time < summary->causes[0].time / 4 ||
            summary->rows[summary->causes[i].rank].late_instants < LEAST_INSTANTS)
            break;
        rest -= time;
        caused += time;
        if (time > LATE_FACTOR * (rest / (ranks - i - 1)) && caused >= summary->times.waiting / 4)
            late = i + 1;
    }
    return has_notable_waiting(summary) ? late : 0;
}

void tern_summary_write_late_ranks(FILE *stream, const tern_summary_t *summary)
{
    int32_t *ranks = tern_calloc(summary->late_count, sizeof *ranks);
    for (size_t i = 0; i < summary->late_count; i++)
        ranks[i] = summary->causes[i].rank;
    tern_write_ranks(stream, ranks, summary->late_count);
    free(ranks);
}

static void write_hang(FILE *stream, const tern_summary_t *summary)
{
    if (summary->hang)
        fprintf(stream, "The job hung, and was ended: %s", summary->hang->findings[0].text);
}

static void write_waiting(FILE *stream, const tern_summary_t *summary)
{
    uint64_t waiting = summary->times.waiting, caused = 0;
    fprintf(stream, "%u%% of the time went to waiting",
            tern_percent(waiting, tern_times_sum(summary->times)));
    for (size_t i = 0; i < summary->late_count; i++)
        caused += summary->causes[i].time;
    if (summary->late_count) {
        fprintf(stream, ", %u%% of that for ", tern_percent(caused, waiting));
        tern_summary_write_late_ranks(stream, summary);
    } else if (has_notable_waiting(summary) && !summary->hang) {
        fputs(", for no rank in particular", stream);
    }
    fputc('.', stream);
}

static void write_place(FILE *stream, const tern_summary_t *summary)
{
    const tern_job_site_t *idlest = summary->sites;
    for (size_t i = 0; i < summary->site_count; i++)
        idlest =
            summary->sites[i].sum.idle_time > idlest->sum.idle_time ? &summary->sites[i] : idlest;
    if (!has_notable_waiting(summary) || !summary->site_count)
        return;
    fputs("The ranks waited longest in ", stream);
    tern_call_write(stream, idlest->sum.call, idlest->source);
    fputc('.', stream);
}

static void write_rest(FILE *stream, const tern_summary_t *summary)
{
    uint64_t all = tern_times_sum(summary->times);
    fprintf(stream,
            "%s rank%s ran for %s, with %u%% of the time in computing and %u%% in moving bytes.",
            tern_count_figure(summary->rank_count).text, summary->rank_count == 1 ? "" : "s",
            tern_time_figure(summary->run_time).text, tern_percent(summary->times.computing, all),
            tern_percent(summary->times.moving, all));
}

static void write_limits(FILE *stream, const tern_summary_t *summary)
{
    const char *space = "";
    if (summary->known_count < summary->rank_count) {
        fprintf(stream, "The figures are those of the %s ranks that have answered.",
                tern_count_figure(summary->known_count).text);
        space = " ";
    }
    if (summary->clock_drift >= NOTABLE_DRIFT)
        fprintf(
            stream,
            "%sThe nodes' clocks drifted apart by %s, so shorter waits may be laid to the wrong "
            "rank.",
            space, tern_time_figure(summary->clock_drift).text);
}

static void write_sharing(FILE *stream, const tern_summary_t *summary)
{
    if (summary->shares_cores && !summary->late_count)
        fputs("There were more ranks than cores, so the time in MPI includes waiting for a core.",
              stream);
}

void tern_sentences_add(tern_sentences_t *sentences, const tern_summary_t *summary,
                        tern_sentence_writer_t write)
{
    tern_text_t text;
    write(tern_text_open(&text), summary);
    if (*tern_text_close(&text) && sentences->count < TERN_MOST_SENTENCES)
        sentences->all[sentences->count++] = text.text;
    else
        free(text.text);
}

void tern_summary_give_verdict(tern_summary_t *summary)
{
    static const tern_sentence_writer_t writers[] = {write_hang, write_waiting, write_place,
                                                     write_rest, write_sharing, write_limits};
    summary->late_count = count_late_ranks(summary);
    for (size_t i = 0; i < TERN_COUNT_OF(writers); i++)
        tern_sentences_add(&summary->verdict, summary, writers[i]);
}
