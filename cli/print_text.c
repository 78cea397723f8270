/* Records are indented lines of "key: value", and a list of flat records is a table. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/print.h"
#include "cli/text.h"
#include "util/base.h"

enum { STEP = 2, MOST_COLUMNS = 8 };

static bool is_nested(const tern_fact_t *fact)
{
    return fact->kind == TERN_FACT_RECORD || fact->kind == TERN_FACT_LIST;
}

static char *label_of(const tern_fact_t *fact)
{
    static const char *const spellings[][2] = {{"open_mpi", "Open MPI"},
                                               {"dev_shm_size", "/dev/shm size"},
                                               {"dev_shm_free", "/dev/shm free"},
                                               {"cma", "cross-memory attach (CMA)"},
                                               {"gids", "GIDs"}};
    for (size_t i = 0; i < TERN_COUNT_OF(spellings); i++)
        if (strcmp(fact->key, spellings[i][0]) == 0)
            return tern_format("%s", spellings[i][1]);
    char *label = tern_format("%s", fact->key);
    for (char *at = label; (at = strchr(at, '_'));)
        *at = ' ';
    return label;
}

static char *value_of(const tern_fact_t *fact)
{
    static const char *const units[] = {"bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    if (fact->kind == TERN_FACT_FLAG)
        return tern_format("%s", fact->number ? "yes" : "no");
    if (fact->kind == TERN_FACT_NUMBER)
        return tern_format("%" PRIu64, fact->number);
    if (fact->kind != TERN_FACT_BYTES)
        return tern_format("%s", fact->text ? fact->text : "none");
    if (fact->number == UINT64_MAX)
        return tern_format("unlimited");
    unsigned unit = tern_log2(fact->number | 1) / 10;
    return tern_format("%.4g %s", (double)fact->number / (double)(UINT64_C(1) << 10 * unit),
                       units[unit]);
}

/* Widens the columns to fit the row, or prints it. */
static void lay_out(const tern_fact_t *row, char *(*text_of)(const tern_fact_t *), size_t *widths,
                    bool prints)
{
    for (const tern_fact_t *cell = row->first; cell; cell = cell->next, widths++) {
        char *text = text_of(cell);
        *widths = tern_max(*widths, strlen(text));
        if (prints)
            printf(cell->next ? "%-*s  " : "%.*s\n", (int)*widths, text);
        free(text);
    }
}

static bool is_table(const tern_fact_t *list)
{
    size_t columns = 0;
    for (const tern_fact_t *cell = list->first->first; cell; cell = cell->next)
        if (is_nested(cell) || ++columns > MOST_COLUMNS)
            return false;
    return true;
}

static void print_table(const tern_fact_t *list, int indent)
{
    size_t widths[MOST_COLUMNS] = {0};
    for (const tern_fact_t *row = list->first; row; row = row->next)
        lay_out(row, value_of, widths, false);
    printf("%*s", indent, "");
    lay_out(list->first, label_of, widths, true);
    for (const tern_fact_t *row = list->first; row; row = row->next) {
        printf("%*s", indent, "");
        lay_out(row, value_of, widths, true);
    }
}

// NOLINTNEXTLINE(misc-no-recursion): a tree
static void print_record(const tern_fact_t *record, int indent)
{
    for (const tern_fact_t *fact = record->first; fact; fact = fact->next) {
        if (fact->kind == TERN_FACT_TEXT && !fact->text)
            continue;
        /* The first line of a list's record is its heading. */
        bool is_heading = indent && !record->key && fact == record->first;
        char *label = label_of(fact), *value = value_of(fact);
        printf(fact->first ? "%*s%s:\n" : "%*s%s: %s\n", indent - (is_heading ? STEP : 0), "",
               label, value);
        free(label);
        free(value);
        if (fact->kind == TERN_FACT_RECORD)
            print_record(fact, indent + STEP);
        else if (fact->first && is_table(fact))
            print_table(fact, indent + STEP);
        else
            for (const tern_fact_t *item = fact->first; item; item = item->next)
                print_record(item, indent + 2 * STEP);
    }
}

void tern_print_text(const tern_fact_t *report)
{
    print_record(report, 0);
}
