/* Messages to the user. A topic names an entry of help-tern.txt, and the arguments fill it in. */
#pragma once

#include "common/base.h"

/* The caller sees to it that a notice is not repeated. */
TERN_COLD void tern_notice(const char *topic, ...);

/* Ends the job. */
_Noreturn TERN_COLD void tern_fatal(const char *topic, ...);
