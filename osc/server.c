/* Receives a window's commands, carries them out and replies. */
#include "osc/server.h"

#include "common/help.h"
#include "osc/locks.h"
#include "osc/messages.h"
#include "osc/regions.h"
#include "pml/api/persistent.h"
#include "util/memory.h"

/* Such a reply is on its way, or waits for the end of its batch or the data of a long put. */
typedef struct tern_osc_reply {
    tern_osc_window_t *window;
    int rank, tag;
    bool ends_epoch;
    size_t size, capacity;
    _Alignas(TERN_OSC_ALIGNMENT) char data[];
} reply_t;

typedef struct stash {
    tern_fifo_item_t link;
    size_t size;
    _Alignas(TERN_OSC_ALIGNMENT) char commands[];
} stash_t;

typedef struct command {
    tern_osc_target_t *origin;
    const tern_osc_header_t *header;
    const tern_blocks_t *blocks;
    size_t block_count;
    const char *data;
} command_t;

static _Noreturn void refuse(const tern_osc_window_t *window, int origin, const char *fault)
{
    tern_fatal("bad-window-access", window->rank, tern_host_name(tern_host_self()), origin, fault);
}

static reply_t *reply_to(tern_osc_window_t *window, const command_t *command, size_t capacity)
{
    reply_t *reply = tern_malloc(sizeof *reply + capacity);
    *reply = (reply_t){.window = window,
                       .rank = command->origin->rank,
                       .tag = command->header->tag,
                       .capacity = capacity};
    tern_count_add(&window->references, 1);
    return reply;
}

/* Returns the place in the shared reply for the bytes that a command fetches. */
static char *extend_shared_reply(tern_osc_window_t *window, const command_t *command)
{
    reply_t *reply = command->origin->shared_reply;
    if (!reply)
        reply = reply_to(window, command, command->header->size);
    size_t start = reply->size;
    reply->size += command->header->size;
    if (reply->size > TERN_OSC_BATCH)
        refuse(window, reply->rank, "a reply that would be too long");
    if (reply->size > reply->capacity) {
        reply->capacity = tern_min(4 * reply->size, TERN_OSC_BATCH);
        reply = tern_realloc(reply, sizeof *reply + reply->capacity);
    }
    command->origin->shared_reply = reply;
    return reply->data + start;
}

static int on_reply_sent(ompi_request_t *request)
{
    reply_t *reply = request->req_complete_cb_data;
    tern_osc_window_t *window = reply->window;
    int result = tern_osc_transfer_end(request);
    if (reply->ends_epoch) {
        tern_count_add(&window->missing_completes, -1);
        tern_wake_threads();
    }
    free(reply);
    tern_count_add(&window->references, -1);
    return result;
}

static void send_reply(reply_t *reply, void *data, size_t size)
{
    tern_osc_transfer(reply->window, true, data, size, reply->rank, reply->tag, on_reply_sent,
                      reply);
}

static int on_long_put(ompi_request_t *request)
{
    reply_t *reply = request->req_complete_cb_data;
    int result = tern_osc_transfer_end(request);
    send_reply(reply, NULL, 0);
    return result;
}

static void check_access(tern_osc_window_t *window, const command_t *command, bool is_in_place)
{
    const tern_osc_header_t *header = command->header;
    int origin = command->origin->rank;
    size_t left = header->size;
    for (size_t i = 0; i < command->block_count; i++) {
        tern_blocks_t blocks = command->blocks[i];
        size_t size;
        if (__builtin_mul_overflow(blocks.size, blocks.count, &size) || !size || size > left)
            refuse(window, origin, "blocks that do not add up to their size");
        if (!tern_osc_has_blocks(window, window->rank, blocks))
            refuse(window, origin, "an address outside the window's memory");
        left -= size;
    }
    bool is_long = is_in_place || header->kind == TERN_OSC_LONG_ACCUMULATE;
    size_t element = header->kind == TERN_OSC_ACCUMULATE || header->kind == TERN_OSC_LONG_ACCUMULATE
                         ? tern_osc_element_size(tern_osc_reduction_in(header))
                         : 1;
    if (left || !element || (element > 1 && header->size % element) ||
        (is_long ? !tern_osc_has_offset(header) : header->size > TERN_OSC_PIECE))
        refuse(window, origin, "a size or an operation that cannot be");
    bool has_own_reply = header->tag > TERN_OSC_SHARED_REPLY;
    if (has_own_reply != is_in_place || (header->kind == TERN_OSC_GET && !header->tag))
        refuse(window, origin, "the wrong tag for its reply");
}

