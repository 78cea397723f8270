/* The pool of pinned chunks through which messages pass between a device and a transport.
 *
 * Sends and receives have their own chunks. Those of a send wait for its peer, and those of a
 * receive only for the device, so a packet's handler can always get one.
 *
 * The progress thread only releases chunks. A call of the driver's from there could break what the
 * application is doing with its device, such as the capture of a graph. */
#pragma once

#include "common/threads.h"
#include "pml/core/device_copy.h"
#include "util/fifo.h"

typedef struct tern_chunk {
    tern_fifo_item_t link;
    char *data;
    size_t size; /* of the bytes in it */
    tern_host_event_t *event;
    tern_device_buffer_t *buffer;
    bool is_pinned;
} tern_chunk_t;

/* Packs the buffer's next bytes, and waits for them. */
void tern_staging_pack(tern_device_buffer_t *buffer, char *to, size_t size);

/* Starts to pack up to `most` bytes into a chunk. It returns null if there is none, but not for
 * long if `is_owed`: peers that have left MPI could otherwise keep a send to another from ever
 * ending. */
tern_chunk_t *tern_staging_start_pack(tern_device_buffer_t *buffer, size_t most, bool is_owed);
bool tern_staging_is_packed(const tern_chunk_t *chunk);
void tern_staging_release(tern_chunk_t *chunk);

/* Takes the buffer's next bytes. They are on the device once the second call has returned true. */
void tern_staging_unpack(tern_device_buffer_t *buffer, const char *from, size_t size);
bool tern_staging_flush(tern_device_buffer_t *buffer, bool may_wait);

/* These are the bytes for device buffers that have come early, or to the progress thread. */
extern tern_count_t tern_staging_backlog;

/* Tells whether the progress thread should take no more. */
bool tern_staging_is_backed_up(void);
