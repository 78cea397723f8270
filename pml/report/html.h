/* Text and numbers on a page. Nothing here depends on the application's locale. */
#pragma once

#include <inttypes.h>
#include <stdio.h>

#include "util/base.h"

/* Writes at most `size` bytes of the text. */
static inline void tern_html_text(FILE *page, const char *text, size_t size)
{
    for (const char *end = text + size; text < end && *text; text++) {
        if (*text == '<' || *text == '>' || *text == '&' || *text == '"' || *text == '\'')
            fprintf(page, "&#%d;", *text);
        else
            fputc((unsigned char)*text < ' ' ? '?' : *text, page);
    }
}

typedef struct tern_figure {
    char text[32];
} tern_figure_t;

static inline tern_figure_t tern_html_bytes(uint64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    unsigned unit = tern_log2(bytes | 1) / 10;
    uint64_t whole = bytes >> 10 * unit;
    unsigned tenths = unit ? (bytes >> 10 * (unit - 1)) % 1024 * 10 / 1024 : 0;
    tern_figure_t figure;
    if (whole < 100 && tenths)
        snprintf(figure.text, sizeof figure.text, "%" PRIu64 ".%u %s", whole, tenths, units[unit]);
    else
        snprintf(figure.text, sizeof figure.text, "%" PRIu64 " %s", whole, units[unit]);
    return figure;
}

/* Writes the number in groups of three digits. */
static inline tern_figure_t tern_html_count(uint64_t count)
{
    char digits[24];
    int length = snprintf(digits, sizeof digits, "%" PRIu64, count);
    tern_figure_t figure = {0};
    for (int from = 0, to = 0; from < length; from++) {
        if (from && (length - from) % 3 == 0)
            figure.text[to++] = ',';
        figure.text[to++] = digits[from];
    }
    return figure;
}

static inline unsigned tern_percent(uint64_t part, uint64_t whole)
{
    return whole ? (unsigned)(100.0 * (double)part / (double)whole + 0.5) : 0;
}
