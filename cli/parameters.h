/* The user's own MCA parameters, which what tern-run puts in the environment would outrank.
 * ompi_info knows them, but takes as long as a job to start. Each value is null or to be freed. */
#pragma once

#include <stdbool.h>

/* With or without its project's prefix. */
bool tern_names_parameter(const char *word, const char *name);

char *tern_parameter_in_environment(const char *name);

/* The list of files may be null. The first that sets the parameter counts. */
char *tern_parameter_in_files(const char *files, const char *name);

/* Without a list, in those of mca_base_param_files or else in the one in the home folder. */
char *tern_parameter_in_user_files(const char *files, const char *name);
