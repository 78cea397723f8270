/* What a wait does between its yields, which this program sees by standing in for sched_yield. */
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>

#include "host/host.h"
#include "test/support/tallies.h"

static const double TIME_SLICE = 5e-4;
static struct {
    long all, since_host_turn, most_without_host_turn;
    double lost, longest;
} yields;

static double seconds(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

__attribute__((visibility("default"))) int sched_yield(void)
{
    double before = seconds(CLOCK_MONOTONIC);
    int result = (int)syscall(SYS_sched_yield);
    double took = seconds(CLOCK_MONOTONIC) - before;
    yields.all++;
    yields.lost += took > TIME_SLICE ? took : 0;
    yields.longest = took > yields.longest ? took : yields.longest;
    if (++yields.since_host_turn > yields.most_without_host_turn)
        yields.most_without_host_turn = yields.since_host_turn;
    return result;
}

static int on_host_turn(void)
{
    yields.since_host_turn = 0;
    return 0;
}

/* Only the host's turns move a nonblocking collective on. Rank 1 joins this one late. */
static void collective_beside_a_wait(void)
{
    MPI_Request requests[2];
    opal_progress_register(on_host_turn);
    for (int way = 0; way < 3; way++) {
        MPI_Barrier(MPI_COMM_WORLD);
        if (rank == 1) {
            usleep(50000);
            MPI_Ssend(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
        }
        MPI_Ibarrier(MPI_COMM_WORLD, &requests[1]);
        yields.since_host_turn = yields.most_without_host_turn = 0;
        requests[0] = MPI_REQUEST_NULL;
        if (rank == 0 && way == 0)
            MPI_Recv(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        else if (rank == 0)
            MPI_Irecv(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &requests[0]);
        if (way == 1)
            MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        EXPECT(yields.most_without_host_turn <= 1, "%ld yields in a row, way %d",
               yields.most_without_host_turn, way);
    }
    EXPECT(rank || yields.all, "no yield was seen");
    opal_progress_unregister(on_host_turn);
}

/* On some ranks its first step is a copy, of which tern sees nothing. The last one has earned the
 * host 256 turns, which a peer that has lost its core outlasts. Such a round and the next are left
 * out. */
static void collective_that_begins_locally(void)
{
    enum { EARNED_TURNS = 256 };
    int checked = 0;
    long earlier = -EARNED_TURNS; /* the yields before the last round */
    opal_progress_register(on_host_turn);
    for (int round = 0; round < 100; round++) {
        long before = yields.all;
        int sum = 1;
        MPI_Request request;
        MPI_Iallreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
        yields.since_host_turn = yields.most_without_host_turn = 0;
        if (rank == 1)
            MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        if (rank == 0)
            MPI_Send(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
        bool is_covered = yields.all - earlier < EARNED_TURNS;
        EXPECT(!is_covered || yields.most_without_host_turn <= 1, "%ld yields in a row, round %d",
               yields.most_without_host_turn, round);
        checked += is_covered;
        earlier = before;
    }
    EXPECT(checked, "every round was too long");
    opal_progress_unregister(on_host_turn);
}

static pid_t start_stranger(void)
{
    pid_t stranger = fork();
    if (stranger)
        return stranger;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (nice((int)number_in("NICE", 0)) < 0)
        _exit(1);
    for (;;)
        continue;
}

/* The ranks take turns at computing. The bound is a share of the run, so load does not move it. */
static void beside_a_stranger(void)
{
    pid_t stranger = start_stranger();
    MPI_Barrier(MPI_COMM_WORLD);
    yields.lost = yields.longest = 0;
    double start = seconds(CLOCK_MONOTONIC);
    for (int step = 0; step < 600; step++) {
        if (step % 2 != rank) {
            MPI_Recv(NULL, 0, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            continue;
        }
        for (double end = seconds(CLOCK_THREAD_CPUTIME_ID) + 3e-4;
             seconds(CLOCK_THREAD_CPUTIME_ID) < end;)
            continue;
        MPI_Send(NULL, 0, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD);
    }
    double share = (yields.lost - yields.longest) / (seconds(CLOCK_MONOTONIC) - start);
    EXPECT(waitpid(stranger, NULL, WNOHANG) == 0, "the stranger has ended early");
    kill(stranger, SIGKILL);
    waitpid(stranger, NULL, 0);
    EXPECT(share < 0.1, "%.0f%% of the time was given to the stranger", 100 * share);
}

int main(int argc, char **argv)
{
    if (getenv("CORE")) {
        cpu_set_t core = {0};
        CPU_SET(number_in("CORE", 0), &core);
        sched_setaffinity(0, sizeof core, &core);
    }
    static const test_case_t cases[] = {
        {"collective_beside_a_wait", collective_beside_a_wait},
        {"collective_that_begins_locally", collective_that_begins_locally},
        {"beside_a_stranger", beside_a_stranger},
        {0}};
    return run_cases(argc, argv, MPI_THREAD_SINGLE, cases);
}
