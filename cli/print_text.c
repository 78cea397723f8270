/* Records are indented lines of "key: value", and a list of flat records is a table. */
#include <inttypes.h>

#include "cli/print.h"
#include "cli/text.h"
#include "util/base.h"

enum { STEP = 2, MOST_COLUMNS = 8 };

static bool is_nested(const tern_info_t *item)
{
    return item->kind == TERN_INFO_RECORD || item->kind == TERN_INFO_LIST;
}

static char *label_of(const tern_info_t *item)
{
    static const char *const spellings[][2] = {{"open_mpi", "Open MPI"},
                                               {"dev_shm_size", "/dev/shm size"},
                                               {"dev_shm_free", "/dev/shm free"},
                                               {"cma", "cross-memory attach (CMA)"},
                                               {"gids", "GIDs"}};
    for (size_t i = 0; i < TERN_COUNT_OF(spellings); i++)
        if (strcmp(item->key, spellings[i][0]) == 0)
            return tern_format("%s", spellings[i][1]);
    char *label = tern_format("%s", item->key);
    for (char *at = label; (at = strchr(at, '_'));)
        *at = ' ';
    return label;
}

static char *value_of(const tern_info_t *item)
{
    static const char *const units[] = {"bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    if (item->kind == TERN_INFO_FLAG)
        return tern_format("%s", item->number ? "yes" : "no");
    if (item->kind == TERN_INFO_NUMBER)
        return tern_format("%" PRIu64, item->number);
    if (item->kind != TERN_INFO_BYTES)
        return tern_format("%s", item->text ? item->text : "none");
    if (item->number == UINT64_MAX)
        return tern_format("unlimited");
    unsigned unit = tern_log2(item->number | 1) / 10;
    return tern_format("%.4g %s", (double)item->number / (double)(UINT64_C(1) << 10 * unit),
                       units[unit]);
}

/* Widens the columns to fit the row, or prints it. */
static void lay_out(const tern_info_t *row, char *(*text_of)(const tern_info_t *), size_t *widths,
                    bool prints)
{
    for (const tern_info_t *cell = row->first; cell; cell = cell->next, widths++) {
        TERN_SCOPED char *text = text_of(cell);
        *widths = tern_max(*widths, strlen(text));
        if (prints)
            printf(cell->next ? "%-*s  " : "%.*s\n", (int)*widths, text);
    }
}

static bool is_table(const tern_info_t *list)
{
    size_t columns = 0;
    for (const tern_info_t *cell = list->first->first; cell; cell = cell->next)
        if (is_nested(cell) || ++columns > MOST_COLUMNS)
            return false;
    return true;
}

static void print_table(const tern_info_t *list, int indent)
{
    size_t widths[MOST_COLUMNS] = {0};
    for (const tern_info_t *row = list->first; row; row = row->next)
        lay_out(row, value_of, widths, false);
    printf("%*s", indent, "");
    lay_out(list->first, label_of, widths, true);
    for (const tern_info_t *row = list->first; row; row = row->next) {
        printf("%*s", indent, "");
        lay_out(row, value_of, widths, true);
    }
}

// NOLINTNEXTLINE(misc-no-recursion): a tree
static void print_record(const tern_info_t *record, int indent)
{
    for (const tern_info_t *item = record->first; item; item = item->next) {
        if (item->kind == TERN_INFO_TEXT && !item->text)
            continue;
        /* The first line of a list's record is its heading. */
        bool is_heading = indent && !record->key && item == record->first;
        TERN_SCOPED char *label = label_of(item), *value = value_of(item);
        printf(item->first ? "%*s%s:\n" : "%*s%s: %s\n", indent - (is_heading ? STEP : 0), "",
               label, value);
        if (item->kind == TERN_INFO_RECORD)
            print_record(item, indent + STEP);
        else if (item->first && is_table(item))
            print_table(item, indent + STEP);
        else
            for (const tern_info_t *row = item->first; row; row = row->next)
                print_record(row, indent + 2 * STEP);
    }
}

void tern_print_text(const tern_info_t *report)
{
    print_record(report, 0);
}
