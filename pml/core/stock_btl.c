/* Translates between tern's packets and Open MPI's BTL interface. */
#include "pml/core/stock_btl.h"

#include "pml/core/wire.h"

/* Up to so many bytes, a copy is cheaper than a convertor and a second segment. */
enum { COPY_LIMIT = 512 };

/* Without the priority, a BTL may put off even its first attempt until the next poll. */
static const uint32_t flags = MCA_BTL_DES_FLAGS_PRIORITY | MCA_BTL_DES_FLAGS_BTL_OWNERSHIP;

/* A module states its latency in microseconds and no overhead, for which a tenth of that stands. It
 * hands a packet up only when it has all of it, so what goes ahead of a put is kept short. */
tern_btl_attributes_t tern_stock_attributes(const mca_btl_base_module_t *btl)
{
    bool can_get = btl->btl_flags & MCA_BTL_FLAGS_GET && btl->btl_get_alignment <= 1;
    return (tern_btl_attributes_t){.packet_overhead = (size_t)btl->btl_latency * 100,
                                   .eager_limit =
                                       btl->btl_eager_limit - sizeof(tern_rendezvous_header_t),
                                   .medium_limit = can_get ? 0 : btl->btl_max_send_size,
                                   .fragment_size = btl->btl_max_send_size,
                                   .rndv_eager_limit = TERN_KIB,
                                   .zero_copy_from = can_get ? 0 : btl->btl_min_rdma_pipeline_size,
                                   .split_from = SIZE_MAX};
}

/* The bytes are in host memory, so the host need not ask its accelerator. */
static void convert_bytes(opal_convertor_t *convertor, const tern_packet_t *packet)
{
    OBJ_CONSTRUCT(convertor, opal_convertor_t);
    opal_convertor_copy_and_prepare_for_send(
        tern_host_self()->proc_convertor, &ompi_mpi_byte.dt.super, packet->size,
        tern_displace(packet->buffer->base, (ptrdiff_t)packet->offset),
        TERN_HOST_CONVERTOR_SKIP_CHECK, convertor);
}

bool tern_stock_send_now(mca_btl_base_module_t *btl, tern_endpoint_t *endpoint,
                         const tern_packet_t *packet)
{
    if (!btl->btl_sendi || (packet->size && packet->buffer->layout) ||
        packet->header_size + packet->size > btl->btl_eager_limit)
        return false;
    opal_convertor_t convertor;
    convert_bytes(&convertor, packet);
    int result = btl->btl_sendi(btl, endpoint, &convertor, packet->header, packet->header_size,
                                packet->size, MCA_BTL_NO_ORDER, flags, packet->tag, NULL);
    OBJ_DESTRUCT(&convertor);
    return result == OPAL_SUCCESS;
}

mca_btl_base_descriptor_t *tern_stock_pack(mca_btl_base_module_t *btl, tern_endpoint_t *endpoint,
                                           const tern_packet_t *packet)
{
    size_t header_size = packet->header_size, size = packet->size;
    mca_btl_base_descriptor_t *descriptor;
    /* A BTL may shorten what it prepares, which a message of one packet cannot bear. */
    if (!packet->buffer->layout && size > COPY_LIMIT &&
        ((packet->tag != TERN_TAG_MATCH && packet->tag != TERN_TAG_BATCH) ||
         btl->btl_flags & MCA_BTL_FLAGS_SEND_INPLACE)) {
        opal_convertor_t convertor;
        convert_bytes(&convertor, packet);
        descriptor = btl->btl_prepare_src(btl, endpoint, &convertor, MCA_BTL_NO_ORDER, header_size,
                                          &size, flags);
        OBJ_DESTRUCT(&convertor);
    } else {
        descriptor = btl->btl_alloc(btl, endpoint, MCA_BTL_NO_ORDER, header_size + size, flags);
        if (descriptor) {
            mca_btl_base_segment_t *segment = descriptor->des_segments;
            tern_buffer_pack(packet->buffer, packet->offset,
                             (char *)segment->seg_addr.pval + header_size, size);
            segment->seg_len = header_size + size;
        }
    }
    if (descriptor)
        memcpy(descriptor->des_segments[0].seg_addr.pval, packet->header, header_size);
    return descriptor;
}
