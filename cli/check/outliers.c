/* Compares each pair with the median pair, in plain C. */
#include "cli/check/outliers.h"

#include "util/memory.h"

/* More switches on the way add less latency than this, and a link at half its width loses more
 * bandwidth. */
static const double most_latency = 2, least_bandwidth = 2.0 / 3;

/* An order puts the better pair first. */
typedef int (*order_t)(const void *, const void *);

static const tern_result_t *result_at(const void *place)
{
    return *(tern_result_t *const *)place;
}

static int compare(double a, double b)
{
    return (a > b) - (a < b);
}

static int by_latency(const void *a, const void *b)
{
    return compare(result_at(a)->latency, result_at(b)->latency);
}

static int by_bandwidth(const void *a, const void *b)
{
    return compare(tern_result_bandwidth(result_at(b)), tern_result_bandwidth(result_at(a)));
}

static int by_rails(const void *a, const void *b)
{
    return result_at(b)->rails - result_at(a)->rails;
}

static int by_transport_and_latency(const void *a, const void *b)
{
    int order = strcmp(result_at(a)->transport, result_at(b)->transport);
    return order ? order : by_latency(a, b);
}

/* Of two in the middle it takes the better, because one bad node of four is in half the pairs. */
static size_t middle_of(size_t count)
{
    return (count - 1) / 2;
}

/* Sorts the pairs, and returns the one with which the others are compared. */
static const tern_result_t *sort_for_norm(tern_result_t **pairs, size_t count, order_t order)
{
    qsort(pairs, count, sizeof *pairs, order);
    return pairs[count > TERN_TOO_FEW_FOR_A_MEDIAN ? middle_of(count) : 0];
}

/* It is the commonest. In a tie, and among few pairs, it is that of the quickest pair. */
static const char *usual_transport(tern_result_t **pairs, size_t count)
{
    qsort(pairs, count, sizeof *pairs, by_transport_and_latency);
    const tern_result_t *usual = pairs[0];
    for (size_t first = 0, end = 0, most = 0; first < count; first = end) {
        while (end < count && strcmp(pairs[end]->transport, pairs[first]->transport) == 0)
            end++;
        size_t votes = count > TERN_TOO_FEW_FOR_A_MEDIAN ? end - first : 1;
        if (votes > most || (votes == most && pairs[first]->latency < usual->latency)) {
            usual = pairs[first];
            most = votes;
        }
    }
    return usual->transport;
}

static tern_norm_t mark(tern_result_t **pairs, size_t count)
{
    tern_norm_t norm = {.pairs = count};
    memcpy(norm.transport, usual_transport(pairs, count), sizeof norm.transport);
    norm.rails = sort_for_norm(pairs, count, by_rails)->rails;
    double latency = sort_for_norm(pairs, count, by_latency)->latency;
    norm.latency = (tern_spread_t){pairs[0]->latency, pairs[middle_of(count)]->latency,
                                   pairs[count - 1]->latency};
    double bandwidth = tern_result_bandwidth(sort_for_norm(pairs, count, by_bandwidth));
    norm.bandwidth = (tern_spread_t){tern_result_bandwidth(pairs[0]),
                                     tern_result_bandwidth(pairs[middle_of(count)]),
                                     tern_result_bandwidth(pairs[count - 1])};
    for (size_t i = 0; i < count; i++) {
        tern_result_t *pair = pairs[i];
        if (strcmp(pair->transport, norm.transport) != 0)
            pair->marks |= TERN_MARK_TRANSPORT;
        if (pair->rails < norm.rails)
            pair->marks |= TERN_MARK_RAILS;
        double delay = pair->latency / latency, share = tern_result_bandwidth(pair) / bandwidth;
        pair->slowdown = delay > 1 / share ? delay : 1 / share;
        if (delay > most_latency)
            pair->marks |= TERN_MARK_LATENCY;
        if (share < least_bandwidth)
            pair->marks |= TERN_MARK_BANDWIDTH;
    }
    return norm;
}

static bool is_within_node(const tern_result_t *result)
{
    return result->nodes[0] == result->nodes[1];
}

tern_norm_t tern_outliers_mark(tern_result_t *results, size_t count, bool within_nodes)
{
    tern_result_t **pairs = tern_calloc(count + 1, sizeof *pairs);
    size_t alike = 0;
    for (size_t i = 0; i < count; i++)
        if (is_within_node(&results[i]) == within_nodes)
            pairs[alike++] = &results[i];
    tern_norm_t norm = alike ? mark(pairs, alike) : (tern_norm_t){0};
    free(pairs);
    return norm;
}

static int by_marked_pairs(const void *first, const void *second)
{
    const tern_suspect_t *a = first, *b = second;
    return a->marked != b->marked ? b->marked - a->marked : a->node - b->node;
}

size_t tern_outliers_suspects(const tern_result_t *results, size_t count, int nodes,
                              tern_suspect_t *suspects)
{
    for (int node = 0; node < nodes; node++)
        suspects[node] = (tern_suspect_t){.node = node};
    for (const tern_result_t *result = results; result < results + count; result++) {
        for (int side = 0; side < 2 && !is_within_node(result); side++) {
            suspects[result->nodes[side]].pairs++;
            suspects[result->nodes[side]].marked += result->marks != 0;
        }
    }
    size_t found = 0;
    for (int node = 0; node < nodes; node++)
        if (suspects[node].marked >= 2 && 2 * suspects[node].marked > suspects[node].pairs)
            suspects[found++] = suspects[node];
    qsort(suspects, found, sizeof *suspects, by_marked_pairs);
    return found;
}
