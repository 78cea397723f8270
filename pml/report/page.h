/* The parts of the page, and what they share. Plain C. */
#pragma once

#include "pml/report/summary.h"
#include "pml/report/words.h"

/* Writes the text so that it stays text. */
void tern_html_text(FILE *page, const char *text);

/* Closes the stream, and does the same with what has been written to it. */
void tern_html_flush(FILE *page, tern_text_t *text);

/* These two write a table's cell. */
void tern_html_bar(FILE *page, uint64_t part, uint64_t whole);
void tern_html_rank(FILE *page, const tern_summary_t *summary, size_t rank);

/* These are in page_time.c, page_traffic.c and heat_map.c. */
void tern_page_write_time(FILE *page, const tern_summary_t *summary);
void tern_page_write_traffic(FILE *page, const tern_summary_t *summary);
void tern_page_write_heat_map(FILE *page, const tern_summary_t *summary);
