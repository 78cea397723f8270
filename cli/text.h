/* Strings and refusals, for tern-run and tern-info. */
#pragma once

/* Each program defines it. */
extern const char tern_program_name[];

/* Prints the message and exits with status 2. */
_Noreturn void tern_refuse(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Like asprintf. */
char *tern_format(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Open MPI's headers have a PACKAGE_VERSION of their own. */
extern const char tern_version[];

#define TERN_VERSION_LINE "tern " PACKAGE_VERSION ", for Open MPI " TERN_MPI_VERSION "\n"
