/* How ranks wait when the last one is reached over a network. */
#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "test/support/harness.h"

#define WORLD MPI_COMM_WORLD
#define LAST (ranks - 1)
enum { MILLISECOND = 1000 }; /* for usleep */

static double seconds(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static long sleeps_of_this_thread(void)
{
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
}

static void send_to(int peer, int tag)
{
    MPI_Send(NULL, 0, MPI_BYTE, peer, tag, WORLD);
}

static void receive_from(int peer, int tag)
{
    MPI_Recv(NULL, 0, MPI_BYTE, peer, tag, WORLD, MPI_STATUS_IGNORE);
}

/* The laps are enough for a transport to have made its connections. */
static void meet_everybody(void)
{
    for (int lap = 0; lap < 20; lap++)
        for (int step = 1; step < ranks; step++)
            MPI_Sendrecv(NULL, 0, MPI_BYTE, (rank + step) % ranks, 0, NULL, 0, MPI_BYTE,
                         (rank + ranks - step) % ranks, 0, WORLD, MPI_STATUS_IGNORE);
}

typedef struct cost {
    double share; /* of a core, for all threads */
    long sleeps;
} cost_t;

/* It is zero on the last rank, for which the others wait. */
static cost_t cost_of_being_blocked(void)
{
    meet_everybody();
    if (rank == LAST) {
        usleep(number_in("BLOCKED_MS", 500) * MILLISECOND);
        for (int other = 0; other < LAST; other++)
            send_to(other, 1);
        return (cost_t){0};
    }
    double start = seconds(CLOCK_MONOTONIC), used = seconds(CLOCK_PROCESS_CPUTIME_ID);
    long sleeps = sleeps_of_this_thread();
    receive_from(LAST, 1);
    cost_t cost = {(seconds(CLOCK_PROCESS_CPUTIME_ID) - used) / (seconds(CLOCK_MONOTONIC) - start),
                   sleeps_of_this_thread() - sleeps};
    printf("rank %d used %.2f%% of a core, in %ld sleeps\n", rank, 100 * cost.share, cost.sleeps);
    return cost;
}

/* A loaded machine gives a spinning rank a small share too, but such a rank does not sleep. */
static void frees_its_core(void)
{
    cost_t cost = cost_of_being_blocked();
    EXPECT(rank == LAST || (cost.share < 0.25 && cost.sleeps > 10), "see above");
}

static void sleeps_at_all(void)
{
    cost_t cost = cost_of_being_blocked();
    EXPECT(rank == LAST || cost.sleeps > 10, "see above");
}

static void keeps_polling(void)
{
    counter_t wakeups = counter_open("pml_tern_wakeups");
    cost_t cost = cost_of_being_blocked();
    EXPECT(cost.sleeps < 50 && !counter_read(wakeups), "see above");
}

/* Nothing but the network can end a sleep early here. A message may come between two sleeps. */
static void is_woken(void)
{
    meet_everybody();
    for (int times = 0, tries = 0; times < 3; tries++) {
        EXPECT(tries < 40, "the network has ended %d sleeps", times);
        counter_t wakeups = counter_open("pml_tern_wakeups");
        if (rank == LAST) {
            usleep((30 + 5 * tries) * MILLISECOND);
            send_to(0, 1);
        } else if (rank == 0) {
            receive_from(LAST, 1);
            times += counter_read(wakeups) > 0;
        }
        MPI_Bcast(&times, 1, MPI_INT, 0, WORLD);
    }
}

static void *answer(void *tag)
{
    receive_from(LAST, *(int *)tag);
    send_to(LAST, *(int *)tag);
    return NULL;
}

static void threads_sleep_together(void)
{
    enum { THREADS = 3 };
    meet_everybody();
    counter_t wakeups = counter_open("pml_tern_wakeups");
    for (int was_woken = 0, tries = 0; !was_woken; tries++) {
        EXPECT(tries < 20, "the network has ended no sleep");
        pthread_t threads[THREADS];
        int tags[THREADS];
        for (int i = 0; i < THREADS; i++) {
            tags[i] = 1 + i;
            if (rank == 0)
                EXPECT(!pthread_create(&threads[i], NULL, answer, &tags[i]), "a thread");
            if (rank != LAST)
                continue;
            usleep(50 * MILLISECOND);
            send_to(0, tags[i]);
            receive_from(0, tags[i]);
        }
        for (int i = 0; rank == 0 && i < THREADS; i++)
            pthread_join(threads[i], NULL);
        was_woken = counter_read(wakeups) > 0;
        MPI_Bcast(&was_woken, 1, MPI_INT, 0, WORLD);
    }
}

static int thread_count(void)
{
    int count = 0;
    DIR *tasks = opendir("/proc/self/task");
    EXPECT(tasks, "a list of threads");
    while (readdir(tasks))
        count++;
    closedir(tasks);
    return count;
}

static void needs_no_thread(void)
{
    int before = thread_count();
    frees_its_core();
    EXPECT(thread_count() == before, "%d more", thread_count() - before);
}

/* From here on, ranks 0 and 1 share a node. */
static void play_ping_pong(int laps)
{
    for (int lap = 0; lap < laps; lap++) {
        if (rank)
            receive_from(0, 2);
        send_to(!rank, 2);
        if (!rank)
            receive_from(1, 2);
    }
}

/* Rank 0 comes late to each receive, so that its message is in the ring whatever the load. */
static void takes_the_short_way(void)
{
    meet_everybody();
    if (rank == LAST)
        return;
    counter_t taken = counter_open("btl_tern_shm_taken_packets");
    play_ping_pong(1000);
    for (int lap = 0; lap < 100; lap++) {
        if (rank)
            receive_from(0, 2);
        send_to(!rank, 2);
        if (!rank && !usleep(200))
            receive_from(1, 2);
    }
    EXPECT(rank || counter_read(taken) > 10, "%llu", counter_read(taken));
}

static void make_file(const char *name)
{
    EXPECT(!close(open(name, O_CREAT | O_WRONLY, 0600)), "%s", name);
}

static void await_file(const char *name)
{
    while (access(name, F_OK))
        usleep(MILLISECOND);
}

/* Rank 0 has last dealt with its neighbour, and does not say from where it expects the message. */
static void rare_poll_sees_the_network(void)
{
    meet_everybody();
    if (rank == LAST) {
        await_file("computing");
        send_to(0, 3);
        make_file("sent");
        await_file("polled");
        return;
    }
    play_ping_pong(1000);
    if (rank == 1) {
        await_file("polled");
        return;
    }
    make_file("computing");
    await_file("sent");
    int polls = 0;
    for (int is_there = 0; !is_there; polls++) {
        usleep(20 * MILLISECOND);
        MPI_Iprobe(MPI_ANY_SOURCE, 3, WORLD, &is_there, MPI_STATUS_IGNORE);
    }
    make_file("polled");
    EXPECT(polls <= 3, "%d polls", polls);
    receive_from(LAST, 3);
}

/* Rank 0 calls nothing but short blocking receives from its neighbour, and their sends. */
static void neighbours_do_not_starve_the_network(void)
{
    MPI_Comm other;
    MPI_Comm_dup(WORLD, &other);
    MPI_Request request = MPI_REQUEST_NULL;
    if (rank == 0)
        MPI_Irecv(NULL, 0, MPI_BYTE, LAST, 0, other, &request);
    meet_everybody();
    if (rank == LAST) {
        await_file("playing");
        MPI_Ssend(NULL, 0, MPI_BYTE, 0, 0, other);
        make_file("matched");
    }
    for (int is_over = rank == LAST; !is_over;) {
        play_ping_pong(1000);
        if (rank == 0) {
            make_file("playing");
            is_over = !access("matched", F_OK);
            MPI_Send(&is_over, 1, MPI_INT, 1, 4, WORLD);
        } else {
            MPI_Recv(&is_over, 1, MPI_INT, 0, 4, WORLD, MPI_STATUS_IGNORE);
        }
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Comm_free(&other);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {
        {"frees_its_core", frees_its_core},
        {"sleeps_at_all", sleeps_at_all},
        {"keeps_polling", keeps_polling},
        {"is_woken", is_woken},
        {"threads_sleep_together", threads_sleep_together},
        {"needs_no_thread", needs_no_thread},
        {"takes_the_short_way", takes_the_short_way},
        {"rare_poll_sees_the_network", rare_poll_sees_the_network},
        {"neighbours_do_not_starve_the_network", neighbours_do_not_starve_the_network},
        {0}};
    bool has_threads = argc > 1 && strcmp(argv[1], "threads_sleep_together") == 0;
    return run_cases(argc, argv, has_threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, cases);
}
