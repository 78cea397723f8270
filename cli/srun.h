/* What srun passes on to the ranks. After `sbatch --export`, that is only the variables on a list,
 * which it finds in its own environment. */
#pragma once

#include "cli/environment.h"

/* A null ends them. The build takes them from docs/parameters.md. */
extern const char *const tern_parameter_names[];

/* Calls `set` for each such list that would keep from the ranks one of `variables`, or a parameter
 * of tern's that is set later. `variables` has a space before and after each name. */
void tern_pass_through_srun(const char *variables, tern_setter_t set);
