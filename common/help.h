/* Messages to the user. A topic names an entry of help-tern.txt, and the arguments fill it in. */
#pragma once

#include "util/base.h"

/* The caller sees to it that a notice is not repeated. */
TERN_COLD void tern_notice(const char *topic, ...);

/* Ends the job. */
_Noreturn TERN_COLD void tern_fatal(const char *topic, ...);

/* Before a fatal error that all ranks of a node are likely to meet: the others give the first the
 * time to end the job, so that the message appears once. */
TERN_COLD void tern_wait_for_first_rank(void);
TERN_COLD void tern_wait_for_abort(void);
