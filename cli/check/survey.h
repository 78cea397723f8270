/* What rank 0 knows of the job: its nodes, and the pairs that have been checked. */
#pragma once

#include "cli/check/findings.h"
#include "cli/check/pairing.h"

typedef struct tern_survey {
    tern_pairing_t pairing;
    int rounds; /* that are done */
    int node_count;
    char **node_names;
    int *nodes; /* by rank */
    tern_result_t *results;
    size_t result_count, wrong_pairs, faults;
    unsigned protocols;
} tern_survey_t;

void tern_survey_construct(tern_survey_t *survey, tern_pairing_t pairing);
void tern_survey_destruct(tern_survey_t *survey);

/* Takes all ranks' findings of the next round. It prints wrong bytes at once, in case a later round
 * hangs: all of them, or the first few dozen. */
void tern_survey_add_round(tern_survey_t *survey, const tern_findings_t *findings, bool shows_all);
