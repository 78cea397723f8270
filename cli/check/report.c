/* Prints the table of pairs and the summary, at a length that does not grow with the job. */
#include "cli/check/report.h"

#include "cli/check/route.h"
#include "cli/text.h"
#include "util/memory.h"

/* The first is all pairs of ten nodes. */
enum { LONGEST_FULL_TABLE = 45, MOST_MARKED_SHOWN = 20, MOST_SUSPECTS_SHOWN = 10 };

static const double per_microsecond = 1e6, megabyte = 1e6;

static const char *plural(size_t count)
{
    return count == 1 ? "" : "s";
}

static bool has_one_rank_each(const tern_survey_t *survey)
{
    return survey->node_count == survey->pairing.ranks;
}

static size_t all_pairs_of(const tern_pairing_t *pairing)
{
    return (size_t)pairing->ranks * (pairing->ranks - 1) / 2;
}

void tern_report_plan(const tern_survey_t *survey)
{
    const tern_pairing_t *pairing = &survey->pairing;
    size_t pairs = (size_t)pairing->rounds * (pairing->ranks / 2);
    printf("Checking ");
    if (!has_one_rank_each(survey))
        printf("%d ranks on ", pairing->ranks);
    printf("%d node%s: ", survey->node_count, plural(survey->node_count));
    if (pairing->has_all_pairs)
        printf("every pair, in %d round%s.\n", pairing->rounds, plural(pairing->rounds));
    else
        printf("%s%d partner%s for each, which makes %zu of the %zu pairs.\n",
               pairing->ranks % 2 ? "up to " : "", pairing->rounds, plural(pairing->rounds), pairs,
               all_pairs_of(pairing));
    if (!has_one_rank_each(survey))
        puts("Ranks on one node compete for its links. For one rank on each, give tern-run -N 1.");
    tern_flush_output();
}

static char *label_of(const tern_survey_t *survey, int rank)
{
    const char *node = survey->node_names[survey->nodes[rank]];
    return has_one_rank_each(survey) ? tern_format("%s", node) : tern_format("%s:%d", node, rank);
}

static void print_marks(unsigned marks)
{
    static const struct {
        unsigned mark;
        const char *words;
    } kinds[] = {{TERN_MARK_WRONG_BYTES, "WRONG BYTES"},
                 {TERN_MARK_TRANSPORT, "other transport"},
                 {TERN_MARK_RAILS, "fewer rails"},
                 {TERN_MARK_LATENCY, "high latency"},
                 {TERN_MARK_BANDWIDTH, "low bandwidth"}};
    const char *separator = "  <- ";
    for (size_t i = 0; i < TERN_COUNT_OF(kinds); i++) {
        if (marks & kinds[i].mark) {
            printf("%s%s", separator, kinds[i].words);
            separator = ", ";
        }
    }
}

static void print_table(const tern_survey_t *survey, size_t rows)
{
    int width = 1;
    for (size_t i = 0; i < 2 * rows; i++) {
        TERN_SCOPED char *label = label_of(survey, survey->results[i / 2].ranks[i % 2]);
        width = (int)tern_max(width, strlen(label));
    }
    printf("\n%-*s  %-*s  transport  rails  latency us  A to B MB/s  B to A MB/s\n", width, "A",
           width, "B");
    for (const tern_result_t *result = survey->results; result < survey->results + rows; result++) {
        TERN_SCOPED char *a = label_of(survey, result->ranks[0]);
        TERN_SCOPED char *b = label_of(survey, result->ranks[1]);
        printf("%-*s  %-*s  %-9s  %5d  %10.2f  %11.0f  %11.0f", width, a, width, b,
               result->transport, result->rails, result->latency * per_microsecond,
               result->bandwidths[0] / megabyte, result->bandwidths[1] / megabyte);
        print_marks(result->marks);
        putchar('\n');
    }
}

static int by_ranks(const void *first, const void *second)
{
    const int *a = ((const tern_result_t *)first)->ranks;
    const int *b = ((const tern_result_t *)second)->ranks;
    return a[0] != b[0] ? a[0] - b[0] : a[1] - b[1];
}

