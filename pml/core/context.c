#include "pml/core/context.h"

#include "common/help.h"
#include "pml/match/epochs.h"
#include "pml/protocol/parked.h"
#include "util/memory.h"

tern_context_t *_Atomic tern_contexts[TERN_CONTEXTS];

static tern_lock_t contexts_lock;
static _Atomic uint32_t id_bound;
static tern_store_t stores[TERN_SHARDS];

static tern_epochs_t epochs;

/* The contexts of communicators with an extended id, by name, under the lock of `unknown`. That
 * lock comes before any other context's. */
static tern_table_t extended;
static tern_context_t unknown;

static uint64_t name_of(uint32_t id, uint16_t epoch)
{
    return (uint64_t)epoch << 32 | id;
}

tern_context_t *tern_context_lock_extended(uint32_t id, uint16_t epoch)
{
    tern_lock(&unknown.lock);
    const tern_slot_t *slot = tern_table_find(&extended, name_of(id, epoch));
    if (!slot)
        return &unknown;
    tern_context_t *context = slot->value;
    tern_lock(&context->lock);
    tern_unlock(&unknown.lock);
    return context;
}

tern_context_t *tern_context_create(uint32_t id)
{
    tern_lock(&contexts_lock);
    tern_context_t *context = atomic_load(&tern_contexts[id]);
    if (!context) {
        context = tern_calloc_lines(sizeof *context);
        context->store = &stores[tern_threaded() ? id % TERN_COUNT_OF(stores) : 0];
        context->store->assemblies.capacity = tern_settings.map_entries;
        id_bound = tern_max(id_bound, id + 1);
        atomic_store(&tern_contexts[id], context);
    }
    tern_unlock(&contexts_lock);
    return context;
}

tern_comm_peer_t *tern_comm_peer_create(tern_context_t *context, int rank)
{
    tern_comm_peer_t *comm_peer = tern_comm_peer_if_known(context, rank);
    if (!comm_peer) {
        comm_peer = tern_calloc(1, sizeof *comm_peer);
        comm_peer->next_to_send = comm_peer->next_to_match = TERN_FIRST_SEQUENCE;
        atomic_store(&context->peers[rank], comm_peer);
    }
    return comm_peer;
}

tern_comm_peer_t *tern_comm_peer_connect(ompi_communicator_t *comm, int rank)
{
    tern_context_t *context = tern_context_of(comm);
    tern_peer_t *peer = tern_peer_shard(tern_peer_of(ompi_comm_peer_lookup(comm, rank)),
                                        (size_t)(context->store - stores));
    tern_lock(&context->lock);
    tern_comm_peer_t *comm_peer = tern_comm_peer_create(context, rank);
    tern_unlock(&context->lock);
    tern_count_set(&comm_peer->inject_below, (int64_t)peer->inject_below);
    atomic_store(&comm_peer->peer, peer);
    return comm_peer;
}

static uint16_t next_epoch(ompi_communicator_t *comm)
{
    tern_digest_t members = tern_host_membership(comm);
    tern_lock(&contexts_lock);
    uint16_t epoch = tern_epochs_next(&epochs, members, tern_host_context_id(comm));
    tern_unlock(&contexts_lock);
    return epoch;
}

/* Returns the packets that have waited for the communicator. */
static tern_fifo_t open_context(ompi_communicator_t *comm, uint32_t index, uint32_t id,
                                uint16_t epoch)
{
    tern_context_t *context = tern_context_by_id(index);
    size_t size = (size_t)comm->c_remote_group->grp_proc_count;
    tern_lock(&context->lock);
    context->header =
        (tern_match_header_t){.context = id, .epoch = epoch, .source = ompi_comm_rank(comm)};
    context->peers = tern_calloc(size + 1, sizeof *context->peers);
    context->size = size;
    tern_fifo_t parked = tern_fifo_take_all(&context->parked);
    context->comm = comm;
    comm->c_pml_comm = context;
    tern_unlock(&context->lock);
    return parked;
}

/* A digest of the 128 bits fits the usual header, so these communicators need neither longer
 * packets nor a handshake. A receiver that has two of one name knows it, and says so. */
static tern_fifo_t open_extended(ompi_communicator_t *comm, tern_extended_id_t whole)
{
    uint64_t digest = tern_mix(tern_mix(tern_host_membership(comm).first + whole.base) + whole.sub);
    uint32_t id = (uint32_t)(digest >> 16) | TERN_CONTEXT_EXTENDED;
    uint16_t epoch = digest >> 48;
    uint64_t name = name_of(id, epoch);
    tern_fifo_t own =
        open_context(comm, TERN_MAX_CONTEXT_ID + 1 + tern_host_context_id(comm), id, epoch);

    tern_lock(&unknown.lock);
    tern_slot_t *slot = tern_table_claim(&extended, name);
    if (slot->value)
        tern_fatal("context-clash", tern_host_rank(tern_host_self()));
    slot->value = tern_context_of(comm);
    tern_parked_pick(&unknown.parked, &tern_context_of(comm)->header, &own);
    tern_unlock(&unknown.lock);
    return own;
}

