/* Open MPI's atomic operations, carried out by this CPU. */
#pragma once

#include "common/threads.h"

/* MCA_BTL_ATOMIC_SUPPORTS_GLOB is left out, true as it is. The one-sided component takes that to
 * mean that a BTL does not reach its own rank, and would let it serve a window with one rank out of
 * reach. MIN and MAX are left out, since the host does not say whether the operands are signed. */
enum {
    TERN_ATOMIC_SUPPORT = MCA_BTL_ATOMIC_SUPPORTS_ADD | MCA_BTL_ATOMIC_SUPPORTS_AND |
                          MCA_BTL_ATOMIC_SUPPORTS_OR | MCA_BTL_ATOMIC_SUPPORTS_XOR |
                          MCA_BTL_ATOMIC_SUPPORTS_SWAP | MCA_BTL_ATOMIC_SUPPORTS_CSWAP |
                          MCA_BTL_ATOMIC_SUPPORTS_32BIT,
    /* These are the operations that an RDMA device has. */
    TERN_ATOMIC_BASIC = MCA_BTL_ATOMIC_SUPPORTS_ADD | MCA_BTL_ATOMIC_SUPPORTS_CSWAP,
};

/* This stands beside the values of mca_btl_base_atomic_op_t. */
enum { TERN_ATOMIC_COMPARE_SWAP = 0x100 };

typedef struct tern_atomic {
    uint64_t operand;
    uint64_t compare;
    uint32_t operation;
    uint32_t width; /* 4 or 8 bytes */
} tern_atomic_t;

static inline tern_atomic_t tern_atomic_of(uint32_t operation, uint64_t operand, uint64_t compare,
                                           int flags)
{
    return (tern_atomic_t){operand, compare, operation, flags & MCA_BTL_ATOMIC_FLAG_32BIT ? 4 : 8};
}

static inline bool tern_atomic_is_basic(const tern_atomic_t *atomic)
{
    return atomic->width == 8 && (atomic->operation == MCA_BTL_ATOMIC_ADD ||
                                  atomic->operation == TERN_ATOMIC_COMPARE_SWAP);
}

bool tern_atomic_is_supported(const tern_atomic_t *atomic);

/* The operation is a supported one. `fetched` gets the `width` bytes of the old value. */
void tern_atomic_apply(const tern_atomic_t *atomic, void *target, void *fetched);