static void carry_out_access(tern_osc_window_t *window, const command_t *command)
{
    const tern_osc_header_t *header = command->header;
    bool is_long_put = header->kind == TERN_OSC_LONG_PUT;
    bool is_in_place =
        is_long_put || (header->kind == TERN_OSC_GET && header->tag > TERN_OSC_SHARED_REPLY);
    check_access(window, command, is_in_place);
    if (header->kind == TERN_OSC_LONG_ACCUMULATE) {
        command->origin->long_accumulate = (tern_osc_long_accumulate_t){
            tern_osc_reduction_in(header), tern_displace(window->base, command->blocks->offset),
            header->size};
        return;
    }
    if (!is_in_place) {
        tern_osc_apply_piece(window->base, header, command->blocks, command->data,
                             header->tag ? extend_shared_reply(window, command) : NULL);
        return;
    }
    char *memory = tern_displace(window->base, command->blocks->offset);
    reply_t *reply = reply_to(window, command, 0);
    if (is_long_put)
        tern_osc_transfer(window, false, memory, header->size, reply->rank, reply->tag + 1,
                          on_long_put, reply);
    else
        send_reply(reply, memory, header->size);
}

static bool try_to_grant(tern_osc_window_t *window, int lock_type)
{
    bool is_exclusive = lock_type == MPI_LOCK_EXCLUSIVE;
    if (window->lock_holders && (is_exclusive || window->is_locked_exclusively))
        return false;
    window->lock_holders++;
    window->is_locked_exclusively = is_exclusive;
    return true;
}

/* Requests are granted in their order, so that shared ones starve no exclusive one. */
static void request_lock(tern_osc_window_t *window, tern_osc_target_t *origin, int lock_type)
{
    if (!window->lock_requests.first && try_to_grant(window, lock_type))
        return;
    origin->awaited_lock_type = lock_type;
    tern_fifo_push(&window->lock_requests, &origin->lock_link);
}

/* A reply may need this rank's polls, so an exposure epoch lasts until the reply has left. */
static void answer_batch(tern_osc_window_t *window, const command_t *command)
{
    reply_t *reply = command->origin->shared_reply;
    if (!reply)
        reply = reply_to(window, command, 0);
    command->origin->shared_reply = NULL;
    reply->tag = command->header->tag;
    reply->ends_epoch = command->header->kind == TERN_OSC_COMPLETE;
    send_reply(reply, reply->data, reply->size);
}

static void carry_out(tern_osc_window_t *window, const command_t *command)
{
    tern_osc_target_t *origin = command->origin;
    tern_osc_kind_t kind = command->header->kind;
    if (kind <= TERN_OSC_LONG_ACCUMULATE) {
        carry_out_access(window, command);
        return;
    }
    if (kind == TERN_OSC_LOCK_SHARED || kind == TERN_OSC_LOCK_EXCLUSIVE)
        request_lock(window, origin,
                     kind == TERN_OSC_LOCK_SHARED ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE);
    else if (kind == TERN_OSC_UNLOCK && window->lock_holders)
        window->lock_holders--;
    else if (kind == TERN_OSC_POST)
        tern_count_add(&origin->posts, 1);
    else if (kind != TERN_OSC_FLUSH && kind != TERN_OSC_COMPLETE)
        refuse(window, origin->rank, "a command that is unknown or out of turn");
    if (command->header->tag)
        answer_batch(window, command);
    else if (kind == TERN_OSC_COMPLETE)
        tern_count_add(&window->missing_completes, -1);
}

