/* What one rank has found in one round. */
#pragma once

#include <stdint.h>

#include "cli/check/outliers.h"

typedef enum {
    TERN_CHECK_CONNECT,
    TERN_CHECK_EAGER,
    TERN_CHECK_MEDIUM,
    TERN_CHECK_RENDEZVOUS,
    TERN_CHECK_STRIDED,
    TERN_CHECK_SYNCHRONOUS,
    TERN_CHECK_UNEXPECTED,
    TERN_CHECK_EXCHANGE,
    TERN_CHECK_WINDOW,
    TERN_CHECK_FENCE_PUT,
    TERN_CHECK_FENCE_GET,
    TERN_CHECK_FENCE_ACCUMULATE,
    TERN_CHECK_FENCE_FETCH_AND_OP,
    TERN_CHECK_FENCE_COMPARE_AND_SWAP,
    TERN_CHECK_LOCK_PUT,
    TERN_CHECK_LOCK_GET,
    TERN_CHECK_LOCK_ACCUMULATE,
    TERN_CHECK_LOCK_FETCH_AND_OP,
    TERN_CHECK_LOCK_COMPARE_AND_SWAP,
    TERN_CHECK_LATENCY,
    TERN_CHECK_BANDWIDTH,
    TERN_CHECKS
} tern_check_t;

extern const char *const tern_check_names[TERN_CHECKS];

/* The first wrong byte of a check. It may lie just before or behind the data. */
typedef struct tern_fault {
    int32_t offset, size;
    uint8_t found, expected; /* the same if there is no fault */
} tern_fault_t;

typedef struct tern_route {
    char transport[TERN_TRANSPORT_NAME_SIZE];
    int rails, eager_limit, medium_limit;
} tern_route_t;

typedef struct tern_findings {
    tern_route_t route;
    unsigned protocols; /* a bit for each of tern_protocol_name's that has carried data */
    double latency;     /* on the lower rank */
    double bandwidth;   /* from this rank */
    tern_fault_t faults[TERN_CHECKS];
} tern_findings_t;

static inline bool tern_is_fault(const tern_fault_t *fault)
{
    return fault->found != fault->expected;
}

/* Returns a line with no end, to be freed. */
char *tern_fault_line(const tern_fault_t *fault, tern_check_t check, int finder, int partner);
