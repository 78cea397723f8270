/* How the ranks of a node share their memory. */
#include <unistd.h>

#include "test/support/tallies.h"

/* The senders take turns at being busy, and the others go on sending now and then. A ring cannot
 * move while its holder is off its core, so there are further turns until it has moved enough. */
static void changing_senders(void)
{
    enum { BURST = 8000, ENOUGH_MOVES = 6, MOST_TURNS = 60 };
    counter_t rings = counter_open("btl_tern_shm_rings_opened");
    int *next = allocate(ranks * sizeof *next), data[100] = {0};
    for (int turn = 0, moves = 0; turn < MOST_TURNS && moves < ENOUGH_MOVES; turn++) {
        int busy = 1 + turn % (ranks - 1);
        for (int i = 0; rank && i < (rank == busy ? BURST : 3); i++) {
            data[0] = next[rank]++;
            MPI_Send(data, i % 50 ? 1 : COUNT_OF(data), MPI_INT, 0, 1, MPI_COMM_WORLD);
        }
        for (int i = 0; !rank && i < BURST + 3 * (ranks - 2); i++) {
            MPI_Status status;
            MPI_Recv(data, COUNT_OF(data), MPI_INT, MPI_ANY_SOURCE, 1, MPI_COMM_WORLD, &status);
            EXPECT(data[0] == next[status.MPI_SOURCE]++, "%d from %d", data[0], status.MPI_SOURCE);
        }
        moves = (int)counter_read(rings);
        MPI_Bcast(&moves, 1, MPI_INT, 0, MPI_COMM_WORLD);
    }
    print_sum("rings_of_rank_0", rank ? 0 : counter_read(rings));
    free(next);
}

static void print_most(const char *name, unsigned long own)
{
    unsigned long most;
    MPI_Reduce(&own, &most, 1, MPI_UNSIGNED_LONG, MPI_MAX, 0, MPI_COMM_WORLD);
    if (rank == 0)
        printf("tally %s %lu\n", name, most);
}

static void print_memory(void)
{
    FILE *maps = fopen("/proc/self/smaps", "r");
    EXPECT(maps, "smaps");
    unsigned long share = 0, segment = 0;
    bool is_segment = false;
    for (char line[512]; fgets(line, sizeof line, maps);) {
        char *rest;
        unsigned long start = strtoul(line, &rest, 16);
        if (*rest == '-') {
            unsigned long end = strtoul(rest + 1, NULL, 16);
            is_segment = strstr(line, "/SYSV");
            if (is_segment && end - start > segment)
                segment = end - start;
        } else if (is_segment && strncmp(line, "Pss:", 4) == 0) {
            share += strtoul(line + 4, NULL, 10) << 10;
        }
    }
    fclose(maps);
    print_most("largest_share", share);
    print_most("largest_segment", segment);
}

/* Every rank sends every other enough to earn a ring, and something long. */
static void all_to_all(void)
{
    enum { MESSAGES = 20, LONG_SIZE = 6000 };
    static char out[LONG_SIZE], in[MESSAGES][LONG_SIZE];
    for (int distance = 1; distance < ranks; distance++) {
        int to = (rank + distance) % ranks, from = (rank + ranks - distance) % ranks;
        MPI_Request requests[MESSAGES];
        fill(out, LONG_SIZE, rank);
        for (int i = 0; i < MESSAGES; i++)
            MPI_Irecv(in[i], LONG_SIZE, MPI_BYTE, from, 1, MPI_COMM_WORLD, &requests[i]);
        for (int i = 0; i < MESSAGES; i++)
            MPI_Send(out, i ? i : LONG_SIZE, MPI_BYTE, to, 1, MPI_COMM_WORLD);
        MPI_Waitall(MESSAGES, requests, MPI_STATUSES_IGNORE);
        for (int i = 0; i < MESSAGES; i++)
            expect_filled(in[i], i ? i : LONG_SIZE, from);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    print_memory();
}

/* For a test that kills the job. The alarm ends a rank that it has missed. */
static void endless_traffic(void)
{
    alarm(60);
    for (bool first = true;; first = false) {
        transfer(first, (const int[]){8, 30000, 3000000}, 3, true);
        if (first) {
            puts("in traffic");
            fflush(stdout);
        }
    }
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {
        {"open_tallies", open_tallies},   {"changing_senders", changing_senders},
        {"all_to_all", all_to_all},       {"endless_traffic", endless_traffic},
        {"print_tallies", print_tallies}, {0}};
    return run_cases(argc, argv, MPI_THREAD_SINGLE, cases);
}
