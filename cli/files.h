/* The text files that tern-run reads before mpirun does. What is returned is to be freed. */
#pragma once

#include "cli/text.h"

bool tern_is_regular_file(const char *path);

/* Reads and closes it. It returns null for a null stream or an error, which are left for mpirun to
 * complain about. */
char *tern_read_stream(FILE *file);

/* Returns the path itself, or that of a copy with plain line ends: if the file has others, or is a
 * pipe that has now been emptied. The copy is open in this process, and so in the mpirun that it
 * becomes. `text` is the file's, and null for no copy. */
char *tern_name_for_mpirun(const char *path, const char *text);
