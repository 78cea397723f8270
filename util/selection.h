/* What tern-run and `tern-info --env` tell the components, beyond MCA parameters. */
#pragma once

/* While it equals the parameter btl, that list is tern's default and not the user's choice. mpirun
 * forwards it for its prefix. */
#define TERN_DEFAULT_BTL_VARIABLE "OMPI_TERN_DEFAULT_BTL"

/* It is set where the parameter opal_abort_delay is tern-run's, and meant for nodes without tern.
 */
#define TERN_OWN_ABORT_DELAY_VARIABLE "OMPI_TERN_OWN_ABORT_DELAY"
enum { TERN_OWN_ABORT_DELAY = 1 }; /* seconds */
