/* Stands in for a header that op.h includes and Open MPI does not install. Only the operations that
 * a Fortran program defines use these, and tern never calls one. */
#pragma once

#define OMPI_INT_2_FINT(number) ((MPI_Fint)(number))
#define OMPI_FINT_2_INT(number) ((int)(number))
