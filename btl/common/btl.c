/* Builds Open MPI's BTL interface on a transport's entries: descriptors, queues and endpoints. */
#include "btl/common/btl.h"

#include "btl/common/rma.h"
#include "host/accelerator.h"
#include "util/memory.h"

enum { SMALL_DESCRIPTOR = 512, DESCRIPTOR_LIMIT = 4096 };

typedef struct descriptor {
    tern_fifo_item_t link;
    tern_pool_t *pool;
    uint8_t tag;
    mca_btl_base_descriptor_t super;
    mca_btl_base_segment_t segments[2];
    _Alignas(16) char data[];
} descriptor_t;

static descriptor_t *descriptor_of(mca_btl_base_descriptor_t *super)
{
    return TERN_CONTAINER_OF(super, descriptor_t, super);
}

static void descriptor_construct(void *item, tern_pool_t *pool)
{
    descriptor_t *descriptor = item;
    OBJ_CONSTRUCT(&descriptor->super, mca_btl_base_descriptor_t);
    descriptor->pool = pool;
    descriptor->super.des_segments = descriptor->segments;
}

static mca_btl_base_descriptor_t *descriptor_new(tern_btl_t *btl, size_t size, uint32_t flags)
{
    tern_count_add(&btl->descriptors, 1);
    descriptor_t *descriptor = tern_pool_alloc(size <= SMALL_DESCRIPTOR ? &btl->small_descriptors
                                                                        : &btl->large_descriptors);
    descriptor->segments[0].seg_addr.pval = descriptor->data;
    descriptor->segments[0].seg_len = size;
    descriptor->segments[1] = (mca_btl_base_segment_t){0};
    descriptor->super.des_segment_count = 1;
    descriptor->super.des_flags = flags;
    descriptor->super.des_cbfunc = NULL;
    descriptor->super.order = MCA_BTL_NO_ORDER;
    return &descriptor->super;
}

static mca_btl_base_descriptor_t *btl_alloc(mca_btl_base_module_t *module,
                                            tern_endpoint_t *endpoint, uint8_t order, size_t size,
                                            uint32_t flags)
{
    (void)order;
    tern_btl_t *btl = tern_btl_of(module);
    /* Only a peer that has a queue is made to wait, so that it cannot starve the others. */
    if (size > module->btl_max_send_size ||
        (tern_count_get(&btl->descriptors) >= DESCRIPTOR_LIMIT && atomic_load(&endpoint->blocked)))
        return NULL;
    return descriptor_new(btl, size, flags);
}

static int btl_free(mca_btl_base_module_t *module, mca_btl_base_descriptor_t *super)
{
    tern_count_add(&tern_btl_of(module)->descriptors, -1);
    descriptor_t *descriptor = descriptor_of(super);
    tern_pool_release(descriptor->pool, descriptor);
    return OPAL_SUCCESS;
}

static void attach_payload(mca_btl_base_descriptor_t *descriptor, const void *payload, size_t size)
{
    descriptor->des_segments[1].seg_addr.pval = (void *)payload;
    descriptor->des_segments[1].seg_len = size;
    descriptor->des_segment_count = 2;
}

static bool needs_packing(opal_convertor_t *convertor)
{
    return opal_convertor_need_buffers(convertor) ||
           convertor->flags & TERN_HOST_CONVERTOR_ON_DEVICE;
}

static mca_btl_base_descriptor_t *btl_prepare_src(mca_btl_base_module_t *module,
                                                  tern_endpoint_t *endpoint,
                                                  opal_convertor_t *convertor, uint8_t order,
                                                  size_t reserve, size_t *size, uint32_t flags)
{
    bool in_place = !needs_packing(convertor);
    *size = tern_min(*size, module->btl_max_send_size - reserve);
    mca_btl_base_descriptor_t *descriptor =
        btl_alloc(module, endpoint, order, reserve + (in_place ? 0 : *size), flags);
    if (!descriptor)
        return NULL;
    /* Given no buffer, the convertor returns the data's own address. */
    struct iovec piece = {in_place ? NULL : descriptor_of(descriptor)->data + reserve, *size};
    uint32_t pieces = 1;
    opal_convertor_pack(convertor, &piece, &pieces, size);
    if (in_place)
        attach_payload(descriptor, piece.iov_base, *size);
    else
        descriptor->des_segments[0].seg_len = reserve + *size;
    return descriptor;
}

static bool transmit(tern_btl_t *btl, tern_endpoint_t *endpoint, descriptor_t *descriptor)
{
    const mca_btl_base_segment_t *from = descriptor->segments;
    const tern_segment_t segments[2] = {{from[0].seg_addr.pval, from[0].seg_len},
                                        {from[1].seg_addr.pval, from[1].seg_len}};
    if (btl->submit)
        return btl->submit(endpoint, descriptor->tag, segments, descriptor);
    bool sent =
        btl->module.entries->inject->send(endpoint, descriptor->tag, segments[0].data,
                                          segments[0].size, segments[1].data, segments[1].size);
    if (btl->wake_progress_thread)
        btl->wake_progress_thread(endpoint);
    return sent;
}

