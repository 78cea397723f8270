/* The page's tables about messages and bytes. */
#include "pml/report/page.h"

enum { MOST_ROWS = 12, MOST_PEAKS = 6 };

/* The bars show each row's share of all traffic. */
static void write_table(FILE *page, const char *title, const char *column,
                        const tern_named_amount_t *rows, size_t count, tern_amount_t all)
{
    size_t written = 0;
    for (const tern_named_amount_t *row = rows; row < rows + count; row++) {
        if (!row->amount.messages)
            continue;
        if (!written++)
            fprintf(page,
                    "<h3>%s</h3>\n<table><tr><th>%s</th><th>Messages</th><th class=\"bar\"></th>"
                    "<th>Bytes</th><th class=\"bar\"></th></tr>\n",
                    title, column);
        fputs("<tr><td>", page);
        tern_html_text(page, row->name);
        fprintf(page, "</td><td>%s</td>", tern_count_figure(row->amount.messages).text);
        tern_html_bar(page, row->amount.messages, all.messages);
        fprintf(page, "<td>%s</td>", tern_bytes_figure(row->amount.bytes).text);
        tern_html_bar(page, row->amount.bytes, all.bytes);
        fputs("</tr>\n", page);
    }
    fputs(written ? "</table>\n" : "", page);
}

/* The rows are sorted, and the array has more than are shown. */
static void write_largest(FILE *page, const char *title, const char *column,
                          const tern_named_amount_t *rows, tern_amount_t all)
{
    write_table(page, title, column, rows, MOST_ROWS, all);
    if (rows[MOST_ROWS].amount.messages)
        fprintf(page, "<p class=\"note\">These are the %d with most bytes.</p>\n", MOST_ROWS);
}

static void write_pairs(FILE *page, const tern_summary_t *summary)
{
    tern_blame_t senders[MOST_ROWS + 1] = {0};
    tern_named_amount_t pairs[MOST_ROWS + 1] = {0};
    tern_summary_find_highest(summary, offsetof(tern_row_t, to_favourite.bytes), senders,
                              TERN_COUNT_OF(senders));
    for (size_t i = 0; i < TERN_COUNT_OF(senders) && senders[i].time; i++) {
        const tern_row_t *row = &summary->rows[senders[i].rank];
        snprintf(pairs[i].name, TERN_NAME_SIZE, "%d to %" PRIu64, senders[i].rank, row->favourite);
        pairs[i].amount = row->to_favourite;
    }
    write_largest(page, "Each rank's busiest way", "Ranks", pairs, summary->sent);
}

static void write_peaks(FILE *page, const tern_summary_t *summary)
{
    tern_blame_t peaks[MOST_PEAKS] = {0};
    tern_summary_find_highest(summary, offsetof(tern_row_t, unexpected_peak), peaks, MOST_PEAKS);
    if (!peaks->time)
        return;
    fputs("<h3>Peaks of unexpected data</h3>\n<p class=\"note\">The most memory that messages took "
          "which had arrived before their receives.</p>\n<table id=\"peaks\"><tr><th>Rank</th>"
          "<th>Peak</th><th class=\"bar\"></th><th>Its own sends held back</th></tr>\n",
          page);
    for (size_t i = 0; i < MOST_PEAKS && peaks[i].time; i++) {
        const tern_row_t *row = &summary->rows[peaks[i].rank];
        fputs("<tr>", page);
        tern_html_rank(page, summary, (size_t)peaks[i].rank);
        fprintf(page, "<td>%s</td>", tern_bytes_figure(row->unexpected_peak).text);
        tern_html_bar(page, row->unexpected_peak, peaks->time);
        fprintf(page, "<td>%s</td></tr>\n", tern_time_figure(row->throttled_time).text);
    }
    fputs("</table>\n", page);
}

void tern_page_write_traffic(FILE *page, const tern_summary_t *summary)
{
    tern_amount_t all = summary->sent;
    fprintf(page,
            "<h2>Traffic</h2>\n<p id=\"summary\">The ranks sent %s in %s messages. Those of "
            "collective calls are included, and a one-sided call counts as a message to its "
            "target.</p>\n",
            tern_bytes_figure(all.bytes).text, tern_count_figure(all.messages).text);
    if (summary->staged_from_device || summary->staged_to_device)
        fprintf(page,
                "<p id=\"staged\">They staged %s from device memory, and %s to it, through "
                "host memory.</p>\n",
                tern_bytes_figure(summary->staged_from_device).text,
                tern_bytes_figure(summary->staged_to_device).text);
    tern_page_write_heat_map(page, summary);
    write_pairs(page, summary);
    write_table(page, "Message sizes", "Size", summary->sizes, TERN_SIZE_CLASSES, all);
    write_table(page, "One-sided calls", "Kind", summary->one_sided, TERN_ACCESS_KINDS, all);
    write_largest(page, "Transports", "Transport", summary->transports, all);
    write_table(page, "Protocols chosen within a node", "Protocol", summary->protocols,
                TERN_VARIANTS, all);
    write_peaks(page, summary);
    write_largest(page, "Communicators and windows", "Name", summary->communicators, all);
    write_largest(page, "Sent by each host", "Host", summary->hosts, all);
    write_largest(page, "Sent by each program", "Program", summary->programs, all);
}
