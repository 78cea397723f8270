/* Strings and refusals, for tern's programs. */
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static inline void tern_free_at(void *variable)
{
    free(*(void **)variable);
}

/* What a pointer with this attribute points to is freed at the end of its scope. */
#define TERN_SCOPED __attribute__((cleanup(tern_free_at)))

/* Each program defines it. */
extern const char tern_program_name[];

/* Prints the message and exits with status 2. */
_Noreturn void tern_refuse(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Refuses if some of the standard output could not be written. */
void tern_flush_output(void);

/* Tells whether `word` is in a list that has a space before and after each of its words. */
bool tern_is_among(const char *words, const char *word);

/* The memory is zeroed. */
void *tern_allocate(size_t size);

/* It works like asprintf. */
char *tern_format(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Open MPI's headers have a PACKAGE_VERSION of their own. */
extern const char tern_version[];

#define TERN_VERSION_LINE "tern " PACKAGE_VERSION ", for Open MPI " TERN_MPI_VERSION "\n"
