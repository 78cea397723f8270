/* tern-run's command line: its own options, and what mpirun's mean for the choice of tern. */
#pragma once

#include <stdbool.h>

/* Further ones on a command line are run, but not examined. */
enum { TERN_MOST_PROGRAMS = 16 };

typedef struct tern_arguments {
    bool wants_help, wants_version;
    const char *transports, *stall, *report;
    /* As given to mpirun, or null */
    const char *pml, *btl;
    const char *job_files, *parameter_files; /* of --tune or --am, and of mca_base_param_files */
    char **component_path;                   /* the two words of its name and value */
    const char *programs[TERN_MOST_PROGRAMS];
    int program_count;
    char **rest; /* for mpirun, from [1] on; [0] is free for its name */
    int rest_count;
} tern_arguments_t;

tern_arguments_t tern_arguments_parse(int count, char **words);
