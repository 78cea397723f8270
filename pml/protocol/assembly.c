/* Messages of several eager packets. Any may arrive first; that one is matched, and the others find
 * their way through the map. */
#include "pml/protocol/message.h"

static uint64_t key_of(const tern_offer_t *offer)
{
    const tern_match_header_t *match = &offer->header.rendezvous.match;
    return (uint64_t)match->source << 32 | match->sequence;
}

tern_assembly_t *tern_assembly_begin(tern_context_t *context, const tern_offer_t *offer,
                                     size_t payload_size)
{
    size_t missing = offer->header.rendezvous.eager_size - payload_size;
    if (!missing)
        return NULL;
    tern_assembly_t *assembly = tern_context_alloc(context, sizeof *assembly);
    *assembly = (tern_assembly_t){.missing = missing};
    tern_table_claim(&context->assemblies, key_of(offer))->value = assembly;
    return assembly;
}

bool tern_assembly_continue(tern_context_t *context, const tern_offer_t *offer,
                            tern_segment_t payload, tern_request_t **receive)
{
    tern_slot_t *slot = tern_table_find(&context->assemblies, key_of(offer));
    if (!slot)
        return false;
    tern_assembly_t *assembly = slot->value;
    if (payload.size > assembly->missing)
        tern_malformed(offer->btl, "more eager bytes than its message has");
    assembly->missing -= payload.size;
    *receive = assembly->receive;
    if (assembly->waiting) {
        tern_piece_t *piece = tern_context_alloc(context, sizeof *piece + payload.size);
        piece->offset = offer->header.rendezvous.offset;
        piece->size = payload.size;
        tern_copy(piece->data, payload.data, payload.size);
        tern_fifo_push(&assembly->waiting->pieces, &piece->link);
    }
    if (!assembly->missing) {
        if (assembly->waiting)
            assembly->waiting->assembly = NULL;
        tern_table_remove(&context->assemblies, slot);
        tern_context_release(context, assembly, sizeof *assembly);
    }
    return true;
}

void tern_assemblies_destruct(tern_context_t *context)
{
    tern_table_t *map = &context->assemblies;
    for (size_t at = 0; at < map->capacity; at++)
        if (map->slots[at].value)
            tern_context_release(context, map->slots[at].value, sizeof(tern_assembly_t));
    tern_table_destruct(map);
}
