/* Lets one of the ranks that have the same thing to say print it. No other rank takes part. */
#pragma once

#include "util/base.h"

enum { TERN_SLOW_PATH_SIZE = 1024 };

/* Returns true for only one of the node's ranks that call it with this subject. */
bool tern_is_first_on_node(const char *subject);

/* Returns true for only one of the job's. That needs a launcher with a name service. Under any
 * other it is true on each node, unless the node knows that it would only repeat another. */
TERN_COLD bool tern_is_first_in_job(const char *subject, bool is_repeat);

/* Prints the line if that is true. */
TERN_COLD void tern_print_once(const char *subject, bool is_repeat, const char *line);
