/* Patterns in which an MPI layer can be a hundred times slower than usual. For two ranks; it runs
 * the cases named on the command line, or all, and prints the time of each in milliseconds. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
enum { MOST_REQUESTS = 100000, LONGEST = 128 << 10, FLOOD = 1, LAST };

static int rank;
static MPI_Request requests[MOST_REQUESTS];
static char data[LONGEST];

static double seconds(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static void compute(double time)
{
    for (time += seconds(CLOCK_THREAD_CPUTIME_ID); seconds(CLOCK_THREAD_CPUTIME_ID) < time;)
        continue;
}

/* Rank 1 wants the last message first, and goes through barriers until it has come. */
static void flood_behind_barriers(int count, int size)
{
    MPI_Comm other;
    MPI_Comm_dup(WORLD, &other);
    for (int i = 0; rank == 0 && i < count; i++)
        MPI_Isend(data, size, MPI_BYTE, 1, i < count - 1 ? FLOOD : LAST, WORLD, &requests[i]);
    for (int has_come = 0; !has_come; MPI_Bcast(&has_come, 1, MPI_INT, 1, other)) {
        MPI_Barrier(other);
        if (rank == 1)
            MPI_Iprobe(0, LAST, WORLD, &has_come, MPI_STATUS_IGNORE);
    }
    for (int i = 0; rank == 1 && i < count; i++)
        MPI_Recv(data, size, MPI_BYTE, 0, MPI_ANY_TAG, WORLD, MPI_STATUS_IGNORE);
    MPI_Waitall(rank ? 0 : count, requests, MPI_STATUSES_IGNORE);
    MPI_Comm_free(&other);
}

static void short_flood(void)
{
    flood_behind_barriers(20000, 1024);
}

static void medium_flood(void)
{
    flood_behind_barriers(10000, 60000);
}

/* The ranks take 1,000 turns at 100 microseconds of work. Each has a busy process on its core. */
static void beside_strangers(int niceness)
{
    pid_t stranger = fork();
    if (!stranger && !prctl(PR_SET_PDEATHSIG, SIGKILL) && nice(niceness) >= 0)
        compute(60);
    if (!stranger)
        _exit(0);
    for (int step = 0; step < 1000; step++) {
        if (step % 2 == rank) {
            compute(1e-4);
            MPI_Send(NULL, 0, MPI_BYTE, 1 - rank, 0, WORLD);
        } else {
            MPI_Recv(NULL, 0, MPI_BYTE, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
        }
    }
    if (stranger > 0 && !kill(stranger, SIGKILL))
        waitpid(stranger, NULL, 0);
}

static void strangers(void)
{
    beside_strangers(0);
}

static void nice_strangers(void)
{
    beside_strangers(19);
}

/* Rank 0 waits for any of many receives, while 1,000 other messages come one by one. */
static void wait_for_any(void)
{
    enum { OTHERS = 1000 };
    static MPI_Request others[OTHERS];
    for (int i = 0; rank == 0 && i < OTHERS; i++)
        MPI_Irecv(NULL, 0, MPI_BYTE, 1, LAST, WORLD, &others[i]);
    for (int i = 0; rank == 0 && i < MOST_REQUESTS; i++)
        MPI_Irecv(NULL, 0, MPI_BYTE, 1, FLOOD, WORLD, &requests[i]);
    MPI_Barrier(WORLD);
    for (int i = 0; rank == 1 && i < OTHERS + MOST_REQUESTS; i++)
        (i < OTHERS ? MPI_Ssend : MPI_Send)(NULL, 0, MPI_BYTE, 0, i < OTHERS ? LAST : FLOOD, WORLD);
    if (rank == 0) {
        MPI_Waitany(MOST_REQUESTS, requests, &(int){0}, MPI_STATUS_IGNORE);
        MPI_Waitall(MOST_REQUESTS, requests, MPI_STATUSES_IGNORE);
        MPI_Waitall(OTHERS, others, MPI_STATUSES_IGNORE);
    }
}

/* Rank 1 needs its collective to get on while it waits for a message, 10,000 times. */
static void collective_behind_a_receive(void)
{
    for (int i = 0; i < 10000; i++) {
        int sum = 1;
        MPI_Iallreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, WORLD, requests);
        if (rank == 1)
            MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Wait(requests, MPI_STATUS_IGNORE);
        if (rank == 0)
            MPI_Send(NULL, 0, MPI_BYTE, 1, 0, WORLD);
    }
}

/* ob1 cannot cancel a send, so rank 1 receives whatever is left. */
static void cancel_sends(void)
{
    enum { COUNT = 20000 };
    static MPI_Status statuses[COUNT];
    for (int i = 0; rank == 0 && i < COUNT; i++)
        MPI_Issend(data, 1, MPI_BYTE, 1, FLOOD, WORLD, &requests[i]);
    MPI_Barrier(WORLD);
    for (int i = 0; rank == 0 && i < COUNT; i++)
        MPI_Cancel(&requests[i * 7919 % COUNT]);
    MPI_Barrier(WORLD);
    if (rank == 0) {
        MPI_Waitall(COUNT, requests, statuses);
        MPI_Send(NULL, 0, MPI_BYTE, 1, LAST, WORLD);
    }
    for (statuses->MPI_TAG = FLOOD; rank == 1 && statuses->MPI_TAG != LAST;)
        MPI_Recv(data, 1, MPI_BYTE, 0, MPI_ANY_TAG, WORLD, statuses);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {
        {"short-flood", short_flood}, {"medium-flood", medium_flood},
        {"strangers", strangers},     {"nice-strangers", nice_strangers},
        {"waitany", wait_for_any},    {"collective-behind-receive", collective_behind_a_receive},
        {"cancel", cancel_sends}};
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        int is_named = argc == 1;
        for (int k = 1; k < argc; k++)
            is_named |= strcmp(argv[k], cases[i].name) == 0;
        if (!is_named)
            continue;
        MPI_Barrier(WORLD);
        double start = MPI_Wtime();
        cases[i].run();
        MPI_Barrier(WORLD);
        if (rank == 0)
            printf("%s %.1f ms\n", cases[i].name, (MPI_Wtime() - start) * 1e3);
        fflush(stdout);
    }
    return MPI_Finalize();
}
