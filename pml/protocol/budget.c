/* The receiver's side of the budget for unexpected data: when a sender that asks may go on.
 *
 * Above the limit an answer is put off. What the application wants may stand behind the flood, so
 * the limit doubles whenever the rank has polled for a while and nothing has moved. */
#include "common/clock.h"
#include "common/help.h"
#include "pml/protocol/handlers.h"
#include "pml/protocol/task.h"
#include "pml/signs.h"

/* Nanoseconds */
enum {
    LONGEST_POLL = 1000000, /* of a longer gap between two, the rest was computing */
    LEAST_PATIENCE = 20000000,
    PATIENCE_PER_BYTE = 2, /* of the limit, so that a wait of some length has bounded effect */
    SENDER_PATIENCE = 1000000000,
    KEEP_FACTOR = 100, /* a raised limit lasts so many times its patience */
};

static struct {
    tern_lock_t lock;
    size_t raised; /* the limit, or zero for the budget itself */
    int64_t raised_at;
    int64_t last_poll, polled; /* the latter counts only time spent polling */
    int64_t motion, still_since;
} budget;

static int64_t patience_at(size_t limit)
{
    return (int64_t)tern_max(LEAST_PATIENCE, PATIENCE_PER_BYTE * limit);
}

static size_t current_limit(int64_t time)
{
    if (time - budget.raised_at > KEEP_FACTOR * patience_at(budget.raised))
        budget.raised = 0;
    return tern_max(budget.raised, tern_settings.unexpected_budget);
}

static bool has_room(void)
{
    int64_t time = tern_now(), motion = tern_sign_watch(&tern_motion);
    size_t limit = current_limit(time), used = (size_t)tern_stores_held();
    budget.polled += (int64_t)tern_min(time - budget.last_poll, LONGEST_POLL);
    budget.last_poll = time;
    if (motion != budget.motion || used <= limit)
        budget.still_since = budget.polled;
    budget.motion = motion;
    if (budget.polled - budget.still_since < patience_at(limit))
        return used <= limit;
    budget.raised = 2 * used;
    budget.raised_at = time;
    tern_count_add(&tern_counters.budget_raises, 1);
    return true;
}

/* Other traffic may go on for ever while the application waits for this sender. */
static bool has_waited_too_long(tern_task_t *vigil, uint64_t waiting)
{
    if (waiting != vigil->header.ask.waiting)
        vigil->header.ask.since = budget.polled;
    vigil->header.ask.waiting = waiting;
    return budget.polled - vigil->header.ask.since > SENDER_PATIENCE;
}

static bool answer(tern_task_t *vigil)
{
    tern_credit_header_t *header = &vigil->header.ask.header;
    tern_context_t *context = tern_context_lock(header->context, header->epoch);
    const tern_partner_t *partner = tern_partner_named(context, header->epoch, header->source);
    uint64_t waiting = partner ? partner->waiting : 0;
    tern_unlock(&context->lock);

    if (waiting) {
        tern_lock(&budget.lock);
        bool may_go_on = has_room() || has_waited_too_long(vigil, waiting);
        tern_unlock(&budget.lock);
        if (!may_go_on)
            return false;
    }
    /* A sender whose messages are all taken gets to ask less often. */
    header->window =
        waiting ? 0 : tern_min(2 * (size_t)header->window, tern_settings.unexpected_budget / 4);
    tern_control_send_to(tern_host_self()->proc_name.jobid, header->job_rank, TERN_TAG_GRANT,
                         header, sizeof *header);
    return true;
}

void tern_on_ask(const tern_receive_descriptor_t *arrival)
{
    tern_credit_header_t header;
    tern_read_header(arrival, &header, sizeof header);
    tern_check_context(arrival, header.context);
    tern_task_t *vigil = tern_task_new(NULL);
    vigil->header.ask.header = header;
    vigil->header.ask.waiting = 0;
    tern_vigil_keep(vigil, answer);
}

typedef struct culprit {
    tern_context_t *context;
    uint64_t waiting;
    tern_envelope_t envelope;
} culprit_t;

static void compare_senders(tern_context_t *context, void *data)
{
    culprit_t *culprit = data;
    for (int rank = 0; rank < (int)context->size; rank++) {
        const tern_partner_t *partner = tern_partner_if_known(context, rank);
        if (partner && partner->waiting > culprit->waiting)
            *culprit = (culprit_t){context, partner->waiting, {.source = rank}};
    }
}

static void note_tag(const tern_unexpected_entry_t *entry, void *data)
{
    culprit_t *culprit = data;
    if (entry->envelope.source == culprit->envelope.source)
        culprit->envelope = entry->envelope;
}

/* It takes no lock, since this thread may hold any, and allocates nothing. */
void tern_budget_explain(void)
{
    culprit_t culprit = {0};
    tern_contexts_visit_unlocked(compare_senders, &culprit);
    if (!culprit.waiting)
        return;
    tern_unexpected_visit(&culprit.context->unexpected, note_tag, &culprit);
    fprintf(stderr,
            "tern: messages that rank %d has not received yet take %zu MiB there. Most of them, "
            "%zu, are from rank %d of %s, the latest with tag %d.\n",
            tern_host_rank(tern_host_self()), (size_t)tern_stores_held() / TERN_MIB,
            (size_t)culprit.waiting, culprit.envelope.source, tern_comm_name(culprit.context->comm),
            culprit.envelope.tag);
}
