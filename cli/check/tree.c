/* A binomial tree, in which a rank stands for itself and the ranks up to its lowest bit. */
#include "cli/check/tree.h"

#include <mpi.h>

#include "cli/check/names.h"
#include "cli/check/watchdog.h"
#include "cli/text.h"
#include "util/base.h"

enum { GREETING, RECORDS, GO_ON, STOP };

enum { MOST_LINKS = 32 };

typedef struct place {
    int rank, ranks;
    int levels; /* more than any rank has children */
    int span;   /* this rank and all below it */
    int children[MOST_LINKS], child_count;
    int parent, depth; /* there is none at the depth zero */
} place_t;

static place_t own_place(void)
{
    place_t place = {0};
    MPI_Comm_rank(MPI_COMM_WORLD, &place.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &place.ranks);
    int lowest_bit = place.rank & -place.rank, rest = place.ranks - place.rank;
    place.span = lowest_bit && lowest_bit < rest ? lowest_bit : rest;
    for (int distance = 1; distance < place.span; distance *= 2)
        place.children[place.child_count++] = place.rank + distance;
    place.levels = (int)tern_log2((uint64_t)place.ranks) + 2;
    place.parent = place.rank - lowest_bit;
    place.depth = __builtin_popcount((unsigned)place.rank);
    return place;
}

static void describe(const place_t *place, int other, const char *what)
{
    TERN_SCOPED char *own_name = tern_node_and_rank(place->rank), *name = tern_node_and_rank(other);
    tern_watchdog_describe("%s and %s are %s", own_name, name, what);
}

/* A rank also waits for whatever the other one waits for. The first to give up should be the one
 * next to the fault, so each step further from it adds time. */
static void allow(double seconds, int steps)
{
    tern_watchdog_allow(seconds + 2 * (1 + steps));
}

void tern_tree_greet(double seconds)
{
    place_t place = own_place();
    int *others = place.children, count = place.child_count;
    if (place.depth)
        others[count++] = place.parent;
    MPI_Request requests[MOST_LINKS][2];
    tern_watchdog_allow(seconds);
    for (int i = 0; i < count; i++) {
        describe(&place, others[i], "in the check \"connect\"");
        MPI_Irecv(NULL, 0, MPI_BYTE, others[i], GREETING, MPI_COMM_WORLD, &requests[i][0]);
        MPI_Isend(NULL, 0, MPI_BYTE, others[i], GREETING, MPI_COMM_WORLD, &requests[i][1]);
    }
    for (int i = 0; i < count; i++) {
        describe(&place, others[i], "in the check \"connect\"");
        MPI_Waitall(2, requests[i], MPI_STATUSES_IGNORE);
    }
}

void *tern_tree_gather(const void *record, size_t size, double seconds)
{
    place_t place = own_place();
    char *records = tern_allocate((size_t)place.span * size);
    memcpy(records, record, size);
    allow(seconds, place.child_count);
    for (int i = 0; i < place.child_count; i++) {
        int child = place.children[i], before = child - place.rank;
        describe(&place, child, "passing results on");
        MPI_Recv(records + before * size, (int)((place.span - before) * size), MPI_BYTE, child,
                 RECORDS, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    if (!place.depth)
        return records;
    /* The parent may be waiting for another child, for as long as rank 0 would. */
    allow(seconds, place.levels);
    describe(&place, place.parent, "passing results on");
    MPI_Send(records, (int)(place.span * size), MPI_BYTE, place.parent, RECORDS, MPI_COMM_WORLD);
    free(records);
    return NULL;
}

bool tern_tree_release(bool goes_on, double seconds)
{
    place_t place = own_place();
    allow(seconds, place.levels + place.depth);
    if (place.depth) {
        MPI_Status status;
        describe(&place, place.parent, "beginning the next round");
        MPI_Recv(NULL, 0, MPI_BYTE, place.parent, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
        goes_on = status.MPI_TAG == GO_ON;
    }
    for (int i = place.child_count; i-- > 0;) {
        describe(&place, place.children[i], "beginning the next round");
        MPI_Send(NULL, 0, MPI_BYTE, place.children[i], goes_on ? GO_ON : STOP, MPI_COMM_WORLD);
    }
    return goes_on;
}