/* Carries out the first of these commands, and returns its size. */
static size_t carry_out_next(tern_osc_window_t *window, tern_osc_target_t *origin,
                             const char *commands, size_t left)
{
    const tern_osc_header_t *header = (const tern_osc_header_t *)commands;
    if (left < sizeof *header || header->size > INT64_MAX / 2 || header->tag < 0 ||
        (header->tag % 2 &&
         (header->tag != TERN_OSC_SHARED_REPLY || header->kind >= TERN_OSC_LONG_PUT)))
        refuse(window, origin->rank, "a header that cannot be");
    size_t size = tern_osc_command_size(header);
    if (size > left)
        refuse(window, origin->rank, "a command that runs past the end of its batch");
    const tern_blocks_t *blocks = (const tern_blocks_t *)(header + 1);
    command_t command = {origin, header, blocks, header->block_count,
                         (const char *)(blocks + header->block_count)};
    tern_blocks_t whole = {.size = header->size, .count = 1};
    if (tern_osc_has_offset(header)) {
        memcpy(&whole.offset, commands + size - sizeof whole.offset, sizeof whole.offset);
        command.blocks = &whole;
        command.block_count = 1;
    }
    carry_out(window, &command);
    return size;
}

static void take_operands(tern_osc_window_t *window, tern_osc_target_t *origin,
                          const char *operands, size_t size)
{
    tern_osc_long_accumulate_t *accumulate = &origin->long_accumulate;
    if (size > accumulate->left || size % tern_osc_element_size(accumulate->reduction) ||
        accumulate->reduction.operation == TERN_OSC_COMPARE_AND_SWAP)
        refuse(window, origin->rank, "operands that do not fit their accumulate");
    tern_osc_reduce(accumulate->reduction, operands, accumulate->values, size);
    accumulate->values += size;
    accumulate->left -= size;
}

static void carry_out_batch(tern_osc_window_t *window, tern_osc_target_t *origin,
                            const char *commands, size_t size)
{
    if (origin->long_accumulate.left) {
        take_operands(window, origin, commands, size);
        return;
    }
    size_t at = 0;
    while (at < size && !origin->awaited_lock_type)
        at += carry_out_next(window, origin, commands + at, size - at);
    if (at == size)
        return;
    stash_t *stash = tern_malloc(sizeof *stash + size - at);
    stash->size = size - at;
    memcpy(stash->commands, commands + at, stash->size);
    tern_fifo_push(&origin->stashed, &stash->link);
}

static void grant_locks(tern_osc_window_t *window)
{
    while (window->lock_requests.first) {
        tern_osc_target_t *origin =
            TERN_CONTAINER_OF(window->lock_requests.first, tern_osc_target_t, lock_link);
        if (!try_to_grant(window, origin->awaited_lock_type))
            return;
        tern_fifo_pop(&window->lock_requests);
        origin->awaited_lock_type = 0;
        tern_fifo_t stashed = tern_fifo_take_all(&origin->stashed);
        for (stash_t *stash; (stash = tern_fifo_pop(&stashed)); free(stash))
            carry_out_batch(window, origin, stash->commands, stash->size);
    }
}

static void serve(tern_osc_window_t *window, atomic_bool *flag);

/* It is a poller, so that a rank which waits for the lock counts as idle. */
static bool serve_once_unlocked(tern_worker_t *worker, void *state)
{
    (void)worker;
    tern_osc_window_t *window = *(tern_osc_window_t **)state;
    if (tern_osc_mapped_state(window, window->rank)->accumulate_lock)
        return false;
    serve(window, &window->has_arrival);
    return true;
}

/* The callback that this is for retains the window. */
static tern_worker_t *worker_for_callback(tern_osc_window_t *window)
{
    tern_count_add(&window->references, 1);
    return tern_context_of(window->comm)->worker;
}

/* The request stays incomplete until it is started again, so that the host leaves it alone. */
static int on_arrival(ompi_request_t *request)
{
    tern_osc_window_t *window = request->req_complete_cb_data;
    tern_count_add(&window->references, 1);
    serve(window, &window->has_arrival);
    return 1;
}

