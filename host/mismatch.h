/* The check that the Open MPI in this process is laid out as the one that tern was built for. */
#pragma once

/* Ends the process, with both named, if it is not. Nothing of the host's may be used before this,
 * so it comes first in each component's register function. */
void tern_host_refuse_mismatch(void);
