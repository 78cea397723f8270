/* Pairs this rank's rails with a peer's, when the host first asks for the peer.
 *
 * Addresses only suggest which ports meet: two InfiniBand planes may have the same prefix, and a
 * storage port looks like any other. So a pair is used only after it has answered a probe. That is
 * needed once for each port of the peer's node. */
#include "btl/verbs/datagram.h"
#include "btl/verbs/pkey.h"
#include "common/help.h"
#include "util/clock.h"
#include "util/memory.h"

enum {
    MOST_PAIRS = 4,            /* that lead to one peer */
    PROBE_INTERVAL = 20000000, /* nanoseconds */
    /* These count intervals. */
    BEST_ALONE = 10, /* before the other pairs are probed too */
    GRACE = 50,      /* that the best pairs still get once another has answered */
    FAILURES_TO_DISTRUST = 2,
};

typedef struct published {
    tern_verbs_address_t rails[TERN_VERBS_MAX_RAILS];
    size_t count;
} published_t;

/* A set of candidates has a bit for each. */
typedef struct candidates {
    const opal_proc_t *proc;
    published_t peer;
    size_t count;
    tern_gid_route_t routes[TERN_GID_MOST_ROUTES];
    tern_verbs_path_t *paths[TERN_GID_MOST_ROUTES];
} candidates_t;

/* Nodes are mostly cabled alike. So a pair that has failed on some and answered on none is tried
 * last, or each further node would cost the wait for it. */
typedef struct history {
    unsigned failures;
    bool has_answered;
} history_t;

/* The lock guards the rest, and keeps the peers' probes apart. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static history_t histories[TERN_VERBS_MAX_RAILS][UINT8_MAX + 1];
static bool has_told, has_given_up;

/* The host asks each rail in turn for the same peer. */
static struct {
    bool is_known;
    opal_process_name_t name;
    tern_verbs_endpoint_t *endpoints[TERN_VERBS_MAX_RAILS];
} last;

static uint64_t bit(size_t position)
{
    return (uint64_t)1 << position;
}

static published_t own_addresses(void)
{
    published_t own = {.count = tern_verbs_rail_count};
    for (size_t i = 0; i < own.count; i++)
        own.rails[i] = tern_verbs_rails[i].address;
    return own;
}

static bool is_sound(const tern_verbs_address_t *address)
{
    return address->layout == TERN_VERBS_LAYOUT && address->choices.count <= TERN_GID_CHOICES &&
           address->mtu >= IBV_MTU_256 && address->mtu <= IBV_MTU_4096;
}

static published_t look_up(const opal_proc_t *proc)
{
    if (proc == tern_host_self())
        return own_addresses();
    published_t found = {0};
    size_t size;
    tern_verbs_address_t *all =
        tern_host_lookup(&mca_btl_tern_verbs_component.super.btl_version, proc, &size);
    size_t count = all ? tern_min(size / sizeof *all, TERN_VERBS_MAX_RAILS) : 0;
    for (; found.count < count && is_sound(&all[found.count]); found.count++)
        found.rails[found.count] = all[found.count];
    free(all);
    return found;
}

static char *describe(const published_t *published)
{
    char *text;
    size_t size;
    FILE *stream = tern_allocated(open_memstream(&text, &size), BUFSIZ);
    for (size_t i = 0; i < published->count; i++) {
        const tern_verbs_address_t *address = &published->rails[i];
        const tern_gid_list_t *choices = &address->choices;
        for (const tern_gid_t *gid = choices->gids; gid < choices->gids + choices->count; gid++) {
            fprintf(stream, "\n    rail %zu, %s %-5u %-26s %s", i,
                    gid->kind == TERN_GID_IWARP ? "port " : "index", gid->index,
                    tern_gid_text(gid).text, tern_gid_kind_name(gid));
            if (gid->kind == TERN_GID_INFINIBAND)
                fprintf(stream, ", P_Key %#06x", address->pkey);
            if (gid->kind != TERN_GID_IWARP && address->features & TERN_VERBS_FEATURE_UDP)
                fputs(", no unreliable queue pairs", stream);
        }
    }
    fclose(stream);
    return text;
}

