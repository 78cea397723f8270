/* The checks. Both ranks of a pair call each, and the data goes both ways. */
#pragma once

#include "cli/check/pair.h"

void tern_check_messages(tern_pair_t *pair);
void tern_check_one_sided(tern_pair_t *pair);
void tern_check_speed(tern_pair_t *pair);
