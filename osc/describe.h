/* A window's part in the hang report. */
#pragma once

#include "pml/report/describe.h"

void tern_osc_describe(const ompi_win_t *win, tern_window_state_t *state);
