#include "btl/common/availability.h"

#include <glob.h>
#include <stdarg.h>

#include "common/help.h"
#include "common/slow_path.h"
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

/* Open MPI 4.1 starts the BTLs before it has read the parameter. */
static bool runs_under_tern(void)
{
    const char *pml = ompi_pml_base_framework.framework_selection;
    if (!pml)
        pml = getenv("OMPI_MCA_pml");
    return pml && strncmp(pml, "tern", strlen("tern")) == 0;
}

mca_btl_base_module_t **tern_btl_conclude(tern_btl_component_t *component, size_t rails,
                                          bool required)
{
    tern_availability_t *availability = &component->availability;
    const char *name = tern_btl_short_name(&component->super);
    if (required && availability->state != TERN_AVAILABLE)
        tern_btl_refuse(component, availability);
    if (!rails)
        tern_host_publish(&component->super.btl_version, true, NULL, 0);
    if (availability->state == TERN_ABSENT)
        return NULL;
    /* Otherwise tern's PML tells of it, and knows what is used instead. */
    if (availability->state == TERN_FAULTY && !runs_under_tern())
        tern_slow_path(name, false, "%s %s: on %s, %s. %s", name,
                       rails ? "lacks a rail" : "is not used", tern_host_name(tern_host_self()),
                       availability->cause, availability->remedy);
    if (rails)
        availability->state = TERN_AVAILABLE;
    return tern_calloc(rails + 1, sizeof(mca_btl_base_module_t *));
}
