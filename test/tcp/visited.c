/* A job of three ranks that strangers visit. Rank 2 has no connection until they have come. */
#include "test/tcp/counted.h"

static void talk_during_the_visit(void)
{
    meet("listening");
    make_file("ready");
    for (int round = 0, is_over = 0; rank < 2 && !is_over; round++) {
        exchange(1 - rank, 1 - rank, round % 8 ? 8 : 400000, 0);
        is_over = !access("go", F_OK);
        if (rank == 0)
            MPI_Send(&is_over, 1, MPI_INT, 1, 1, MPI_COMM_WORLD);
        else
            MPI_Recv(&is_over, 1, MPI_INT, 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    await_file("go");
}

static void connect_afterwards(void)
{
    exchange_with_all(8, 2);
    exchange_with_all(1 << 20, 3);
    int found;
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    EXPECT(!found, "a message that no rank has sent");
    FILE *file = fopen("/dev/null", "r");
    EXPECT(file && !fclose(file), "the strangers have taken all descriptors");
}

static void await_their_count(void)
{
    unsigned long long least = number_in("STRANGERS", 1);
    for (double deadline = MPI_Wtime() + 20; counted(STRANGERS) < least; usleep(1000))
        EXPECT(MPI_Wtime() < deadline, "%llu strangers of %llu", counted(STRANGERS), least);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"talk_during_the_visit", talk_during_the_visit},
                                        {"connect_afterwards", connect_afterwards},
                                        {"await_their_count", await_their_count},
                                        {0}};
    (void)argc;
    return run_counted(argv, MPI_THREAD_SINGLE, cases);
}
