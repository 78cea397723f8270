#include "pml/engine/cores.h"

#include <sched.h>

#include "pml/core/settings.h"

static cpu_set_t own_cores;
static _Atomic enum { UNKNOWN, SUFFICE, SHARED } cores_for_ranks;

/* The host knows only of its own binding, and not of taskset or a container's cpuset. */
void tern_cores_publish(void)
{
    sched_getaffinity(0, sizeof own_cores, &own_cores);
    cores_for_ranks = UNKNOWN;
    mca_base_component_t key = tern_modex_key("tern_cores");
    tern_host_publish(&key, false, &own_cores, sizeof own_cores);
}

static bool ranks_outnumber_cores(void)
{
    mca_base_component_t key = tern_modex_key("tern_cores");
    cpu_set_t all = own_cores;
    size_t count = 0, size;
    int rivals = 1;
    ompi_proc_t **procs = ompi_proc_get_allocated(&count);
    for (size_t i = 0; procs && i < count; i++) {
        const opal_proc_t *proc = &procs[i]->super;
        if (proc == tern_host_self() || !tern_host_is_neighbour(proc))
            continue;
        cpu_set_t *cores = tern_host_lookup(&key, proc, &size), common = {0};
        if (size == sizeof *cores)
            CPU_AND(&common, cores, &own_cores);
        if (CPU_COUNT(&common)) {
            rivals++;
            CPU_OR(&all, &all, cores);
        }
        free(cores);
    }
    free(procs);
    return rivals > CPU_COUNT(&all);
}

bool tern_cores_are_shared(size_t threads)
{
    if (cores_for_ranks == UNKNOWN)
        cores_for_ranks = ranks_outnumber_cores() ? SHARED : SUFFICE;
    return cores_for_ranks == SHARED || threads > (size_t)CPU_COUNT(&own_cores);
}
