/* Checks each put, get and accumulate, and chooses its route. */
#include "osc/access.h"

#include "common/help.h"
#include "osc/locks.h"
#include "osc/messages.h"
#include "osc/rdma.h"
#include "osc/regions.h"
#include "osc/server.h"
#include "osc/sync.h"
#include "pml/report/profile.h"
#include "pml/report/traffic.h"
#include "util/memory.h"

/* Up to so many bytes, an access costs less as one of a batch than as a transfer of its own. */
enum { SHORT_ACCESS = 1024 };

/* This is one of a call's buffers. It has no datatype if the call has no such buffer. */
typedef struct side {
    const void *address;
    size_t count;
    ompi_datatype_t *datatype;
} side_t;

typedef struct call {
    ompi_win_t *win;
    int rank;
    ptrdiff_t displacement;
    side_t source, result;
    ompi_request_t **request; /* null unless the call returns one */
} call_t;

static size_t size_of(side_t side)
{
    return side.count * side.datatype->super.size;
}

static bool is_in_fixed_memory(const tern_osc_address_t *address, const tern_osc_access_t *access)
{
    const opal_datatype_t *type = &access->datatype->super;
    __int128 reach = (__int128)(access->count - 1) * (type->ub - type->lb);
    __int128 offset = access->offset;
    return offset + type->true_lb + (reach < 0 ? reach : 0) >= 0 &&
           offset + type->true_ub + (reach > 0 ? reach : 0) <= address->size;
}

/* Without its target's state an origin cannot tell, and the target checks the command. */
static bool is_in_attached_memory(tern_osc_window_t *window, int rank,
                                  const tern_osc_access_t *access)
{
    if (rank != window->rank && window->state_kind != TERN_OSC_MAPPED_STATE)
        return true;
    bool is_inside = true;
    tern_cursor_t cursor;
    tern_cursor_construct(&cursor, access->datatype, access->count);
    tern_osc_lock(window);
    for (size_t left = access->size; left && is_inside;) {
        tern_blocks_t blocks = tern_cursor_take(&cursor, left);
        blocks.offset += access->offset;
        is_inside = tern_osc_has_blocks(window, rank, blocks);
        left -= blocks.size * blocks.count;
    }
    tern_osc_unlock(window);
    tern_cursor_destruct(&cursor);
    return is_inside;
}

/* Sets the access's size and offset, or returns the error. */
static int measure(tern_osc_window_t *window, const call_t *call, tern_osc_access_t *access)
{
    const tern_osc_address_t *address = &window->addresses[call->rank];
    size_t room = access->count * access->datatype->super.size;
    access->size = call->source.datatype ? size_of(call->source) : room;
    if (access->size > room || (call->result.datatype && access->size > size_of(call->result)))
        return MPI_ERR_TRUNCATE;
    if (!access->size)
        return OMPI_SUCCESS;
    size_t element =
        access->kind == TERN_OSC_ACCUMULATE ? tern_osc_element_size(access->reduction) : 1;
    if (!element || (element > 1 && access->size % element))
        return MPI_ERR_OP;
    bool is_inside = !__builtin_mul_overflow(call->displacement, address->unit, &access->offset) &&
                     (window->is_dynamic ? is_in_attached_memory(window, call->rank, access)
                                         : is_in_fixed_memory(address, access));
    return is_inside ? OMPI_SUCCESS : OMPI_ERR_RMA_RANGE;
}

static char *first_byte(side_t side)
{
    return tern_displace(side.address, side.datatype->super.true_lb);
}

static void pack_origin(tern_osc_operation_t *operation, const call_t *call,
                        tern_osc_access_t *access)
{
    side_t source = call->source, result = call->result;
    if (source.datatype && tern_is_contiguous(source.datatype, source.count)) {
        access->source = first_byte(source);
    } else if (source.datatype) {
        access->source = operation->source_copy = tern_malloc(access->size);
        tern_pack(source.address, source.count, source.datatype, operation->source_copy);
    }
    if (result.datatype && tern_is_contiguous(result.datatype, result.count)) {
        access->result = first_byte(result);
    } else if (result.datatype) {
        access->result = operation->result_copy = tern_malloc(access->size);
        operation->result_size = access->size;
        tern_buffer_construct(&operation->result, result.address, result.count, result.datatype);
    }
}

/* Tells whether an origin can do without its target's process. It then accumulates under the lock
 * in the target's state. */
static bool works_alone(const tern_osc_window_t *window)
{
    return window->is_mapped ||
           (window->state_kind != TERN_OSC_NO_STATE && tern_osc_is_passive(window));
}

