/* Endpoints. A peer's address is looked up when the host first asks for the peer, or connects.
 */
#include "btl/verbs/verbs.h"
#include "common/help.h"
#include "util/memory.h"

typedef struct published {
    tern_verbs_address_t rails[TERN_VERBS_MAX_RAILS];
    size_t count;
} published_t;

static uint64_t key_of(const opal_process_name_t *name)
{
    return (uint64_t)name->jobid << 32 | name->vpid;
}

static tern_verbs_endpoint_t *known(tern_verbs_rail_t *rail, const opal_process_name_t *name)
{
    tern_lock(&rail->lock);
    tern_slot_t *slot = tern_table_find(&rail->peers, key_of(name));
    tern_verbs_endpoint_t *endpoint = slot ? slot->value : NULL;
    tern_unlock(&rail->lock);
    return endpoint;
}

static published_t look_up(const opal_proc_t *proc)
{
    published_t found = {0};
    if (proc == tern_host_self()) {
        for (; found.count < tern_verbs_rail_count; found.count++)
            found.rails[found.count] = tern_verbs_rails[found.count].address;
        return found;
    }
    size_t size;
    tern_verbs_address_t *all =
        tern_host_lookup(&mca_btl_tern_verbs_component.super.btl_version, proc, &size);
    size_t count = all ? tern_min(size / sizeof *all, TERN_VERBS_MAX_RAILS) : 0;
    while (found.count < count && all[found.count].layout == TERN_VERBS_LAYOUT &&
           all[found.count].choices.count <= TERN_GID_CHOICES) {
        found.rails[found.count] = all[found.count];
        found.count++;
    }
    free(all);
    return found;
}

static char *describe(const published_t *published)
{
    char *text;
    size_t size;
    FILE *stream = tern_allocated(open_memstream(&text, &size), BUFSIZ);
    for (size_t i = 0; i < published->count; i++) {
        const tern_gid_list_t *choices = &published->rails[i].choices;
        for (const tern_gid_t *gid = choices->gids; gid < choices->gids + choices->count; gid++)
            fprintf(stream, "\n    rail %zu, %s %-5u %-26s %s", i,
                    gid->kind == TERN_GID_IWARP ? "port " : "index", gid->index,
                    tern_gid_text(gid).text, tern_gid_kind_name(gid));
    }
    fclose(stream);
    return text;
}

/* Returns false if this rail has no route to the peer. */
static bool find_route(const tern_verbs_rail_t *rail, const opal_proc_t *proc,
                       const published_t *peer, bool leads, tern_gid_route_t *route)
{
    const opal_proc_t *self = tern_host_self();
    if (proc == self) {
        *route = (tern_gid_route_t){.own_port = rail->index, .peer_port = rail->index};
        return true;
    }
    published_t own = look_up(self);
    const tern_gid_list_t *own_lists[TERN_VERBS_MAX_RAILS], *peer_lists[TERN_VERBS_MAX_RAILS];
    for (size_t i = 0; i < TERN_VERBS_MAX_RAILS; i++) {
        own_lists[i] = &own.rails[i].choices;
        peer_lists[i] = &peer->rails[i].choices;
    }
    tern_gid_route_t routes[TERN_VERBS_MAX_RAILS];
    size_t count = tern_gid_routes(own_lists, own.count, peer_lists, peer->count, leads, routes);
    if (!count && peer->count && tern_btl_is_required(tern_verbs_settings.use, "tern_verbs"))
        tern_fatal("verbs-no-route", tern_host_rank(self), tern_host_name(self), describe(&own),
                   tern_host_rank(proc), tern_host_name(proc), describe(peer));
    for (size_t i = 0; i < count; i++) {
        *route = routes[i];
        if (route->own_port == rail->index)
            return true;
    }
    return false;
}

static tern_verbs_endpoint_t *endpoint_new(tern_verbs_rail_t *rail, opal_proc_t *proc,
                                           const tern_verbs_address_t *address,
                                           tern_gid_route_t route)
{
    tern_verbs_endpoint_t *endpoint = tern_calloc_lines(sizeof *endpoint);
    endpoint->super.proc = proc;
    if (address->features & rail->address.features & TERN_VERBS_FEATURE_NOTIFIED_WRITE)
        endpoint->super.btl = &rail->btl;
    endpoint->rail = rail;
    endpoint->credits = tern_credits_new();
    endpoint->own_gid = rail->address.choices.gids[route.own_gid];
    endpoint->peer_gid = address->choices.gids[route.peer_gid];
    endpoint->peer_rail = (uint8_t)route.peer_port;
    endpoint->peer_choice = (uint8_t)route.peer_gid;
    endpoint->address = *address;
    return endpoint;
}

tern_endpoint_t *tern_verbs_reach(tern_btl_t *btl, opal_proc_t *proc)
{
    tern_verbs_rail_t *rail = tern_verbs_rail_of(btl);
    tern_verbs_endpoint_t *endpoint = known(rail, &proc->proc_name);
    if (endpoint)
        return &endpoint->super;
    const opal_proc_t *self = tern_host_self();
    bool leads = key_of(&self->proc_name) < key_of(&proc->proc_name);
    published_t peer = look_up(proc);
    tern_gid_route_t route;
    if (!find_route(rail, proc, &peer, leads, &route))
        return NULL;
    const tern_verbs_address_t *address = &peer.rails[route.peer_port];
    if (address->packet_size != rail->address.packet_size)
        tern_fatal("verbs-mismatch", tern_host_rank(self), tern_host_name(self),
                   tern_host_rank(proc), tern_host_name(proc));

    tern_lock(&rail->lock);
    tern_slot_t *slot = tern_table_claim(&rail->peers, key_of(&proc->proc_name));
    if (!slot->value) {
        endpoint = slot->value = endpoint_new(rail, proc, address, route);
        endpoint->leads = leads;
        if (proc == self && rail->port->is_iwarp)
            endpoint->loopback = endpoint_new(rail, proc, address, route);
        /* Of two different devices, the one that takes less decides. */
        size_t *limit = &btl->module.super.btl_put_limit;
        *limit = tern_min(*limit, tern_max(address->largest_rma, TERN_KIB));
    }
    endpoint = slot->value;
    tern_unlock(&rail->lock);
    return &endpoint->super;
}

tern_verbs_endpoint_t *tern_verbs_sender_of(tern_verbs_rail_t *rail,
                                            const tern_cm_message_t *message)
{
    opal_process_name_t name = {.jobid = message->job, .vpid = message->rank};
    tern_verbs_endpoint_t *endpoint = known(rail, &name);
    if (!endpoint && name.jobid == tern_host_self()->proc_name.jobid &&
        name.vpid < tern_host_job_size()) {
        opal_proc_t *proc = opal_proc_for_name(name);
        endpoint = proc ? tern_verbs_endpoint_of(tern_verbs_reach(&rail->btl, proc)) : NULL;
    }
    return endpoint && endpoint->address.secret == message->sender_secret ? endpoint : NULL;
}