static tern_verbs_path_t *path_for(const tern_verbs_address_t *address, tern_gid_route_t route)
{
    tern_verbs_rail_t *rail = &tern_verbs_rails[route.own_port];
    tern_verbs_path_t wanted = {.peer_gid = address->choices.gids[route.peer_gid],
                                .lid = address->lid,
                                .own_choice = (uint8_t)route.own_gid,
                                .peer_choice = (uint8_t)route.peer_gid,
                                .needs_grh = address->features & TERN_VERBS_FEATURE_NEEDS_GRH};
    pthread_mutex_lock(&rail->datagrams.lock);
    tern_verbs_path_t *path = tern_verbs_path_to(rail, wanted);
    pthread_mutex_unlock(&rail->datagrams.lock);
    return path;
}

static uint32_t queue_at(const tern_verbs_address_t *address, size_t choice)
{
    return address->features & TERN_VERBS_FEATURE_UDP ? address->udp_ports[choice]
                                                      : address->datagram_queue;
}

static tern_verbs_endpoint_t *endpoint_for(tern_verbs_rail_t *rail, opal_process_name_t name,
                                           const tern_verbs_address_t *address, size_t peer_rail,
                                           tern_verbs_path_t *path)
{
    tern_datagram_header_t header = {.sender_secret = address->secret,
                                     .job = name.jobid,
                                     .rank = name.vpid,
                                     .rail = (uint8_t)peer_rail,
                                     .mtu = address->mtu,
                                     .features = address->features};
    pthread_mutex_lock(&rail->datagrams.lock);
    tern_verbs_endpoint_t *endpoint =
        tern_verbs_endpoint_for(rail, path, &header, queue_at(address, path->peer_choice));
    pthread_mutex_unlock(&rail->datagrams.lock);
    /* Of two different devices, the one that takes less decides. */
    size_t *limit = &rail->btl.module.super.btl_put_limit;
    if (*limit > tern_max(address->largest_rma, TERN_KIB))
        *limit = tern_max(address->largest_rma, TERN_KIB);
    return endpoint;
}

static tern_verbs_endpoint_t *endpoint_of_candidate(const candidates_t *all, size_t i)
{
    tern_gid_route_t route = all->routes[i];
    return endpoint_for(&tern_verbs_rails[route.own_port], all->proc->proc_name,
                        &all->peer.rails[route.peer_port], route.peer_port, all->paths[i]);
}

static bool are_compatible(const tern_verbs_address_t *own, const tern_verbs_address_t *peer)
{
    return tern_pkeys_meet(own->pkey, peer->pkey) &&
           !((own->features ^ peer->features) & TERN_VERBS_FEATURE_UDP);
}

static void list_candidates(candidates_t *all, const opal_proc_t *proc)
{
    all->proc = proc;
    all->peer = look_up(proc);
    all->count = 0;
    const tern_gid_list_t *own_lists[TERN_VERBS_MAX_RAILS], *peer_lists[TERN_VERBS_MAX_RAILS];
    for (size_t i = 0; i < TERN_VERBS_MAX_RAILS; i++) {
        own_lists[i] = &tern_verbs_rails[i].address.choices;
        peer_lists[i] = &all->peer.rails[i].choices;
    }
    bool leads = tern_host_key_of(tern_host_self()->proc_name) < tern_host_key_of(proc->proc_name);
    size_t count = tern_gid_routes(own_lists, tern_verbs_rail_count, peer_lists, all->peer.count,
                                   leads, all->routes);
    for (size_t i = 0; i < count; i++) {
        tern_gid_route_t route = all->routes[i];
        const tern_verbs_address_t *address = &all->peer.rails[route.peer_port];
        if (!are_compatible(&tern_verbs_rails[route.own_port].address, address))
            continue;
        all->routes[all->count] = route;
        all->paths[all->count++] = path_for(address, route);
    }
}

