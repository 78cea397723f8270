/* The origin's side of commands. Those for one target collect in a batch, which leaves as one
 * message of the PML when it is full, when it is needed, or at the next poll. */
#pragma once

#include "osc/apply.h"
#include "osc/operation.h"
#include "pml/api/persistent.h"

/* Starts a message on the window's communicator. `callback` gets the request, with `data` in it,
 * and ends with tern_osc_transfer_end. */
void tern_osc_transfer(tern_osc_window_t *window, bool sends, void *buffer, size_t size, int rank,
                       int tag, ompi_request_complete_fn_t callback, void *data);

static inline int tern_osc_transfer_end(ompi_request_t *request)
{
    tern_persistent_free(request);
    return 1; /* tells the host that the request is gone */
}

/* Returns when the target has carried out every command. The window is not locked. */
void tern_osc_finish_commands(tern_osc_window_t *window, tern_osc_target_t *target);

/* Tells whether the access is one command with no blocks. */
static inline bool tern_osc_is_short(const tern_osc_access_t *access)
{
    return access->size <= TERN_OSC_PIECE && tern_is_contiguous(access->datatype, access->count);
}

/* The window is locked for the rest. */

/* `operation` is null unless something has to be done once the result is there. */
void tern_osc_send_short(tern_osc_window_t *window, tern_osc_target_t *target,
                         tern_osc_operation_t *operation, const tern_osc_access_t *access);

void tern_osc_send_access(tern_osc_operation_t *operation, const tern_osc_access_t *access);

/* The target carries out the commands that follow once it has granted the lock. */
void tern_osc_request_lock(tern_osc_window_t *window, tern_osc_target_t *target, bool is_shared);

/* Adds a command that has no data, and sends the batch. Its reply is outstanding until it has come.
 * A batch that fetches has one in any case. */
void tern_osc_send_command(tern_osc_window_t *window, tern_osc_target_t *target,
                           tern_osc_kind_t kind, bool has_reply);

/* Sends the batch. With `is_remote`, the target has carried out every command by the time that it
 * has nothing outstanding. */
void tern_osc_start_flush(tern_osc_window_t *window, tern_osc_target_t *target, bool is_remote);

/* Returns false if the progress thread has had to leave a target to the application. */
bool tern_osc_start_flush_of_all(tern_osc_window_t *window, bool is_remote);
