/* Writes the page's summary and tables. */
#include "pml/report/page.h"

#include "pml/report/html.h"
#include "util/memory.h"

enum { MOST_ROWS = 12, MOST_NAMES = 256 };

static const char head[] =
    "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
    "<meta name=\"viewport\" content=\"width=device-width\">\n"
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
    "style-src 'unsafe-inline'\">\n<style>\n"
    "body { font: 15px/1.45 system-ui, sans-serif; color: #1b2430; background: #fff;\n"
    "  max-width: 52em; margin: 2em auto; padding: 0 1em; overflow-wrap: anywhere }\n"
    "h2 { font-size: 1.15em; margin: 1.8em 0 .4em }\n"
    "table { border-collapse: collapse; width: 100% }\n"
    "th, td { text-align: right; padding: .15em .5em; white-space: nowrap }\n"
    "th { border-bottom: 1px solid #9aa5b1 }\n"
    "th:first-child, td:first-child { text-align: left; white-space: normal; width: 34% }\n"
    "td div { background: #4292c6; height: .8em; min-width: 1px }\n"
    "th.bar { width: 20% }\n"
    "svg { max-width: 100%; font-size: 12px }\n"
    ".frame { fill: none; stroke: #9aa5b1 }\n"
    ".legend span { white-space: nowrap; margin-right: .8em }\n"
    ".legend i { display: inline-block; width: 1em; height: 1em; margin-right: .3em;\n"
    "  vertical-align: -.15em }\n"
    "rect[class^=s] { fill: currentColor; shape-rendering: crispEdges }\n"
    "i { background: currentColor }\n"
    ".s0 { color: #08306b } .s1 { color: #08519c } .s2 { color: #2171b5 } .s3 { color: #4292c6 }\n"
    ".s4 { color: #6baed6 } .s5 { color: #9ecae1 } .s6 { color: #cfe1f2 }\n"
    "</style>\n";

void tern_named_amount_add(tern_named_amount_t *list, size_t capacity, const char *name,
                           tern_amount_t amount)
{
    if (!amount.messages)
        return;
    tern_named_amount_t *entry = list, *last = list + capacity - 1;
    while (entry < last && entry->amount.messages &&
           strncmp(entry->name, name, TERN_PAGE_NAME_SIZE - 1) != 0)
        entry++;
    snprintf(entry->name, sizeof entry->name, "%.*s", TERN_PAGE_NAME_SIZE - 1,
             entry == last ? "(others)" : name);
    tern_amount_add(&entry->amount, amount);
}

static int most_first(const void *a, const void *b)
{
    const tern_amount_t *x = &((const tern_named_amount_t *)a)->amount;
    const tern_amount_t *y = &((const tern_named_amount_t *)b)->amount;
    if (x->bytes != y->bytes)
        return x->bytes < y->bytes ? 1 : -1;
    return (x->messages < y->messages) - (x->messages > y->messages);
}

size_t tern_named_amounts_sort(tern_named_amount_t *list, size_t capacity)
{
    qsort(list, capacity, sizeof *list, most_first);
    while (capacity && !list[capacity - 1].amount.messages)
        capacity--;
    return capacity;
}

static void write_bar(FILE *page, uint64_t part, uint64_t whole)
{
    fprintf(page, "<td><div style=\"width: %u%%\"></div></td>", tern_percent(part, whole));
}

/* The bars show each row's share of `all`. */
static void write_table(FILE *page, const char *title, const char *column,
                        const tern_named_amount_t *rows, size_t count, tern_amount_t all)
{
    fprintf(page,
            "<h2>%s</h2>\n<table><tr><th>%s</th><th>Messages</th><th class=\"bar\"></th>"
            "<th>Bytes</th><th class=\"bar\"></th></tr>\n",
            title, column);
    for (const tern_named_amount_t *row = rows; row < rows + count; row++) {
        if (!row->amount.messages)
            continue;
        fputs("<tr><td>", page);
        tern_html_text(page, row->name, sizeof row->name);
        fprintf(page, "</td><td>%s</td>", tern_html_count(row->amount.messages).text);
        write_bar(page, row->amount.messages, all.messages);
        fprintf(page, "<td>%s</td>", tern_html_bytes(row->amount.bytes).text);
        write_bar(page, row->amount.bytes, all.bytes);
        fputs("</tr>\n", page);
    }
    fputs("</table>\n", page);
}

static void write_largest(FILE *page, const char *title, const char *column,
                          tern_named_amount_t *rows, size_t capacity, tern_amount_t all)
{
    size_t count = tern_named_amounts_sort(rows, capacity);
    if (count)
        write_table(page, title, column, rows, tern_min(count, MOST_ROWS), all);
    if (count > MOST_ROWS)
        fprintf(page, "<p>These are the %d with most bytes.</p>\n", MOST_ROWS);
}

typedef struct sums {
    tern_amount_t all;
    tern_named_amount_t sizes[TERN_PAGE_SIZES], protocols[TERN_VARIANTS + 1];
    tern_named_amount_t transports[MOST_NAMES], communicators[MOST_NAMES];
    tern_named_amount_t programs[MOST_NAMES], hosts[MOST_NAMES];
    tern_named_amount_t pairs[]; /* one for each rank */
} sums_t;

