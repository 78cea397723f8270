/* The memory that a rank has in a window, which for a dynamic one is what has been attached. */
#pragma once

#include "osc/window.h"

/* The window is locked for these three. The first two return an error of the host's. */
int tern_osc_attach(tern_osc_window_t *window, const void *base, size_t size);
int tern_osc_detach(tern_osc_window_t *window, const void *base);

/* The rank is this one, or one of a dynamic window whose states are mapped. For the latter it is
 * also true while that rank has more regions than its state lists. */
bool tern_osc_has_blocks(const tern_osc_window_t *window, int rank, tern_blocks_t blocks);

void tern_osc_regions_destruct(tern_osc_window_t *window);
