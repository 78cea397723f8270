/* The environment in which an Open MPI job runs on tern. */
#pragma once

#include "cli/parameters.h"

/* Finds tern's directory from this program's, so that an installation can be moved. */
char *tern_find_components(void);

/* A null value unsets the variable. */
typedef void (*tern_setter_t)(const char *name, const char *value);

/* Calls `set` for each change to the present environment. Refuses settings that rule tern out. With
 * null `transports` it takes the default. */
void tern_select(const tern_setting_t *settings, const char *transports, const char *components,
                 tern_setter_t set);

/* Sees to it that a node without tern gets to say so. */
void tern_protect_last_words(const tern_setting_t *settings, tern_setter_t set);

/* Sees to it that mpirun hears from each process that it spawns. */
void tern_protect_spawns(const tern_setting_t *settings, tern_setter_t set);
