/* Collects an origin's commands in batches, sends them and receives the replies. */
#include "osc/messages.h"

#include "osc/server.h"
#include "pml/api/persistent.h"
#include "util/memory.h"

/* A persistent request is the only kind whose callback can be set before it may complete. */
void tern_osc_transfer(tern_osc_window_t *window, bool sends, void *buffer, size_t size, int rank,
                       int tag, ompi_request_complete_fn_t callback, void *data)
{
    ompi_request_t *request;
    if (sends)
        tern_isend_init(buffer, size, MPI_BYTE, rank, tag, MCA_PML_BASE_SEND_STANDARD, window->comm,
                        &request);
    else
        tern_irecv_init(buffer, size, MPI_BYTE, rank, tag, window->comm, &request);
    request->req_complete_cb = callback;
    request->req_complete_cb_data = data;
    tern_start(1, &request);
}

static int on_transferred(ompi_request_t *request)
{
    tern_osc_operation_t *operation = request->req_complete_cb_data;
    int result = tern_osc_transfer_end(request);
    tern_osc_operation_release(operation);
    return result;
}

static void transfer_for(tern_osc_operation_t *operation, bool sends, void *buffer, size_t size,
                         int tag)
{
    tern_osc_operation_retain(operation);
    tern_osc_transfer(operation->window, sends, buffer, size, operation->target->rank, tag,
                      on_transferred, operation);
}

static void send_batch(tern_osc_window_t *window, tern_osc_target_t *target)
{
    if (!target->batch)
        return;
    tern_osc_operation_t *operation = tern_osc_operation_new(window, target);
    operation->source_copy = target->batch;
    transfer_for(operation, true, target->batch, target->batch_size, TERN_ONE_SIDED_TAG);
    tern_osc_operation_release(operation);
    target->batch = NULL;
    target->batch_size = 0;
}

static void append(tern_osc_window_t *window, tern_osc_target_t *target,
                   const tern_osc_header_t *header, const tern_blocks_t *blocks, const char *data)
{
    size_t blocks_size = header->block_count * sizeof *blocks, size = tern_osc_data_size(header);
    size_t room = sizeof *header + blocks_size + tern_round_up(size, TERN_OSC_ALIGNMENT);
    if (target->batch_size + room > TERN_OSC_BATCH)
        send_batch(window, target);
    if (!target->batch)
        target->batch = tern_malloc(TERN_OSC_BATCH);
    char *at = target->batch + target->batch_size;
    target->batch_size += room;
    memset(at + room - TERN_OSC_ALIGNMENT, 0, TERN_OSC_ALIGNMENT);
    memcpy(at, header, sizeof *header);
    if (blocks)
        tern_copy(at + sizeof *header, blocks, blocks_size);
    if (data)
        tern_copy(at + sizeof *header + blocks_size, data, size);
}

/* The target carries out commands in order, so a reply speaks for those before it too. */
static void note_access(tern_osc_window_t *window, tern_osc_target_t *target, bool has_reply)
{
    target->is_dirty = !has_reply;
    atomic_store_explicit(&target->has_commands, true, memory_order_relaxed);
    if (!target->is_in_dirty_list)
        tern_fifo_push(&window->dirty, &target->dirty_link);
    target->is_in_dirty_list = true;
    if (!window->will_send)
        tern_osc_send_at_next_poll(window);
    window->will_send = true;
}

/* Returns its tag, which is even and not zero. */
static int32_t expect_reply(tern_osc_operation_t *operation, void *buffer, size_t size)
{
    tern_osc_window_t *window = operation->window;
    window->last_tag = window->last_tag % (INT32_MAX - 1) + 2;
    transfer_for(operation, false, buffer, size, (int32_t)window->last_tag);
    return (int32_t)window->last_tag;
}

