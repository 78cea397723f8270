/* Ranks 0 and 1 share a node, and so do 2 and 3. Each case prints its own tallies. */
#include "test/support/tallies.h"

/* One at a time, so that each message is a packet. */
static void exchange_with(int peer)
{
    open_tallies();
    for (int i = 0; i < 250; i++) {
        char message[100];
        fill(message, sizeof message, i * ranks + rank);
        MPI_Sendrecv_replace(message, sizeof message, MPI_BYTE, peer, 1, peer, 1, MPI_COMM_WORLD,
                             MPI_STATUS_IGNORE);
        expect_filled(message, sizeof message, i * ranks + peer);
    }
    print_tallies();
}

static void within_nodes(void)
{
    exchange_with(rank ^ 1);
}

static void between_nodes(void)
{
    exchange_with(rank ^ 2);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {
        {"within_nodes", within_nodes}, {"between_nodes", between_nodes}, {0}};
    return run_cases(argc, argv, MPI_THREAD_SINGLE, cases);
}