/* One element takes a fraction of the time if a neighbour computes it, which it does under the same
 * lock. ob1 needs the target's polling for these too. */
static bool accumulates_alone(const tern_osc_window_t *window, int rank,
                              const tern_osc_access_t *access)
{
    return access->kind == TERN_OSC_ACCUMULATE && works_alone(window) &&
           (window->state_kind == TERN_OSC_DEVICE_STATE || tern_osc_is_local(window, rank) ||
            access->size > sizeof(uint64_t));
}

static void accumulate_alone(tern_osc_window_t *window, tern_osc_target_t *target,
                             const tern_osc_access_t *access)
{
    tern_osc_lock_accumulates(window, target);
    if (tern_osc_is_local(window, target->rank))
        tern_osc_apply(tern_osc_local_base(window, target->rank), access);
    else
        tern_osc_rdma_accumulate(window, target, access);
    tern_osc_unlock_accumulates(window, target);
}

/* A short access goes with the commands that its target has to carry out anyway: those that end an
 * active epoch, or the request for a single lock. Only a get does not wait for the former. Over
 * sockets a transfer of its own gains nothing, so all that fits a command is batched. */
static bool goes_by_rdma(const tern_osc_window_t *window, const tern_osc_target_t *target,
                         const tern_osc_access_t *access)
{
    if (!target->endpoint || access->kind == TERN_OSC_ACCUMULATE ||
        tern_osc_is_local(window, target->rank))
        return false;
    if (works_alone(window))
        return true;
    if (window->is_over_sockets && access->size <= TERN_OSC_PIECE)
        return false;
    bool has_company = tern_osc_is_passive(window)
                           ? window->epoch == TERN_OSC_LOCK_EPOCH && target->may_lack_lock
                           : access->kind == TERN_OSC_PUT;
    return tern_is_contiguous(access->datatype, access->count) &&
           (access->size > SHORT_ACCESS || !has_company);
}

typedef enum { BY_COMMAND, BY_RDMA, ACCUMULATE_ALONE } route_t;

/* Also waits for what has to come before an access that takes this route. */
static route_t choose_route(tern_osc_window_t *window, tern_osc_target_t *target,
                            const tern_osc_access_t *access)
{
    if (accumulates_alone(window, target->rank, access)) {
        /* An origin's accumulates take effect in their order, whichever way each goes. */
        tern_osc_finish_commands(window, target);
        return ACCUMULATE_ALONE;
    }
    if (!goes_by_rdma(window, target, access))
        return BY_COMMAND;
    tern_osc_confirm_lock(window, target);
    return BY_RDMA;
}

static void dispatch(tern_osc_operation_t *operation, const tern_osc_access_t *access,
                     route_t route)
{
    tern_osc_window_t *window = operation->window;
    tern_osc_target_t *target = operation->target;
    bool is_local = tern_osc_is_local(window, target->rank);
    if (route == ACCUMULATE_ALONE) {
        accumulate_alone(window, target, access);
    } else if (is_local && access->kind != TERN_OSC_ACCUMULATE) {
        tern_osc_apply(tern_osc_local_base(window, target->rank), access);
    } else if (route == BY_RDMA) {
        tern_osc_rdma_start(operation, access);
    } else {
        tern_osc_lock(window);
        if (is_local)
            tern_osc_apply(window->base, access);
        else
            tern_osc_send_access(operation, access);
        /* A request's result is on its way at once, unless it is one of a burst. */
        if (operation->request && access->result && tern_count_get(&target->outstanding) == 1)
            tern_osc_start_flush(window, target, false);
        tern_osc_unlock(window);
    }
}

/* A put or get with contiguous memory at a local target is one pass over the origin's layout. */
static bool try_to_copy(const tern_osc_window_t *window, const call_t *call,
                        const tern_osc_access_t *access)
{
    if (access->kind == TERN_OSC_ACCUMULATE || !tern_osc_is_local(window, call->rank) ||
        !tern_is_contiguous(access->datatype, access->count))
        return false;
    char *memory = tern_displace(tern_osc_local_base(window, call->rank),
                                 access->offset + access->datatype->super.true_lb);
    side_t source = call->source, result = call->result;
    if (source.datatype)
        tern_pack(source.address, source.count, source.datatype, memory);
    else if (result.datatype)
        tern_unpack((void *)result.address, result.count, result.datatype, memory, access->size);
    return true;
}

static bool is_contiguous_or_absent(side_t side)
{
    return !side.datatype || tern_is_contiguous(side.datatype, side.count);
}