static void forget_extended(const tern_match_header_t *header)
{
    tern_lock(&unknown.lock);
    tern_table_remove(&extended,
                      tern_table_find(&extended, name_of(header->context, header->epoch)));
    tern_unlock(&unknown.lock);
}

int tern_context_attach(ompi_communicator_t *comm)
{
    uint32_t id = tern_host_context_id(comm);
    if (id > TERN_MAX_CONTEXT_ID)
        return OMPI_ERR_OUT_OF_RESOURCE;
    /* They are recorded for MPI_Comm_get_info. Matching is as fast without them, so a program that
     * allows overtaking still gets its messages in order. */
    ompi_comm_assert_subscribe(comm, OMPI_COMM_ASSERT_NO_ANY_SOURCE);
    ompi_comm_assert_subscribe(comm, OMPI_COMM_ASSERT_NO_ANY_TAG);
    ompi_comm_assert_subscribe(comm, OMPI_COMM_ASSERT_EXACT_LENGTH);
    ompi_comm_assert_subscribe(comm, OMPI_COMM_ASSERT_ALLOW_OVERTAKE);

    tern_extended_id_t whole;
    tern_fifo_t parked = tern_host_extended_id(comm, &whole)
                             ? open_extended(comm, whole)
                             : open_context(comm, id, id, next_epoch(comm));

    tern_parked_replay(parked);
    return OMPI_SUCCESS;
}

static void clear(tern_context_t *context)
{
    for (tern_unexpected_entry_t *entry; (entry = tern_unexpected_any(&context->unexpected));) {
        tern_unexpected_remove(&context->unexpected, entry);
        tern_drop_unreceived(context, tern_message_of(entry));
    }
    for (uint32_t rank = 0; rank < context->size; rank++) {
        tern_comm_peer_t *comm_peer = tern_comm_peer_if_known(context, (int)rank);
        if (!comm_peer)
            continue;
        tern_fifo_t early = tern_cant_match_take_all(&comm_peer->early);
        for (tern_message_t *message; (message = tern_message_pop(&early));)
            tern_drop_unreceived(context, message);
        free(comm_peer);
    }
    tern_lock(&context->store->lock);
    tern_reassembly_destruct(&context->assemblies, &context->store->assemblies);
    tern_unlock(&context->store->lock);
    tern_table_destruct(&context->by_sequence);
    tern_unexpected_destruct(&context->unexpected);
    tern_posted_destruct(&context->posted);
    free(context->peers);
    context->peers = NULL;
    context->size = 0;
}

int tern_context_detach(ompi_communicator_t *comm)
{
    tern_context_t *context = tern_context_of(comm);
    if (context) {
        if (context->header.context & TERN_CONTEXT_EXTENDED)
            forget_extended(&context->header);
        tern_lock(&context->lock);
        clear(context);
        tern_unlock(&context->lock);
    }
    comm->c_pml_comm = NULL;
    return OMPI_SUCCESS;
}

void tern_contexts_destruct(void)
{
    tern_parked_discard(&unknown.parked);
    tern_table_destruct(&extended);
    while (id_bound) {
        tern_context_t *context = atomic_exchange(&tern_contexts[--id_bound], NULL);
        if (!context)
            continue;
        clear(context);
        tern_parked_discard(&context->parked);
        free(context);
    }
    for (size_t i = 0; i < TERN_COUNT_OF(stores); i++) {
        tern_slabs_destruct(&stores[i].slabs);
        tern_assembly_pool_destruct(&stores[i].assemblies);
    }
    tern_epochs_destruct(&epochs);
    tern_parked_destruct();
}

static void visit_all(tern_context_visitor_t visit, void *data, bool locks)
{
    for (uint32_t id = 0; id < id_bound; id++) {
        tern_context_t *context = atomic_load(&tern_contexts[id]);
        if (context && locks)
            tern_lock(&context->lock);
        if (context && context->size)
            visit(context, data);
        if (context && locks)
            tern_unlock(&context->lock);
    }
}

void tern_contexts_visit(tern_context_visitor_t visit, void *data)
{
    visit_all(visit, data, true);
}

void tern_contexts_visit_unlocked(tern_context_visitor_t visit, void *data)
{
    visit_all(visit, data, false);
}

int64_t tern_stores_used(void)
{
    int64_t sum = 0;
    for (size_t i = 0; i < TERN_SHARDS; i++)
        sum += tern_count_get(&stores[i].used);
    return sum;
}

int64_t tern_stores_peak(void)
{
    int64_t sum = 0;
    for (size_t i = 0; i < TERN_SHARDS; i++)
        sum += tern_count_get(&stores[i].peak);
    return sum;
}
