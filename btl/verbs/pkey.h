/* Which InfiniBand partition to use. Plain C. */
#pragma once

#include "util/base.h"

enum { TERN_PKEY_FULL_MEMBER = 0x8000, TERN_PKEY_PARTITION = 0x7fff };

static inline bool tern_pkeys_meet(uint16_t a, uint16_t b)
{
    return !((a ^ b) & TERN_PKEY_PARTITION) && (a | b) & TERN_PKEY_FULL_MEMBER;
}

/* Higher is better, and zero is out. Only the value counts, since the order of a table differs
 * from port to port. A `wanted` of zero takes any partition: the default one, or else the lowest,
 * but first of all one in which this port is a full member. */
static inline unsigned tern_pkey_merit(uint16_t pkey, uint16_t wanted)
{
    unsigned partition = pkey & TERN_PKEY_PARTITION;
    if (!partition || (wanted && (wanted & TERN_PKEY_PARTITION) != partition))
        return 0;
    return (pkey & TERN_PKEY_FULL_MEMBER) |
           (partition == TERN_PKEY_PARTITION ? partition : TERN_PKEY_PARTITION - partition);
}
