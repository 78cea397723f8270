/* Passes puts, gets and atomics to the transport, or emulates them with packets. */
#include "btl/common/rma.h"

#include "btl/common/cache.h"
#include "btl/common/cookies.h"
#include "util/copy.h"
#include "util/memory.h"

enum { TAG_REQUEST = MCA_BTL_TAG_BTL + 0x1e, TAG_REPLY };

enum { MOST_WAITING = 64 };

/* An operation has one piece under way at a time. The data of a put follows the request, and that
 * of a get or an atomic follows the reply. */
typedef struct request {
    uint64_t id;
    uint64_t key;
    uint64_t address;
    uint32_t size;
    uint32_t kind;
    union {
        tern_atomic_t atomic;
        uint64_t cookie; /* with the last piece of a notified write */
    };
} request_t;

typedef struct reply {
    uint64_t id;
    uint64_t fetched;
} reply_t;

typedef struct operation {
    tern_rma_t rma;
    uint64_t id;
    size_t done;
} operation_t;

/* A key may arrive on any module of the component that made it. */
static tern_ids_t regions;
static size_t module_count;

void tern_rma_complete(tern_btl_t *btl, const tern_rma_t *rma)
{
    if (rma->callback)
        rma->callback(&btl->module.super, rma->endpoint, rma->local, rma->local_handle,
                      rma->context, rma->data, OPAL_SUCCESS);
    tern_count_add(&btl->rma_under_way, -1);
}

static size_t piece_size(const tern_btl_t *btl, const operation_t *operation)
{
    return tern_min(operation->rma.size - operation->done,
                    btl->module.super.btl_max_send_size - sizeof(request_t));
}

static void request_piece(tern_btl_t *btl, const operation_t *operation)
{
    const tern_rma_t *rma = &operation->rma;
    request_t request = {.id = operation->id,
                         .key = rma->key,
                         .address = rma->remote + operation->done,
                         .size = piece_size(btl, operation),
                         .kind = rma->kind,
                         .atomic = rma->atomic};
    bool put = rma->kind == TERN_RMA_PUT;
    if (put && operation->done + request.size == rma->size)
        request.cookie = rma->cookie;
    tern_btl_post(btl, rma->endpoint, TAG_REQUEST, &request, sizeof request,
                  put ? rma->local + operation->done : NULL, put ? request.size : 0);
}

bool tern_rma_issue(tern_btl_t *btl, const tern_rma_t *rma)
{
    tern_count_add(&btl->rma_under_way, 1);
    tern_rma_outcome_t outcome = !rma->size                              ? TERN_RMA_DONE
                                 : rma->device.origin == TERN_NOT_PINNED ? TERN_RMA_EMULATE
                                                                         : btl->perform(rma);
    if (outcome == TERN_RMA_NO_ROOM)
        tern_count_add(&btl->rma_under_way, -1);
    if (outcome == TERN_RMA_DONE)
        tern_rma_complete(btl, rma);
    if (outcome == TERN_RMA_EMULATE) {
        operation_t *operation = tern_malloc(sizeof *operation);
        *operation = (operation_t){.rma = *rma};
        operation->id = tern_ids_add(&btl->operations, operation);
        request_piece(btl, operation);
    }
    return outcome != TERN_RMA_NO_ROOM;
}

int tern_rma_start(tern_btl_t *btl, tern_rma_t rma,
                   const mca_btl_base_registration_handle_t *remote_handle)
{
    if (rma.kind == TERN_RMA_ATOMIC) {
        /* Arm and the devices need the word aligned. Otherwise the caller takes a lock. */
        if (!tern_atomic_is_supported(&rma.atomic) || rma.remote % rma.atomic.width)
            return OPAL_ERR_NOT_SUPPORTED;
        rma.size = rma.atomic.width;
    }
    /* The handle is a copy in somebody's packet, of any alignment. */
    const char *handle = (const char *)remote_handle;
    if (handle)
        memcpy(&rma.key, handle, sizeof rma.key);
    if (handle && btl->register_memory)
        memcpy(&rma.device, handle + sizeof rma.key, sizeof rma.device);

    bool fits = rma.size <= btl->module.super.btl_put_limit;
    /* Pieces land in any order, so none of them could notify. */
    if (rma.cookie && !fits)
        return OPAL_ERR_NOT_SUPPORTED;
    if (fits && tern_rma_issue(btl, &rma))
        return OPAL_SUCCESS;
    if (tern_count_get(&btl->waiting_rma_count) >= MOST_WAITING)
        return OPAL_ERR_OUT_OF_RESOURCE;
    tern_rma_divide(btl, &rma);
    return OPAL_SUCCESS;
}

