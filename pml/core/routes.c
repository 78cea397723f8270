/* Compares the transports of two nodes, and tells of slow paths. */
#include "pml/core/routes.h"

#include <unistd.h>

#include "common/help.h"
#include "common/print_once.h"
#include "pml/core/settings.h"
#include "tern/component.h"

/* What a rank publishes is a list of these, each with a closing null: a network's name, and if it
 * is faulty, a space, the cause and the remedy. */
enum { ENTRY_LIMIT = sizeof(tern_availability_t) + 80 };

static struct routes {
    struct candidate {
        const tern_btl_component_t *component;
        atomic_bool is_told;
    } candidates[TERN_MAX_TRANSPORTS];
    size_t count;
    atomic_bool has_told_of_rail, has_told_of_list, is_shown;
} routes;

static void on_slow_path(const char *subject, bool is_repeat, const char *line)
{
    if (tern_settings.slow_path == TERN_SLOW_PATH_WARN)
        tern_print_once(subject, is_repeat, line);
    if (tern_settings.slow_path != TERN_SLOW_PATH_ERROR)
        return;
    if (!tern_is_first_in_job(subject, is_repeat))
        tern_wait_for_abort();
    tern_fatal("slow-path-refused", line);
}

void tern_routes_open(void)
{
    char entries[TERN_MAX_TRANSPORTS * ENTRY_LIMIT];
    size_t size = 0;
    routes = (struct routes){0};
    mca_base_component_list_item_t *item;
    OPAL_LIST_FOREACH (item, &opal_btl_base_framework.framework_components,
                       mca_base_component_list_item_t) {
        tern_btl_component_t *component = tern_btl_component_of(item->cli_component);
        if (!component || !component->no_route || routes.count == TERN_MAX_TRANSPORTS)
            continue;
        component->on_slow_path = on_slow_path;
        routes.candidates[routes.count++].component = component;
        const tern_availability_t *availability = &component->availability;
        if (component->is_network)
            size += 1 + snprintf(entries + size, ENTRY_LIMIT,
                                 availability->state == TERN_FAULTY ? "%s %s. %s" : "%s",
                                 tern_btl_short_name(&component->super), availability->cause,
                                 availability->remedy);
    }
    mca_base_component_t key = tern_modex_key("tern_networks");
    tern_host_publish(&key, true, entries, size);
}

/* Sets `fault` if the process has published one. */
static tern_btl_state_t state_at(const opal_proc_t *proc, const char *name, char fault[ENTRY_LIMIT])
{
    mca_base_component_t key = tern_modex_key("tern_networks");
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
    return opal_proc_for_name(tern_host_name_of_rank(rank));
}

/* Returns null if rank 0 is on this node. */
static const opal_proc_t *first_rank_elsewhere(void)
{
    const opal_proc_t *first = proc_of_rank(0);
    return first && first != tern_host_self() && !tern_host_is_on_node(first) ? first : NULL;
}

static bool first_node_has_fault_too(const char *name)
{
    const opal_proc_t *first = first_rank_elsewhere();
    char fault[ENTRY_LIMIT];
    return first && state_at(first, name, fault) == TERN_FAULTY;
}

enum { WHY_LIMIT = ENTRY_LIMIT + 320 };

static void why_not(const tern_btl_component_t *component, const opal_proc_t *peer,
                    char why[WHY_LIMIT])
{
    char fault[ENTRY_LIMIT];
    const tern_availability_t *own = &component->availability;
    tern_btl_state_t other = own->state == TERN_FAULTY || !component->is_network
                                 ? TERN_AVAILABLE
                                 : state_at(peer, tern_btl_short_name(&component->super), fault);
    if (own->state == TERN_FAULTY)
        snprintf(why, WHY_LIMIT, "on %s, %s. %s", tern_host_name(tern_host_self()), own->cause,
                 own->remedy);
    else if (other == TERN_FAULTY)
        snprintf(why, WHY_LIMIT, "on %s, %s", tern_host_name(peer), fault);
    else if (other == TERN_ABSENT)
        snprintf(why, WHY_LIMIT, "%s does not offer it. Run tern-info there to see why.",
                 tern_host_name(peer));
    else
        snprintf(why, WHY_LIMIT, "%s", component->no_route);
}

static TERN_COLD void tell(const tern_btl_component_t *better, const opal_proc_t *peer,
                           const mca_btl_base_module_t *used)
{
    const char *name = tern_btl_short_name(&better->super);
    const opal_proc_t *self = tern_host_self();
    char why[WHY_LIMIT], line[TERN_SLOW_PATH_SIZE + WHY_LIMIT];
    why_not(better, peer, why);
    snprintf(line, sizeof line, "%s is used instead of %s from rank %d on %s to rank %d on %s: %s",
             tern_btl_short_name(used->btl_component), name, tern_host_rank(self),
             tern_host_name(self), tern_host_rank(peer), tern_host_name(peer), why);
    on_slow_path(name, better->availability.state == TERN_FAULTY && first_node_has_fault_too(name),
                 line);
}

