/* Collects an origin's commands in batches, sends them and receives the replies. */
#include "osc/messages.h"

#include "osc/fetches.h"
#include "osc/server.h"
#include "pml/engine/peers.h"
#include "pml/engine/progress_thread.h"
#include "util/memory.h"

/* Most batches have a few short commands, and a rank may have one for every other. */
enum { SMALL_BATCH = 1024 };

/* So many keep the target busy for longer than their message takes, and it can begin while the
 * origin goes on. The shortest then fit a packet of 16 KiB. */
enum { MOST_COMMANDS = 500 };

/* Only a reply is ever left to the application here, and its tag makes up for the order. A short
 * message needs no request, and would not wake its target's progress thread by itself. */
static void start_send(void *data)
{
    ompi_request_t *request = data;
    ompi_communicator_t *comm = request->req_mpi_object.comm;
    int rank = ((mca_pml_base_request_t *)request)->req_peer;
    if (!tern_comm_peer_is_callable(comm, rank)) {
        tern_leave_to_application(tern_context_of(comm)->worker, start_send, request);
        return;
    }
    const tern_peer_t *peer = tern_peer_behind(tern_comm_peer_of(comm, rank));
    tern_persistent_start(request);
    tern_peer_wake_progress_thread(peer);
}

/* A persistent request is the only kind whose callback can be set before it may complete. */
void tern_osc_transfer(tern_osc_window_t *window, bool sends, void *buffer, size_t size, int rank,
                       int tag, ompi_request_complete_fn_t callback, void *data)
{
    ompi_request_t *request =
        tern_persistent_new(sends, buffer, size, MPI_BYTE, rank, tag, window->comm);
    request->req_complete_cb = callback;
    request->req_complete_cb_data = data;
    if (sends)
        start_send(request);
    else
        tern_persistent_start(request);
}

