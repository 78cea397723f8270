/* Cancel of a send. One that wants no answer is simply delivered. Of any other the receiver
 * decides: it either has matched the message, and says nothing, or takes it out and says so. */
#include "common/clock.h"
#include "pml/protocol/handlers.h"
#include "pml/protocol/task.h"
#include "pml/protocol/transfer.h"
#include "pml/strays.h"

/* Without the communicator, a message that has been received looks like one still on its way. */
enum { PATIENCE_SECONDS = 10 };

typedef enum { NOT_HERE_YET, MATCHED, TAKEN_OUT } finding_t;

void tern_send_cancel(tern_request_t *request)
{
    const tern_transfer_t *transfer = &request->transfer;
    if (tern_is_complete(request->handle) || !transfer->id)
        return;
    opal_process_name_t self = tern_host_self()->proc_name;
    tern_cancel_header_t header = {.match =
                                       tern_context_of(request->super.req_mpi_object.comm)->header,
                                   .send_id = transfer->id,
                                   .job = self.jobid,
                                   .job_rank = self.vpid};
    header.match.tag = request->posted.wanted.tag;
    header.match.sequence = transfer->sequence;
    tern_control_send(transfer->peer, TERN_TAG_CANCEL, &header, sizeof header);
    tern_tasks_run();
}

static bool has_sequence(const tern_unexpected_entry_t *entry, const void *sequence)
{
    return ((const tern_message_t *)entry)->sequence == *(const uint32_t *)sequence;
}

static finding_t take_out(tern_context_t *context, const tern_cancel_header_t *header)
{
    const tern_match_header_t *match = &header->match;
    const tern_partner_t *partner = tern_partner_named(context, match->epoch, match->source);
    if (!partner || (int32_t)(match->sequence - partner->next_to_match) >= 0)
        return NOT_HERE_YET;
    tern_unexpected_entry_t *entry =
        tern_unexpected_pick(&context->unexpected, (tern_envelope_t){match->source, match->tag},
                             has_sequence, &match->sequence);
    const tern_waiting_offer_t *waiting = entry ? tern_message_of(entry)->waiting : NULL;
    if (!waiting || waiting->offer.header.rendezvous.send_id != header->send_id)
        return MATCHED;
    if (waiting->assembly)
        return NOT_HERE_YET;
    tern_context_take_unexpected(context, entry);
    tern_message_release(context, tern_message_of(entry));
    return TAKEN_OUT;
}

static bool decide(tern_task_t *vigil)
{
    const tern_cancel_header_t *header = &vigil->header.cancel.header;
    const tern_match_header_t *match = &header->match;
    tern_context_t *context = tern_context_lock(match->context, match->epoch);
    finding_t finding;
    if (tern_context_has(context, match->epoch))
        finding = take_out(context, header);
    else if (tern_strays_withdraw(context, match))
        finding = TAKEN_OUT;
    else
        finding = tern_now() > vigil->header.cancel.deadline ? MATCHED : NOT_HERE_YET;
    tern_unlock(&context->lock);
    if (finding == TAKEN_OUT)
        tern_control_send_to(header->job, header->job_rank, TERN_TAG_CANCELLED, &header->send_id,
                             sizeof header->send_id);
    return finding != NOT_HERE_YET;
}

void tern_on_cancel(const tern_receive_descriptor_t *arrival)
{
    tern_cancel_header_t header;
    tern_read_header(arrival, &header, sizeof header);
    tern_check_context(arrival, header.match.context);
    if (header.match.tag == TERN_ANY_TAG)
        tern_malformed(arrival->btl, "a tag that cannot be");
    tern_task_t *vigil = tern_task_new(NULL);
    vigil->header.cancel.header = header;
    vigil->header.cancel.deadline = tern_now() + PATIENCE_SECONDS * TERN_SECOND;
    tern_vigil_keep(vigil, decide);
}

void tern_on_cancelled(const tern_receive_descriptor_t *arrival)
{
    uint64_t id;
    tern_read_header(arrival, &id, sizeof id);
    tern_request_t *request = tern_transfer_find_send(arrival, id);
    const tern_transfer_t *transfer = &request->transfer;
    request->super.req_status._cancelled = true;
    tern_count_add(&tern_counters.cancelled_sends, 1);
    tern_transfer_settle(request, arrival->btl, tern_max(transfer->size - transfer->eager_size, 1));
}
