/* The table of contexts, and the name under which packets find a communicator's. */
#include "pml/core/context.h"

#include <sys/mman.h>

#include "common/help.h"
#include "pml/match/epochs.h"
#include "util/memory.h"

enum { EXTENDED_BUCKETS = 1024, MAPPED_FROM = 16 << 10 };

tern_context_t *_Atomic tern_contexts[TERN_CONTEXTS];

static struct registry {
    /* Only the making and freeing of communicators takes this lock. */
    tern_lock_t lock;
    _Atomic uint32_t id_bound;
    tern_epochs_t epochs;
    tern_table_t by_group; /* for each group, one of the contexts that have its digest */

    /* The unknown context parks packets with an extended id that no communicator has. Its lock
     * comes before any other context's, and guards changes to the rest. */
    tern_context_t unknown;
    tern_context_t *_Atomic extended[EXTENDED_BUCKETS];
    uint64_t freed_names[EXTENDED_BUCKETS];
} registry;

tern_context_t *tern_context_create(uint32_t id)
{
    tern_lock(&registry.lock);
    tern_context_t *context = atomic_load(&tern_contexts[id]);
    if (!context) {
        context = tern_calloc_lines(sizeof *context);
        registry.id_bound = tern_max(registry.id_bound, id + 1);
        atomic_store(&tern_contexts[id], context);
    }
    tern_unlock(&registry.lock);
    return context;
}

static uint64_t name_of(uint32_t id, uint16_t epoch)
{
    return (uint64_t)epoch << 32 | id;
}

/* Returns the link that points to the context with this name, or the null one at the chain's end.
 */
static tern_context_t *_Atomic *find_extended(uint64_t name)
{
    tern_context_t *_Atomic *link = &registry.extended[name % EXTENDED_BUCKETS];
    for (tern_context_t *context; (context = *link) && context->extended_name != name;)
        link = &context->next_extended;
    return link;
}

/* Contexts are never freed while packets arrive, so the chain can be walked with no lock. A change
 * can only lead the walk astray, and then it is repeated with the lock. */
tern_context_t *tern_context_lock_extended(uint32_t id, uint16_t epoch)
{
    uint64_t name = name_of(id, epoch);
    tern_context_t *context = *find_extended(name);
    if (context) {
        tern_lock(&context->lock);
        if (context->extended_name == name)
            return context;
        tern_unlock(&context->lock);
    }
    tern_lock(&registry.unknown.lock);
    context = *find_extended(name);
    if (!context)
        return &registry.unknown;
    tern_lock(&context->lock);
    tern_unlock(&registry.unknown.lock);
    return context;
}

/* An extended id is never used again. */
bool tern_context_is_gone(const tern_match_header_t *header)
{
    uint64_t name = name_of(header->context, header->epoch);
    return header->context & TERN_CONTEXT_EXTENDED &&
           registry.freed_names[name % EXTENDED_BUCKETS] == name;
}

static tern_fifo_t add_extended(tern_context_t *context)
{
    uint64_t name = name_of(context->header.context, context->header.epoch);
    tern_lock(&registry.unknown.lock);
    tern_context_t *_Atomic *link = find_extended(name);
    if (*link)
        tern_fatal("context-clash", tern_host_rank(tern_host_self()));
    context->next_extended = NULL;
    context->extended_name = name;
    *link = context;
    tern_fifo_t own = {0}, all = tern_fifo_take_all(&registry.unknown.parked);
    for (tern_parked_packet_t *packet; (packet = tern_fifo_pop(&all));) {
        bool is_own = name_of(packet->header.context, packet->header.epoch) == name;
        tern_fifo_push(is_own ? &own : &registry.unknown.parked, &packet->link);
    }
    tern_unlock(&registry.unknown.lock);
    return own;
}

static void remove_extended(tern_context_t *context)
{
    uint64_t name = context->extended_name;
    tern_lock(&registry.unknown.lock);
    *find_extended(name) = context->next_extended;
    context->extended_name = 0;
    registry.freed_names[name % EXTENDED_BUCKETS] = name;
    tern_unlock(&registry.unknown.lock);
}

/* A duplicate shares its parent's group, and so is spared a walk over all members. */
static void find_members(tern_context_t *context, ompi_communicator_t *comm)
{
    context->group = OMPI_COMM_IS_INTER(comm) ? NULL : comm->c_local_group;
    tern_lock(&registry.lock);
    const tern_slot_t *slot = tern_table_find(&registry.by_group, (uintptr_t)context->group);
    context->members = slot ? ((tern_context_t *)slot->value)->members : tern_host_membership(comm);
    if (!slot && context->group)
        tern_table_claim(&registry.by_group, (uintptr_t)context->group)->value = context;
    tern_unlock(&registry.lock);
}