static history_t *history_of(const candidates_t *all, size_t i)
{
    tern_gid_route_t route = all->routes[i];
    return &histories[route.own_port][all->peer.rails[route.peer_port].port];
}

/* A port reaches itself. */
static bool is_loopback(const candidates_t *all, size_t i)
{
    const tern_verbs_path_t *path = all->paths[i];
    const tern_gid_t *own = tern_verbs_own_gid(&tern_verbs_rails[all->routes[i].own_port], path);
    return tern_host_is_on_node(all->proc) &&
           !memcmp(own->address, path->peer_gid.address, sizeof own->address);
}

typedef struct findings {
    uint64_t answering, untried, distrusted;
} findings_t;

static findings_t findings_of(const candidates_t *all)
{
    findings_t found = {0};
    for (size_t i = 0; i < all->count; i++) {
        tern_verbs_datagrams_t *datagrams = &tern_verbs_rails[all->routes[i].own_port].datagrams;
        pthread_mutex_lock(&datagrams->lock);
        tern_path_state_t state = all->paths[i]->state;
        pthread_mutex_unlock(&datagrams->lock);
        history_t *history = history_of(all, i);
        history->has_answered |= state == TERN_PATH_ANSWERS && !tern_host_is_on_node(all->proc);
        if (state == TERN_PATH_ANSWERS || is_loopback(all, i))
            found.answering |= bit(i);
        else if (state == TERN_PATH_UNTRIED)
            found.untried |= bit(i);
        if (history->failures >= FAILURES_TO_DISTRUST && !history->has_answered)
            found.distrusted |= bit(i);
    }
    return found;
}

static void probe(const candidates_t *all, uint64_t which)
{
    for (size_t i = 0; i < all->count; i++) {
        if (!(which & bit(i)))
            continue;
        tern_gid_route_t route = all->routes[i];
        tern_verbs_rail_t *rail = &tern_verbs_rails[route.own_port];
        const tern_verbs_address_t *address = &all->peer.rails[route.peer_port];
        if (rail->datagrams.carrier->resolve)
            rail->datagrams.carrier->resolve(rail, all->paths[i]);
        tern_verbs_destination_t to = {all->paths[i], address->secret,
                                       queue_at(address, route.peer_gid)};
        pthread_mutex_lock(&rail->datagrams.lock);
        for (int64_t deadline = tern_now() + TERN_SECOND;
             !tern_verbs_transmit(rail, to, (tern_datagram_header_t){.kind = TERN_DATAGRAM_PROBE},
                                  (tern_segment_t){0}) &&
             tern_now() < deadline;)
            rail->datagrams.carrier->receive(rail);
        pthread_mutex_unlock(&rail->datagrams.lock);
    }
}

/* Returns when all of these have answered, or after an interval. */
static void await_echoes(const candidates_t *all, uint64_t which)
{
    for (int64_t start = tern_now(), waited = 0;
         waited < PROBE_INTERVAL && which & ~findings_of(all).answering;
         waited = tern_now() - start) {
        if (waited > PROBE_INTERVAL / 100)
            nanosleep(&(struct timespec){.tv_nsec = PROBE_INTERVAL / 100}, NULL);
        for (size_t i = 0; i < tern_verbs_rail_count; i++) {
            pthread_mutex_lock(&tern_verbs_rails[i].datagrams.lock);
            tern_verbs_datagrams_serve(&tern_verbs_rails[i]);
            pthread_mutex_unlock(&tern_verbs_rails[i].datagrams.lock);
        }
    }
}

