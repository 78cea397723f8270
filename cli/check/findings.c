/* The words for the checks, and for a wrong byte. */
#include "cli/check/findings.h"

#include "cli/check/names.h"
#include "cli/text.h"

const char *const tern_check_names[TERN_CHECKS] = {
    [TERN_CHECK_CONNECT] = "connect",
    [TERN_CHECK_EAGER] = "eager",
    [TERN_CHECK_MEDIUM] = "medium",
    [TERN_CHECK_RENDEZVOUS] = "rendezvous",
    [TERN_CHECK_STRIDED] = "strided",
    [TERN_CHECK_SYNCHRONOUS] = "synchronous",
    [TERN_CHECK_UNEXPECTED] = "unexpected",
    [TERN_CHECK_EXCHANGE] = "exchange",
    [TERN_CHECK_WINDOW] = "window",
    [TERN_CHECK_FENCE_PUT] = "put under fence",
    [TERN_CHECK_FENCE_GET] = "get under fence",
    [TERN_CHECK_FENCE_ACCUMULATE] = "accumulate under fence",
    [TERN_CHECK_FENCE_FETCH_AND_OP] = "fetch-and-op under fence",
    [TERN_CHECK_FENCE_COMPARE_AND_SWAP] = "compare-and-swap under fence",
    [TERN_CHECK_LOCK_PUT] = "put under lock",
    [TERN_CHECK_LOCK_GET] = "get under lock",
    [TERN_CHECK_LOCK_ACCUMULATE] = "accumulate under lock",
    [TERN_CHECK_LOCK_FETCH_AND_OP] = "fetch-and-op under lock",
    [TERN_CHECK_LOCK_COMPARE_AND_SWAP] = "compare-and-swap under lock",
    [TERN_CHECK_LATENCY] = "latency",
    [TERN_CHECK_BANDWIDTH] = "bandwidth",
};

char *tern_fault_line(const tern_fault_t *fault, tern_check_t check, int finder, int partner)
{
    TERN_SCOPED char *from = tern_node_and_rank(partner), *to = tern_node_and_rank(finder);
    bool is_inside = fault->offset >= 0 && fault->offset < fault->size;
    return tern_format("WRONG BYTE from %s to %s in the check \"%s\": offset %d%s %d bytes is "
                       "0x%02x, not 0x%02x",
                       from, to, tern_check_names[check], fault->offset,
                       is_inside ? " of" : " outside the", fault->size, fault->found,
                       fault->expected);
}
