/* Who meets whom: rounds of disjoint pairs, in which no two ranks meet twice. */
#pragma once

#include <stdbool.h>

enum { TERN_NO_PARTNER = -1 };

typedef struct tern_pairing {
    int ranks, rounds;
    bool has_all_pairs;
    int circle, stride;
} tern_pairing_t;

/* There are at least two ranks and one partner. */
tern_pairing_t tern_pairing_plan(int ranks, int most_partners);

/* Of an odd number of ranks, one sits each round out, and none does so twice. */
int tern_pairing_partner(const tern_pairing_t *pairing, int round, int rank);
