/* Issues a window's puts, gets and atomics on its transport. */
#include "osc/rdma.h"

#include "util/memory.h"

/* A transport that emulates its transfers would queue one for each block of a long layout. */
enum { MOST_UNDER_WAY = 1024 };

static void on_completion(mca_btl_base_module_t *btl, struct mca_btl_base_endpoint_t *endpoint,
                          void *local, mca_btl_base_registration_handle_t *handle, void *context,
                          void *operation, int status)
{
    (void)endpoint, (void)local, (void)handle, (void)context;
    if (status != OPAL_SUCCESS)
        tern_transport_failed(btl, NULL, opal_strerror(status));
    tern_osc_operation_release(operation);
}

/* If the transport has had no room, this gives it a turn and returns true. */
static bool must_repeat(const tern_osc_operation_t *operation, int result, tern_waiter_t *waiter)
{
    const tern_osc_window_t *window = operation->window;
    if (result >= 0)
        return false;
    if (result != OPAL_ERR_OUT_OF_RESOURCE)
        tern_transport_failed(window->btl,
                              &ompi_comm_peer_lookup(window->comm, operation->target->rank)->super,
                              opal_strerror(result));
    tern_wait_turn(waiter, NULL);
    return true;
}

static void transfer(tern_osc_operation_t *operation, bool puts, char *local, uint64_t remote,
                     size_t size)
{
    mca_btl_base_module_t *btl = operation->window->btl;
    const tern_osc_target_t *target = operation->target;
    void *key = operation->window->addresses[target->rank].key;
    tern_waiter_t waiter = {0};
    while (tern_count_get(&operation->references) > MOST_UNDER_WAY)
        tern_wait_turn(&waiter, NULL);
    tern_osc_operation_retain(operation);
    int result;
    do
        result = (puts ? btl->btl_put : btl->btl_get)(
            btl, target->endpoint, local, remote, operation->registration, key, size, 0,
            MCA_BTL_NO_ORDER, on_completion, NULL, operation);
    while (must_repeat(operation, result, &waiter));
}

void tern_osc_rdma_start(tern_osc_operation_t *operation, const tern_osc_access_t *access)
{
    mca_btl_base_module_t *btl = operation->window->btl;
    bool puts = access->kind == TERN_OSC_PUT;
    char *local = puts ? (char *)access->source : access->result;
    if (access->size > (puts ? btl->btl_put_local_registration_threshold
                             : btl->btl_get_local_registration_threshold))
        operation->registration =
            btl->btl_register_mem(btl, operation->target->endpoint, local, access->size,
                                  puts ? 0 : MCA_BTL_REG_FLAG_LOCAL_WRITE);

    uint64_t base = operation->window->addresses[operation->target->rank].base + access->offset;
    tern_cursor_t cursor;
    tern_cursor_construct(&cursor, access->datatype, access->count);
    for (size_t done = 0; done < access->size;) {
        tern_blocks_t blocks = tern_cursor_take(&cursor, access->size - done);
        for (size_t i = 0; i < blocks.count; i++, done += blocks.size)
            transfer(operation, puts, local + done, base + blocks.offset + i * blocks.stride,
                     blocks.size);
    }
    tern_cursor_destruct(&cursor);
}

static void move_and_wait(tern_osc_window_t *window, tern_osc_target_t *target,
                          tern_osc_access_t access, tern_osc_kind_t kind, char *values)
{
    tern_osc_operation_t *operation = tern_osc_operation_new(window, target);
    access.kind = kind;
    access.source = access.result = values;
    tern_osc_rdma_start(operation, &access);
    tern_osc_operation_await(operation);
}

void tern_osc_rdma_accumulate(tern_osc_window_t *window, tern_osc_target_t *target,
                              const tern_osc_access_t *access)
{
    char *values = tern_malloc(access->size);
    if (access->result || access->reduction.operation != OMPI_OP_REPLACE)
        move_and_wait(window, target, *access, TERN_OSC_GET, values);
    if (access->result)
        memcpy(access->result, values, access->size);
    if (access->source) {
        tern_osc_reduce(access->reduction, access->source, values, access->size);
        move_and_wait(window, target, *access, TERN_OSC_PUT, values);
    }
    free(values);
}

uint64_t tern_osc_rdma_update(tern_osc_window_t *window, tern_osc_target_t *target, size_t offset,
                              bool adds, uint64_t operand)
{
    mca_btl_base_module_t *btl = window->btl;
    tern_osc_address_t *address = &window->addresses[target->rank];
    void *key = address->state_key;
    uint64_t old = 0, remote = address->state + offset;
    tern_osc_operation_t *operation = tern_osc_operation_new(window, target);
    tern_osc_operation_retain(operation);
    /* This may release a lock that guards loads from this rank's own memory. On Arm, the barrier
     * before a device's doorbell orders only stores. */
    atomic_thread_fence(memory_order_release);
    tern_waiter_t waiter = {0};
    int result;
    do
        result =
            adds ? btl->btl_atomic_fop(btl, target->endpoint, &old, remote, NULL, key,
                                       MCA_BTL_ATOMIC_ADD, operand, 0, MCA_BTL_NO_ORDER,
                                       on_completion, NULL, operation)
                 : btl->btl_atomic_cswap(btl, target->endpoint, &old, remote, NULL, key, 0, operand,
                                         0, MCA_BTL_NO_ORDER, on_completion, NULL, operation);
    while (must_repeat(operation, result, &waiter));
    tern_osc_operation_await(operation);
    return old;
}
