/* How a rank spends its wait. Nothing here reads the wall clock. */
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#include "test/support/harness.h"

#define WORLD MPI_COMM_WORLD

static bool is_asleep(int pid)
{
    char path[64], line[512];
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    FILE *file = fopen(path, "r");
    EXPECT(file && fgets(line, sizeof line, file), "%s", path);
    fclose(file);
    return strrchr(line, ')')[2] == 'S';
}

/* Rank 1 returns when rank 0 sleeps. */
static void let_rank_0_fall_asleep(void)
{
    int pid = getpid();
    MPI_Bcast(&pid, 1, MPI_INT, 0, WORLD);
    for (int in_a_row = 0; rank == 1 && in_a_row < 5; usleep(2000))
        in_a_row = is_asleep(pid) ? in_a_row + 1 : 0;
}

static void wait_in_one_way(int way)
{
    let_rank_0_fall_asleep();
    int value = rank ? way : -1, index;
    MPI_Request request;
    if (way == 4) {
        MPI_Barrier(WORLD);
        return;
    }
    if (rank == 1) {
        MPI_Send(&value, 1, MPI_INT, 0, 0, WORLD);
    } else if (way == 0) {
        MPI_Recv(&value, 1, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
    } else {
        MPI_Irecv(&value, 1, MPI_INT, 1, 0, WORLD, &request);
        if (way == 1)
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        else if (way == 2)
            MPI_Waitall(1, &request, MPI_STATUSES_IGNORE);
        else
            MPI_Waitany(1, &request, &index, MPI_STATUS_IGNORE);
    }
    EXPECT(value == way, "%d", value);
}

/* A nap ends by itself too, and a message may come between two naps. */
static void sleeps_until_woken(void)
{
    for (int way = 0; way < 5; way++) {
        int was_woken = 0;
        for (int tries = 0; !was_woken; tries++) {
            EXPECT(tries < 20, "the doorbell has ended no sleep, way %d", way);
            counter_t wakeups = counter_open("pml_tern_wakeups");
            wait_in_one_way(way);
            was_woken = counter_read(wakeups) > 0;
            MPI_Bcast(&was_woken, 1, MPI_INT, 0, WORLD);
        }
    }
}

enum { REQUESTS = 512, ARRAY_SIZE = REQUESTS * sizeof(MPI_Request) };
static MPI_Request *watched;
static volatile sig_atomic_t looks;

static void protect_array(int signal_number)
{
    looks += signal_number == SIGSEGV;
    // NOLINTNEXTLINE(bugprone-signal-handler,cert-sig30-c): on Linux it is a bare system call.
    mprotect(watched, ARRAY_SIZE, signal_number == SIGSEGV ? PROT_READ | PROT_WRITE : PROT_NONE);
}

/* A timer keeps taking the array away, so each fault is a new look at it. */
static void array_is_not_rescanned(void)
{
    watched = mmap(NULL, ARRAY_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int i = 0; rank == 0 && i < REQUESTS; i++)
        MPI_Irecv(NULL, 0, MPI_BYTE, 1, i, WORLD, &watched[i]);
    signal(SIGALRM, protect_array);
    signal(SIGSEGV, protect_array);
    for (int way = 0, indices[REQUESTS], count; way < 2; way++) {
        MPI_Barrier(WORLD);
        if (rank == 1) {
            usleep(300000);
            MPI_Send(NULL, 0, MPI_BYTE, 0, REQUESTS - 1 - way, WORLD);
            continue;
        }
        looks = 0;
        setitimer(ITIMER_REAL, &(struct itimerval){{0, 2000}, {0, 2000}}, NULL);
        if (way)
            MPI_Waitsome(REQUESTS, watched, &count, indices, MPI_STATUSES_IGNORE);
        else
            MPI_Waitany(REQUESTS, watched, indices, MPI_STATUS_IGNORE);
        setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
        EXPECT(indices[0] == REQUESTS - 1 - way && looks <= 8, "request %d after %d looks",
               indices[0], looks);
    }
    MPI_Barrier(WORLD);
    for (int i = 0; rank == 1 && i < REQUESTS - 2; i++)
        MPI_Send(NULL, 0, MPI_BYTE, 0, i, WORLD);
    if (rank == 0)
        MPI_Waitall(REQUESTS, watched, MPI_STATUSES_IGNORE);
}

static long sleeps_of_this_thread(void)
{
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
}

static void test_never_sleeps(void)
{
    MPI_Request request;
    MPI_Irecv(NULL, 0, MPI_BYTE, MPI_ANY_SOURCE, 1, WORLD, &request);
    long before = sleeps_of_this_thread();
    for (int done, polls = 0; polls < 200000; polls++)
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    long sleeps = sleeps_of_this_thread() - before;
    EXPECT(sleeps < 5, "%ld sleeps", sleeps); /* a page fault may be one */
    MPI_Cancel(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* For ranks on one core. One that kept it for its time slice would burn milliseconds a lap. */
static void token_ring(void)
{
    enum { LAPS = 300, TIME_SLICE = CLOCKS_PER_SEC / 1000 };
    clock_t start = clock();
    for (int token = 0, lap = 0; lap < LAPS; lap++) {
        if (rank || lap)
            MPI_Recv(&token, 1, MPI_INT, (rank + ranks - 1) % ranks, 2, WORLD, MPI_STATUS_IGNORE);
        EXPECT(token == lap * ranks + rank, "token %d", token);
        token++;
        if (rank < ranks - 1 || lap < LAPS - 1)
            MPI_Send(&token, 1, MPI_INT, (rank + 1) % ranks, 2, WORLD);
    }
    long used = (clock() - start) / LAPS;
    EXPECT(used < TIME_SLICE / 2, "%ld microseconds of processor time a lap", used);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"sleeps_until_woken", sleeps_until_woken},
                                        {"array_is_not_rescanned", array_is_not_rescanned},
                                        {"test_never_sleeps", test_never_sleeps},
                                        {"token_ring", token_ring},
                                        {0}};
    return run_cases(argc, argv, MPI_THREAD_SINGLE, cases);
}
