/* The PML's performance variables. */
#include "pml/engine/peers.h"
#include "pml/protocol/choice.h"
#include "pml/report/state.h"

/* This says which of the sent messages to add up. */
typedef struct selection {
    bool of_bytes;
    tern_sent_kind_t kind;
    const char *transport; /* in place of a kind: the name of a BTL */
} selection_t;

typedef struct sum {
    const void *of;
    int64_t value;
} sum_t;

/* "tcp" stands for all TCP traffic, on Open MPI's BTL or on tern's. */
static bool is_on(const tern_peer_t *peer, const char *transport)
{
    const char *name = peer->rails[0].btl->btl_component->btl_version.mca_component_name;
    return strcmp(name, transport) == 0 ||
           (strcmp(transport, "tcp") == 0 && strcmp(name, TERN_BTL_PREFIX "tcp") == 0);
}

static void add_sent(const tern_peer_t *peer, void *data)
{
    sum_t *sum = data;
    const selection_t *selection = sum->of;
    if (selection->transport && !is_on(peer, selection->transport))
        return;
    for (tern_sent_kind_t kind = 0; kind < TERN_SENT_KINDS; kind++)
        if (selection->transport || selection->kind == kind)
            sum->value += tern_count_get(selection->of_bytes ? &peer->sent[kind].bytes
                                                             : &peer->sent[kind].messages);
}

static int64_t count_sent(const void *selection)
{
    sum_t sum = {.of = selection};
    tern_progress_lock_pause();
    tern_peers_visit(add_sent, &sum);
    tern_progress_lock_resume();
    return sum.value;
}

static void add_posted(tern_context_t *context, void *sum)
{
    *(int64_t *)sum += (int64_t)context->posted.listed;
    for (size_t pattern = 0; pattern < TERN_PATTERNS; pattern++)
        *(int64_t *)sum += (int64_t)context->posted.bucketed[pattern];
}

static void add_unexpected(tern_context_t *context, void *sum)
{
    for (const tern_comm_peer_t *sender = context->first_peer; sender; sender = sender->next)
        *(int64_t *)sum += (int64_t)tern_backlog_length(&sender->backlog);
}

static int64_t count_in_contexts(const void *visitor)
{
    int64_t sum = 0;
    tern_progress_lock_pause();
    tern_contexts_visit(*(const tern_context_visitor_t *)visitor, &sum, true);
    tern_progress_lock_resume();
    return sum;
}

static int64_t count_in_workers(const void *offset)
{
    return tern_workers_sum(*(const size_t *)offset);
}

