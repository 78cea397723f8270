/* Many ranks make, cross, close and remake their connections. */
#include <pthread.h>

#include "test/tcp/counted.h"

enum { THREADS = 3 };

/* No rank goes on, and so none makes new connections, until all have come down to this number. */
static void settle_at(unsigned long long most)
{
    double deadline = MPI_Wtime() + 15;
    for (bool is_settled = false, are_all = false; !are_all; usleep(1000)) {
        char name[32];
        int found;
        MPI_Iprobe(0, 0, MPI_COMM_SELF, &found, MPI_STATUS_IGNORE);
        if (!is_settled && counted(OPEN) <= most) {
            snprintf(name, sizeof name, "settled-%d", rank);
            make_file(name);
            is_settled = true;
        }
        EXPECT(is_settled || MPI_Wtime() < deadline, "%llu open connections", counted(OPEN));
        are_all = true;
        for (int other = 0; other < ranks; other++) {
            snprintf(name, sizeof name, "settled-%d", other);
            are_all &= !access(name, F_OK);
        }
    }
}

/* Every rank sends to every other before it receives, and again while the crossings are settled. */
static void cross(void)
{
    meet("start");
    for (int round = 0; round < 50; round++) {
        for (int step = 1; step < ranks; step++)
            send_filled((rank + step) % ranks, 100, round);
        if (round == 0) {
            meet("sent");
            make_file("ready");
        }
        for (int step = 1; step < ranks; step++)
            receive_filled((rank + step) % ranks, 100, round);
    }
    settle_at(ranks - 1);
}

static void short_to_all(void)
{
    exchange_with_all(8, 0);
}

static void all_at_once(int size, int tag)
{
    char *out = allocate(size), *in = allocate((size_t)size * ranks);
    MPI_Request *requests = allocate(sizeof(MPI_Request) * 2 * ranks);
    fill(out, size, rank + tag);
    for (int step = 0; step < ranks; step++) {
        int peer = (rank + step) % ranks;
        MPI_Irecv(in + (size_t)size * peer, size, MPI_BYTE, peer, tag, MPI_COMM_WORLD,
                  &requests[step]);
        MPI_Isend(out, size, MPI_BYTE, peer, tag, MPI_COMM_WORLD, &requests[ranks + step]);
    }
    MPI_Waitall(2 * ranks, requests, MPI_STATUSES_IGNORE);
    for (int peer = 0; peer < ranks; peer++)
        expect_filled(in + (size_t)size * peer, size, peer + tag);
    free(out);
    free(in);
    free(requests);
}

static void short_at_once(void)
{
    meet("start");
    all_at_once(8, 1);
}

/* Each rank starts a send to every rank of the other node before it has any connection. */
static void across_at_once(void)
{
    int count = ranks / 2, first = rank < count ? count : 0;
    MPI_Request *requests = allocate(count * sizeof(MPI_Request));
    char out[8];
    fill(out, sizeof out, rank);
    for (int i = 0; i < count; i++)
        MPI_Isend(out, sizeof out, MPI_BYTE, first + (rank + i) % count, 0, MPI_COMM_WORLD,
                  &requests[i]);
    meet("sent");
    make_file("ready");
    for (int peer = first; peer < first + count; peer++)
        receive_filled(peer, sizeof out, peer);
    MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
    free(requests);
}

static void *mix_with_tag(void *tag)
{
    static const int sizes[] = {8, 600000, 3000, 70000, 0};
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        exchange_with_all(sizes[i], *(int *)tag);
        all_at_once(sizes[i], *(int *)tag);
    }
    return NULL;
}

static void mix(void)
{
    mix_with_tag(&(int){0});
}

static void mix_in_threads(void)
{
    pthread_t threads[THREADS];
    int tags[THREADS];
    for (int i = 0; i < THREADS; i++) {
        tags[i] = i;
        EXPECT(!pthread_create(&threads[i], NULL, mix_with_tag, &tags[i]), "a thread");
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

/* Each even rank fills its quota with connections to odd ranks, which make no MPI call until the
 * even ranks have talked among themselves. */
static void past_computing_peers(void)
{
    enum { ROUNDS = 3, SIZE = 2000 };
    int count = ranks / 2;
    for (int round = 0; round < ROUNDS && rank % 2 == 0; round++) {
        for (int peer = 1; peer < ranks; peer += 2)
            send_filled(peer, SIZE, round);
        for (int step = 1; step < count; step++)
            exchange((rank + 2 * step) % ranks, (rank + ranks - 2 * step) % ranks, 400000, round);
    }
    meet("talked");
    for (int round = 0; round < ROUNDS && rank % 2; round++)
        for (int peer = 0; peer < ranks; peer += 2)
            receive_filled(peer, SIZE, round);
}

/* All send to all, and then one at a time receives while the others make no MPI call. */
static void receive_in_turns(void)
{
    for (int step = 1; step < ranks; step++)
        send_filled((rank + step) % ranks, 2000, rank);
    for (int turn = 0; turn < ranks; turn++) {
        char name[32];
        snprintf(name, sizeof name, "turn-%d", turn);
        meet(name);
        for (int peer = 0; rank == turn && peer < ranks; peer++)
            if (peer != rank)
                receive_filled(peer, 2000, peer);
    }
    meet("end");
}

static void keep_the_limit(void)
{
    settle_at(number_in("OMPI_MCA_btl_tern_tcp_connections", 0));
}

/* The application must still get descriptors of its own. */
static void open_files(void)
{
    FILE *files[8];
    for (int i = 0; i < COUNT_OF(files); i++)
        EXPECT((files[i] = fopen("/dev/null", "r")), "file %d", i);
    for (int i = 0; i < COUNT_OF(files); i++)
        fclose(files[i]);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"cross", cross},
                                        {"short_to_all", short_to_all},
                                        {"short_at_once", short_at_once},
                                        {"across_at_once", across_at_once},
                                        {"receive_in_turns", receive_in_turns},
                                        {"mix", mix},
                                        {"mix_in_threads", mix_in_threads},
                                        {"past_computing_peers", past_computing_peers},
                                        {"keep_the_limit", keep_the_limit},
                                        {"open_files", open_files},
                                        {0}};
    bool has_threads = argc > 1 && strcmp(argv[1], "mix_in_threads") == 0;
    return run_counted(argv, has_threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, cases);
}
