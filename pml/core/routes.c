#include "pml/core/routes.h"

#include <unistd.h>

#include "common/slow_path.h"
#include "pml/core/settings.h"
#include "tern/component.h"

/* What a rank publishes is a list of these, each with a closing null: a network's name, and if it
 * is faulty, a space, the cause and the remedy. */
enum { ENTRY_LIMIT = sizeof(tern_availability_t) + 80 };

static struct candidate {
    const tern_btl_component_t *component;
    bool is_told;
} candidates[TERN_MAX_TRANSPORTS];
static size_t candidate_count;
static bool has_told_of_rail, is_shown;

static mca_base_component_t modex_key(void)
{
    mca_base_component_t key = mca_pml_tern_component.pmlm_version;
    strcpy(key.mca_component_name, "tern_networks");
    return key;
}

void tern_routes_open(void)
{
    char entries[TERN_MAX_TRANSPORTS * ENTRY_LIMIT];
    size_t size = 0;
    candidate_count = 0;
    has_told_of_rail = is_shown = false;
    mca_base_component_list_item_t *item;
    OPAL_LIST_FOREACH (item, &opal_btl_base_framework.framework_components,
                       mca_base_component_list_item_t) {
        const tern_btl_component_t *component = tern_btl_component_of(item->cli_component);
        if (!component || !component->no_route || candidate_count == TERN_MAX_TRANSPORTS)
            continue;
        candidates[candidate_count++] = (struct candidate){.component = component};
        const tern_availability_t *availability = &component->availability;
        if (component->is_network)
            size += 1 + snprintf(entries + size, ENTRY_LIMIT,
                                 availability->state == TERN_FAULTY ? "%s %s. %s" : "%s",
                                 tern_btl_short_name(&component->super), availability->cause,
                                 availability->remedy);
    }
    mca_base_component_t key = modex_key();
    tern_host_publish(&key, true, entries, size);
}

/* Sets `fault` if the process has published one. */
static tern_btl_state_t state_at(const opal_proc_t *proc, const char *name, char fault[ENTRY_LIMIT])
{
    mca_base_component_t key = modex_key();
    size_t size = 0, length = strlen(name);
    char *entries = tern_host_lookup(&key, proc, &size);
    tern_btl_state_t state = TERN_ABSENT;
    bool is_sound = entries && size && !entries[size - 1];
    for (char *entry = entries; is_sound && entry < entries + size; entry += strlen(entry) + 1) {
        if (strcspn(entry, " ") != length || strncmp(entry, name, length) != 0)
            continue;
        state = entry[length] ? TERN_FAULTY : TERN_AVAILABLE;
        if (entry[length])
            snprintf(fault, ENTRY_LIMIT, "%s", entry + length + 1);
    }
    free(entries);
    return state;
}

static opal_proc_t *proc_of_rank(size_t rank)
{
    return opal_proc_for_name(
        (opal_process_name_t){.jobid = tern_host_self()->proc_name.jobid, .vpid = rank});
}

static bool first_node_has_fault_too(const char *name)
{
    const opal_proc_t *first = proc_of_rank(0);
    char fault[ENTRY_LIMIT];
    return first && first != tern_host_self() && !tern_host_is_on_node(first) &&
           state_at(first, name, fault) == TERN_FAULTY;
}

static TERN_COLD void tell(const tern_btl_component_t *better, const opal_proc_t *peer,
                           const mca_btl_base_module_t *used)
{
    const char *name = tern_btl_short_name(&better->super);
    const opal_proc_t *self = tern_host_self();
    char why[ENTRY_LIMIT + 320], fault[ENTRY_LIMIT];
    bool is_own_fault = better->availability.state == TERN_FAULTY;
    tern_btl_state_t other =
        is_own_fault || !better->is_network ? TERN_AVAILABLE : state_at(peer, name, fault);
    if (is_own_fault)
        snprintf(why, sizeof why, "on %s, %s. %s", tern_host_name(self), better->availability.cause,
                 better->availability.remedy);
    else if (other == TERN_FAULTY)
        snprintf(why, sizeof why, "on %s, %s", tern_host_name(peer), fault);
    else if (other == TERN_ABSENT)
        snprintf(why, sizeof why, "%s does not offer it. Run tern-info there to see why.",
                 tern_host_name(peer));
    else
        snprintf(why, sizeof why, "%s", better->no_route);
    tern_slow_path(name, is_own_fault && first_node_has_fault_too(name),
                   "%s is used instead of %s from rank %d on %s to rank %d on %s: %s",
                   tern_btl_short_name(used->btl_component), name, tern_host_rank(self),
                   tern_host_name(self), tern_host_rank(peer), tern_host_name(peer), why);
}

void tern_routes_check(const opal_proc_t *peer, const mca_btl_base_module_t *used)
{
    if (peer == tern_host_self() || tern_settings.slow_path == TERN_SLOW_PATH_IGNORE)
        return;
    const tern_btl_component_t *own = tern_btl_component_of(&used->btl_component->btl_version);
    if (own && own->availability.cause[0] && !has_told_of_rail) {
        const char *name = tern_btl_short_name(&own->super);
        has_told_of_rail = true;
        tern_slow_path(name, false, "%s lacks a rail: on %s, %s. %s", name,
                       tern_host_name(tern_host_self()), own->availability.cause,
                       own->availability.remedy);
    }
    struct candidate *best = NULL;
    for (struct candidate *each = candidates; each < candidates + candidate_count; each++)
        if (each->component->exclusivity >
                (best ? best->component->exclusivity : used->btl_exclusivity) &&
            (each->component->is_network || tern_host_is_neighbour(peer)))
            best = each;
    if (best && !best->is_told) {
        best->is_told = true;
        tell(best->component, peer, used);
    }
}

static void show_route(opal_proc_t *proc)
{
    const mca_bml_base_endpoint_t *routes = mca_bml_base_get_endpoint((ompi_proc_t *)proc);
    size_t rails = routes ? routes->btl_send.arr_size : 0;
    char more[32] = "";
    if (rails > 1)
        snprintf(more, sizeof more, ", %zu rails", rails);
    dprintf(STDERR_FILENO, "tern: %s to %s: %s%s\n", tern_host_name(tern_host_self()),
            tern_host_name(proc),
            rails ? tern_btl_short_name(routes->btl_send.bml_btls->btl->btl_component) : "none",
            more);
}

void tern_routes_show(void)
{
    if (is_shown || !tern_settings.verbose || tern_host_local_rank())
        return;
    is_shown = true;
    char **nodes = NULL;
    int count = 0;
    for (size_t rank = 0; rank < tern_host_job_size(); rank++) {
        opal_proc_t *proc = proc_of_rank(rank);
        if (!proc || (proc == tern_host_self() && tern_host_local_count() > 1))
            continue;
        opal_argv_append_unique_nosize(&nodes, tern_host_name(proc), false);
        if (opal_argv_count(nodes) > count) {
            count++;
            show_route(proc);
        }
    }
    opal_argv_free(nodes);
}
