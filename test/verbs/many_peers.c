/* Traffic among more peers than a rank has connections or credits for. */
#include "test/support/tallies.h"

#define WORLD MPI_COMM_WORLD

enum { LONG = 200 << 10, BURST = 600, PATIENCE = 60 /* seconds */ };

static void exchange_blocks(int size)
{
    char *out = allocate((size_t)size * ranks), *in = allocate((size_t)size * ranks);
    MPI_Request *requests = allocate(2 * sizeof(MPI_Request) * ranks);
    for (int peer = 0; peer < ranks; peer++) {
        fill(out + (size_t)size * peer, size, rank * ranks + peer);
        MPI_Irecv(in + (size_t)size * peer, size, MPI_BYTE, peer, 0, WORLD, &requests[peer]);
        MPI_Isend(out + (size_t)size * peer, size, MPI_BYTE, peer, 0, WORLD,
                  &requests[ranks + peer]);
    }
    MPI_Waitall(2 * ranks, requests, MPI_STATUSES_IGNORE);
    for (int peer = 0; peer < ranks; peer++)
        expect_filled(in + (size_t)size * peer, size, peer * ranks + rank);
    free(out);
    free(in);
    free(requests);
}

static void all_to_all(void)
{
    static const int sizes[] = {8, 3000, 12000, LONG, 0, 70000};
    for (int i = 0; i < COUNT_OF(sizes); i++)
        exchange_blocks(sizes[i]);
}

static void short_messages(void)
{
    for (int round = 0; round < 200; round++)
        exchange_blocks(64);
}

static void gather(void)
{
    int value = rank;
    for (int peer = 1; rank == 0 && peer < ranks; peer++) {
        MPI_Recv(&value, 1, MPI_INT, peer, 0, WORLD, MPI_STATUS_IGNORE);
        EXPECT(value == peer, "%d", value);
    }
    if (rank)
        MPI_Send(&value, 1, MPI_INT, 0, 0, WORLD);
}

/* Each peer in turn is busy with rank 0, until that finds that it has had enough. */
static void take_turns(void (*traffic)(int peer), bool (*has_enough)(int peer))
{
    for (int peer = 1; peer < ranks; peer++) {
        double deadline = MPI_Wtime() + PATIENCE;
        for (int is_over = 0; !is_over && (rank == 0 || rank == peer);) {
            traffic(peer);
            if (rank == peer) {
                MPI_Recv(&is_over, 1, MPI_INT, 0, 1, WORLD, MPI_STATUS_IGNORE);
                continue;
            }
            is_over = has_enough(peer);
            EXPECT(MPI_Wtime() < deadline, "rank %d gets its share", peer);
            MPI_Send(&is_over, 1, MPI_INT, peer, 1, WORLD);
        }
        /* The others would take a connection by sending, and so wait to be called. */
        if (rank == 0 && peer + 1 < ranks)
            MPI_Send(NULL, 0, MPI_INT, peer + 1, 2, WORLD);
        if (rank == peer + 1)
            MPI_Recv(NULL, 0, MPI_INT, 0, 2, WORLD, MPI_STATUS_IGNORE);
    }
}

static counter_t counter;
static unsigned long long counted;

static void send_long(int peer)
{
    static char buffer[LONG];
    counted = counter_read(counter);
    pass_filled(peer, 0, 0, buffer, LONG, peer);
}

static bool was_read(int peer)
{
    (void)peer;
    return counter_read(counter) > counted;
}

/* Only a connection can read. */
static void connections_in_turn(void)
{
    counter = counter_open("btl_tern_verbs_rma_bytes");
    take_turns(send_long, was_read);
}

static void send_burst(int peer)
{
    counted = counter_read(counter);
    for (int i = 0, value = 0; i < BURST; i++) {
        if (rank == peer)
            MPI_Send(&i, 1, MPI_INT, 0, 0, WORLD);
        else
            MPI_Recv(&value, 1, MPI_INT, peer, 0, WORLD, MPI_STATUS_IGNORE);
        EXPECT(rank == peer || value == i, "%d for %d", value, i);
    }
}

/* An update follows half a window, so this takes a window of more than 32. */
static bool had_wide_window(int peer)
{
    (void)peer;
    unsigned long long updates = counter_read(counter) - counted;
    return updates && updates < BURST / 16;
}

static void credits_in_turn(void)
{
    counter = counter_open("btl_tern_verbs_notes");
    take_turns(send_burst, had_wide_window);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"gather", gather},
                                        {"all_to_all", all_to_all},
                                        {"short_messages", short_messages},
                                        {"connections_in_turn", connections_in_turn},
                                        {"credits_in_turn", credits_in_turn},
                                        {0}};
    return run_cases(argc, argv, MPI_THREAD_SINGLE, cases);
}
