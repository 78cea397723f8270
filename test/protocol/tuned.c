/* Traffic between two ranks of a node, for which the tuners choose. */
#include <fenv.h>
#include <unistd.h>

#include "test/support/pair.h"

enum { MOST = 600000 };
static unsigned char out[MOST], in[MOST];

/* The standard calls this unsafe, and programs do it. */
static void both_send_first(void)
{
    for (int round = 0; round < 300; round++) {
        int size = round % 3 ? 65536 : 4097 + round * 200;
        MPI_Request request;
        fill(out, size, 2 * round + rank);
        if (round % 4 < 2) {
            MPI_Send(out, size, MPI_BYTE, !rank, 0, WORLD);
        } else {
            MPI_Isend(out, size, MPI_BYTE, !rank, 0, WORLD, &request);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        }
        MPI_Recv(in, size, MPI_BYTE, !rank, 0, WORLD, MPI_STATUS_IGNORE);
        expect_filled(in, size, 2 * round + !rank);
    }
}

static void exchange(int size, int round)
{
    fill(out, size, 2 * round + rank);
    MPI_Sendrecv(out, size, MPI_BYTE, !rank, 0, in, size, MPI_BYTE, !rank, 0, WORLD,
                 MPI_STATUS_IGNORE);
    expect_filled(in, size, 2 * round + !rank);
}

static void send_one_way(int size, int round)
{
    if (round % 2 == rank) {
        fill(out, size, round);
        MPI_Send(out, size, MPI_BYTE, !rank, 0, WORLD);
    } else {
        MPI_Recv(in, size, MPI_BYTE, !rank, 0, WORLD, MPI_STATUS_IGNORE);
        expect_filled(in, size, round);
    }
}

/* Only a sender that has no receive under way tries a split. */
static void with_traps_on(void)
{
    feenableexcept(FE_ALL_EXCEPT);
    for (int round = 0; round < 400; round++)
        exchange(round % 2 ? 9000 : 150000, round);
    for (int round = 0; round < 400; round++)
        send_one_way(150000, round);
    fedisableexcept(FE_ALL_EXCEPT);
}

static void growing_sizes(void)
{
    for (int round = 0, size = 900; size < MOST; round++, size += size / 150)
        exchange(size, round);
}

/* A receive that is not matched until the end makes every send part of an exchange. */
static void lower_rank_chooses(void)
{
    enum { SIZE = 200000, WARM_UP = 30 };
    MPI_Request last;
    MPI_Irecv(in + SIZE, SIZE, MPI_BYTE, !rank, 1, WORLD, &last);
    counter_t timed = counter_open("pml_tern_timed_messages");
    unsigned long long before = 0;
    for (int round = 0; round < 600; round++) {
        before = round == WARM_UP ? counter_read(timed) : before;
        exchange(SIZE, round);
    }
    unsigned long long since = counter_read(timed) - before;
    EXPECT(rank ? !since : since, "%llu messages were timed", since);
    MPI_Send(out, SIZE, MPI_BYTE, !rank, 1, WORLD);
    MPI_Wait(&last, MPI_STATUS_IGNORE);
}

/* The receiver takes these straight from its ring, and must answer them from there. */
static void synchronous_ping_pong(void)
{
    for (int round = 0; round < 2000; round++) {
        int size = round / 2 % 1000;
        MPI_Status status;
        if (round % 2 == rank) {
            fill(out, size, round);
            MPI_Ssend(out, size, MPI_BYTE, !rank, round, WORLD);
        } else {
            MPI_Recv(in, 1000, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
            expect_status(&status, !rank, round, size);
            expect_filled(in, size, round);
        }
    }
}

/* The target is in MPI in some rounds and away in others, so that accesses are withdrawn too. None
 * of those may land after a later one. */
static void accesses(void)
{
    MPI_Win window;
    MPI_Win_create(in, MOST, 1, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_lock_all(0, window);
    for (int round = 0, size = 1; size < MOST; round++, size += 1 + size / 8) {
        for (int i = 0; rank == 0 && i < 12; i++) {
            int length = size < 32 ? size : 32, at = size - length;
            unsigned char got[32];
            fill(out, size, 12 * round + i);
            MPI_Put(out, size, MPI_BYTE, 1, 3, size, MPI_BYTE, window);
            MPI_Win_flush(1, window);
            MPI_Get(got, length, MPI_BYTE, 1, 3 + at, length, MPI_BYTE, window);
            MPI_Win_flush(1, window);
            EXPECT(!memcmp(got, out + at, length), "a get after a put of %d bytes", size);
        }
        if (rank == 1 && round % 8 == 7)
            usleep(50);
        MPI_Barrier(WORLD);
        MPI_Win_sync(window);
        if (rank == 1) {
            expect_filled(in + 3, size, 12 * round + 11);
            EXPECT(!in[2] && !in[3 + size], "a byte beside a put of %d bytes", size);
        }
        MPI_Barrier(WORLD);
    }
    /* On a loaded machine the two ranks may run at the same time only now and then. */
    counter_t served = counter_open("btl_tern_shm_served_accesses");
    for (int tries = 0, has_served = 0; !has_served; tries++) {
        EXPECT(tries < 3000, "the target has carried out no access");
        for (int i = 0; rank == 0 && i < 1000; i++)
            MPI_Put(out, 8, MPI_BYTE, 1, 0, 8, MPI_BYTE, window);
        MPI_Barrier(WORLD);
        has_served = counter_read(served) > 0;
        MPI_Bcast(&has_served, 1, MPI_INT, 1, WORLD);
    }
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"accesses", accesses},
                                        {"both_send_first", both_send_first},
                                        {"with_traps_on", with_traps_on},
                                        {"growing_sizes", growing_sizes},
                                        {"lower_rank_chooses", lower_rank_chooses},
                                        {"synchronous_ping_pong", synchronous_ping_pong},
                                        {0}};
    return run_cases(argc, argv, MPI_THREAD_SINGLE, cases);
}