static tern_segment_t split(tern_btl_t *btl, const tern_receive_descriptor_t *arrival, void *header,
                            size_t size)
{
    tern_segment_t payload;
    if (!arrival->endpoint || !tern_receive_split(arrival, size, &payload))
        tern_malformed(&btl->module.super,
                       "a one-sided packet of the wrong length or from no known peer");
    memcpy(header, arrival->segments[0].data, size);
    return payload;
}

typedef struct relayed {
    tern_btl_t *btl; /* on which the request came */
    reply_t reply;
} relayed_t;

static void on_relayed(mca_btl_base_module_t *module, tern_endpoint_t *self, void *local,
                       mca_btl_base_registration_handle_t *handle, void *requester, void *data,
                       int status)
{
    (void)module, (void)self, (void)local, (void)handle, (void)status;
    relayed_t *relayed = data;
    tern_btl_post(relayed->btl, requester, TAG_REPLY, &relayed->reply, sizeof(reply_t), NULL, 0);
    free(relayed);
}

/* Has this process's own device carry out the atomic of a peer whose device cannot. */
static void relay(tern_btl_t *btl, tern_endpoint_t *requester, const request_t *request,
                  const mca_btl_base_registration_handle_t *region)
{
    relayed_t *relayed = tern_malloc(sizeof *relayed);
    *relayed = (relayed_t){btl, {.id = request->id}};
    tern_btl_t *owner = region->owner;
    tern_rma_divide(owner, &(tern_rma_t){.kind = TERN_RMA_ATOMIC,
                                         .endpoint = owner->endpoint_of(owner, tern_host_self()),
                                         .local = (char *)&relayed->reply.fetched,
                                         .remote = request->address,
                                         .key = region->key,
                                         .device = region->device,
                                         .size = request->size,
                                         .atomic = request->atomic,
                                         .callback = on_relayed,
                                         .context = requester,
                                         .data = relayed});
}

char *tern_rma_locate(tern_btl_t *btl, uint64_t key, uint64_t address, size_t size,
                      const mca_btl_base_registration_handle_t **found)
{
    const mca_btl_base_registration_handle_t *region = tern_ids_find(&regions, key);
    uint64_t offset = region ? address - (uintptr_t)region->base : 0;
    if (!region || offset > region->size || size > region->size - offset)
        tern_malformed(&btl->module.super, "a one-sided access outside the registered memory");
    if (found)
        *found = region;
    return region->base + offset;
}

static void on_request(tern_btl_t *btl, const tern_receive_descriptor_t *arrival)
{
    request_t request;
    tern_segment_t payload = split(btl, arrival, &request, sizeof request);
    const mca_btl_base_registration_handle_t *region;
    char *target = tern_rma_locate(btl, request.key, request.address, request.size, &region);

    bool is_atomic = request.kind == TERN_RMA_ATOMIC && tern_atomic_is_supported(&request.atomic) &&
                     request.size == request.atomic.width && request.address % request.size == 0;
    if (is_atomic && region->owner->relays_atomics && region->pinned &&
        tern_atomic_is_basic(&request.atomic)) {
        relay(btl, arrival->endpoint, &request, region);
        return;
    }

    reply_t reply = {.id = request.id};
    size_t returned = 0;
    if (request.kind == TERN_RMA_PUT && payload.size == request.size)
        tern_copy(target, payload.data, payload.size);
    else if (request.kind == TERN_RMA_GET &&
             request.size <= btl->module.super.btl_max_send_size - sizeof reply)
        returned = request.size;
    else if (is_atomic)
        tern_atomic_apply(&request.atomic, target, &reply.fetched);
    else
        tern_malformed(&btl->module.super,
                       "a one-sided request of an unknown kind or the wrong size");
    tern_btl_t *owner = region->owner;
    tern_btl_post(btl, arrival->endpoint, TAG_REPLY, &reply, sizeof reply, target, returned);
    if (request.kind != TERN_RMA_PUT || !request.cookie)
        return;
    if (!owner->cookies || request.cookie >> TERN_COOKIE_BITS)
        tern_malformed(&btl->module.super, "the cookie of no write that is expected");
    tern_cookies_deliver(owner, (uint32_t)request.cookie);
}

