/* The page's tables and charts about time. */
#include "pml/report/page.h"
#include "util/memory.h"

enum {
    ALL_RANKS_UP_TO = 16,
    EXTREMES = 4, /* of each kind, in a larger job */
    MOST_CAUSES = 8,
    MOST_SITES = 10,
    /* These are a chart's, in pixels. */
    WIDTH = 780,
    HEIGHT = 110,
    LEFT = 40,
};

static const char legend[] =
    "<p class=\"legend\"><span><i class=\"waiting\"></i>waiting for a late "
    "rank</span> <span><i class=\"moving\"></i>moving bytes</span> "
    "<span><i class=\"computing\"></i>computing</span></p>\n";

static void write_row(FILE *page, const tern_summary_t *summary, size_t rank)
{
    tern_times_t times = summary->rows[rank].times;
    uint64_t wall = tern_times_sum(times);
    fputs("<tr>", page);
    tern_html_rank(page, summary, rank);
    fprintf(page, "<td>%s</td><td>%u%%</td><td>%s</td><td>%s</td>", tern_time_figure(wall).text,
            tern_percent(times.moving + times.waiting, wall), tern_time_figure(times.waiting).text,
            tern_time_figure(times.moving).text);
    fprintf(page,
            "<td><div class=\"parts\"><i class=\"waiting\" style=\"flex: %u\"></i>"
            "<i class=\"moving\" style=\"flex: %u\"></i>"
            "<i class=\"computing\" style=\"flex: %u\"></i></div></td></tr>\n",
            tern_percent(times.waiting, wall), tern_percent(times.moving, wall),
            tern_percent(times.computing, wall));
}

static void open_chart(FILE *page, const char *id, const char *label)
{
    fprintf(
        page,
        "<svg id=\"%s\" role=\"img\" aria-label=\"%s\" width=\"%d\" viewBox=\"-%d -8 %d %d\">\n",
        id, label, WIDTH + LEFT + 4, LEFT, WIDTH + LEFT + 4, HEIGHT + 30);
    for (int percent = 0; percent <= 100; percent += 50)
        fprintf(page, "<text x=\"-5\" y=\"%d\" text-anchor=\"end\">%d%%</text>",
                HEIGHT - HEIGHT * percent / 100 + 4, percent);
}

static void close_chart(FILE *page, const char *start, const char *middle, const char *end)
{
    fprintf(page,
            "<text y=\"%d\">%s</text><text x=\"%d\" y=\"%d\" text-anchor=\"middle\">%s</text>"
            "<text x=\"%d\" y=\"%d\" text-anchor=\"end\">%s</text>"
            "<rect class=\"frame\" width=\"%d\" height=\"%d\"/></svg>\n",
            HEIGHT + 16, start, WIDTH / 2, HEIGHT + 16, middle, WIDTH, HEIGHT + 16, end, WIDTH,
            HEIGHT);
}

/* The caller has opened a group and its title, which this ends. */
static void write_column(FILE *page, size_t index, size_t count, tern_times_t times)
{
    const struct {
        const char *name;
        uint64_t time;
    } parts[] = {
        {"waiting", times.waiting}, {"moving", times.moving}, {"computing", times.computing}};
    uint64_t all = tern_times_sum(times), below = 0;
    fprintf(page, ": %u%% waiting, %u%% moving bytes</title>", tern_percent(times.waiting, all),
            tern_percent(times.moving, all));
    size_t left = index * WIDTH / count, right = (index + 1) * WIDTH / count;
    for (size_t i = 0; i < TERN_COUNT_OF(parts); below += parts[i++].time) {
        unsigned bottom = tern_percent(below, all) * HEIGHT / 100;
        unsigned top = tern_percent(below + parts[i].time, all) * HEIGHT / 100;
        if (top > bottom)
            fprintf(page, "<rect class=\"%s\" x=\"%zu\" y=\"%u\" width=\"%zu\" height=\"%u\"/>",
                    parts[i].name, left, HEIGHT - top, right - left, top - bottom);
    }
    fputs("</g>\n", page);
}

static void write_chart_of_ranks(FILE *page, const tern_summary_t *summary)
{
    size_t ranks = summary->rank_count, width = tern_bin_width(ranks);
    open_chart(page, "rank-chart", "The time of all ranks");
    for (size_t first = 0; first < ranks; first += width) {
        size_t last = tern_min(first + width, ranks) - 1;
        tern_times_t times = {0};
        for (size_t rank = first; rank <= last; rank++)
            tern_times_add(&times, summary->rows[rank].times);
        fprintf(page, "<g><title>rank%s %zu", last > first ? "s" : "", first);
        if (last > first)
            fprintf(page, "-%zu", last);
        write_column(page, first / width, (ranks + width - 1) / width, times);
    }
    close_chart(page, "rank 0", tern_count_figure(ranks / 2).text,
                tern_count_figure(ranks - 1).text);
    fputs("<p class=\"note\">", page);
    if (width > 1)
        fprintf(page, "A column stands for %s ranks. ", tern_count_figure(width).text);
    fputs("The table has those that computed longest, and those that waited longest.</p>\n", page);
}