/* Wrong bytes come first, then the other marked pairs, and among each the slowest. */
static int by_gravity(const void *first, const void *second)
{
    const tern_result_t *a = first, *b = second;
    int order = (int)(b->marks & TERN_MARK_WRONG_BYTES) - (int)(a->marks & TERN_MARK_WRONG_BYTES);
    if (!order)
        order = !a->marks - !b->marks;
    return order ? order : (a->slowdown < b->slowdown) - (a->slowdown > b->slowdown);
}

static void print_pairs(tern_survey_t *survey, size_t marked, bool shows_all)
{
    size_t count = survey->result_count;
    bool is_full = shows_all || count <= LONGEST_FULL_TABLE;
    size_t rows = is_full ? count : tern_min(marked, MOST_MARKED_SHOWN);
    qsort(survey->results, count, sizeof *survey->results, is_full ? by_ranks : by_gravity);
    if (rows)
        print_table(survey, rows);
    if (rows < count)
        printf("%zu pairs are not listed, of which %zu are marked. --all lists them.\n",
               count - rows, marked - rows);
}

static void print_norm(const char *where, const tern_norm_t *norm)
{
    if (norm->pairs < 2)
        return;
    printf("\n%zu pairs %s. The norm is %s with %d rail%s.\n", norm->pairs, where, norm->transport,
           norm->rails, plural(norm->rails));
    printf("  latency in us:      best %.2f, median %.2f, worst %.2f\n",
           norm->latency.best * per_microsecond, norm->latency.median * per_microsecond,
           norm->latency.worst * per_microsecond);
    printf("  bandwidth in MB/s:  best %.0f, median %.0f, worst %.0f\n",
           norm->bandwidth.best / megabyte, norm->bandwidth.median / megabyte,
           norm->bandwidth.worst / megabyte);
}

static void print_protocols(unsigned protocols)
{
    const char *separator = "\nProtocols that ran: ";
    for (int i = 0; i < TERN_COUNTED_PROTOCOLS; i++) {
        if (protocols >> i & 1) {
            printf("%s%s", separator, tern_protocol_name(i));
            separator = ", ";
        }
    }
    puts(".");
}

static void print_suspects(const tern_survey_t *survey)
{
    TERN_SCOPED tern_suspect_t *suspects = tern_calloc(survey->node_count, sizeof *suspects);
    size_t count =
        tern_outliers_suspects(survey->results, survey->result_count, survey->node_count, suspects);
    for (size_t i = 0; i < tern_min(count, MOST_SUSPECTS_SHOWN); i++)
        printf("Look at %s: %d of its %d pairs are marked.\n", survey->node_names[suspects[i].node],
               suspects[i].marked, suspects[i].pairs);
    if (count > MOST_SUSPECTS_SHOWN)
        printf("The same goes for %zu more.\n", count - MOST_SUSPECTS_SHOWN);
}

void tern_report_results(tern_survey_t *survey, bool shows_all, double seconds)
{
    size_t count = survey->result_count, marked = 0;
    tern_norm_t between = tern_outliers_mark(survey->results, count, false);
    tern_norm_t within = tern_outliers_mark(survey->results, count, true);
    for (size_t i = 0; i < count; i++)
        marked += survey->results[i].marks != 0;

    print_pairs(survey, marked, shows_all);
    print_norm("between nodes", &between);
    print_norm("within a node", &within);
    print_protocols(survey->protocols);
    if (survey->rounds < survey->pairing.rounds)
        printf("The time was up after %d of %d rounds. --time gives more.\n", survey->rounds,
               survey->pairing.rounds);
    print_suspects(survey);
    if (survey->wrong_pairs)
        printf("FAILED: wrong bytes in %zu of %zu pair%s.\n", survey->wrong_pairs, count,
               plural(count));
    else
        printf("Passed: every byte was right in %zu pair%s, in %.1f s. Outliers: %zu.\n", count,
               plural(count), seconds, marked);
    tern_flush_output();
}
