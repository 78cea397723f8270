/* Numbers, ranks and names as the reports write them. Nothing here depends on the locale. */
#pragma once

#include <inttypes.h>
#include <stdio.h>

#include "util/base.h"

typedef struct tern_figure {
    char text[32];
} tern_figure_t;

tern_figure_t tern_bytes_figure(uint64_t bytes);
tern_figure_t tern_time_figure(uint64_t nanoseconds);

/* Writes the number in groups of three digits. */
tern_figure_t tern_count_figure(uint64_t count);

static inline unsigned tern_percent(uint64_t part, uint64_t whole)
{
    return whole ? (unsigned)(100.0 * (double)part / (double)whole + 0.5) : 0;
}

/* Writes them as "ranks 0-5, 9". It sorts them, and they may repeat. There is at least one. */
void tern_write_ranks(FILE *stream, int32_t *ranks, size_t count);

/* Ends the text within its array, and replaces what a terminal would take for a command. */
void tern_make_printable(char *text, size_t size);

/* This is a stream into memory. */
typedef struct tern_text {
    FILE *stream;
    char *text;
    size_t size;
} tern_text_t;

FILE *tern_text_open(tern_text_t *text);

/* Returns what has been written, for the caller to free. */
char *tern_text_close(tern_text_t *text);