static void write_ranks(FILE *page, const tern_summary_t *summary)
{
    bool shows_all = summary->rank_count <= ALL_RANKS_UP_TO;
    fprintf(page, "<h2>Each rank's time</h2>\n%s", legend);
    if (!shows_all)
        write_chart_of_ranks(page, summary);
    fputs("<table id=\"ranks\"><tr><th>Rank</th><th>Wall time</th><th>In MPI</th><th>Waiting</th>"
          "<th>Moving bytes</th><th style=\"width: 30%\"></th></tr>\n",
          page);
    for (size_t rank = 0; shows_all && rank < summary->rank_count; rank++)
        write_row(page, summary, rank);
    tern_blame_t extremes[2 * EXTREMES] = {0};
    tern_summary_find_highest(summary, offsetof(tern_row_t, times.computing), extremes, EXTREMES);
    tern_summary_find_highest(summary, offsetof(tern_row_t, times.waiting), extremes + EXTREMES,
                              EXTREMES);
    for (size_t i = 0; !shows_all && i < TERN_COUNT_OF(extremes); i++)
        if (extremes[i].time)
            write_row(page, summary, (size_t)extremes[i].rank);
    fputs("</table>\n", page);
}

static void write_waiters(FILE *page, const tern_summary_t *summary, int32_t late)
{
    int32_t *waiters = tern_calloc(summary->rank_count, sizeof *waiters);
    size_t count = 0;
    for (size_t rank = 0; rank < summary->rank_count; rank++)
        for (size_t i = 0; i < TERN_MOST_CAUSES; i++)
            if (summary->rows[rank].causes[i].rank == late && summary->rows[rank].causes[i].time)
                waiters[count++] = (int32_t)rank;
    if (count)
        tern_write_ranks(page, waiters, count);
    free(waiters);
}

static void write_causes(FILE *page, const tern_summary_t *summary)
{
    uint64_t waiting = summary->times.waiting, rest = waiting;
    if (!summary->cause_count)
        return;
    fputs("<h2>Who waited for whom</h2>\n<p class=\"note\">A wait for a rank that was waiting too "
          "counts against the rank that was late itself.</p>\n<table id=\"late\"><tr>"
          "<th>Late rank</th><th>Waiting that it caused</th><th>Share</th><th class=\"bar\"></th>"
          "<th class=\"words\">Who waited</th></tr>\n",
          page);
    for (size_t i = 0; i < tern_min(summary->cause_count, MOST_CAUSES); i++) {
        tern_blame_t cause = summary->causes[i];
        if (i && !tern_percent(cause.time, waiting) && i >= summary->late_count)
            break;
        fputs("<tr>", page);
        tern_html_rank(page, summary, (size_t)cause.rank);
        fprintf(page, "<td>%s</td><td>%u%%</td>", tern_time_figure(cause.time).text,
                tern_percent(cause.time, waiting));
        tern_html_bar(page, cause.time, waiting);
        fputs("<td class=\"words\">", page);
        write_waiters(page, summary, cause.rank);
        fputs("</td></tr>\n", page);
        rest -= cause.time;
    }
    if (tern_percent(rest, waiting)) {
        fprintf(page, "<tr><td>others, or not known</td><td>%s</td><td>%u%%</td>",
                tern_time_figure(rest).text, tern_percent(rest, waiting));
        tern_html_bar(page, rest, waiting);
        fputs("<td></td></tr>\n", page);
    }
    fputs("</table>\n", page);
}

static void write_sites(FILE *page, const tern_summary_t *summary)
{
    uint64_t in_mpi = summary->times.moving + summary->times.waiting;
    if (!summary->site_count)
        return;
    fputs("<h2>The costliest calls</h2>\n<table id=\"sites\"><tr><th>Call</th><th>All ranks</th>"
          "<th>Share</th><th class=\"bar\"></th><th>Longest on</th></tr>\n",
          page);
    for (size_t i = 0; i < tern_min(summary->site_count, MOST_SITES); i++) {
        const tern_job_site_t *site = &summary->sites[i];
        if (i && !tern_percent(site->sum.time, in_mpi))
            break;
        tern_text_t text;
        fputs("<tr><td title=\"", page);
        tern_source_write(tern_text_open(&text), site->source, true);
        tern_html_flush(page, &text);
        fputs("\">", page);
        tern_call_write(tern_text_open(&text), site->sum.call, site->source);
        tern_html_flush(page, &text);
        fprintf(page, "</td><td>%s</td><td>%u%%</td>", tern_time_figure(site->sum.time).text,
                tern_percent(site->sum.time, in_mpi));
        tern_html_bar(page, site->sum.time, in_mpi);
        fprintf(page, "<td>rank %d</td></tr>\n", site->longest.rank);
    }
    fputs("</table>\n", page);
    if (!summary->sites->source->line)
        fputs(
            "<p class=\"note\">Files and lines need a program that is compiled with -g, and a tern "
            "that is built with libdw.</p>\n",
            page);
}

static void write_course(FILE *page, const tern_summary_t *summary)
{
    if (!summary->slice_count)
        return;
    fputs("<h2>The course of the run</h2>\n", page);
    open_chart(page, "course", "The time of all ranks, over the run");
    for (size_t i = 0; i < summary->slice_count; i++) {
        const tern_slice_t *slice = &summary->slices[i];
        fprintf(page, "<g><title>from %s", tern_time_figure(slice->start).text);
        if (slice->late_rank != TERN_NOBODY)
            fprintf(page, ", with rank %d late", slice->late_rank);
        write_column(page, i, summary->slice_count, slice->times);
    }
    close_chart(page, "0", tern_time_figure(summary->run_time / 2).text,
                tern_time_figure(summary->run_time).text);
    fprintf(page,
            "<p class=\"note\">Point at a column for its figures. This chart, and for whom each "
            "wait was, rest on what all ranks did at %s instants.</p>\n",
            tern_count_figure(summary->sample_count).text);
}

void tern_page_write_time(FILE *page, const tern_summary_t *summary)
{
    write_ranks(page, summary);
    write_causes(page, summary);
    write_sites(page, summary);
    write_course(page, summary);
}
