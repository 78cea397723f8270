/* The environment in which an Open MPI job runs on tern. */
#pragma once

#include "cli/arguments.h"

/* tern's folder. It is found from this program's, so that an installation can be moved. */
char *tern_find_components(void);

/* A null value unsets the variable. */
typedef void (*tern_setter_t)(const char *name, const char *value);

/* Calls `set` for each change to the present environment. Refuses settings that rule tern out. */
void tern_select(const tern_arguments_t *arguments, const char *components, tern_setter_t set);

/* Sees to it that a node without tern gets to say so. */
void tern_protect_last_words(const tern_arguments_t *arguments, tern_setter_t set);
