/* The Open MPI that tern was built for: its release and its directories. */
#pragma once

#include <stdbool.h>

bool tern_is_open_mpi_5(void);

/* These return the path of a file in the site's settings or Open MPI's data, to be freed. */
char *tern_open_mpi_site_file(const char *name);
char *tern_open_mpi_data_file(const char *name);
