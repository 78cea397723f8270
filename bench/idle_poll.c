/* The cost of a poll that finds nothing, on a rank that has had busy traffic with every other.
 *
 * bench/idle-poll runs it. The other ranks sleep outside MPI meanwhile and the clock is the
 * thread's CPU time, so the job may have far more ranks than the machine has cores. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { MESSAGES = 256, ROUNDS = 9, POLLS = 500000, TAG_TRAFFIC = 1, TAG_NEVER_SENT };

static double cpu_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median_poll_ns(void)
{
    double samples[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        double start = cpu_ns();
        for (int found, poll = 0; poll < POLLS; poll++)
            MPI_Iprobe(MPI_ANY_SOURCE, TAG_NEVER_SENT, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
        samples[round] = (cpu_ns() - start) / POLLS;
    }
    qsort(samples, ROUNDS, sizeof *samples, ascending);
    return samples[ROUNDS / 2];
}

/* In bursts, since a ping-pong between ranks that never yield takes a time slice a message. */
static void send_burst(int to, int value)
{
    for (int i = 0; i < MESSAGES; i++)
        MPI_Send(&value, 1, MPI_INT, to, TAG_TRAFFIC, MPI_COMM_WORLD);
}

static int receive_burst(int from)
{
    int value = 0;
    for (int i = 0; i < MESSAGES; i++)
        MPI_Recv(&value, 1, MPI_INT, from, TAG_TRAFFIC, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return value;
}

static void await_burst_gently(int from)
{
    for (int found = 0; !found; usleep(10000))
        MPI_Iprobe(from, TAG_TRAFFIC, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv)
{
    /* Blocked before MPI starts its threads, so that only sigwait takes it. */
    sigset_t wake;
    sigemptyset(&wake);
    sigaddset(&wake, SIGUSR1);
    sigprocmask(SIG_BLOCK, &wake, NULL);

    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm node;
    int neighbours;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_size(node, &neighbours);
    MPI_Comm_free(&node);
    pid_t *pids = calloc(size, sizeof *pids);
    if (!pids || neighbours != size) {
        fputs("idle_poll: out of memory, or the ranks are not all on one node\n", stderr);
        exit(MPI_Abort(MPI_COMM_WORLD, 1));
    }

    if (rank == 0) {
        for (int peer = 1; peer < size; peer++) {
            send_burst(peer, 0);
            pids[peer] = receive_burst(peer);
        }
        printf("idle-poll-%d %.1f ns\n", size, median_poll_ns());
        for (int peer = 1; peer < size; peer++)
            kill(pids[peer], SIGUSR1);
    } else {
        int signal_number;
        await_burst_gently(0);
        receive_burst(0);
        send_burst(0, getpid());
        sigwait(&wake, &signal_number);
    }
    free(pids);
    MPI_Finalize();
    return 0;
}