static void on_reply(tern_btl_t *btl, const tern_receive_descriptor_t *arrival)
{
    reply_t reply;
    tern_segment_t payload = split(btl, arrival, &reply, sizeof reply);
    operation_t *operation = tern_ids_find(&btl->operations, reply.id);
    if (!operation)
        tern_malformed(&btl->module.super, "a reply to no one-sided request");
    const tern_rma_t *rma = &operation->rma;
    size_t size = piece_size(btl, operation);
    if (payload.size != (rma->kind == TERN_RMA_GET ? size : 0))
        tern_malformed(&btl->module.super, "a one-sided reply of the wrong size");
    if (rma->kind == TERN_RMA_GET)
        tern_copy(rma->local + operation->done, payload.data, size);
    else if (rma->kind == TERN_RMA_ATOMIC && rma->local)
        memcpy(rma->local, &reply.fetched, size);

    operation->done += size;
    if (operation->done < rma->size) {
        request_piece(btl, operation);
        return;
    }
    tern_ids_remove(&btl->operations, operation->id);
    tern_rma_complete(btl, rma);
    free(operation);
}

bool tern_rma_deliver(tern_btl_t *btl, const tern_receive_descriptor_t *arrival)
{
    if (arrival->tag == TAG_REQUEST)
        on_request(btl, arrival);
    else if (arrival->tag == TAG_REPLY)
        on_reply(btl, arrival);
    else
        return false;
    return true;
}

typedef mca_btl_base_registration_handle_t handle_t;

static handle_t *btl_register_mem(mca_btl_base_module_t *module, tern_endpoint_t *endpoint,
                                  void *base, size_t size, uint32_t flags)
{
    (void)endpoint;
    tern_btl_t *btl = tern_btl_of(module);
    handle_t *region = tern_malloc(sizeof *region);
    *region =
        (handle_t){.base = base, .size = size, .owner = btl, .device.origin = TERN_NOT_PINNED};
    /* A PML that exposes a message has a faster way than the emulation. A window has none. */
    bool is_message = flags & (MCA_BTL_REG_FLAG_REMOTE_READ | MCA_BTL_REG_FLAG_REMOTE_WRITE) &&
                      !(flags & MCA_BTL_REG_FLAG_REMOTE_ATOMIC);
    if (btl->cache && !tern_cache_pin(btl, region, flags) && is_message) {
        free(region);
        return NULL;
    }
    region->key = tern_ids_add(&regions, region);
    return region;
}

static int btl_deregister_mem(mca_btl_base_module_t *module, handle_t *region)
{
    tern_btl_t *btl = tern_btl_of(module);
    tern_ids_remove(&regions, region->key);
    tern_cache_unpin(btl, region);
    free(region);
    return OPAL_SUCCESS;
}

/* Waits for all peers. The one-sided component counts on at least one poll. */
static int btl_flush(mca_btl_base_module_t *module, tern_endpoint_t *endpoint)
{
    (void)endpoint;
    do
        opal_progress();
    while (atomic_load(&tern_btl_of(module)->rma_under_way));
    return OPAL_SUCCESS;
}

static int btl_put(mca_btl_base_module_t *module, tern_endpoint_t *endpoint, void *local,
                   uint64_t remote, handle_t *local_handle, handle_t *remote_handle, size_t size,
                   int flags, int order, mca_btl_base_rdma_completion_fn_t callback, void *context,
                   void *data)
{
    (void)flags, (void)order;
    tern_rma_t rma = {TERN_RMA_PUT, endpoint, local, local_handle, remote,
                      callback,     context,  data,  .size = size};
    return tern_rma_start(tern_btl_of(module), rma, remote_handle);
}

