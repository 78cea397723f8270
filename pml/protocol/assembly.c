/* Messages of several eager packets. Any may arrive first; that one is matched, and the others find
 * their way through the map. */
#include "pml/protocol/message.h"
#include "pml/protocol/transfer.h"

static uint64_t key_of(const tern_rendezvous_t *rndv)
{
    const tern_match_header_t *match = &rndv->header.rendezvous.match;
    return tern_reassembly_key(match->source, match->sequence);
}

tern_assembly_t *tern_assembly_begin(tern_context_t *context, const tern_rendezvous_t *rndv,
                                     size_t payload_size)
{
    size_t missing = rndv->header.rendezvous.eager_size - payload_size;
    if (!missing)
        return NULL;
    tern_lock(&context->store->lock);
    tern_assembly_t *assembly = tern_reassembly_begin(
        &context->assemblies, &context->store->assemblies, key_of(rndv), missing);
    tern_unlock(&context->store->lock);
    if (!assembly->pooled)
        tern_count_add(&tern_counters.map_overflows, 1);
    return assembly;
}

void tern_assembly_attach(tern_assembly_t *assembly, tern_request_t *receive)
{
    if (!assembly)
        return;
    tern_transfer_retain(receive);
    assembly->receive = receive;
    assembly->kept = NULL;
}

bool tern_assembly_continue(tern_context_t *context, const tern_rendezvous_t *rndv,
                            tern_segment_t payload, tern_request_t **receive)
{
    const tern_assembly_t *assembly = tern_reassembly_find(&context->assemblies, key_of(rndv));
    if (!assembly)
        return false;
    tern_kept_rendezvous_t *kept = assembly->kept;
    *receive = assembly->receive;
    size_t eager_size =
        kept ? kept->rndv.header.rendezvous.eager_size : (*receive)->transfer.eager_size;
    if (payload.size > assembly->missing || rndv->header.rendezvous.eager_size != eager_size)
        tern_malformed(rndv->btl, "more eager bytes than its message has");
    if (kept) {
        tern_piece_t *piece = tern_store_alloc(context->store, sizeof *piece + payload.size);
        piece->offset = rndv->header.rendezvous.offset;
        piece->size = payload.size;
        tern_copy(piece->data, payload.data, payload.size);
        tern_fifo_push(&kept->pieces, &piece->link);
    }
    tern_lock(&context->store->lock);
    bool is_whole = tern_reassembly_count(&context->assemblies, &context->store->assemblies,
                                          key_of(rndv), payload.size);
    tern_unlock(&context->store->lock);
    if (is_whole && kept)
        kept->assembly = NULL;
    if (!is_whole && !kept)
        tern_transfer_retain(*receive);
    return true;
}
