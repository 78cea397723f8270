/* Partitioned sends, which Open MPI builds on the PML's persistent requests. */
#include "test/support/pair.h"

enum { PARTS = 8, ROUNDS = 3 };

static void send_backwards(MPI_Request send, unsigned char *from, int size, int round)
{
    for (int part = PARTS - 1; part >= 0; part--) {
        fill(from + (size_t)part * size, size, round * PARTS + part);
        MPI_Pready(part, send);
    }
}

static void receive_each(MPI_Request receive, const unsigned char *to, int size, int round)
{
    for (int part = 0; part < PARTS; part++) {
        for (int arrived = 0; !arrived;)
            MPI_Parrived(receive, part, &arrived);
        expect_filled(to + (size_t)part * size, size, round * PARTS + part);
    }
}

static void ring(void)
{
    for (int i = 1; i < COUNT_OF(SOME_SIZES); i++) {
        int size = SOME_SIZES[i];
        unsigned char *from = zeroed((size_t)PARTS * size), *to = zeroed((size_t)PARTS * size);
        MPI_Request requests[2];
        MPI_Psend_init(from, PARTS, size, MPI_BYTE, (rank + 1) % ranks, i, WORLD, MPI_INFO_NULL,
                       &requests[0]);
        MPI_Precv_init(to, PARTS, size, MPI_BYTE, (rank + ranks - 1) % ranks, i, WORLD,
                       MPI_INFO_NULL, &requests[1]);
        for (int round = 0; round < ROUNDS; round++) {
            MPI_Startall(2, requests);
            send_backwards(requests[0], from, size, round);
            receive_each(requests[1], to, size, round);
            EXPECT(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE) == MPI_SUCCESS, "%d bytes", size);
        }
        MPI_Request_free(&requests[0]);
        MPI_Request_free(&requests[1]);
        free(from);
        free(to);
    }
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"ring", ring}, {0}};
    return run_cases(argc, argv, MPI_THREAD_SINGLE, cases);
}
