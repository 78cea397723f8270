/* What a tern BTL says of itself: to the PML, which tells of slow paths, and to tern-info. */
#pragma once

#include "tern/btl.h"
#include "tern/info.h"

typedef enum {
    TERN_ABSENT,    /* not needed, not wanted, or with no hardware here */
    TERN_FAULTY,    /* it would have been used */
    TERN_AVAILABLE, /* with a cause if one of its rails has failed */
} tern_btl_state_t;

/* The cause is a clause with no full stop, and the remedy a sentence. Both may be empty. */
typedef struct tern_availability {
    tern_btl_state_t state;
    char cause[320], remedy[320];
} tern_availability_t;

/* Every BTL component whose name begins with TERN_BTL_PREFIX has this type. A faulty one returns an
 * empty array from its init, and so stays loaded. */
typedef struct tern_btl_component {
    mca_btl_base_component_t super;
    tern_contract_t contract;
    uint32_t exclusivity; /* of its modules */
    bool is_network;      /* as against reaching this job's ranks on this node at most */
    /* It says why two ranks that have both opened it may not reach each other, and the remedy. */
    const char *no_route;
    /* It runs in place of init. It opens what a job that names it would, sets the availability,
     * adds what it has found to `info` and closes again. Returns whether a job would take it
     * without naming it. */
    bool (*query)(tern_info_t *info);
    tern_availability_t availability;
    /* A PML that tells the user of slow paths sets this after the component's init. The BTL then
     * leaves its availability to that PML, and calls this for what it finds later. */
    void (*on_slow_path)(const char *subject, bool is_repeat, const char *line);
} tern_btl_component_t;

/* Returns null for a stock BTL, and for one of another major version. */
static inline tern_btl_component_t *tern_btl_component_of(const mca_base_component_t *base)
{
    tern_btl_component_t *component = (tern_btl_component_t *)base;
    bool fits = strncmp(base->mca_component_name, TERN_BTL_PREFIX, strlen(TERN_BTL_PREFIX)) == 0 &&
                component->contract.major == TERN_BTL_MAJOR &&
                component->contract.size >= sizeof *component;
    return fits ? component : NULL;
}

/* Returns the name that users know, in which tern's own have no prefix. That leaves "tcp" to
 * tern's, so Open MPI's has another. */
static inline const char *tern_btl_short_name(const mca_btl_base_component_t *component)
{
    const char *name = component->btl_version.mca_component_name;
    size_t length = strlen(TERN_BTL_PREFIX);
    if (strncmp(name, TERN_BTL_PREFIX, length) == 0)
        return name + length;
    return strcmp(name, "tcp") == 0 ? "ompi_tcp" : name;
}