static int btl_get(mca_btl_base_module_t *module, tern_endpoint_t *endpoint, void *local,
                   uint64_t remote, handle_t *local_handle, handle_t *remote_handle, size_t size,
                   int flags, int order, mca_btl_base_rdma_completion_fn_t callback, void *context,
                   void *data)
{
    (void)flags, (void)order;
    tern_rma_t rma = {TERN_RMA_GET, endpoint, local, local_handle, remote,
                      callback,     context,  data,  .size = size};
    return tern_rma_start(tern_btl_of(module), rma, remote_handle);
}

static int btl_atomic_fop(mca_btl_base_module_t *module, tern_endpoint_t *endpoint, void *local,
                          uint64_t remote, handle_t *local_handle, handle_t *remote_handle,
                          mca_btl_base_atomic_op_t operation, uint64_t operand, int flags,
                          int order, mca_btl_base_rdma_completion_fn_t callback, void *context,
                          void *data)
{
    (void)order;
    tern_rma_t rma = {
        TERN_RMA_ATOMIC, endpoint, local,
        local_handle,    remote,   callback,
        context,         data,     .atomic = tern_atomic_of(operation, operand, 0, flags)};
    return tern_rma_start(tern_btl_of(module), rma, remote_handle);
}

static int btl_atomic_op(mca_btl_base_module_t *module, tern_endpoint_t *endpoint, uint64_t remote,
                         handle_t *remote_handle, mca_btl_base_atomic_op_t operation,
                         uint64_t operand, int flags, int order,
                         mca_btl_base_rdma_completion_fn_t callback, void *context, void *data)
{
    return btl_atomic_fop(module, endpoint, NULL, remote, NULL, remote_handle, operation, operand,
                          flags, order, callback, context, data);
}

static int btl_atomic_cswap(mca_btl_base_module_t *module, tern_endpoint_t *endpoint, void *local,
                            uint64_t remote, handle_t *local_handle, handle_t *remote_handle,
                            uint64_t compare, uint64_t value, int flags, int order,
                            mca_btl_base_rdma_completion_fn_t callback, void *context, void *data)
{
    (void)order;
    tern_rma_t rma = {TERN_RMA_ATOMIC,
                      endpoint,
                      local,
                      local_handle,
                      remote,
                      callback,
                      context,
                      data,
                      .atomic = tern_atomic_of(TERN_ATOMIC_COMPARE_SWAP, value, compare, flags)};
    return tern_rma_start(tern_btl_of(module), rma, remote_handle);
}

void tern_rma_construct(tern_btl_t *btl)
{
    mca_btl_base_module_t *module = &btl->module.super;
    module_count++;
    module->btl_flags |= MCA_BTL_FLAGS_RDMA | MCA_BTL_FLAGS_ATOMIC_OPS | MCA_BTL_FLAGS_ATOMIC_FOPS |
                         TERN_HOST_BTL_REMOTE_COMPLETION;
    module->btl_atomic_flags = btl->relays_atomics ? TERN_ATOMIC_BASIC : TERN_ATOMIC_SUPPORT;
    module->btl_registration_handle_size =
        sizeof(uint64_t) + (btl->register_memory ? sizeof(tern_device_key_t) : 0);
    if (module->btl_flags & MCA_BTL_FLAGS_RDMA_FLUSH)
        module->btl_flush = btl_flush;
    module->btl_get_local_registration_threshold = SIZE_MAX;
    module->btl_put_local_registration_threshold = SIZE_MAX;
    module->btl_register_mem = btl_register_mem;
    module->btl_deregister_mem = btl_deregister_mem;
    module->btl_put = btl_put;
    module->btl_get = btl_get;
    module->btl_atomic_op = btl_atomic_op;
    module->btl_atomic_fop = btl_atomic_fop;
    module->btl_atomic_cswap = btl_atomic_cswap;
}

void tern_rma_destruct(tern_btl_t *btl)
{
    tern_table_destruct(&btl->operations.objects);
    if (!--module_count)
        tern_table_destruct(&regions.objects);
}