static void give_up(const candidates_t *all, uint64_t which, bool counts)
{
    for (size_t i = 0; i < all->count; i++) {
        tern_verbs_datagrams_t *datagrams = &tern_verbs_rails[all->routes[i].own_port].datagrams;
        if (!(which & bit(i)))
            continue;
        pthread_mutex_lock(&datagrams->lock);
        if (all->paths[i]->state == TERN_PATH_UNTRIED)
            all->paths[i]->state = TERN_PATH_SILENT;
        pthread_mutex_unlock(&datagrams->lock);
        history_of(all, i)->failures += counts;
    }
}

static uint64_t match(const candidates_t *all, uint64_t usable)
{
    return tern_gid_match(all->routes, all->count, usable, MOST_PAIRS);
}

/* Returns the best pairs that answer. With none it waits for so many seconds. */
static uint64_t choose(const candidates_t *all, size_t seconds)
{
    uint64_t probed = 0;
    int64_t waited = 0, grace_left = (int64_t)GRACE * PROBE_INTERVAL;
    for (size_t round = 0;; round++) {
        findings_t found = findings_of(all);
        uint64_t best = match(all, found.answering | (found.untried & ~found.distrusted));
        if (best ? !(best & found.untried) : !found.untried)
            return best;
        bool is_over = found.answering ? grace_left <= 0 : waited > (int64_t)seconds * TERN_SECOND;
        if (is_over && round > BEST_ALONE + 2) {
            give_up(all, probed & found.untried, found.answering);
            return match(all, found.answering);
        }
        int64_t start = tern_now();
        uint64_t due = (best && round < BEST_ALONE ? best : UINT64_MAX) & found.untried;
        atomic_fetch_add(&tern_verbs_counters.repeated_calls, __builtin_popcountll(due & probed));
        probe(all, due);
        probed |= due;
        await_echoes(all, best ? best : due);
        /* A lookup that fails takes a second, but more shows that this process was stopped. */
        int64_t spent = (int64_t)tern_min(tern_now() - start, TERN_SECOND);
        waited += spent;
        grace_left -= found.answering ? spent : 0;
    }
}

static TERN_COLD void tell_of_pair(const candidates_t *all, size_t i, bool has_others)
{
    const tern_verbs_rail_t *rail = &tern_verbs_rails[all->routes[i].own_port];
    const opal_proc_t *self = tern_host_self();
    tern_btl_slow_path(
        &mca_btl_tern_verbs_component, "verbs-pair",
        "verbs gets no answer from rank %d on %s (%s, %s) to rank %d on %s (%s), and uses %s. If "
        "these ports are not meant to meet, give each fabric a subnet of its own, or leave a port "
        "out with btl_tern_verbs_if_exclude.",
        tern_host_rank(self), tern_host_name(self), rail->port->name,
        tern_gid_text(tern_verbs_own_gid(rail, all->paths[i])).text, tern_host_rank(all->proc),
        tern_host_name(all->proc), tern_gid_text(&all->paths[i]->peer_gid).text,
        has_others ? "other pairs of ports" : "the next transport");
}

