/* Rank 0 sends rank 1 a known amount in every way, for the host's monitoring to count. */
#include "test/support/pair.h"

enum { SHORT = 10, LONG = 100000, PERSISTENT = 1000, STARTS = 3 };

static void known_traffic(void)
{
    unsigned char *bytes = rank == SENDER ? filled(LONG, 1) : zeroed(LONG);
    MPI_Request request;
    if (rank == SENDER) {
        MPI_Send(bytes, SHORT, MPI_BYTE, RECEIVER, 0, WORLD);
        MPI_Isend(bytes, LONG, MPI_BYTE, RECEIVER, 0, WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Send_init(bytes, PERSISTENT, MPI_BYTE, RECEIVER, 0, WORLD, &request);
    } else {
        MPI_Recv(bytes, SHORT, MPI_BYTE, SENDER, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Recv(bytes, LONG, MPI_BYTE, SENDER, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Recv_init(bytes, PERSISTENT, MPI_BYTE, SENDER, 0, WORLD, &request);
    }
    for (int i = 0; i < STARTS; i++) {
        MPI_Start(&request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Request_free(&request);
    expect_filled(bytes, LONG, 1);
    free(bytes);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"known_traffic", known_traffic}, {0}};
    return run_cases(argc, argv, MPI_THREAD_SINGLE, cases);
}