/* A short command between contiguous buffers needs no state but its place in the batch. */
static bool try_to_batch(tern_osc_window_t *window, tern_osc_target_t *target, const call_t *call,
                         tern_osc_access_t *access)
{
    if (tern_osc_is_local(window, call->rank) || !tern_osc_is_short(access) ||
        (call->request && call->result.datatype) || !is_contiguous_or_absent(call->source) ||
        !is_contiguous_or_absent(call->result))
        return false;
    access->source = call->source.datatype ? first_byte(call->source) : NULL;
    access->result = call->result.datatype ? first_byte(call->result) : NULL;
    tern_osc_lock(window);
    tern_osc_send_short(window, target, NULL, access);
    tern_osc_unlock(window);
    return true;
}

void tern_osc_refuse_device_memory(const char *role, const void *address, size_t count,
                                   const ompi_datatype_t *datatype)
{
    tern_device_address_t found;
    if (tern_accelerator && tern_find_device_memory(address, count, datatype, &found))
        tern_fatal("one-sided-on-device", tern_host_rank(tern_host_self()),
                   tern_host_name(tern_host_self()), role, (const void *)found.address,
                   tern_accelerator);
}

TERN_INLINE void check_memory(const char *role, side_t side)
{
    if (TERN_UNLIKELY(tern_accelerator) && side.datatype &&
        !tern_is_known_host_buffer(side.address, side.datatype))
        tern_osc_refuse_device_memory(role, side.address, side.count, side.datatype);
}

static int perform(const call_t *call, tern_osc_access_t access)
{
    tern_osc_window_t *window = tern_osc_window_of(call->win);
    TERN_TIMED_SCOPE(window->comm, call->rank);
    check_memory("an origin buffer", call->source);
    check_memory("a buffer for a result", call->result);
    tern_osc_target_t *target = tern_osc_target_of(window, call->rank);
    int result = tern_osc_open(window, target) ? measure(window, call, &access) : OMPI_ERR_RMA_SYNC;
    if (call->request)
        *call->request = &ompi_request_empty;
    if (TERN_UNLIKELY(tern_settings.is_reporting) && result == OMPI_SUCCESS)
        tern_traffic_count_access(window->comm, call->rank, access.size,
                                  access.kind == TERN_OSC_PUT   ? TERN_PUTS
                                  : access.kind == TERN_OSC_GET ? TERN_GETS
                                                                : TERN_ACCUMULATES);
    if (result != OMPI_SUCCESS || !access.size || try_to_copy(window, call, &access))
        return result;
    route_t route = choose_route(window, target, &access);
    if (route == BY_COMMAND && try_to_batch(window, target, call, &access))
        return OMPI_SUCCESS;
    tern_osc_operation_t *operation = tern_osc_operation_new(window, target);
    if (call->request)
        *call->request = tern_osc_operation_request(operation, call->win);
    pack_origin(operation, call, &access);
    dispatch(operation, &access, route);
    tern_osc_operation_release(operation);
    return OMPI_SUCCESS;
}

static int rput(const void *origin, tern_host_osc_count_t origin_count,
                ompi_datatype_t *origin_type, int rank, ptrdiff_t displacement,
                tern_host_osc_count_t count, ompi_datatype_t *datatype, ompi_win_t *win,
                ompi_request_t **request)
{
    return perform(&(call_t){win, rank, displacement, .source = {origin, origin_count, origin_type},
                             .request = request},
                   (tern_osc_access_t){TERN_OSC_PUT, .count = count, .datatype = datatype});
}

static int rget(void *origin, tern_host_osc_count_t origin_count, ompi_datatype_t *origin_type,
                int rank, ptrdiff_t displacement, tern_host_osc_count_t count,
                ompi_datatype_t *datatype, ompi_win_t *win, ompi_request_t **request)
{
    return perform(&(call_t){win, rank, displacement, .result = {origin, origin_count, origin_type},
                             .request = request},
                   (tern_osc_access_t){TERN_OSC_GET, .count = count, .datatype = datatype});
}

static int rget_accumulate(const void *origin, tern_host_osc_count_t origin_count,
                           ompi_datatype_t *origin_type, void *result,
                           tern_host_osc_count_t result_count, ompi_datatype_t *result_type,
                           int rank, ptrdiff_t displacement, tern_host_osc_count_t count,
                           ompi_datatype_t *datatype, ompi_op_t *op, ompi_win_t *win,
                           ompi_request_t **request)
{
    /* With MPI_NO_OP the origin's arguments may be anything. */
    side_t source = op == MPI_NO_OP ? (side_t){0} : (side_t){origin, origin_count, origin_type};
    return perform(
        &(call_t){win, rank, displacement, source, {result, result_count, result_type}, request},
        (tern_osc_access_t){TERN_OSC_ACCUMULATE, tern_osc_reduction_of(op, datatype),
                            .count = count, .datatype = datatype});
}

