/* The places besides its command line from which mpirun takes MCA parameters. */
#pragma once

#include "cli/parameters.h"

/* A failed `tern-info --env` has jobs ask for this component. It is no setting of the user's. */
#define TERN_FAILURE_MARK "tern-info-has-failed"

/* Adds those of the environment, of every parameter file that is in force, and of the lists of
 * variables that mpirun is to export. */
void tern_gather_settings(tern_setting_t **settings);
