/* The settings of MCA parameters that bear on a job, each with where it comes from. ompi_info knows
 * only some of them, and takes as long as a job to start. */
#pragma once

#include <stdbool.h>

/* --tune and --am stand for these parameters. */
#define TERN_TUNE_FILES "mca_base_envar_file_prefix"
#define TERN_AM_FILES "mca_base_param_file_prefix"

/* The weakest comes first. */
typedef enum tern_strength {
    TERN_SITE_FILE,
    TERN_USER_FILE,
    TERN_ENVIRONMENT,
    TERN_JOB_FILE, /* named on the command line, and so meant for this job */
    TERN_FORCED,   /* mpirun may write it over what the environment has */
    TERN_OVERRIDE, /* in Open MPI's override file, against which nothing holds */
} tern_strength_t;

/* They form a list, with the latest in front. It lasts as long as the process. */
typedef struct tern_setting {
    struct tern_setting *next;
    const char *name;   /* as it is written */
    const char *value;  /* without the spaces around it */
    const char *origin; /* for messages: a file, "the command line" and the like */
    tern_strength_t strength;
    bool was_padded;
    char **words; /* its name and value on the command line, or null */
} tern_setting_t;

/* These two copy their strings. */
void tern_note_setting(tern_setting_t **settings, const char *name, const char *value,
                       const char *origin, tern_strength_t strength);

/* Passes over all but "OMPI_MCA_NAME=VALUE". */
void tern_note_variable(tern_setting_t **settings, const char *assignment, const char *origin,
                        tern_strength_t strength);

/* Returns what a parameter's long name has in front of the short one. */
const char *tern_project_of(const char *name);

bool tern_has_long_name(const tern_setting_t *setting);

/* Returns the first from `settings` on that sets the parameter under any of its names, or null. */
const tern_setting_t *tern_next_setting(const tern_setting_t *settings, const char *name);

/* Returns the one that counts, or null. */
const tern_setting_t *tern_setting_of(const tern_setting_t *settings, const char *name);
