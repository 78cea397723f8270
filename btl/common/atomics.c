#include "btl/common/atomics.h"

/* A 32-bit operation works on the same values, sign-extended. */
static bool combine(uint32_t operation, int64_t old, int64_t operand, int64_t compare,
                    int64_t *result)
{
    switch (operation) {
    case MCA_BTL_ATOMIC_ADD:
        *result = (int64_t)((uint64_t)old + (uint64_t)operand);
        return true;
    case MCA_BTL_ATOMIC_AND:
        *result = old & operand;
        return true;
    case MCA_BTL_ATOMIC_OR:
        *result = old | operand;
        return true;
    case MCA_BTL_ATOMIC_XOR:
        *result = old ^ operand;
        return true;
    case MCA_BTL_ATOMIC_SWAP:
        *result = operand;
        return true;
    case TERN_ATOMIC_COMPARE_SWAP:
        *result = old == compare ? operand : old;
        return true;
    default:
        return false;
    }
}

bool tern_atomic_is_supported(const tern_atomic_t *atomic)
{
    int64_t result;
    return (atomic->width == 4 || atomic->width == 8) &&
           combine(atomic->operation, 0, 0, 0, &result);
}

void tern_atomic_apply(const tern_atomic_t *atomic, void *target, void *fetched)
{
    int64_t result = 0;
    if (atomic->width == 4) {
        int32_t old = __atomic_load_n((int32_t *)target, __ATOMIC_RELAXED);
        do
            combine(atomic->operation, old, (int32_t)atomic->operand, (int32_t)atomic->compare,
                    &result);
        while (!__atomic_compare_exchange_n((int32_t *)target, &old, (int32_t)result, true,
                                            __ATOMIC_SEQ_CST, __ATOMIC_RELAXED));
        memcpy(fetched, &old, sizeof old);
    } else {
        int64_t old = __atomic_load_n((int64_t *)target, __ATOMIC_RELAXED);
        do
            combine(atomic->operation, old, (int64_t)atomic->operand, (int64_t)atomic->compare,
                    &result);
        while (!__atomic_compare_exchange_n((int64_t *)target, &old, result, true, __ATOMIC_SEQ_CST,
                                            __ATOMIC_RELAXED));
        memcpy(fetched, &old, sizeof old);
    }
}
