/* Counts the communicators that have had the same id and members. */
#include "pml/match/epochs.h"

/* A slot's value holds the count in its low 16 bits, and above them more of the digest. Its top bit
 * is set, since a value may not be null. */
uint16_t tern_epochs_next(tern_epochs_t *epochs, tern_digest_t members, uint32_t id)
{
    const uint64_t count_mask = UINT16_MAX, first_key = tern_mix(members.first + id);
    const uint64_t check = (tern_mix(members.second + id) | UINT64_C(1) << 63) & ~count_mask;
    for (uint64_t key = first_key;; key++) {
        tern_slot_t *slot = tern_table_claim(&epochs->counts, key);
        uint64_t value = (uintptr_t)slot->value;
        if (value && (value & ~count_mask) != check)
            continue;
        uint16_t count = (uint16_t)(value + 1);
        slot->value = (void *)(uintptr_t)(check | count); // NOLINT(performance-no-int-to-ptr)
        return (uint16_t)((first_key >> 48) + count);
    }
}
