/* tern-check's command line. */
#pragma once

#include <stdbool.h>

typedef struct tern_options {
    bool shows_all;
    int partners;
    double time, timeout; /* seconds */
} tern_options_t;

/* It comes before MPI_Init, and ends the process for --help, --version or a mistake. */
tern_options_t tern_options_parse(char **words);