static const tern_counter_t counters[] = {
    {"eager_messages", "Messages sent as one packet", .compute = count_sent,
     &(selection_t){.kind = TERN_SENT_EAGER}},
    {"medium_messages", "Messages sent as several packets with no handshake", .compute = count_sent,
     &(selection_t){.kind = TERN_SENT_MEDIUM}},
    {"rendezvous_messages", "Messages sent that waited for their receive", .compute = count_sent,
     &(selection_t){.kind = TERN_SENT_RENDEZVOUS}},
    {"eager_bytes", "Bytes in the messages sent as one packet", .compute = count_sent,
     &(selection_t){true, .kind = TERN_SENT_EAGER}},
    {"medium_bytes", "Bytes in the messages sent as several packets with no handshake",
     .compute = count_sent, &(selection_t){true, .kind = TERN_SENT_MEDIUM}},
    {"rendezvous_bytes", "Bytes in the messages sent that waited for their receive",
     .compute = count_sent, &(selection_t){true, .kind = TERN_SENT_RENDEZVOUS}},
    {"runt_messages", "Messages sent whose first part was eager and the rest to be read",
     .value = &tern_counters.runts},
    {"notified_writes", "Writes that carried their own completion",
     .value = &tern_counters.notified_writes},
    {"coalesced_messages", "Messages sent that shared their packet",
     .value = &tern_counters.coalesced},
    {"map_overflows", "Messages of several eager packets that found the map's pool empty",
     .value = &tern_counters.map_overflows},
    {"copied_bytes", "Bytes sent in fragments after a handshake",
     .value = &tern_counters.copied_bytes},
    {"got_bytes", "Bytes read from senders' memory", .value = &tern_counters.got_bytes},
    {"put_bytes", "Bytes written to receivers' memory", .value = &tern_counters.put_bytes},
    {"chosen_copies", "Messages for which the tuner chose a copy",
     .value = &tern_counters.chosen[TERN_BY_COPY]},
    {"chosen_gets", "Messages for which the tuner chose a get",
     .value = &tern_counters.chosen[TERN_BY_GET]},
    {"chosen_splits", "Messages for which the tuner chose a split",
     .value = &tern_counters.chosen[TERN_BY_SPLIT]},
    {"timed_messages", "Messages that were timed for the tuner",
     .value = &tern_counters.timed_messages},
    {"protocol_changes", "Times that the tuner found another protocol to be faster",
     .value = &tern_counters.protocol_changes},
    {"datatype_plans", "Datatypes that were compiled into a plan", .value = &tern_plans_compiled},
    {"datatype_plan_bytes", "Memory that the plans of datatypes take", .value = &tern_plans_bytes,
     .is_level = true},
    {"staged_from_device_bytes", "Bytes of sends that were copied from a device to host memory",
     .value = &tern_counters.staged_from_device},
    {"staged_to_device_bytes", "Bytes of receives that were copied from host memory to a device",
     .value = &tern_counters.staged_to_device},
    {"device_copies", "Copies that the accelerator was given for those bytes",
     .value = &tern_counters.device_copies},
    {"memtype_queries", "Times that the accelerator was asked whether an address is a device's",
     .value = &tern_counters.memtype_queries},
    {"out_of_order", "Messages that waited in a cant-match list",
     .value = &tern_counters.out_of_order},
    {"retries", "Times that a transport had no room", .value = &tern_counters.retries},
    {"parked_packets", "Packets that came while their communicator did not exist",
     .value = &tern_counters.parked},
    {"stale_packets", "Packets dropped because their communicator had been freed",
     .value = &tern_counters.stale},
    {"cancelled_sends", "Sends that were cancelled", .value = &tern_counters.cancelled_sends},
    {"throttled_nanoseconds",
     "Time for which sends were held back for a receiver's budget, summed over the receivers",
     .value = &tern_counters.throttled_time},
    {"budget_raises", "Times that the budget for unexpected data had to grow",
     .compute = count_in_workers, &(size_t){offsetof(tern_worker_t, budget.raises)}},
    {"deferred_sends", "Messages sent as an envelope alone, for a receiver's budget",
     .value = &tern_counters.deferred_sends},
    {"wakeups", "Sleeps in a wait that the doorbell ended", .value = &tern_counters.wakeups},
    {"progress_thread_wakeups", "Times that the progress thread woke",
     .value = &tern_counters.progress_wakeups},
    {"progress_thread_runs", "Times that the progress thread found work",
     .value = &tern_counters.progress_runs},
    {"progress_thread_bytes", "Bytes of messages that the progress thread sent or received",
     .value = &tern_counters.progress_bytes},
    {"posted_receives", "Receives that no message has matched yet", .compute = count_in_contexts,
     &(tern_context_visitor_t){add_posted}, .is_level = true},
    {"unexpected_messages", "Messages that no receive has matched yet",
     .compute = count_in_contexts, &(tern_context_visitor_t){add_unexpected}, .is_level = true},
    {"unexpected_bytes", "Memory that waiting messages take", .compute = count_in_workers,
     &(size_t){offsetof(tern_worker_t, store.used)}, .is_level = true},
    {"unexpected_peak", "Most memory that waiting messages have taken", .compute = count_in_workers,
     &(size_t){offsetof(tern_worker_t, store.peak)}, .is_level = true},
    {0},
};

void tern_counters_of_pml_register(void)
{
    tern_counters_register(&mca_pml_tern_component.pmlm_version, counters);
}

/* The host keeps pointers to these. */
static struct {
    char transport[MCA_BASE_MAX_COMPONENT_NAME_LEN + 1];
    char names[2][MCA_BASE_MAX_COMPONENT_NAME_LEN + 16];
    selection_t selections[2];
    tern_counter_t counters[3];
} of_transports[TERN_MAX_TRANSPORTS];

static void register_transport(const char *name)
{
    static const char *const helps[] = {"Messages sent on this transport",
                                        "Bytes in the messages sent on this transport"};
    size_t at = 0;
    while (at < TERN_MAX_TRANSPORTS - 1 && *of_transports[at].transport &&
           strcmp(of_transports[at].transport, name) != 0)
        at++;
    snprintf(of_transports[at].transport, sizeof of_transports->transport, "%s", name);
    for (size_t i = 0; i < 2; i++) {
        snprintf(of_transports[at].names[i], sizeof of_transports->names[i], "%s_on_%s",
                 i ? "bytes" : "messages", name);
        of_transports[at].selections[i] =
            (selection_t){i, .transport = of_transports[at].transport};
        of_transports[at].counters[i] =
            (tern_counter_t){of_transports[at].names[i], helps[i], .compute = count_sent,
                             &of_transports[at].selections[i]};
    }
    tern_counters_register(&mca_pml_tern_component.pmlm_version, of_transports[at].counters);
}

void tern_counters_of_transports_register(void)
{
    mca_btl_base_selected_module_t *selected;
    OPAL_LIST_FOREACH (selected, &mca_btl_base_modules_initialized,
                       mca_btl_base_selected_module_t) {
        const char *name = selected->btl_component->btl_version.mca_component_name;
        register_transport(name);
        if (strcmp(name, TERN_BTL_PREFIX "tcp") == 0)
            register_transport("tcp");
    }
}
