/* How many reads and atomics may be outstanding on a connection. Plain C. */
#pragma once

#include "util/base.h"

/* These are one end's initiator depth and its responder resources. */
typedef struct tern_depths {
    uint8_t outgoing, incoming;
} tern_depths_t;

static inline tern_depths_t tern_depths_of_device(size_t outgoing, size_t incoming, size_t most)
{
    most = tern_min(most, UINT8_MAX);
    return (tern_depths_t){(uint8_t)tern_min(outgoing, most), (uint8_t)tern_min(incoming, most)};
}

/* Returns what this end uses, and replies, after the peer's request or reply. */
static inline tern_depths_t tern_depths_agree(tern_depths_t own, tern_depths_t peer)
{
    return (tern_depths_t){.outgoing = (uint8_t)tern_min(own.outgoing, peer.incoming),
                           .incoming = (uint8_t)tern_min(own.incoming, peer.outgoing)};
}