static int on_transferred(ompi_request_t *request)
{
    tern_osc_operation_t *operation = request->req_complete_cb_data;
    int result = tern_osc_transfer_end(request);
    if (operation->fetches)
        tern_osc_fetches_deliver(operation->fetches);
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

/* The allocator would give so much memory back to the system, and each batch would page it in. */
static char *full_batch_new(tern_osc_window_t *window)
{
    for (size_t i = 0; i < TERN_OSC_SPARE_BATCHES; i++) {
        char *spare = atomic_exchange(&window->spare_batches[i], NULL);
        if (spare)
            return spare;
    }
    return tern_malloc(TERN_OSC_BATCH);
}

static int on_full_batch_sent(ompi_request_t *request)
{
    tern_osc_operation_t *operation = request->req_complete_cb_data;
    char *_Atomic *spares = operation->window->spare_batches;
    for (size_t i = 0; i < TERN_OSC_SPARE_BATCHES && operation->source_copy; i++)
        operation->source_copy = atomic_exchange(&spares[i], operation->source_copy);
    return on_transferred(request);
}

/* Returns the place of a command in the batch, which the caller has seen to have room. */
static char *append(tern_osc_window_t *window, tern_osc_target_t *target,
                    const tern_osc_header_t *header)
{
    size_t size = tern_osc_command_size(header), end = target->batch_size + size;
    if (TERN_UNLIKELY(end > SMALL_BATCH && target->batch_size <= SMALL_BATCH)) {
        char *small = target->batch;
        target->batch = full_batch_new(window);
        tern_copy(target->batch, small, target->batch_size);
        free(small);
    } else if (!target->batch) {
        target->batch = tern_malloc(SMALL_BATCH);
    }
    char *command = target->batch + target->batch_size;
    target->batch_size = end;
    target->batch_commands++;
    memset(command + size - TERN_OSC_ALIGNMENT, 0, TERN_OSC_ALIGNMENT);
    memcpy(command, header, sizeof *header);
    return command;
}

/* Returns its tag, which is even and not zero. */
static int32_t expect_reply(tern_osc_operation_t *operation, void *buffer, size_t size)
{
    tern_osc_window_t *window = operation->window;
    window->last_tag = window->last_tag % (INT32_MAX - 1) + 2;
    transfer_for(operation, false, buffer, size, (int32_t)window->last_tag);
    return (int32_t)window->last_tag;
}

/* The target carries out commands in order, so the reply to the last speaks for all. */
static void end_batch(tern_osc_window_t *window, tern_osc_target_t *target, tern_osc_kind_t kind,
                      bool has_reply)
{
    tern_osc_header_t header = {.kind = kind};
    if (has_reply || target->fetches) {
        tern_osc_operation_t *operation = tern_osc_operation_new(window, target);
        tern_osc_fetches_t *fetches = operation->fetches = target->fetches;
        header.tag = fetches
                         ? expect_reply(operation, tern_osc_fetches_close(fetches), fetches->size)
                         : expect_reply(operation, NULL, 0);
        tern_osc_operation_release(operation);
        target->fetches = NULL;
        target->is_dirty = false;
    }
    append(window, target, &header);
}

static void send_batch(tern_osc_window_t *window, tern_osc_target_t *target)
{
    if (!target->batch)
        return;
    if (target->fetches)
        end_batch(window, target, TERN_OSC_FLUSH, true);
    tern_osc_operation_t *operation = tern_osc_operation_new(window, target);
    operation->source_copy = target->batch;
    tern_osc_transfer(
        window, true, target->batch, target->batch_size, target->rank, TERN_ONE_SIDED_TAG,
        target->batch_size > SMALL_BATCH ? on_full_batch_sent : on_transferred, operation);
    target->batch = NULL;
    target->batch_size = target->batch_commands = 0;
}

/* The command that ends the batch always finds room. */
static void make_room(tern_osc_window_t *window, tern_osc_target_t *target,
                      const tern_osc_header_t *header)
{
    if (target->batch_commands >= MOST_COMMANDS ||
        target->batch_size + tern_osc_command_size(header) + sizeof *header > TERN_OSC_BATCH ||
        (header->tag == TERN_OSC_SHARED_REPLY && target->fetches &&
         target->fetches->size + header->size > TERN_OSC_BATCH))
        send_batch(window, target);
}

static void note_command(tern_osc_window_t *window, tern_osc_target_t *target)
{
    target->is_dirty = true;
    atomic_store_explicit(&target->has_commands, true, memory_order_relaxed);
    if (!target->is_in_dirty_list)
        tern_fifo_push(&window->dirty, &target->dirty_link);
    target->is_in_dirty_list = true;
    if (!window->will_send) {
        tern_osc_send_at_next_poll(window);
        tern_progress_thread_note_start();
    }
    window->will_send = true;
}

/* Adds the part of an access that begins after `done` bytes, and returns its command. */
static char *add_part(tern_osc_window_t *window, tern_osc_target_t *target,
                      tern_osc_operation_t *operation, const tern_osc_access_t *access, size_t done,
                      tern_osc_header_t header)
{
    header.tag = access->result ? TERN_OSC_SHARED_REPLY : 0;
    make_room(window, target, &header);
    if (access->result)
        target->fetches = tern_osc_fetches_add(
            target->fetches, (tern_osc_fetch_t){access->result + done, header.size, operation});
    char *command = append(window, target, &header);
    if (access->source)
        tern_copy(command + sizeof header + header.block_count * sizeof(tern_blocks_t),
                  access->source + done, tern_osc_data_size(&header));
    note_command(window, target);
    return command;
}

static void end_with_offset(tern_osc_target_t *target, const tern_osc_access_t *access)
{
    int64_t offset = access->offset + access->datatype->super.true_lb;
    memcpy(target->batch + target->batch_size - sizeof offset, &offset, sizeof offset);
}

/* The data of a put or get goes as a message of its own, straight between the two buffers. */
static void send_long(tern_osc_operation_t *operation, const tern_osc_access_t *access)
{
    bool puts = access->kind == TERN_OSC_PUT;
    tern_osc_header_t header = {.kind = puts ? TERN_OSC_LONG_PUT : TERN_OSC_GET,
                                .size = access->size};
    make_room(operation->window, operation->target, &header);
    header.tag = expect_reply(operation, access->result, puts ? 0 : access->size);
    append(operation->window, operation->target, &header);
    end_with_offset(operation->target, access);
    send_batch(operation->window, operation->target);
    if (puts)
        transfer_for(operation, true, (void *)access->source, access->size, header.tag + 1);
    operation->target->is_dirty = false;
}

/* The operands follow the batch with its tag, which keeps the order and needs no copy here. */
static void send_long_accumulate(tern_osc_operation_t *operation, const tern_osc_access_t *access)
{
    tern_osc_header_t header = tern_osc_header_of(access, access->size);
    header.kind = TERN_OSC_LONG_ACCUMULATE;
    make_room(operation->window, operation->target, &header);
    append(operation->window, operation->target, &header);
    end_with_offset(operation->target, access);
    send_batch(operation->window, operation->target);
    size_t element = tern_osc_element_size(access->reduction),
           most = TERN_OSC_BATCH / element * element;
    for (size_t done = 0; done < access->size; done += most)
        transfer_for(operation, true, (char *)access->source + done,
                     tern_min(access->size - done, most), TERN_ONE_SIDED_TAG);
    note_command(operation->window, operation->target);
}

void tern_osc_send_short(tern_osc_window_t *window, tern_osc_target_t *target,
                         tern_osc_operation_t *operation, const tern_osc_access_t *access)
{
    add_part(window, target, operation, access, 0, tern_osc_header_of(access, access->size));
    end_with_offset(target, access);
}

static void send_pieces(tern_osc_operation_t *operation, const tern_osc_access_t *access)
{
    tern_cursor_t cursor;
    tern_osc_piece_t piece;
    tern_cursor_construct(&cursor, access->datatype, access->count);
    for (size_t done = 0; done < access->size; done += piece.header.size) {
        tern_osc_take_piece(access, &cursor, done, &piece);
        char *command =
            add_part(operation->window, operation->target, operation, access, done, piece.header);
        tern_copy(command + sizeof piece.header, piece.blocks,
                  piece.header.block_count * sizeof *piece.blocks);
    }
    tern_cursor_destruct(&cursor);
}

void tern_osc_send_access(tern_osc_operation_t *operation, const tern_osc_access_t *access)
{
    if (tern_osc_is_short(access))
        tern_osc_send_short(operation->window, operation->target, operation, access);
    else if (!tern_is_contiguous(access->datatype, access->count) ||
             (access->kind == TERN_OSC_ACCUMULATE && access->result))
        send_pieces(operation, access);
    else if (access->kind == TERN_OSC_ACCUMULATE)
        send_long_accumulate(operation, access);
    else
        send_long(operation, access);
}

void tern_osc_request_lock(tern_osc_window_t *window, tern_osc_target_t *target, bool is_shared)
{
    tern_osc_header_t header = {.kind = is_shared ? TERN_OSC_LOCK_SHARED : TERN_OSC_LOCK_EXCLUSIVE};
    make_room(window, target, &header);
    append(window, target, &header);
    note_command(window, target);
}

void tern_osc_send_command(tern_osc_window_t *window, tern_osc_target_t *target,
                           tern_osc_kind_t kind, bool has_reply)
{
    end_batch(window, target, kind, has_reply);
    send_batch(window, target);
}

void tern_osc_start_flush(tern_osc_window_t *window, tern_osc_target_t *target, bool is_remote)
{
    if (is_remote && target->is_dirty)
        end_batch(window, target, TERN_OSC_FLUSH, true);
    send_batch(window, target);
}

bool tern_osc_start_flush_of_all(tern_osc_window_t *window, bool is_remote)
{
    bool has_all = true;
    tern_fifo_t targets = tern_fifo_take_all(&window->dirty);
    for (tern_fifo_item_t *link; (link = tern_fifo_pop(&targets));) {
        tern_osc_target_t *target = TERN_CONTAINER_OF(link, tern_osc_target_t, dirty_link);
        bool is_callable = tern_comm_peer_is_callable(window->comm, target->rank);
        if (is_callable)
            tern_osc_start_flush(window, target, is_remote);
        has_all &= is_callable;
        target->is_in_dirty_list = target->is_dirty;
        if (target->is_dirty)
            tern_fifo_push(&window->dirty, link);
    }
    return has_all;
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
