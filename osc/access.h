/* MPI_Put, MPI_Get and the accumulating calls: their checks, and the choice of a route for each. */
#pragma once

#include "osc/window.h"

/* Ends the job if the memory is a device's. `role` says what it is to the application. */
void tern_osc_refuse_device_memory(const char *role, const void *address, size_t count,
                                   const ompi_datatype_t *datatype);

void tern_osc_access_install(ompi_osc_base_module_t *module);
