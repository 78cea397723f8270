/* The two forms of tern-info's report, on standard output. */
#pragma once

#include "tern/info.h"

void tern_print_text(const tern_info_t *report);
void tern_print_json(const tern_info_t *report);
