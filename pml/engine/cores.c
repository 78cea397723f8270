/* Publishes this rank's cores, and compares them with those of its neighbours. */
#include "pml/engine/cores.h"

#include <sched.h>

#include "pml/core/settings.h"

static struct cores {
    cpu_set_t own;
    _Atomic enum { UNKNOWN, SUFFICE, SHARED } for_ranks;
} state;

/* The host knows only of its own binding, and not of taskset or a container's cpuset. */
void tern_cores_publish(void)
{
    state = (struct cores){0};
    sched_getaffinity(0, sizeof state.own, &state.own);
    mca_base_component_t key = tern_modex_key("tern_cores");
    tern_host_publish(&key, false, &state.own, sizeof state.own);
}

static bool ranks_outnumber_cores(void)
{
    mca_base_component_t key = tern_modex_key("tern_cores");
    cpu_set_t all = state.own;
    size_t count = 0, size;
    int rivals = 1;
    ompi_proc_t **procs = ompi_proc_get_allocated(&count);
    for (size_t i = 0; procs && i < count; i++) {
        const opal_proc_t *proc = &procs[i]->super;
        if (proc == tern_host_self() || !tern_host_is_neighbour(proc))
            continue;
        cpu_set_t *cores = tern_host_lookup(&key, proc, &size), common = {0};
        if (size == sizeof *cores)
            CPU_AND(&common, cores, &state.own);
        if (CPU_COUNT(&common)) {
            rivals++;
            CPU_OR(&all, &all, cores);
        }
        free(cores);
    }
    free(procs);
    return rivals > CPU_COUNT(&all);
}

size_t tern_cores_count(void)
{
    return (size_t)CPU_COUNT(&state.own);
}

bool tern_cores_are_shared(size_t threads)
{
    if (state.for_ranks == UNKNOWN)
        state.for_ranks = ranks_outnumber_cores() ? SHARED : SUFFICE;
    return state.for_ranks == SHARED || threads > tern_cores_count();
}
