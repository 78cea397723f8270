/* Tells the user, once for the job, that it does not run as fast as it could. */
#pragma once

#include "util/base.h"

/* The words of pml_tern_slow_path. */
typedef enum { TERN_SLOW_PATH_WARN, TERN_SLOW_PATH_ERROR, TERN_SLOW_PATH_IGNORE } tern_slow_path_t;
#define TERN_SLOW_PATH_WORDS ((const char *const[]){"warn", "error", "ignore", NULL})

/* Of all calls in a job with the same subject, one prints its line or ends the job with it. Where
 * the launcher cannot tell which, one on each node does, except on those that are `seconding`
 * another node that has the same to say. */
TERN_COLD void tern_slow_path(const char *subject, bool seconding, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
