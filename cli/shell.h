/* The lines of `tern-info --env`. A shell's eval sees only the text, and not the exit status of the
 * command that has printed it. */
#pragma once

#include "cli/job_options.h"

/* From now on, an exit with a failure prints lines that fail too. */
void tern_shell_pass_failure_on(void);

/* `components` is tern's directory. */
void tern_shell_print_selection(const tern_job_options_t *job, const char *components);