static void finish(tern_btl_t *btl, tern_endpoint_t *endpoint, descriptor_t *descriptor,
                   bool was_queued)
{
    mca_btl_base_descriptor_t *super = &descriptor->super;
    uint32_t flags = super->des_flags;
    if (super->des_cbfunc && (was_queued || flags & MCA_BTL_DES_SEND_ALWAYS_CALLBACK))
        super->des_cbfunc(&btl->module.super, endpoint, super, OPAL_SUCCESS);
    if (flags & MCA_BTL_DES_FLAGS_BTL_OWNERSHIP)
        btl_free(&btl->module.super, super);
}

void tern_btl_sent(tern_btl_t *btl, tern_endpoint_t *endpoint, void *token)
{
    finish(btl, endpoint, token, true);
}

static void block(tern_btl_t *btl, tern_endpoint_t *endpoint)
{
    tern_lock(&btl->blocked_lock);
    tern_fifo_push(&btl->blocked, &endpoint->blocked_link);
    tern_count_add_alone(&btl->blocked_count, 1);
    tern_unlock(&btl->blocked_lock);
}

static int btl_send(mca_btl_base_module_t *module, tern_endpoint_t *endpoint,
                    mca_btl_base_descriptor_t *super, mca_btl_base_tag_t tag)
{
    tern_btl_t *btl = tern_btl_of(module);
    descriptor_t *descriptor = descriptor_of(super);
    descriptor->tag = tag;
    bool sent;
    if (btl->sends_inline) {
        sent = transmit(btl, endpoint, descriptor);
    } else {
        tern_lock(&endpoint->lock);
        sent = !endpoint->unsent.first && transmit(btl, endpoint, descriptor);
        if (!sent) {
            tern_fifo_push(&endpoint->unsent, &descriptor->link);
            if (!endpoint->blocked)
                block(btl, endpoint);
            endpoint->blocked = true;
        }
        tern_unlock(&endpoint->lock);
    }
    if (!sent || btl->submit)
        return 0;
    finish(btl, endpoint, descriptor, false);
    return 1;
}

static int btl_sendi(mca_btl_base_module_t *module, tern_endpoint_t *endpoint,
                     opal_convertor_t *convertor, void *header, size_t header_size,
                     size_t payload_size, uint8_t order, uint32_t flags, mca_btl_base_tag_t tag,
                     mca_btl_base_descriptor_t **fallback)
{
    tern_btl_t *btl = tern_btl_of(module);
    const tern_btl_entries_t *entries = btl->module.entries;
    size_t limit = btl->submit ? btl->attributes.short_limit : module->btl_max_send_size;
    bool sent = false;
    if (header_size + payload_size <= limit && !(payload_size && needs_packing(convertor))) {
        void *payload = NULL;
        if (payload_size)
            opal_convertor_get_current_pointer(convertor, &payload);
        if (!btl->sends_inline)
            tern_lock(&endpoint->lock);
        sent = !endpoint->unsent.first &&
               (btl->submit ? entries->inject_short : entries->inject->send)(
                   endpoint, tag, header, header_size, payload, payload_size);
        if (!btl->sends_inline)
            tern_unlock(&endpoint->lock);
    }
    if (!sent && fallback)
        *fallback = btl_alloc(module, endpoint, order, header_size + payload_size, flags);
    return sent ? OPAL_SUCCESS : OPAL_ERR_OUT_OF_RESOURCE;
}

void tern_btl_post(tern_btl_t *btl, tern_endpoint_t *endpoint, uint8_t tag, const void *header,
                   size_t header_size, const void *payload, size_t payload_size)
{
    mca_btl_base_descriptor_t *descriptor =
        descriptor_new(btl, header_size, MCA_BTL_DES_FLAGS_BTL_OWNERSHIP);
    memcpy(descriptor_of(descriptor)->data, header, header_size);
    attach_payload(descriptor, payload, payload_size);
    btl_send(&btl->module.super, endpoint, descriptor, tag);
}

/* The callbacks run with no lock held, since they send again. */
static int retry_endpoint(tern_btl_t *btl, tern_endpoint_t *endpoint)
{
    tern_fifo_t sent = {0};
    tern_lock(&endpoint->lock);
    int count = 0;
    for (descriptor_t *descriptor; (descriptor = tern_fifo_pop(&endpoint->unsent)); count++) {
        if (!transmit(btl, endpoint, descriptor)) {
            tern_fifo_push_front(&endpoint->unsent, &descriptor->link);
            break;
        }
        if (!btl->submit)
            tern_fifo_push(&sent, &descriptor->link);
    }
    endpoint->blocked = endpoint->unsent.first;
    if (endpoint->blocked)
        block(btl, endpoint);
    tern_unlock(&endpoint->lock);

    for (descriptor_t *descriptor; (descriptor = tern_fifo_pop(&sent));)
        finish(btl, endpoint, descriptor, true);
    return count;
}

