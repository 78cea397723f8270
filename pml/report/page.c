/* Writes the page's frame, its verdict and its advice. */
#include "pml/report/page.h"

#include <stdlib.h>

static const char head[] =
    "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
    "<meta name=\"viewport\" content=\"width=device-width\">\n"
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
    "style-src 'unsafe-inline'\">\n<style>\n"
    "body { font: 15px/1.45 system-ui, sans-serif; color: #1b2430; background: #fff;\n"
    "  max-width: 56em; margin: 1.5em auto; padding: 0 1em; overflow-wrap: anywhere }\n"
    "h1 { font-size: 1.1em; color: #52606d; margin: 0 }\n"
    "h2 { font-size: 1.15em; margin: 1.5em 0 .4em }\n"
    "h3 { font-size: 1em; margin: 1.5em 0 .3em }\n"
    "p, ul { margin: .4em 0 }\n"
    "#verdict { font-size: 1.5em; font-weight: 600; line-height: 1.25 }\n"
    "pre { white-space: pre-wrap; font-size: 13px; background: #f3f5f7; padding: .7em }\n"
    "small, .note { color: #52606d }\n"
    "table { border-collapse: collapse; width: 100% }\n"
    "th, td { text-align: right; padding: .15em .5em; white-space: nowrap }\n"
    "th { border-bottom: 1px solid #9aa5b1 }\n"
    "th:first-child, td:first-child, .words { text-align: left; white-space: normal }\n"
    "th:first-child { width: 26% }\n"
    "#sites th:first-child { width: 54% } #sites th.bar { width: 12% }\n"
    "#late th:first-child { width: 20% } #late th.bar { width: 12% }\n"
    "td div { background: #4292c6; height: .8em }\n"
    "td div.parts { display: flex; background: none }\n"
    "th.bar { width: 20% }\n"
    "svg { max-width: 100%; font-size: 12px }\n"
    ".frame { fill: none; stroke: #9aa5b1 }\n"
    ".legend span { white-space: nowrap; margin-right: .8em }\n"
    ".legend i { display: inline-block; width: 1em; height: 1em; margin-right: .3em;\n"
    "  vertical-align: -.15em }\n"
    "rect:not(.frame) { fill: currentColor; shape-rendering: crispEdges }\n"
    "i { background: currentColor }\n"
    ".computing { color: #cbd2d9 } .moving { color: #2171b5 } .waiting { color: #e8710a }\n"
    ".s0 { color: #08306b } .s1 { color: #08519c } .s2 { color: #2171b5 } .s3 { color: #4292c6 }\n"
    ".s4 { color: #6baed6 } .s5 { color: #9ecae1 } .s6 { color: #cfe1f2 }\n"
    "</style>\n";

void tern_html_text(FILE *page, const char *text)
{
    for (; *text; text++) {
        if (*text == '<' || *text == '>' || *text == '&' || *text == '"' || *text == '\'')
            fprintf(page, "&#%d;", *text);
        else
            fputc(*text, page);
    }
}

void tern_html_flush(FILE *page, tern_text_t *text)
{
    tern_html_text(page, tern_text_close(text));
    free(text->text);
}

void tern_html_bar(FILE *page, uint64_t part, uint64_t whole)
{
    fprintf(page, "<td><div style=\"width: %u%%; min-width: 1px\"></div></td>",
            (unsigned)tern_min(tern_percent(part, whole), 100));
}

void tern_html_rank(FILE *page, const tern_summary_t *summary, size_t rank)
{
    const char *host = summary->rows[rank].host;
    fprintf(page, "<td>%zu <small>%s", rank, host ? "on " : "");
    tern_html_text(page, host ? host : "has not answered");
    fputs("</small></td>", page);
}

static void write_element(FILE *page, const char *start, const char *text, const char *end)
{
    fputs(start, page);
    tern_html_text(page, text);
    fputs(end, page);
}

void tern_page_write(FILE *page, const tern_summary_t *summary)
{
    fputs(head, page);
    write_element(page, "<title>A run of ", summary->program, "</title>\n");
    write_element(page, "<h1>A run of ", summary->program, "</h1>\n");
    write_element(page, "<p id=\"verdict\">", summary->verdict.all[0], "</p>\n<p>");
    for (size_t i = 1; i < summary->verdict.count; i++)
        write_element(page, "", summary->verdict.all[i], "\n");
    fputs("</p>\n", page);
    if (summary->hang)
        write_element(page, "<h2>The hang</h2>\n<pre id=\"hang\">", summary->hang_text, "</pre>\n");

    fputs("<h2>Advice</h2>\n<ul id=\"advice\">\n", page);
    for (size_t i = 0; i < summary->advice.count; i++)
        write_element(page, "<li>", summary->advice.all[i], "</li>\n");
    if (!summary->advice.count)
        fputs("<li>Nothing in these numbers calls for a change.</li>\n", page);
    fputs("</ul>\n", page);
    tern_page_write_time(page, summary);
    tern_page_write_traffic(page, summary);
    fputs("</html>\n", page);
}
