/* What rank 0 prints before the first round, and after the last. */
#pragma once

#include "cli/check/survey.h"

void tern_report_plan(const tern_survey_t *survey);

/* It marks the outliers, and changes the order of the results. */
void tern_report_results(tern_survey_t *survey, bool shows_all, double seconds);
