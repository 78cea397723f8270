/* Seeded random traffic between all ranks, from one thread or several. */
#include <pthread.h>

#include "test/support/pair.h"

enum { ROUNDS = 40, BURST = 8, LONGEST = 1 << 17, THREADS = 4, MOST_RANKS = 16 };

static int size_of(int source, int destination, int number)
{
    uint64_t seed = (uint64_t)source * MOST_RANKS + destination;
    return (pattern_byte(seed, number) * 511) >> pattern_byte(seed + 1, number) / 16;
}

/* Each round has a tag of its own. The order per source shows in the sizes and contents. */
static void *stream(void *tag_address)
{
    int tag = *(int *)tag_address, next[MOST_RANKS] = {0};
    EXPECT(ranks <= MOST_RANKS, "%d ranks", ranks);
    unsigned char *from = filled(LONGEST + ROUNDS * BURST, tag), *to = zeroed(LONGEST);
    const char *fewer = getenv("TRAFFIC_ROUNDS");
    for (int round = 0; round < ROUNDS && (!fewer || round < strtol(fewer, NULL, 10)); round++) {
        MPI_Request sends[MOST_RANKS * BURST];
        for (int i = 0; i < ranks * BURST; i++) {
            int peer = i % ranks, number = round * BURST + i / ranks;
            (i % 5 ? MPI_Isend : MPI_Issend)(from + number, size_of(rank, peer, number), MPI_BYTE,
                                             peer, tag + round, WORLD, &sends[i]);
        }
        for (int i = 0; i < ranks * BURST; i++) {
            MPI_Status status;
            MPI_Message message;
            if (i % 3) {
                MPI_Recv(to, LONGEST, MPI_BYTE, MPI_ANY_SOURCE, tag + round, WORLD, &status);
            } else {
                MPI_Mprobe(MPI_ANY_SOURCE, tag + round, WORLD, &message, &status);
                MPI_Mrecv(to, LONGEST, MPI_BYTE, &message, &status);
            }
            int peer = status.MPI_SOURCE, number = next[peer]++, size = size_of(peer, rank, number);
            expect_status(&status, peer, tag + round, size);
            EXPECT(!memcmp(to, from + number, size), "message %d of rank %d", number, peer);
        }
        MPI_Waitall(ranks * BURST, sends, MPI_STATUSES_IGNORE);
    }
    free(from);
    free(to);
    return NULL;
}

static void single(void)
{
    stream(&(int){0});
}

static void threads(void)
{
    pthread_t ids[THREADS];
    int tags[THREADS];
    for (int i = 0; i < THREADS; i++) {
        tags[i] = ROUNDS * i;
        EXPECT(!pthread_create(&ids[i], NULL, stream, &tags[i]), "a thread");
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(ids[i], NULL);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"single", single}, {"threads", threads}, {0}};
    bool is_single = argc == 2 && !strcmp(argv[1], "single");
    return run_cases(argc, argv, is_single ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE, cases);
}
