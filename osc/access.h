/* MPI_Put, MPI_Get and the accumulating calls: their checks, and the choice of a route for each. */
#pragma once

#include "osc/window.h"

void tern_osc_access_install(ompi_osc_base_module_t *module);
