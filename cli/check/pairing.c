/* Pairs ranks as a round-robin tournament does. An odd number of them stand in a circle, and each
 * round mirrors that circle about one rank, which meets the rank outside it if there is one. */
#include "cli/check/pairing.h"

#include <stdint.h>

static int common_divisor(int a, int b)
{
    return b ? common_divisor(b, a % b) : a;
}

/* Steps of the golden section spread a rank's first few partners over the whole hostfile, and so
 * over its racks and switches. With no common divisor, they reach each place once. */
static int stride_for(int circle)
{
    int stride = (int)(circle * 0.382) + 1;
    while (common_divisor(circle, stride) != 1)
        stride++;
    return stride;
}

tern_pairing_t tern_pairing_plan(int ranks, int most_partners)
{
    int circle = ranks % 2 ? ranks : ranks - 1;
    bool has_all_pairs = most_partners >= ranks - 1;
    return (tern_pairing_t){.ranks = ranks,
                            .rounds = has_all_pairs ? circle : most_partners,
                            .has_all_pairs = has_all_pairs,
                            .circle = circle,
                            .stride = stride_for(circle)};
}

int tern_pairing_partner(const tern_pairing_t *pairing, int round, int rank)
{
    int64_t circle = pairing->circle;
    int64_t sum = (int64_t)round * pairing->stride % circle;
    int64_t axis = (sum % 2 ? sum + circle : sum) / 2;
    if (rank == circle)
        return (int)axis;
    if (rank == axis)
        return pairing->ranks > circle ? (int)circle : TERN_NO_PARTNER;
    return (int)((sum - rank + circle) % circle);
}
