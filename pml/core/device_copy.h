/* Packs and unpacks a buffer in device memory, with as few calls of the driver as its layout
 * allows. One thread at a time may copy, and never the progress thread. */
#pragma once

#include "host/cursor.h"
#include "pml/core/memtype.h"

typedef struct tern_device_buffer {
    tern_device_address_t known; /* the address by which it was found to be on a device */
    char *base;                  /* the one that the application gave */
    tern_cursor_t *cursor;
    bool is_contiguous;
    /* These two belong to staging.c. */
    struct tern_chunk *open_chunk;
    size_t chunks_in_flight;
} tern_device_buffer_t;

/* The memory is pinned, and is kept as scratch space. */
void tern_device_copy_open(char *memory, size_t size);

/* Starts to copy the buffer's next bytes. They have all moved when the stream has got there.
 * Unpacking may reorder the packed bytes. */
void tern_device_copy(tern_device_buffer_t *buffer, char *packed, size_t size, bool packs,
                      tern_host_stream_t *stream);

/* Ends the job unless the OPAL code is one of success. `action` continues "cannot". */
void tern_device_check(int result, const tern_device_buffer_t *buffer, const char *action);