static int raccumulate(const void *origin, tern_host_osc_count_t origin_count,
                       ompi_datatype_t *origin_type, int rank, ptrdiff_t displacement,
                       tern_host_osc_count_t count, ompi_datatype_t *datatype, ompi_op_t *op,
                       ompi_win_t *win, ompi_request_t **request)
{
    return rget_accumulate(origin, origin_count, origin_type, NULL, 0, NULL, rank, displacement,
                           count, datatype, op, win, request);
}

static int put(const void *origin, tern_host_osc_count_t origin_count, ompi_datatype_t *origin_type,
               int rank, ptrdiff_t displacement, tern_host_osc_count_t count,
               ompi_datatype_t *datatype, ompi_win_t *win)
{
    return rput(origin, origin_count, origin_type, rank, displacement, count, datatype, win, NULL);
}

static int get(void *origin, tern_host_osc_count_t origin_count, ompi_datatype_t *origin_type,
               int rank, ptrdiff_t displacement, tern_host_osc_count_t count,
               ompi_datatype_t *datatype, ompi_win_t *win)
{
    return rget(origin, origin_count, origin_type, rank, displacement, count, datatype, win, NULL);
}

static int accumulate(const void *origin, tern_host_osc_count_t origin_count,
                      ompi_datatype_t *origin_type, int rank, ptrdiff_t displacement,
                      tern_host_osc_count_t count, ompi_datatype_t *datatype, ompi_op_t *op,
                      ompi_win_t *win)
{
    return raccumulate(origin, origin_count, origin_type, rank, displacement, count, datatype, op,
                       win, NULL);
}

static int get_accumulate(const void *origin, tern_host_osc_count_t origin_count,
                          ompi_datatype_t *origin_type, void *result,
                          tern_host_osc_count_t result_count, ompi_datatype_t *result_type,
                          int rank, ptrdiff_t displacement, tern_host_osc_count_t count,
                          ompi_datatype_t *datatype, ompi_op_t *op, ompi_win_t *win)
{
    return rget_accumulate(origin, origin_count, origin_type, result, result_count, result_type,
                           rank, displacement, count, datatype, op, win, NULL);
}

static int fetch_and_op(const void *origin, void *result, ompi_datatype_t *datatype, int rank,
                        ptrdiff_t displacement, ompi_op_t *op, ompi_win_t *win)
{
    return get_accumulate(origin, 1, datatype, result, 1, datatype, rank, displacement, 1, datatype,
                          op, win);
}

/* An accumulate has used or copied its operands by the time that it returns. */
static int compare_and_swap(const void *origin, const void *compare, void *result,
                            ompi_datatype_t *datatype, int rank, ptrdiff_t displacement,
                            ompi_win_t *win)
{
    char operands[2 * sizeof(long double _Complex)];
    size_t size = datatype->super.size;
    if (!tern_is_contiguous(datatype, 1) || datatype->super.true_lb || 2 * size > sizeof operands)
        return MPI_ERR_TYPE;
    check_memory("an origin buffer", (side_t){origin, 1, datatype});
    check_memory("a compare buffer", (side_t){compare, 1, datatype});
    memcpy(operands, origin, size);
    memcpy(operands + size, compare, size);
    tern_osc_reduction_t reduction = tern_osc_reduction_of(MPI_REPLACE, datatype);
    reduction.operation = TERN_OSC_COMPARE_AND_SWAP;
    return perform(
        &(call_t){
            win, rank, displacement, {operands, 1, datatype}, .result = {result, 1, datatype}},
        (tern_osc_access_t){TERN_OSC_ACCUMULATE, reduction, .count = 1, .datatype = datatype});
}

void tern_osc_access_install(ompi_osc_base_module_t *module)
{
    module->osc_put = put;
    module->osc_get = get;
    module->osc_accumulate = accumulate;
    module->osc_get_accumulate = get_accumulate;
    module->osc_fetch_and_op = fetch_and_op;
    module->osc_compare_and_swap = compare_and_swap;
    module->osc_rput = rput;
    module->osc_rget = rget;
    module->osc_raccumulate = raccumulate;
    module->osc_rget_accumulate = rget_accumulate;
}
