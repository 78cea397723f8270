/* tern-run's command line: its own options, and what mpirun's mean for the choice of tern. */
#pragma once

#include <stdbool.h>

typedef struct tern_arguments {
    bool wants_help, wants_version;
    const char *transports;
    const char *pml, *btl; /* as given to mpirun, or null */
    char **component_path; /* the word that holds its value, or null */
    char **rest;           /* for mpirun, from [1] on; [0] is free for its name */
    int rest_count;
} tern_arguments_t;

tern_arguments_t tern_arguments_parse(int count, char **words);

/* Prints the message and exits with status 2. */
_Noreturn void tern_refuse(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Like asprintf. */
char *tern_format(const char *format, ...) __attribute__((format(printf, 1, 2)));
