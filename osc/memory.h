/* Settles, among a new window's ranks, how they reach each other's memory and states. */
#pragma once

#include "osc/window.h"

typedef struct tern_osc_memory {
    void *base; /* is set if the window allocates */
    size_t size, unit, alignment;
    bool is_allocated;
} tern_osc_memory_t;

/* All ranks call it, and all fail if one has no memory. Even then it needs its close. */
int tern_osc_memory_open(tern_osc_window_t *window, tern_osc_memory_t *memory);
void tern_osc_memory_close(tern_osc_window_t *window);
