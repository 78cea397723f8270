/* Whether a transport is used, and what is said if it cannot be. */
#pragma once

#include "host/host.h"
#include "tern/component.h"

/* The words of a network's parameter `use`. */
typedef enum { TERN_USE_AUTO, TERN_USE_ALWAYS, TERN_USE_HARDWARE } tern_use_t;
#define TERN_USE_WORDS ((const char *const[]){"auto", "always", "hardware", NULL})

bool tern_btl_is_required(tern_use_t use, const char *component);

tern_availability_t tern_availability(tern_btl_state_t state, const char *remedy, const char *cause,
                                      ...) __attribute__((format(printf, 3, 4)));

/* Tells whether the kernel shows anything under a pattern of paths. */
bool tern_system_has(const char *pattern);

/* Tells the user, or a PML that does so, of a slow path. The subject is as for tern_print_once. */
TERN_COLD void tern_btl_slow_path(const tern_btl_component_t *component, const char *subject,
                                  const char *format, ...) __attribute__((format(printf, 3, 4)));

/* Ends the job. */
_Noreturn TERN_COLD void tern_btl_refuse(const tern_btl_component_t *component,
                                         const tern_availability_t *availability);

/* This ends a network's init, which has opened so many rails. Returns the array for their modules,
 * or null if the host may unload the component. */
mca_btl_base_module_t **tern_btl_conclude(tern_btl_component_t *component, size_t rails,
                                          bool required);