static void pair_with(const opal_proc_t *proc)
{
    const opal_proc_t *self = tern_host_self();
    bool required = tern_btl_is_required(tern_verbs_settings.use, "tern_verbs");
    candidates_t *all = tern_malloc(sizeof *all);
    list_candidates(all, proc);
    if (!all->count && all->peer.count && required) {
        published_t own = own_addresses();
        tern_fatal("verbs-no-route", tern_host_rank(self), tern_host_name(self), describe(&own),
                   tern_host_rank(proc), tern_host_name(proc), describe(&all->peer));
    }
    if (all->count && all->peer.rails->packet_size != tern_verbs_rails->address.packet_size)
        tern_fatal("verbs-mismatch", tern_host_rank(self), tern_host_name(self),
                   tern_host_rank(proc), tern_host_name(proc));

    uint64_t chosen = choose(all, has_given_up ? 1 : tern_verbs_settings.timeout);
    if (all->count && !chosen && required)
        tern_verbs_fail(&tern_verbs_rails[all->routes->own_port], endpoint_of_candidate(all, 0),
                        "its probes got no answer", NULL);
    has_given_up |= all->count && !chosen;
    /* tern's PML tells of another transport itself. Neighbours have shared memory. */
    uint64_t missed = match(all, UINT64_MAX) & ~findings_of(all).answering;
    if (missed && !has_told && !tern_host_is_neighbour(proc) &&
        (chosen || !mca_btl_tern_verbs_component.on_slow_path)) {
        has_told = true;
        tell_of_pair(all, (size_t)__builtin_ctzll(missed), chosen);
    }
    last = (__typeof__(last)){.is_known = true, .name = proc->proc_name};
    for (size_t i = 0; i < all->count; i++)
        if (chosen & bit(i))
            last.endpoints[all->routes[i].own_port] = endpoint_of_candidate(all, i);
    free(all);
}

tern_endpoint_t *tern_verbs_reach(tern_btl_t *btl, opal_proc_t *proc)
{
    tern_verbs_rail_t *rail = tern_verbs_rail_of(btl);
    if (proc == tern_host_self())
        return &rail->self->super;
    pthread_mutex_lock(&lock);
    if (!last.is_known || tern_host_key_of(last.name) != tern_host_key_of(proc->proc_name))
        pair_with(proc);
    tern_verbs_endpoint_t *endpoint = last.endpoints[rail->index];
    pthread_mutex_unlock(&lock);
    return endpoint ? &endpoint->super : NULL;
}

static tern_verbs_endpoint_t *find_detour(const tern_verbs_endpoint_t *endpoint, size_t peer_rail)
{
    const opal_proc_t *proc = opal_proc_for_name(endpoint->name);
    if (!proc)
        return NULL;
    candidates_t *all = tern_malloc(sizeof *all);
    pthread_mutex_lock(&lock);
    list_candidates(all, proc);
    size_t count = all->count;
    all->count = 0;
    for (size_t i = 0; i < count; i++) {
        if (all->routes[i].own_port == endpoint->rail->index &&
            all->routes[i].peer_port == peer_rail) {
            all->routes[all->count] = all->routes[i];
            all->paths[all->count++] = all->paths[i];
        }
    }
    bool is_distrusted = findings_of(all).distrusted;
    tern_verbs_endpoint_t *found =
        choose(all, 1 - is_distrusted) ? endpoint_of_candidate(all, 0) : NULL;
    pthread_mutex_unlock(&lock);
    free(all);
    return found;
}

tern_verbs_endpoint_t *tern_verbs_detour(tern_verbs_endpoint_t *endpoint, size_t peer_rail)
{
    if (TERN_LIKELY(peer_rail == endpoint->peer_rail))
        return endpoint;
    tern_lock(&endpoint->rail->lock);
    bool is_known = endpoint->detour_rail == peer_rail + 1;
    tern_verbs_endpoint_t *detour = endpoint->detour;
    tern_unlock(&endpoint->rail->lock);
    if (is_known)
        return detour;
    detour = find_detour(endpoint, peer_rail);
    tern_lock(&endpoint->rail->lock);
    endpoint->detour = detour;
    endpoint->detour_rail = (uint8_t)(peer_rail + 1);
    tern_unlock(&endpoint->rail->lock);
    return detour;
}

void tern_verbs_pair_with_self(tern_verbs_rail_t *rail)
{
    last.is_known = false;
    tern_verbs_path_t *path = path_for(&rail->address, (tern_gid_route_t){.own_port = rail->index});
    rail->self = endpoint_for(rail, rail->name, &rail->address, rail->index, path);
    /* Should the device run out of handles, this one can be given up for another. */
    if (rail->datagrams.carrier->resolve)
        rail->datagrams.carrier->resolve(rail, path);
}