int tern_btl_retry_blocked(tern_btl_t *btl)
{
    tern_lock(&btl->blocked_lock);
    tern_fifo_t endpoints = tern_fifo_take_all(&btl->blocked);
    tern_count_set(&btl->blocked_count, 0);
    tern_unlock(&btl->blocked_lock);

    int count = 0;
    for (tern_endpoint_t *endpoint; (endpoint = tern_fifo_pop(&endpoints));)
        count += retry_endpoint(btl, endpoint);
    return count;
}

void tern_btl_deliver_elsewhere(tern_btl_t *btl, const tern_receive_descriptor_t *arrival)
{
    if (!tern_rma_deliver(btl, arrival) && !tern_host_deliver(arrival))
        tern_malformed(&btl->module.super, "a tag that nothing here handles");
}

bool tern_btl_bind(mca_btl_base_module_t *module, const tern_contract_t *callbacks,
                   tern_refusal_t *refusal)
{
    tern_btl_t *btl = tern_btl_of(module);
    btl->bound = tern_callbacks_adopt(&btl->callbacks, callbacks, refusal);
    return btl->bound;
}

tern_lock_t *tern_btl_lock_of(tern_endpoint_t *endpoint)
{
    return &endpoint->lock;
}

static int btl_add_procs(mca_btl_base_module_t *module, size_t count, opal_proc_t **procs,
                         tern_endpoint_t **endpoints, opal_bitmap_t *reachable)
{
    for (size_t i = 0; i < count; i++) {
        endpoints[i] = tern_btl_of(module)->endpoint_of(tern_btl_of(module), procs[i]);
        if (endpoints[i] && reachable)
            opal_bitmap_set_bit(reachable, (int)i);
    }
    return OPAL_SUCCESS;
}

/* Endpoints last as long as their BTL: packets from the peer may still be on their way. */
static int btl_del_procs(mca_btl_base_module_t *module, size_t count, opal_proc_t **procs,
                         tern_endpoint_t **endpoints)
{
    (void)module, (void)count, (void)procs, (void)endpoints;
    return OPAL_SUCCESS;
}

void tern_btl_construct(tern_btl_t *btl)
{
    /* ob1 of Open MPI 4.1 knows device memory only if a BTL has done this. */
    tern_host_accelerator_open();
    mca_btl_base_module_t *module = &btl->module.super;
    btl->attributes.contract =
        (tern_contract_t){TERN_BTL_MAJOR, TERN_BTL_MINOR, sizeof btl->attributes};
    btl->module.attributes = &btl->attributes;
    btl->small_descriptors = (tern_pool_t){.item_size = sizeof(descriptor_t) + SMALL_DESCRIPTOR,
                                           .construct = descriptor_construct};
    btl->large_descriptors =
        (tern_pool_t){.item_size = sizeof(descriptor_t) + module->btl_max_send_size,
                      .construct = descriptor_construct};
    module->btl_flags |= MCA_BTL_FLAGS_SEND | MCA_BTL_FLAGS_SEND_INPLACE;
    module->btl_rndv_eager_limit = module->btl_eager_limit;
    module->btl_rdma_pipeline_send_length = module->btl_eager_limit;
    module->btl_rdma_pipeline_frag_size = INT_MAX;
    module->btl_add_procs = btl_add_procs;
    module->btl_del_procs = btl_del_procs;
    module->btl_alloc = btl_alloc;
    module->btl_free = btl_free;
    module->btl_prepare_src = btl_prepare_src;
    module->btl_send = btl_send;
    module->btl_sendi = btl->submit && !btl->attributes.short_limit ? NULL : btl_sendi;
    module->btl_dump = mca_btl_base_dump;
    tern_rma_construct(btl);
    mca_btl_base_param_verify(module);
}

void tern_btl_destruct(tern_btl_t *btl)
{
    tern_pool_destruct(&btl->small_descriptors);
    tern_pool_destruct(&btl->large_descriptors);
    tern_rma_destruct(btl);
    btl->bound = false;
    btl->callbacks = (tern_callback_table_t){0};
    btl->blocked = (tern_fifo_t){0};
    tern_count_set(&btl->blocked_count, 0);
    while (btl->waiting_rma.first)
        free(tern_fifo_pop(&btl->waiting_rma));
}

mca_btl_base_module_t **tern_btl_modules(tern_btl_t *btl, int *count)
{
    mca_btl_base_module_t **modules = tern_malloc(sizeof(mca_btl_base_module_t *));
    modules[0] = &btl->module.super;
    *count = 1;
    return modules;
}
