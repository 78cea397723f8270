/* Rounds figures, and folds lists of ranks. */
#include "pml/report/words.h"

#include "util/memory.h"

enum { MOST_RANGES = 12 };

tern_figure_t tern_bytes_figure(uint64_t bytes)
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

tern_figure_t tern_time_figure(uint64_t nanoseconds)
{
    static const struct {
        const char *name;
        uint64_t size, from;
    } units[] = {
        {"h", 3600000000000, 2}, {"min", 60000000000, 2}, {"s", 1000000000, 1}, {"ms", 1000000, 0}};
    size_t unit = 0;
    while (nanoseconds < units[unit].from * units[unit].size)
        unit++;
    uint64_t size = units[unit].size, tenths = (nanoseconds + size / 20) / (size / 10);
    tern_figure_t figure;
    if (tenths < 1000 && tenths % 10)
        snprintf(figure.text, sizeof figure.text, "%u.%u %s", (unsigned)tenths / 10,
                 (unsigned)tenths % 10, units[unit].name);
    else
        snprintf(figure.text, sizeof figure.text, "%.20s %s",
                 tern_count_figure((tenths + 5) / 10).text, units[unit].name);
    return figure;
}

tern_figure_t tern_count_figure(uint64_t count)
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

static int by_value(const void *a, const void *b)
{
    return (*(const int32_t *)a > *(const int32_t *)b) -
           (*(const int32_t *)a < *(const int32_t *)b);
}

void tern_write_ranks(FILE *stream, int32_t *ranks, size_t count)
{
    qsort(ranks, count, sizeof *ranks, by_value);
    fputs(ranks[0] == ranks[count - 1] ? "rank " : "ranks ", stream);
    for (size_t at = 0, ranges = 0; at < count; at++, ranges++) {
        if (ranges == MOST_RANGES) {
            fprintf(stream, ", and more up to %d", ranks[count - 1]);
            return;
        }
        int32_t first = ranks[at];
        while (at + 1 < count && ranks[at + 1] - ranks[at] <= 1)
            at++;
        fprintf(stream, "%s%d", ranges ? ", " : "", first);
        if (ranks[at] != first)
            fprintf(stream, "-%d", ranks[at]);
    }
}

void tern_make_printable(char *text, size_t size)
{
    for (text[size - 1] = '\0'; *text; text++)
        if ((unsigned char)*text < ' ' || *text == '\x7f')
            *text = '?';
}

FILE *tern_text_open(tern_text_t *text)
{
    return text->stream = tern_allocated(open_memstream(&text->text, &text->size), BUFSIZ);
}

char *tern_text_close(tern_text_t *text)
{
    fclose(text->stream);
    return tern_allocated(text->text, text->size);
}