/* The data of a put or get goes as a message of its own, straight between the two buffers. */
static void send_long(tern_osc_operation_t *operation, const tern_osc_access_t *access)
{
    bool puts = access->kind == TERN_OSC_PUT;
    tern_osc_header_t header = {
        .kind = puts ? TERN_OSC_LONG_PUT : TERN_OSC_GET,
        .block_count = 1,
        .tag = expect_reply(operation, access->result, puts ? 0 : access->size),
        .size = access->size};
    tern_blocks_t block = {access->offset + access->datatype->super.true_lb, 0, access->size, 1};
    append(operation->window, operation->target, &header, &block, NULL);
    send_batch(operation->window, operation->target);
    if (puts)
        transfer_for(operation, true, (void *)access->source, access->size, header.tag + 1);
    operation->target->is_dirty = false;
}

void tern_osc_send_access(tern_osc_operation_t *operation, const tern_osc_access_t *access)
{
    if (access->size > TERN_OSC_PIECE && access->kind != TERN_OSC_ACCUMULATE &&
        tern_is_contiguous(access->datatype, access->count)) {
        send_long(operation, access);
        return;
    }
    tern_cursor_t cursor;
    tern_osc_piece_t piece;
    tern_cursor_construct(&cursor, access->datatype, access->count);
    for (size_t done = 0; done < access->size; done += piece.header.size) {
        tern_osc_take_piece(access, &cursor, done, &piece);
        if (access->result)
            piece.header.tag = expect_reply(operation, access->result + done, piece.header.size);
        append(operation->window, operation->target, &piece.header, piece.blocks,
               access->source ? access->source + done : NULL);
    }
    tern_cursor_destruct(&cursor);
    note_access(operation->window, operation->target, access->result);
}

void tern_osc_request_lock(tern_osc_window_t *window, tern_osc_target_t *target, bool is_shared)
{
    tern_osc_header_t header = {.kind = is_shared ? TERN_OSC_LOCK_SHARED : TERN_OSC_LOCK_EXCLUSIVE};
    append(window, target, &header, NULL, NULL);
    note_access(window, target, false);
}

void tern_osc_send_command(tern_osc_window_t *window, tern_osc_target_t *target,
                           tern_osc_kind_t kind, tern_osc_operation_t *operation)
{
    tern_osc_header_t header = {.kind = kind};
    if (operation) {
        header.tag = expect_reply(operation, NULL, 0);
        target->is_dirty = false;
    }
    append(window, target, &header, NULL, NULL);
    send_batch(window, target);
}

void tern_osc_start_flush(tern_osc_window_t *window, tern_osc_target_t *target, bool is_remote)
{
    if (!is_remote || !target->is_dirty) {
        send_batch(window, target);
        return;
    }
    tern_osc_operation_t *operation = tern_osc_operation_new(window, target);
    tern_osc_send_command(window, target, TERN_OSC_FLUSH, operation);
    tern_osc_operation_release(operation);
}

void tern_osc_start_flush_of_all(tern_osc_window_t *window, bool is_remote)
{
    tern_fifo_t targets = tern_fifo_take_all(&window->dirty);
    for (tern_fifo_item_t *link; (link = tern_fifo_pop(&targets));) {
        tern_osc_target_t *target = TERN_CONTAINER_OF(link, tern_osc_target_t, dirty_link);
        tern_osc_start_flush(window, target, is_remote);
        target->is_in_dirty_list = target->is_dirty;
        if (target->is_dirty)
            tern_fifo_push(&window->dirty, link);
    }
}

void tern_osc_finish_commands(tern_osc_window_t *window, tern_osc_target_t *target)
{
    if (!atomic_load_explicit(&target->has_commands, memory_order_acquire))
        return;
    tern_osc_lock(window);
    tern_osc_start_flush(window, target, true);
    tern_osc_unlock(window);
    tern_osc_await_zero(&target->outstanding);
    /* Another thread may have added some meanwhile. */
    tern_osc_lock(window);
    target->has_commands = target->is_dirty || tern_count_get(&target->outstanding);
    tern_osc_unlock(window);
}
