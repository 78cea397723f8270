/* The commands that a window's ranks send each other. docs/protocol.md gives their meaning. */
#pragma once

#include "host/cursor.h"

typedef enum {
    TERN_OSC_PUT,
    TERN_OSC_GET,
    TERN_OSC_ACCUMULATE,
    TERN_OSC_LONG_PUT,
    TERN_OSC_LONG_ACCUMULATE,
    TERN_OSC_FLUSH,
    TERN_OSC_LOCK_SHARED,
    TERN_OSC_LOCK_EXCLUSIVE,
    TERN_OSC_UNLOCK,
    TERN_OSC_POST,
    TERN_OSC_COMPLETE,
} tern_osc_kind_t;

/* The blocks follow the header, and the data follows the blocks. A contiguous access needs none,
 * and then has its offset in the command's last bytes. */
typedef struct tern_osc_header {
    uint8_t kind;
    uint8_t operation, primitive; /* of an accumulate: see reduce.h */
    uint8_t block_count;
    int32_t tag; /* of the reply, or zero for none. The data of a long put has the next. */
    uint64_t size;
} tern_osc_header_t;

/* With this for a tag, the fetched bytes wait for the reply to the command that ends the batch. */
enum { TERN_OSC_SHARED_REPLY = 1 };

enum {
    TERN_OSC_ALIGNMENT = 16,            /* of each command in its batch */
    TERN_OSC_BATCH = 256 << 10,         /* most bytes in a batch, and in its shared reply */
    TERN_OSC_PIECE = (16 << 10) - 1024, /* most bytes of data in a command */
    TERN_OSC_MOST_BLOCKS = 128,
};

_Static_assert(sizeof(tern_osc_header_t) == TERN_OSC_ALIGNMENT, "wire format");
_Static_assert(sizeof(tern_blocks_t) == 32, "wire format");
