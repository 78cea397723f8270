/* The options that tern-run and `tern-info --env` have in common. */
#pragma once

#include <stdbool.h>

#include "cli/environment.h"

/* Each is null unless it is given. */
typedef struct tern_job_options {
    const char *transports, *stall, *report;
    char *more_reports; /* as the parameter has them */
    bool stall_abort;
} tern_job_options_t;

/* Looks at the first of `words`, which end with a null. Returns how many it has used: none if that
 * is no such option. */
int tern_take_job_option(tern_job_options_t *options, char *const *words);

/* Checks --stall, --stall-abort and --report, and calls `set` for the variables that they stand
 * for. */
void tern_ask_for_reports(const tern_job_options_t *options, tern_setter_t set);
