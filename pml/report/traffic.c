/* Sums this rank's traffic by size, communicator and destination. */
#include "pml/report/traffic.h"

#include "pml/engine/peers.h"
#include "tern/component.h"
#include "util/memory.h"

enum { MOST_COMMUNICATORS = 256 };

typedef struct destination {
    tern_amount_t sent, accessed;
} destination_t;

static struct traffic {
    tern_lock_t lock;
    tern_amount_t sizes[TERN_SIZE_CLASSES], one_sided[TERN_ACCESS_KINDS];
    tern_table_t destinations; /* by the key of their name */
    tern_named_amount_t communicators[MOST_COMMUNICATORS];
} traffic;

/* Returns with the lock held. */
static destination_t *count(ompi_communicator_t *comm, int rank, tern_amount_t amount)
{
    tern_context_t *context = tern_context_of(comm);
    uint64_t key = tern_host_key_of(ompi_group_get_proc_name(comm->c_remote_group, rank));
    tern_count_add(&context->sent_messages, 1);
    tern_count_add(&context->sent_bytes, (int64_t)amount.bytes);
    tern_lock(&traffic.lock);
    tern_amount_add(&traffic.sizes[tern_size_class(amount.bytes)], amount);
    tern_slot_t *slot = tern_table_claim(&traffic.destinations, key);
    if (!slot->value)
        slot->value = tern_calloc(1, sizeof(destination_t));
    return slot->value;
}

void tern_traffic_count(ompi_communicator_t *comm, int destination, size_t size)
{
    tern_amount_t amount = {1, size};
    tern_amount_add(&count(comm, destination, amount)->sent, amount);
    tern_unlock(&traffic.lock);
}

void tern_traffic_count_access(ompi_communicator_t *comm, int target, size_t size,
                               tern_access_kind_t kind)
{
    tern_amount_t amount = {1, size};
    tern_amount_add(&count(comm, target, amount)->accessed, amount);
    tern_amount_add(&traffic.one_sided[kind], amount);
    tern_unlock(&traffic.lock);
}

static void add_communicator(tern_context_t *context, void *unused)
{
    (void)unused;
    tern_amount_t sent = {atomic_exchange(&context->sent_messages, 0),
                          atomic_exchange(&context->sent_bytes, 0)};
    if (!sent.messages)
        return;
    tern_lock(&traffic.lock);
    tern_named_amount_add(traffic.communicators, MOST_COMMUNICATORS,
                          tern_comm_name(context->comm).text, sent);
    tern_unlock(&traffic.lock);
}

void tern_traffic_keep_name(ompi_communicator_t *comm)
{
    if (tern_context_of(comm))
        add_communicator(tern_context_of(comm), NULL);
}

typedef struct scan {
    tern_rank_traffic_t *own;
    tern_table_t seen; /* each worker has its own peer for a process */
} scan_t;

static void add_transport(const tern_peer_t *peer, void *data)
{
    scan_t *scan = data;
    const opal_proc_t *other = &peer->proc->super;
    uint64_t key = tern_host_key_of(other->proc_name);
    const tern_slot_t *slot = tern_table_find(&traffic.destinations, key);
    if (!slot || tern_table_find(&scan->seen, key))
        return;
    const destination_t *destination = tern_table_claim(&scan->seen, key)->value = slot->value;
    const mca_btl_base_module_t *btl = peer->rails[0].btl;
    tern_named_amount_add(scan->own->transports, TERN_RANK_NAMES,
                          tern_btl_short_name(btl->btl_component), destination->sent);
    if (other != tern_host_self() && tern_host_is_neighbour(other) &&
        btl->btl_exclusivity < MCA_BTL_EXCLUSIVITY_HIGH)
        scan->own->detoured_bytes += destination->sent.bytes;
}

/* A window may use another way than the messages do, so its calls have a row of their own. */
static void add_destination(tern_rank_traffic_t *own, opal_process_name_t name,
                            const destination_t *destination)
{
    opal_process_name_t self = tern_host_self()->proc_name;
    tern_named_amount_add(own->transports, TERN_RANK_NAMES, "(one-sided calls)",
                          destination->accessed);
    if (name.jobid != self.jobid)
        return;
    tern_amount_t amount = destination->sent;
    tern_amount_add(&amount, destination->accessed);
    tern_amount_add(&own->to_bins[name.vpid / tern_bin_width(tern_host_job_size())], amount);
    if (name.vpid != self.vpid && amount.bytes >= own->to_favourite.bytes) {
        own->favourite = name.vpid;
        own->to_favourite = amount;
    }
}

void tern_traffic_describe(tern_rank_traffic_t *own)
{
    own->unexpected_peak = tern_workers_sum(offsetof(tern_worker_t, store.peak));
    own->throttled_time = tern_counters.throttled_time;
    own->budget_raises = tern_workers_sum(offsetof(tern_worker_t, budget.raises));
    own->staged_from_device = tern_counters.staged_from_device;
    own->staged_to_device = tern_counters.staged_to_device;
    own->out_of_order = tern_counters.out_of_order;
    for (size_t i = 0; i < TERN_VARIANTS; i++)
        own->chosen[i] = (tern_amount_t){tern_counters.chosen[i], tern_counters.chosen_bytes[i]};
    tern_contexts_visit(add_communicator, NULL, true);

    tern_lock(&traffic.lock);
    memcpy(own->sizes, traffic.sizes, sizeof own->sizes);
    memcpy(own->one_sided, traffic.one_sided, sizeof own->one_sided);
    scan_t scan = {.own = own};
    tern_peers_visit(add_transport, &scan);
    tern_table_destruct(&scan.seen);
    for (size_t at = 0; at < traffic.destinations.capacity; at++) {
        const tern_slot_t *slot = &traffic.destinations.slots[at];
        if (slot->value)
            add_destination(own, tern_host_name_of(slot->key), slot->value);
    }
    size_t used = tern_named_amounts_sort(traffic.communicators, MOST_COMMUNICATORS);
    for (size_t i = 0; i < used; i++)
        tern_named_amount_add(own->communicators, TERN_RANK_NAMES, traffic.communicators[i].name,
                              traffic.communicators[i].amount);
    tern_unlock(&traffic.lock);
}

void tern_traffic_close(void)
{
    for (size_t at = 0; at < traffic.destinations.capacity; at++)
        free(traffic.destinations.slots[at].value);
    tern_table_destruct(&traffic.destinations);
    traffic = (struct traffic){0};
}