void tern_unreachable(const opal_proc_t *peer)
{
    char **names = NULL, **reasons = NULL;
    for (size_t i = 0; i < tern_transports.count; i++)
        opal_argv_append_unique_nosize(&names, tern_transport_name(tern_transports.all[i].btl),
                                       false);
    for (size_t i = 0; i < routes.count; i++) {
        const tern_btl_component_t *component = routes.candidates[i].component;
        if (!component->is_network)
            continue;
        char why[WHY_LIMIT], line[WHY_LIMIT + 96];
        why_not(component, peer, why);
        snprintf(line, sizeof line, "%s does not reach it: %s",
                 tern_btl_short_name(&component->super), why);
        opal_argv_append_nosize(&reasons, line);
    }
    const opal_proc_t *self = tern_host_self();
    tern_fatal("unreachable", tern_host_rank(self), tern_host_name(self), tern_host_rank(peer),
               peer->proc_name.jobid == self->proc_name.jobid ? "" : " of another job",
               tern_host_name(peer), names ? opal_argv_join(names, ',') : "none",
               reasons ? opal_argv_join(reasons, '\n')
                       : "tern has loaded none of its transports for networks.");
}

/* Tells whether `used` is Open MPI's shared memory because of a list that knows nothing of tern.
 * Whoever names or excludes one of tern's BTLs has chosen among them. */
static bool is_from_old_list(const mca_btl_base_module_t *used)
{
    const char *name = tern_btl_short_name(used->btl_component);
    const char *list = opal_btl_base_framework.framework_selection;
    return (strcmp(name, "vader") == 0 || strcmp(name, "sm") == 0) && list && *list &&
           *list != '^' && !strstr(list, TERN_BTL_PREFIX);
}

/* The job gets the transport that it has asked for, so this never stops it. */
static TERN_COLD void tell_of_old_list(const mca_btl_base_module_t *used)
{
    char line[TERN_SLOW_PATH_SIZE];
    snprintf(
        line, sizeof line,
        "%s is used instead of shm, because btl is \"%.200s\": messages within a node lose the "
        "speed of tern's own shared memory. Take that setting out, or add tern_shm to it.",
        tern_btl_short_name(used->btl_component), opal_btl_base_framework.framework_selection);
    tern_print_once("btl", first_rank_elsewhere() != NULL, line);
}

void tern_routes_check(const opal_proc_t *peer, const mca_btl_base_module_t *used)
{
    if (peer == tern_host_self() || tern_settings.slow_path == TERN_SLOW_PATH_IGNORE)
        return;
    const tern_btl_component_t *own = tern_btl_component_of(&used->btl_component->btl_version);
    if (own && own->availability.cause[0] && !atomic_exchange(&routes.has_told_of_rail, true)) {
        const char *name = tern_btl_short_name(&own->super);
        char line[TERN_SLOW_PATH_SIZE];
        snprintf(line, sizeof line, "%s lacks a rail: on %s, %s. %s", name,
                 tern_host_name(tern_host_self()), own->availability.cause,
                 own->availability.remedy);
        on_slow_path(name, false, line);
    }
    if (is_from_old_list(used) && !atomic_exchange(&routes.has_told_of_list, true))
        tell_of_old_list(used);
    struct candidate *best = NULL;
    for (struct candidate *each = routes.candidates; each < routes.candidates + routes.count;
         each++)
        if (each->component->exclusivity >
                (best ? best->component->exclusivity : used->btl_exclusivity) &&
            (each->component->is_network || tern_host_is_neighbour(peer)))
            best = each;
    if (best && !atomic_exchange(&best->is_told, true))
        tell(best->component, peer, used);
}

static void show_route(opal_proc_t *proc)
{
    const mca_bml_base_endpoint_t *bml = mca_bml_base_get_endpoint((ompi_proc_t *)proc);
    size_t rails = bml ? bml->btl_send.arr_size : 0;
    char more[32] = "";
    if (rails > 1)
        snprintf(more, sizeof more, ", %zu rails", rails);
    dprintf(STDERR_FILENO, "tern: %s to %s: %s%s\n", tern_host_name(tern_host_self()),
            tern_host_name(proc),
            rails ? tern_btl_short_name(bml->btl_send.bml_btls->btl->btl_component) : "none", more);
}

void tern_routes_show(void)
{
    if (!tern_settings.verbose || tern_host_local_rank() || atomic_exchange(&routes.is_shown, true))
        return;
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
