#include "pml/context.h"

#include "common/help.h"
#include "common/memory.h"
#include "pml/protocol/handlers.h"
#include "pml/protocol/message.h"
#include "pml/settings.h"

typedef struct parked_packet {
    tern_fifo_item_t link;
    uint64_t name;
    tern_receive_descriptor_t arrival;
    char data[];
} parked_packet_t;

tern_context_t *_Atomic tern_contexts[TERN_CONTEXTS];

static tern_lock_t contexts_lock;
static uint32_t id_bound;
static tern_store_t stores[TERN_SHARDS];

/* For each id and membership, how many such communicators there have been. */
static tern_table_t incarnations;

/* The contexts of communicators with an extended id, by name, under the lock of `nameless`. That
 * lock comes before any other context's. */
static tern_table_t extended;
static tern_context_t nameless;

static uint64_t name_of(uint32_t id, uint16_t epoch)
{
    return (uint64_t)epoch << 32 | id;
}

tern_context_t *tern_context_lock_extended(uint32_t id, uint16_t epoch)
{
    tern_lock(&nameless.lock);
    const tern_slot_t *slot = tern_table_find(&extended, name_of(id, epoch));
    if (!slot)
        return &nameless;
    tern_context_t *context = slot->value;
    tern_lock(&context->lock);
    tern_unlock(&nameless.lock);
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

tern_partner_t *tern_partner_create(tern_context_t *context, int rank)
{
    tern_partner_t *partner = tern_partner_if_known(context, rank);
    if (!partner) {
        partner = tern_calloc(1, sizeof *partner);
        partner->next_to_send = partner->next_to_match = TERN_FIRST_SEQUENCE;
        atomic_store(&context->partners[rank], partner);
    }
    return partner;
}

tern_partner_t *tern_partner_connect(ompi_communicator_t *comm, int rank)
{
    tern_context_t *context = tern_context_of(comm);
    tern_peer_t *peer = tern_peer_twin(tern_peer_of(ompi_comm_peer_lookup(comm, rank)),
                                       (size_t)(context->store - stores));
    tern_lock(&context->lock);
    tern_partner_t *partner = tern_partner_create(context, rank);
    tern_unlock(&context->lock);
    atomic_store(&partner->peer, peer);
    return partner;
}

/* Every member has taken part in every earlier communicator with this id and these members, so all
 * reach the same number without a word being sent. */
static uint16_t next_epoch(ompi_communicator_t *comm)
{
    uint64_t key = tern_hash(tern_host_membership(comm) + tern_host_context_id(comm));
    tern_lock(&contexts_lock);
    tern_slot_t *slot = tern_table_claim(&incarnations, key);
    uintptr_t count = (uintptr_t)slot->value + 1;
    slot->value = (void *)count; // NOLINT(performance-no-int-to-ptr)
    tern_unlock(&contexts_lock);
    return (uint16_t)((key >> 48) + count);
}

static void warn_unreceived(tern_envelope_t envelope)
{
    static atomic_bool warned;
    if (envelope.tag >= 0 && !tern_host_is_finalizing() && !atomic_exchange(&warned, true))
        tern_notice("unreceived", tern_host_rank(tern_host_self()), envelope.source, envelope.tag);
}

/* An id is given out only while it is free on all members. So a packet for a live id with another
 * epoch is stale, and one for a free id is sorted out when the id is next used. */
void tern_context_turn_away(tern_context_t *context, const tern_match_header_t *header,
                            const tern_receive_descriptor_t *arrival)
{
    if (context->size && header->epoch == context->header.epoch)
        tern_malformed(arrival->btl, "a source that is not in its communicator");
    if (context->size) {
        tern_count_add(&tern_counters.stale, 1);
        warn_unreceived((tern_envelope_t){header->source, header->tag});
        return;
    }
    const tern_segment_t *segments = arrival->segments;
    size_t size = segments[0].size + segments[1].size;
    parked_packet_t *packet = tern_malloc(sizeof *packet + size);
    tern_copy(packet->data, segments[0].data, segments[0].size);
    tern_copy(packet->data + segments[0].size, segments[1].data, segments[1].size);
    packet->name = name_of(header->context, header->epoch);
    packet->arrival = *arrival;
    packet->arrival.segments[0] = (tern_segment_t){packet->data, size};
    packet->arrival.segments[1] = (tern_segment_t){0};
    tern_fifo_push(&context->parked, &packet->link);
    tern_count_add(&tern_counters.parked, 1);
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
    context->partners = tern_calloc(size + 1, sizeof *context->partners);
    context->size = size;
    tern_fifo_t parked = tern_fifo_take_all(&context->parked);
    tern_unlock(&context->lock);
    comm->c_pml_comm = context;
    return parked;
}

/* A digest of the 128 bits fits the usual header, so these communicators need neither longer
 * packets nor a handshake. A receiver that has two of one name knows it, and says so. */
static tern_fifo_t open_extended(ompi_communicator_t *comm, tern_extended_id_t whole)
{
    uint64_t digest = tern_hash(tern_hash(tern_host_membership(comm) + whole.base) + whole.sub);
    uint32_t id = (uint32_t)(digest >> 16) | TERN_CONTEXT_EXTENDED;
    uint16_t epoch = digest >> 48;
    uint64_t name = name_of(id, epoch);
    tern_fifo_t own =
        open_context(comm, TERN_MAX_CONTEXT_ID + 1 + tern_host_context_id(comm), id, epoch);

    tern_lock(&nameless.lock);
    tern_slot_t *slot = tern_table_claim(&extended, name);
    if (slot->value)
        tern_fatal("context-clash", tern_host_rank(tern_host_self()));
    slot->value = tern_context_of(comm);
    tern_fifo_t all = tern_fifo_take_all(&nameless.parked);
    for (parked_packet_t *packet; (packet = tern_fifo_pop(&all));)
        tern_fifo_push(packet->name == name ? &own : &nameless.parked, &packet->link);
    tern_unlock(&nameless.lock);
    return own;
}

static void forget_extended(const tern_match_header_t *header)
{
    tern_lock(&nameless.lock);
    tern_table_remove(&extended,
                      tern_table_find(&extended, name_of(header->context, header->epoch)));
    tern_unlock(&nameless.lock);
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

    /* Should a newer packet get in between, the sequence numbers put it right. */
    for (parked_packet_t *packet; (packet = tern_fifo_pop(&parked)); free(packet))
        tern_callbacks_find(&tern_callbacks, packet->arrival.tag)(&packet->arrival);
    return OMPI_SUCCESS;
}

static void drop(tern_context_t *context, tern_message_t *message)
{
    warn_unreceived(message->envelope);
    tern_message_release(context, message);
}

static void clear(tern_context_t *context)
{
    for (tern_unexpected_entry_t *entry; (entry = tern_unexpected_any(&context->unexpected));) {
        tern_unexpected_remove(&context->unexpected, entry);
        drop(context, tern_message_of(entry));
    }
    for (uint32_t rank = 0; rank < context->size; rank++) {
        tern_partner_t *partner = tern_partner_if_known(context, (int)rank);
        if (!partner)
            continue;
        tern_fifo_t early = tern_cant_match_take_all(&partner->early);
        for (tern_message_t *message; (message = tern_message_pop(&early));)
            drop(context, message);
        free(partner);
    }
    tern_lock(&context->store->lock);
    tern_reassembly_destruct(&context->assemblies, &context->store->assemblies);
    tern_unlock(&context->store->lock);
    tern_unexpected_destruct(&context->unexpected);
    tern_posted_destruct(&context->posted);
    free(context->partners);
    context->partners = NULL;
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

static void drop_parked(tern_context_t *context)
{
    while (context->parked.first)
        free(tern_fifo_pop(&context->parked));
}

void tern_contexts_destruct(void)
{
    drop_parked(&nameless);
    tern_table_destruct(&extended);
    while (id_bound) {
        tern_context_t *context = atomic_exchange(&tern_contexts[--id_bound], NULL);
        if (!context)
            continue;
        clear(context);
        drop_parked(context);
        free(context);
    }
    for (size_t i = 0; i < TERN_COUNT_OF(stores); i++) {
        tern_slabs_destruct(&stores[i].slabs);
        tern_assembly_pool_destruct(&stores[i].assemblies);
    }
    tern_table_destruct(&incarnations);
}
