/* Carries out one atomic operation on a word of this process's. */
#include "btl/common/atomics.h"

bool tern_atomic_is_supported(const tern_atomic_t *atomic)
{
    uint32_t kind = atomic->operation;
    return (atomic->width == 4 || atomic->width == 8) &&
           (kind == MCA_BTL_ATOMIC_ADD || kind == MCA_BTL_ATOMIC_AND || kind == MCA_BTL_ATOMIC_OR ||
            kind == MCA_BTL_ATOMIC_XOR || kind == MCA_BTL_ATOMIC_SWAP ||
            kind == TERN_ATOMIC_COMPARE_SWAP);
}

/* A 32-bit operation keeps the low half of the result. */
static uint64_t combine(const tern_atomic_t *atomic, uint64_t old, uint64_t compare)
{
    uint32_t kind = atomic->operation;
    return kind == MCA_BTL_ATOMIC_ADD                      ? old + atomic->operand
           : kind == MCA_BTL_ATOMIC_AND                    ? old & atomic->operand
           : kind == MCA_BTL_ATOMIC_OR                     ? old | atomic->operand
           : kind == MCA_BTL_ATOMIC_XOR                    ? old ^ atomic->operand
           : kind == MCA_BTL_ATOMIC_SWAP || old == compare ? atomic->operand
                                                           : old;
}

void tern_atomic_apply(const tern_atomic_t *atomic, void *target, void *fetched)
{
    if (atomic->width == 4) {
        _Atomic uint32_t *word = target;
        uint32_t old = *word;
        while (!atomic_compare_exchange_weak(word, &old,
                                             combine(atomic, old, (uint32_t)atomic->compare)))
            continue;
        memcpy(fetched, &old, sizeof old);
    } else {
        _Atomic uint64_t *word = target;
        uint64_t old = *word;
        while (!atomic_compare_exchange_weak(word, &old, combine(atomic, old, atomic->compare)))
            continue;
        memcpy(fetched, &old, sizeof old);
    }
}
