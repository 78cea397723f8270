/* Joins two ranks, makes their bytes and compares them. */
#include "cli/check/pair.h"

#include "cli/check/names.h"
#include "cli/check/route.h"
#include "cli/check/watchdog.h"
#include "cli/text.h"
#include "util/base.h"
#include "util/digest.h"

/* The checks number their messages from zero. */
enum { MEETING = 30000 };

void tern_pair_begin(tern_pair_t *pair, tern_check_t check)
{
    TERN_SCOPED char *own_name = tern_node_and_rank(pair->rank);
    TERN_SCOPED char *name = tern_node_and_rank(pair->partner);
    pair->check = check;
    tern_watchdog_describe("%s and %s are in the check \"%s\"", own_name, name,
                           tern_check_names[check]);
}

void tern_pair_meet(const tern_pair_t *pair)
{
    MPI_Sendrecv(NULL, 0, MPI_BYTE, pair->other, MEETING, NULL, 0, MPI_BYTE, pair->other, MEETING,
                 pair->comm, MPI_STATUS_IGNORE);
}

/* No third rank has a part in it, so none can hold it up. */
static MPI_Comm new_comm_of(int lower, int higher)
{
    MPI_Group world, both;
    MPI_Comm comm;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 2, (int[]){lower, higher}, &both);
    MPI_Comm_create_group(MPI_COMM_WORLD, both, 0, &comm);
    MPI_Group_free(&both);
    MPI_Group_free(&world);
    return comm;
}

void tern_pair_open(tern_pair_t *pair, int rank, int partner)
{
    /* These serve all rounds, so that their pages are touched and registered once. */
    static _Alignas(4096) uint8_t buffers[3][TERN_BUFFER_SIZE];
    int lower = rank < partner ? rank : partner, higher = rank + partner - lower;
    *pair = (tern_pair_t){.side = rank == higher,
                          .other = rank == lower,
                          .rank = rank,
                          .partner = partner,
                          .seed = (uint64_t)lower << 42 ^ (uint64_t)higher << 20,
                          .source = buffers[0],
                          .landing = buffers[1],
                          .expected = buffers[2]};
    tern_pair_begin(pair, TERN_CHECK_CONNECT);
    pair->comm = new_comm_of(lower, higher);
    tern_pair_meet(pair);
    pair->findings.route = pair->routes[pair->side] = tern_route_to(pair->comm, pair->other);
    MPI_Sendrecv(&pair->routes[pair->side], sizeof(tern_route_t), MPI_BYTE, pair->other, 0,
                 &pair->routes[pair->other], sizeof(tern_route_t), MPI_BYTE, pair->other, 0,
                 pair->comm, MPI_STATUS_IGNORE);
}

void tern_pair_close(tern_pair_t *pair)
{
    MPI_Comm_free(&pair->comm);
}

/* The bytes depend on the pair, the step and the place, so stale and misplaced data show too. */
void tern_pair_prepare(tern_pair_t *pair, tern_span_t span)
{
    uint64_t start = tern_mix(++pair->seed);
    int first = span.offset - TERN_GUARD, end = span.offset + span.size;
    uint8_t *source = pair->source, *landing = pair->landing, *expected = pair->expected;
    for (int at = first; at < end + TERN_GUARD; at += sizeof start) {
        uint64_t word = tern_mix(start + (uint64_t)at);
        uint64_t unlike = word ^ (word << 13 | word >> 51 | 0x0101010101010101);
        memcpy(source + at, &word, sizeof word);
        memcpy(expected + at, &word, sizeof word);
        memcpy(landing + at, &unlike, sizeof unlike);
    }
    memcpy(expected + first, landing + first, TERN_GUARD);
    memcpy(expected + end, landing + end, TERN_GUARD);
}

/* It reads each byte once, because one that lands too late would be right at a second look. */
static tern_fault_t first_fault(const tern_pair_t *pair, tern_span_t span)
{
    const uint8_t *landing = pair->landing + span.offset, *expected = pair->expected + span.offset;
    uint8_t found[4096];
    for (int at = -TERN_GUARD, end = span.size + TERN_GUARD; at < end; at += sizeof found) {
        size_t size = tern_min(sizeof found, (size_t)(end - at));
        if (memcmp(memcpy(found, landing + at, size), expected + at, size) == 0)
            continue;
        int wrong = 0;
        while (found[wrong] == expected[at + wrong])
            wrong++;
        return (tern_fault_t){at + wrong, span.size, found[wrong], expected[at + wrong]};
    }
    return (tern_fault_t){0};
}

void tern_pair_verify(tern_pair_t *pair, tern_span_t span)
{
    tern_fault_t *fault = &pair->findings.faults[pair->check];
    if (!tern_is_fault(fault))
        *fault = first_fault(pair, span);
    if (!tern_is_fault(fault) || pair->has_fault)
        return;
    /* Should the pair hang later, rank 0 would never hear of this. */
    TERN_SCOPED char *line = tern_fault_line(fault, pair->check, pair->rank, pair->partner);
    tern_watchdog_keep_line(line);
    pair->has_fault = true;
}
