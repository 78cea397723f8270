/* Says whose messages have taken the memory, when there is none left. */
#include "pml/report/state.h"

#include "pml/engine/worker.h"

typedef struct culprit {
    tern_context_t *context;
    uint64_t kept;
    tern_envelope_t envelope;
} culprit_t;

static void compare_senders(tern_context_t *context, void *data)
{
    culprit_t *culprit = data;
    for (const tern_comm_peer_t *sender = context->first_peer; sender; sender = sender->next) {
        uint64_t kept = tern_backlog_length(&sender->backlog);
        if (kept > culprit->kept)
            *culprit = (culprit_t){context, kept, {.source = sender->rank}};
    }
}

static void note_tag(const tern_unexpected_entry_t *entry, void *data)
{
    culprit_t *culprit = data;
    if (entry->envelope.source == culprit->envelope.source)
        culprit->envelope = entry->envelope;
}

/* It takes no lock, since this thread may hold any, and allocates nothing. */
void tern_report_memory(void)
{
    culprit_t culprit = {0};
    tern_contexts_visit(compare_senders, &culprit, false);
    if (!culprit.kept)
        return;
    tern_unexpected_visit(&culprit.context->unexpected, note_tag, &culprit);
    fprintf(stderr,
            "tern: messages that rank %d has not received yet take %zu MiB there. Most of them, "
            "%zu, are from rank %d of %s, the latest with tag %d.\n",
            tern_host_rank(tern_host_self()), (size_t)tern_stores_used() / TERN_MIB,
            (size_t)culprit.kept, culprit.envelope.source,
            tern_comm_name(culprit.context->comm).text, culprit.envelope.tag);
}
