/* Numbers the nodes, and joins the findings of two ranks to the result of their pair. */
#include "cli/check/survey.h"

#include "cli/check/names.h"
#include "cli/text.h"
#include "util/memory.h"

enum { MOST_FAULTS_SHOWN = 40 };

typedef struct named_rank {
    char *node;
    int rank;
} named_rank_t;

static int by_node(const void *a, const void *b)
{
    return strcmp(((const named_rank_t *)a)->node, ((const named_rank_t *)b)->node);
}

void tern_survey_construct(tern_survey_t *survey, tern_pairing_t pairing)
{
    size_t ranks = (size_t)pairing.ranks;
    *survey = (tern_survey_t){.pairing = pairing,
                              .node_names = tern_calloc(ranks, sizeof *survey->node_names),
                              .nodes = tern_calloc(ranks, sizeof *survey->nodes)};
    TERN_SCOPED named_rank_t *named = tern_calloc(ranks, sizeof *named);
    for (int rank = 0; rank < pairing.ranks; rank++)
        named[rank] = (named_rank_t){tern_node_of(rank), rank};
    qsort(named, ranks, sizeof *named, by_node);
    for (size_t i = 0; i < ranks; i++) {
        if (i && strcmp(named[i].node, survey->node_names[survey->node_count - 1]) == 0)
            free(named[i].node);
        else
            survey->node_names[survey->node_count++] = named[i].node;
        survey->nodes[named[i].rank] = survey->node_count - 1;
    }
}

void tern_survey_destruct(tern_survey_t *survey)
{
    for (int node = 0; node < survey->node_count; node++)
        free(survey->node_names[node]);
    free(survey->node_names);
    free(survey->nodes);
    free(survey->results);
}

/* Returns whether there are any. */
static bool tell_faults(tern_survey_t *survey, const tern_findings_t *findings, int finder,
                        int partner, bool shows_all)
{
    size_t before = survey->faults;
    for (tern_check_t check = 0; check < TERN_CHECKS; check++) {
        const tern_fault_t *fault = &findings[finder].faults[check];
        if (!tern_is_fault(fault))
            continue;
        if (++survey->faults <= MOST_FAULTS_SHOWN || shows_all) {
            TERN_SCOPED char *line = tern_fault_line(fault, check, finder, partner);
            puts(line);
        } else if (survey->faults == MOST_FAULTS_SHOWN + 1) {
            puts("There are more wrong bytes, which --all shows.");
        }
    }
    return survey->faults > before;
}

static tern_result_t result_of(const tern_survey_t *survey, const tern_findings_t *findings,
                               int lower, int higher)
{
    const tern_route_t *there = &findings[lower].route, *back = &findings[higher].route;
    tern_result_t result = {.ranks = {lower, higher},
                            .nodes = {survey->nodes[lower], survey->nodes[higher]},
                            .rails = there->rails < back->rails ? there->rails : back->rails,
                            .latency = findings[lower].latency,
                            .bandwidths = {findings[lower].bandwidth, findings[higher].bandwidth}};
    int most = TERN_TRANSPORT_NAME_SIZE - 1;
    bool differ = strncmp(there->transport, back->transport, most) != 0;
    snprintf(result.transport, sizeof result.transport, "%.*s%s%.*s", most, there->transport,
             differ ? "/" : "", differ ? most : 0, back->transport);
    return result;
}

void tern_survey_add_round(tern_survey_t *survey, const tern_findings_t *findings, bool shows_all)
{
    int ranks = survey->pairing.ranks;
    survey->results =
        tern_realloc(survey->results, (survey->result_count + ranks / 2) * sizeof *survey->results);
    for (int rank = 0; rank < ranks; rank++) {
        int partner = tern_pairing_partner(&survey->pairing, survey->rounds, rank);
        if (partner < rank)
            continue;
        tern_result_t *result = &survey->results[survey->result_count++];
        *result = result_of(survey, findings, rank, partner);
        bool is_wrong = tell_faults(survey, findings, partner, rank, shows_all);
        is_wrong |= tell_faults(survey, findings, rank, partner, shows_all);
        result->marks = is_wrong ? TERN_MARK_WRONG_BYTES : 0;
        survey->wrong_pairs += is_wrong;
        survey->protocols |= findings[rank].protocols | findings[partner].protocols;
    }
    survey->rounds++;
    tern_flush_output();
}
