/* Finds the pairs that stand out from the rest, and the nodes that they have in common. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum {
    TERN_MARK_WRONG_BYTES = 1 << 0,
    TERN_MARK_TRANSPORT = 1 << 1,
    TERN_MARK_RAILS = 1 << 2,
    TERN_MARK_BANDWIDTH = 1 << 3,
    TERN_MARK_LATENCY = 1 << 4,
};

enum { TERN_TRANSPORT_NAME_SIZE = 16 };

/* One bad node of three is in most of their pairs, so among this many the best is the norm. */
enum { TERN_TOO_FEW_FOR_A_MEDIAN = 3 };

typedef struct tern_result {
    int ranks[2], nodes[2];
    char transport[2 * TERN_TRANSPORT_NAME_SIZE];
    int rails;
    double latency;       /* seconds, one way */
    double bandwidths[2]; /* bytes a second, by sender */
    unsigned marks;
    double slowdown; /* against the norm, in latency or bandwidth, whichever is worse */
} tern_result_t;

typedef struct tern_spread {
    double best, median, worst;
} tern_spread_t;

/* The bandwidth of a pair is that of its slower direction. */
typedef struct tern_norm {
    size_t pairs; /* if it is zero, so is all else */
    char transport[2 * TERN_TRANSPORT_NAME_SIZE];
    int rails;
    tern_spread_t latency, bandwidth;
} tern_norm_t;

/* Marks the outliers among the pairs within a node, or else among those between nodes. */
tern_norm_t tern_outliers_mark(tern_result_t *results, size_t count, bool within_nodes);

typedef struct tern_suspect {
    int node, marked, pairs;
} tern_suspect_t;

/* Finds each node of whose pairs with other nodes most are marked, and at least two. `suspects` has
 * room for all nodes. Returns their number, with those first that have the most marked pairs. */
size_t tern_outliers_suspects(const tern_result_t *results, size_t count, int nodes,
                              tern_suspect_t *suspects);

static inline double tern_result_bandwidth(const tern_result_t *result)
{
    return result->bandwidths[result->bandwidths[1] < result->bandwidths[0]];
}
