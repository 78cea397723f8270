/* The Open MPI that tern was built for: its release and its directories. */
#pragma once

#include <stdbool.h>

bool tern_is_open_mpi_5(void);

/* The path of a file among the site's settings, and of one among Open MPI's data. To be freed. */
char *tern_open_mpi_site_file(const char *name);
char *tern_open_mpi_data_file(const char *name);
