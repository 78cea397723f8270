/* tern-run's command line: its own options, and what mpirun's mean for the choice of tern. */
#pragma once

#include "cli/job_options.h"
#include "cli/parameters.h"

/* Further different ones are run, but not examined. */
enum { TERN_MOST_PROGRAMS = 16 };

typedef struct tern_arguments {
    bool wants_help, wants_version;
    tern_job_options_t job;
    tern_setting_t *settings; /* of the command line and its --app files */
    const char *programs[TERN_MOST_PROGRAMS];
    int program_count;
    char **rest; /* for mpirun, from [1] on; [0] is free for its name */
    int rest_count;
} tern_arguments_t;

tern_arguments_t tern_arguments_parse(int count, char **words);