static void receive_next(tern_osc_window_t *window)
{
    window->receive->req_complete_cb = on_arrival;
    window->receive->req_complete_cb_data = window;
    tern_persistent_start(window->receive);
}

static void take_arrival(tern_osc_window_t *window)
{
    const ompi_status_public_t *status = &window->receive->req_status;
    if (window->is_closing) {
        tern_persistent_free(window->receive);
        free(window->arrival);
        tern_count_add(&window->references, -1);
        return;
    }
    if (status->MPI_ERROR != MPI_SUCCESS)
        refuse(window, status->MPI_SOURCE, "a batch that is too long");
    /* An origin that works alone may need this rank's polls before it releases the lock. */
    bool has_rivals = window->state_kind == TERN_OSC_MAPPED_STATE && !window->is_mapped;
    tern_osc_target_t *self = tern_osc_target_of(window, window->rank);
    if (has_rivals && !tern_osc_try_to_lock_accumulates(window, self)) {
        tern_poller_add(worker_for_callback(window), serve_once_unlocked, &window, sizeof window);
        return;
    }
    carry_out_batch(window, tern_osc_target_of(window, status->MPI_SOURCE), window->arrival,
                    status->_ucount);
    grant_locks(window);
    tern_wake_threads();
    if (has_rivals)
        tern_osc_unlock_accumulates(window, self);
    receive_next(window);
}

/* One side sets a flag and tries the lock, and the other releases the lock and reads the flags.
 * The fences see to it that at least one of them notices. */
static bool enter_if_due(tern_osc_window_t *window)
{
    if (tern_threaded())
        atomic_thread_fence(memory_order_seq_cst);
    return (atomic_load(&window->has_arrival) || atomic_load(&window->is_due_to_send)) &&
           tern_enter(&window->lock);
}

static bool take_flag(atomic_bool *flag)
{
    return atomic_load(flag) && atomic_exchange(flag, false);
}

static void on_poll(void *data)
{
    tern_osc_window_t *window = data;
    serve(window, &window->is_due_to_send);
}

static void on_return_of_application(void *data)
{
    tern_osc_window_t *window = data;
    tern_defer_to_poll(tern_context_of(window->comm)->worker, on_poll, window);
}

static void send_batches(tern_osc_window_t *window)
{
    window->will_send = false;
    if (tern_osc_start_flush_of_all(window, false))
        return;
    window->will_send = true;
    tern_leave_to_application(worker_for_callback(window), on_return_of_application, window);
}

static void do_due_work(tern_osc_window_t *window)
{
    while (enter_if_due(window)) {
        if (take_flag(&window->has_arrival))
            take_arrival(window);
        if (take_flag(&window->is_due_to_send))
            send_batches(window);
        tern_unlock(&window->lock);
    }
}

void tern_osc_unlock(tern_osc_window_t *window)
{
    tern_unlock(&window->lock);
    do_due_work(window);
}

/* Has the work that a flag stands for done now, or by the holder of the lock. It ends the caller's
 * reference to the window. */
static void serve(tern_osc_window_t *window, atomic_bool *flag)
{
    atomic_store_explicit(flag, true, memory_order_release);
    do_due_work(window);
    tern_count_add(&window->references, -1);
}

void tern_osc_send_at_next_poll(tern_osc_window_t *window)
{
    tern_defer_to_poll(worker_for_callback(window), on_poll, window);
}

void tern_osc_server_start(tern_osc_window_t *window)
{
    window->arrival = tern_malloc(TERN_OSC_BATCH);
    tern_count_add(&window->references, 1);
    tern_osc_lock(window);
    window->receive = tern_persistent_new(false, window->arrival, TERN_OSC_BATCH, MPI_BYTE,
                                          MPI_ANY_SOURCE, TERN_ONE_SIDED_TAG, window->comm);
    receive_next(window);
    tern_osc_unlock(window);
}

void tern_osc_server_stop(tern_osc_window_t *window)
{
    tern_osc_lock(window);
    window->is_closing = true;
    ompi_request_cancel(window->receive);
    tern_osc_unlock(window);
}
