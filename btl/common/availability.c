/* Decides whether a transport is used, and tells of one that is faulty. */
#include "btl/common/availability.h"

#include <glob.h>
#include <stdarg.h>

#include "common/help.h"
#include "common/print_once.h"
#include "util/memory.h"
#include "util/selection.h"

static bool is_default_list(void)
{
    const char *list = opal_btl_base_framework.framework_selection;
    const char *default_list = getenv(TERN_DEFAULT_BTL_VARIABLE);
    return list && default_list && strcmp(list, default_list) == 0;
}

bool tern_btl_is_required(tern_use_t use, const char *component)
{
    return use == TERN_USE_ALWAYS ||
           (use == TERN_USE_AUTO && tern_host_btl_is_named(component) && !is_default_list());
}

tern_availability_t tern_availability(tern_btl_state_t state, const char *remedy, const char *cause,
                                      ...)
{
    tern_availability_t availability = {.state = state};
    va_list arguments;
    va_start(arguments, cause);
    vsnprintf(availability.cause, sizeof availability.cause, cause, arguments);
    va_end(arguments);
    snprintf(availability.remedy, sizeof availability.remedy, "%s", remedy);
    return availability;
}

bool tern_system_has(const char *pattern)
{
    glob_t found = {0};
    bool has = glob(pattern, GLOB_BRACE | GLOB_NOSORT, NULL, &found) == 0;
    globfree(&found);
    return has;
}

void tern_btl_refuse(const tern_btl_component_t *component, const tern_availability_t *availability)
{
    tern_wait_for_first_rank();
    tern_fatal("transport-unusable", tern_btl_short_name(&component->super),
               tern_host_name(tern_host_self()), availability->cause, availability->remedy);
}

void tern_btl_slow_path(const tern_btl_component_t *component, const char *subject,
                        const char *format, ...)
{
    char line[TERN_SLOW_PATH_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    (component->on_slow_path ? component->on_slow_path : tern_print_once)(subject, false, line);
}

/* Each component has its own copy of this file. */
static const tern_btl_component_t *_Atomic faulty;

/* By the host's first progress a PML has been chosen, and may have taken the telling over. */
static int tell_of_fault(void)
{
    const tern_btl_component_t *component = atomic_exchange(&faulty, NULL);
    opal_progress_unregister(tell_of_fault);
    if (!component || component->on_slow_path)
        return 0;
    const tern_availability_t *availability = &component->availability;
    const char *name = tern_btl_short_name(&component->super);
    tern_btl_slow_path(component, name, "%s %s: on %s, %s. %s", name,
                       availability->state == TERN_AVAILABLE ? "lacks a rail" : "is not used",
                       tern_host_name(tern_host_self()), availability->cause, availability->remedy);
    return 0;
}

mca_btl_base_module_t **tern_btl_conclude(tern_btl_component_t *component, size_t rails,
                                          bool required)
{
    tern_availability_t *availability = &component->availability;
    if (required && availability->state != TERN_AVAILABLE)
        tern_btl_refuse(component, availability);
    if (!rails)
        tern_host_publish(&component->super.btl_version, true, NULL, 0);
    if (availability->state == TERN_ABSENT)
        return NULL;
    if (availability->state == TERN_FAULTY) {
        faulty = component;
        opal_progress_register(tell_of_fault);
    }
    if (rails)
        availability->state = TERN_AVAILABLE;
    return tern_calloc(rails + 1, sizeof(mca_btl_base_module_t *));
}
