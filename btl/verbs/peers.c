/* The tables of a rail's endpoints, and of the paths that they share. */
#include "btl/verbs/verbs.h"
#include "util/digest.h"
#include "util/memory.h"

tern_verbs_path_t *tern_verbs_path_to(tern_verbs_rail_t *rail, tern_verbs_path_t wanted)
{
    if (rail->port->state.link_layer == IBV_LINK_LAYER_ETHERNET)
        wanted.lid = 0;
    wanted.peer_gid.kind = tern_verbs_own_gid(rail, &wanted)->kind;
    uint64_t halves[2];
    memcpy(halves, wanted.peer_gid.address, sizeof halves);
    uint64_t ends = (uint64_t)wanted.lid << 16 | wanted.own_choice << 8 | wanted.peer_choice;
    tern_slot_t *slot = tern_table_claim(
        &rail->datagrams.paths, tern_mix(tern_mix(tern_mix(ends) ^ halves[0]) ^ halves[1]));
    if (!slot->value)
        slot->value = memcpy(tern_malloc(sizeof wanted), &wanted, sizeof wanted);
    return slot->value;
}

tern_verbs_endpoint_t *tern_verbs_endpoint_for(tern_verbs_rail_t *rail, tern_verbs_path_t *path,
                                               const tern_datagram_header_t *header,
                                               uint32_t datagram_queue)
{
    tern_slot_t *slot = tern_table_claim(&rail->datagrams.peers, header->sender_secret);
    if (slot->value)
        return slot->value;
    uint8_t features = header->features & rail->address.features;
    tern_verbs_endpoint_t *endpoint = slot->value = tern_malloc(sizeof *endpoint);
    *endpoint = (tern_verbs_endpoint_t){
        .super.btl = features & TERN_VERBS_FEATURE_NOTIFIED_WRITE ? &rail->btl : NULL,
        .rail = rail,
        .path = path,
        .secret = header->sender_secret,
        .name = {.jobid = header->job, .vpid = header->rank},
        .datagram_queue = datagram_queue,
        .peer_rail = header->rail,
        .mtu = (uint8_t)tern_min(header->mtu, rail->address.mtu),
        .features = features,
        .next_sequence = TERN_FIRST_DATAGRAM,
        .expected = TERN_FIRST_DATAGRAM};
    return endpoint;
}

struct ibv_ah_attr tern_verbs_attributes_of(const tern_verbs_rail_t *rail,
                                            const tern_verbs_path_t *path)
{
    const tern_gid_t *own = tern_verbs_own_gid(rail, path);
    struct ibv_ah_attr attributes = {
        .grh = {.sgid_index = tern_port_index_of(rail->port, rail->context, own),
                .hop_limit = UINT8_MAX,
                .traffic_class = (uint8_t)tern_verbs_settings.traffic_class},
        .dlid = path->lid,
        .sl = (uint8_t)tern_verbs_settings.service_level,
        .is_global = path->needs_grh || rail->address.features & TERN_VERBS_FEATURE_NEEDS_GRH,
        .port_num = rail->port->number};
    memcpy(attributes.grh.dgid.raw, path->peer_gid.address, sizeof attributes.grh.dgid.raw);
    return attributes;
}

static void free_all(tern_table_t *table)
{
    for (size_t at = 0; at < table->capacity; at++)
        free(table->slots[at].value);
    tern_table_destruct(table);
}

void tern_verbs_free_peers(tern_verbs_rail_t *rail)
{
    free_all(&rail->datagrams.peers);
    free_all(&rail->datagrams.paths);
}
