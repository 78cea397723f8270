/* The syntax of Open MPI's parameter files: "NAME = VALUE", "--mca NAME VALUE" and
 * "-x VARIABLE=VALUE". */
#pragma once

#include "cli/parameters.h"

/* In this parameter Open MPI collects the -x of its files, with semicolons between them. */
#define TERN_EXPORTS_OF_FILES "mca_base_env_list_internal"

/* A file that cannot be read has no settings. mpirun 5.0 reads the tune files of its command line
 * itself, by other rules, and exports all that they set: for those, `is_exported` is true. */
void tern_note_parameter_file(tern_setting_t **settings, const char *path, tern_strength_t strength,
                              bool is_exported);
