/* Writes the report as text that fits a terminal of 24 lines by 80 columns. */
#include "pml/report/summary.h"
#include "pml/report/words.h"
#include "util/memory.h"

enum { COLUMNS = 79, VERDICT_LINES = 6, ADVICE_LINES = 3, MOST_RANKS = 4, MOST_SITES = 4 };
enum { CALL_COLUMNS = 58, COURSE_COLUMNS = 50 };

/* Returns how much of the text fits, if it may be broken anywhere but within a character. */
static int fitting(const char *text, int columns)
{
    int length = (int)strnlen(text, (size_t)columns);
    while (length > 1 && (text[length] & 0xc0) == 0x80)
        length--;
    return length;
}

/* Each sentence begins a line. What does not fit is in the other forms of the report. */
static void write_wrapped(FILE *stream, const tern_sentences_t *sentences, int lines)
{
    for (size_t i = 0; i < sentences->count; i++) {
        for (const char *text = sentences->all[i]; *text; lines--) {
            bool is_last = lines == 1;
            int length = fitting(text, COLUMNS - 4 * is_last), end = length;
            while (text[length] && end && text[end] != ' ')
                end--;
            end = end ? end : length;
            bool is_cut = is_last && (text[end] || i + 1 < sentences->count);
            fprintf(stream, "%.*s%s\n", end, text, is_cut ? " ..." : "");
            if (is_last)
                return;
            text += end + (text[end] == ' ');
        }
    }
}

/* A small job has all its ranks here, and a large one the latest and the idlest. */
static void write_ranks(FILE *stream, const tern_summary_t *summary)
{
    tern_blame_t shown[MOST_RANKS] = {{0, 1}, {1, 1}, {2, 1}, {3, 1}};
    if (summary->rank_count > MOST_RANKS) {
        memset(shown, 0, sizeof shown);
        size_t late = tern_min(summary->cause_count, MOST_RANKS - 1);
        memcpy(shown, summary->causes, late * sizeof *shown);
        tern_summary_find_highest(summary, offsetof(tern_row_t, times.waiting), shown + late,
                                  MOST_RANKS - late);
    }
    fputs("\n  Rank  Wall time  In MPI    Waiting  Mostly for  Moving bytes  Caused waiting\n",
          stream);
    for (size_t i = 0; i < tern_min(summary->rank_count, MOST_RANKS); i++) {
        const tern_row_t *row = &summary->rows[shown[i].rank];
        uint64_t wall = tern_times_sum(row->times);
        char late[24] = "-";
        if (tern_percent(row->causes->time, wall))
            snprintf(late, sizeof late, "rank %d", row->causes->rank);
        if (shown[i].time && row->host)
            fprintf(stream, "%6d %10s %6u%% %10s %11s %13s %15s\n", shown[i].rank,
                    tern_time_figure(wall).text, tern_percent(wall - row->times.computing, wall),
                    tern_time_figure(row->times.waiting).text, late,
                    tern_time_figure(row->times.moving).text, tern_time_figure(row->caused).text);
    }
}

/* A long name loses its beginning, so that the file and the line stay. */
static void write_sites(FILE *stream, const tern_summary_t *summary)
{
    for (size_t i = 0; i < tern_min(summary->site_count, MOST_SITES); i++) {
        const tern_job_site_t *site = &summary->sites[i];
        tern_text_t source;
        tern_source_write(tern_text_open(&source), site->source, false);
        const char *text = tern_text_close(&source);
        int room = CALL_COLUMNS - (int)strlen(site->sum.call);
        bool is_cut = (int)source.size > room;
        fprintf(stream, "%s%9s %3u%%  %s %s%s\n", i ? "" : "\n",
                tern_time_figure(site->sum.time).text,
                tern_percent(site->sum.time, summary->times.moving + summary->times.waiting),
                site->sum.call, is_cut ? "..." : "in ",
                is_cut ? text + fitting(text, (int)source.size - room) : text);
        free(source.text);
    }
}

static void write_course(FILE *stream, const tern_summary_t *summary)
{
    size_t columns = tern_min(summary->slice_count, COURSE_COLUMNS);
    fputs("Tenths waiting, over time: ", stream);
    for (size_t column = 0, i = 0; column < columns; column++) {
        tern_times_t times = {0};
        while (i < (column + 1) * summary->slice_count / columns)
            tern_times_add(&times, summary->slices[i++].times);
        fputc(".1234567899"[(tern_percent(times.waiting, tern_times_sum(times)) + 5) / 10], stream);
    }
    fputc('\n', stream);
}

void tern_screen_write(FILE *stream, const tern_summary_t *summary)
{
    write_wrapped(stream, &summary->verdict, VERDICT_LINES);
    write_wrapped(stream, &summary->advice, ADVICE_LINES);
    write_ranks(stream, summary);
    write_sites(stream, summary);
    fputc('\n', stream);
    write_course(stream, summary);
    uint64_t one_sided = 0;
    for (size_t i = 0; i < TERN_ACCESS_KINDS; i++)
        one_sided += summary->one_sided[i].amount.bytes;
    fprintf(stream, "Sent: %s in %s messages", tern_bytes_figure(summary->sent.bytes).text,
            tern_count_figure(summary->sent.messages).text);
    if (one_sided)
        fprintf(stream, ", %s of it one-sided", tern_bytes_figure(one_sided).text);
    fputs(".\n", stream);
    if (summary->staged_from_device || summary->staged_to_device)
        fprintf(stream, "Staged: %s from devices, %s to devices.\n",
                tern_bytes_figure(summary->staged_from_device).text,
                tern_bytes_figure(summary->staged_to_device).text);
}