static void add_rank(sums_t *sums, const tern_rank_traffic_t *own, size_t rank)
{
    tern_amount_t sent = {0};
    for (size_t i = 0; i < TERN_PAGE_SIZES; i++) {
        tern_amount_add(&sums->sizes[i].amount, own->sizes[i]);
        tern_amount_add(&sent, own->sizes[i]);
    }
    for (size_t i = 0; i < TERN_PAGE_NAMES; i++) {
        tern_named_amount_add(sums->transports, MOST_NAMES, own->transports[i].name,
                              own->transports[i].amount);
        tern_named_amount_add(sums->communicators, MOST_NAMES, own->communicators[i].name,
                              own->communicators[i].amount);
    }
    static const char *const protocols[TERN_VARIANTS] = {
        "copy: through shared memory", "get: read by the receiver", "split: half by each side"};
    for (size_t i = 0; i < TERN_VARIANTS; i++)
        tern_named_amount_add(sums->protocols, TERN_VARIANTS + 1, protocols[i], own->chosen[i]);
    tern_amount_add(&sums->all, sent);
    tern_named_amount_add(sums->programs, MOST_NAMES, own->program, sent);
    tern_named_amount_add(sums->hosts, MOST_NAMES, own->host, sent);
    sums->pairs[rank].amount = own->to_favourite;
    snprintf(sums->pairs[rank].name, TERN_PAGE_NAME_SIZE, "%zu to %" PRIu64, rank, own->favourite);
}

static void name_sizes(tern_named_amount_t *sizes)
{
    strcpy(sizes[0].name, "empty");
    for (size_t i = 1; i < TERN_PAGE_SIZES; i++) {
        bool is_last = i == TERN_PAGE_SIZES - 1;
        snprintf(sizes[i].name, TERN_PAGE_NAME_SIZE, "%s %s", is_last ? "above" : "up to",
                 tern_html_bytes(UINT64_C(1) << 2 * (i - is_last)).text);
    }
}

static void write_peaks(FILE *page, const tern_rank_traffic_t *ranks, size_t count)
{
    bool *is_shown = tern_calloc(count + 1, sizeof *is_shown);
    uint64_t highest = 0;
    fputs("<h2>Peaks of unexpected data</h2>\n<p>The most memory that messages took which had "
          "arrived before their receives.</p>\n<table id=\"peaks\"><tr><th>Rank</th><th>Peak</th>"
          "<th class=\"bar\"></th><th>Its own sends held back</th></tr>\n",
          page);
    for (size_t row = 0; row < tern_min(count, MOST_ROWS / 2); row++) {
        size_t best = count;
        for (size_t rank = 0; rank < count; rank++)
            if (!is_shown[rank] &&
                (best == count || ranks[rank].unexpected_peak > ranks[best].unexpected_peak))
                best = rank;
        is_shown[best] = true;
        highest = tern_max(highest, ranks[best].unexpected_peak);
        fprintf(page, "<tr><td>%zu on ", best);
        tern_html_text(page, ranks[best].host, TERN_PAGE_NAME_SIZE);
        fprintf(page, "</td><td>%s</td>", tern_html_bytes(ranks[best].unexpected_peak).text);
        write_bar(page, ranks[best].unexpected_peak, highest);
        fprintf(page, "<td>%s ms</td></tr>\n",
                tern_html_count(ranks[best].throttled_time / 1000000).text);
    }
    fputs("</table>\n", page);
    free(is_shown);
}

static void write_title(FILE *page, const char *element, const char *program)
{
    fprintf(page, "<%s>The traffic of ", element);
    tern_html_text(page, program, TERN_PAGE_NAME_SIZE);
    fprintf(page, "</%s>\n", element);
}

void tern_page_write(FILE *page, const tern_rank_traffic_t *ranks, size_t count)
{
    sums_t *sums = tern_calloc(1, sizeof *sums + count * sizeof *sums->pairs);
    for (size_t rank = 0; rank < count; rank++)
        add_rank(sums, &ranks[rank], rank);
    name_sizes(sums->sizes);
    tern_amount_t all = sums->all;

    fputs(head, page);
    write_title(page, "title", ranks->program);
    write_title(page, "h1", ranks->program);
    fprintf(page,
            "<p id=\"summary\">%s rank%s sent %s in %s messages, those of collective calls "
            "included.</p>\n",
            tern_html_count(count).text, count == 1 ? "" : "s", tern_html_bytes(all.bytes).text,
            tern_html_count(all.messages).text);
    tern_page_write_advice(page, ranks, count);
    tern_page_write_heat_map(page, ranks, count);
    write_largest(page, "Each rank's busiest way", "Ranks", sums->pairs, count, all);
    write_table(page, "Message sizes", "Size", sums->sizes, TERN_PAGE_SIZES, all);
    write_largest(page, "Transports", "Transport", sums->transports, MOST_NAMES, all);
    write_largest(page, "Protocols chosen within a node", "Protocol", sums->protocols,
                  TERN_VARIANTS + 1, all);
    write_peaks(page, ranks, count);
    write_largest(page, "Communicators", "Name", sums->communicators, MOST_NAMES, all);
    write_largest(page, "Sent by each host", "Host", sums->hosts, MOST_NAMES, all);
    write_largest(page, "Sent by each program", "Program", sums->programs, MOST_NAMES, all);
    fputs("</html>\n", page);
    free(sums);
}