/* A digest of an extended id fits the usual header, so its communicator needs neither longer
 * packets nor a handshake. A receiver that has two of one name knows it, and says so. */
static tern_match_header_t header_for(tern_digest_t members, uint32_t id,
                                      const tern_extended_id_t *extended)
{
    if (extended) {
        uint64_t digest = tern_mix(tern_mix(members.first + extended->base) + extended->sub);
        return (tern_match_header_t){.context = (uint32_t)(digest >> 16) | TERN_CONTEXT_EXTENDED,
                                     .epoch = digest >> 48};
    }
    tern_lock(&registry.lock);
    uint16_t epoch = tern_epochs_next(&registry.epochs, members, id);
    tern_unlock(&registry.lock);
    return (tern_match_header_t){.context = id, .epoch = epoch};
}

/* A large table is mapped, so that only the pages of ranks with traffic cost time and memory. */
static void *peer_table_new(size_t bytes)
{
    if (bytes < MAPPED_FROM)
        return tern_calloc(1, bytes + 1);
    void *table = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return tern_allocated(table == MAP_FAILED ? NULL : table, bytes);
}

tern_fifo_t tern_context_open(ompi_communicator_t *comm, struct tern_worker *worker,
                              tern_store_t *store)
{
    tern_extended_id_t whole;
    bool is_extended = tern_host_extended_id(comm, &whole);
    uint32_t id = tern_host_context_id(comm);
    tern_context_t *context = tern_context_by_id(is_extended ? TERN_MAX_CONTEXT_ID + 1 + id : id);
    find_members(context, comm);
    tern_match_header_t header = header_for(context->members, id, is_extended ? &whole : NULL);
    header.source = ompi_comm_rank(comm);

    tern_lock(&context->lock);
    context->header = header;
    context->size = (uint32_t)comm->c_remote_group->grp_proc_count;
    context->peers = peer_table_new(context->size * sizeof *context->peers);
    /* Another thread may still be releasing a message of the id's last communicator. */
    if (!context->worker) {
        context->worker = worker;
        context->store = store;
    }
    context->comm = comm;
    context->is_of_window = false;
    context->window = NULL;
    comm->c_pml_comm = context;
    tern_fifo_t parked = tern_fifo_take_all(&context->parked);
    tern_unlock(&context->lock);
    return is_extended ? add_extended(context) : parked;
}

tern_comm_peer_t *tern_comm_peer_create(tern_context_t *context, int rank)
{
    tern_comm_peer_t *comm_peer = tern_comm_peer_if_known(context, rank);
    if (!comm_peer) {
        comm_peer = tern_malloc(sizeof *comm_peer);
        *comm_peer = (tern_comm_peer_t){.next_to_send = TERN_FIRST_SEQUENCE,
                                        .next_to_match = TERN_FIRST_SEQUENCE,
                                        .rank = rank,
                                        .next = context->first_peer};
        context->first_peer = comm_peer;
        atomic_store(&context->peers[rank], comm_peer);
    }
    return comm_peer;
}

static void free_peers(tern_context_t *context)
{
    for (tern_comm_peer_t *comm_peer; (comm_peer = context->first_peer); free(comm_peer))
        context->first_peer = comm_peer->next;
    size_t bytes = context->size * sizeof *context->peers;
    if (bytes < MAPPED_FROM)
        free(context->peers);
    else
        munmap(context->peers, bytes);
    context->peers = NULL;
    context->size = 0;
}

void tern_context_close(tern_context_t *context, void (*clear)(tern_context_t *context))
{
    if (context->extended_name)
        remove_extended(context);
    tern_lock(&registry.lock);
    tern_slot_t *slot = tern_table_find(&registry.by_group, (uintptr_t)context->group);
    if (slot && slot->value == context)
        tern_table_remove(&registry.by_group, slot);
    tern_unlock(&registry.lock);
    tern_lock(&context->lock);
    clear(context);
    free_peers(context);
    tern_unlock(&context->lock);
}

void tern_contexts_destruct(void (*clear)(tern_context_t *context))
{
    clear(&registry.unknown);
    for (uint32_t id = 0; id < registry.id_bound; id++) {
        tern_context_t *context = tern_contexts[id];
        if (!context)
            continue;
        tern_contexts[id] = NULL;
        clear(context);
        free_peers(context);
        free(context);
    }
    tern_table_destruct(&registry.by_group);
    tern_epochs_destruct(&registry.epochs);
    registry = (struct registry){0};
}

void tern_contexts_visit(tern_context_visitor_t visit, void *data, bool locks)
{
    for (uint32_t id = 0; id < registry.id_bound; id++) {
        tern_context_t *context = atomic_load(&tern_contexts[id]);
        if (context && locks)
            tern_lock(&context->lock);
        if (context && context->size)
            visit(context, data);
        if (context && locks)
            tern_unlock(&context->lock);
    }
}
