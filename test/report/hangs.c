/* Programs that hang, and some that only seem to. */
#include <limits.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "test/support/tallies.h"

#define WORLD MPI_COMM_WORLD

static int data[100000];

/* tern listens for tern-info late in MPI_Init, where the others then wait for this rank. */
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
__attribute__((visibility("default"))) int listen(int socket, int backlog)
{
    struct sockaddr address = {0};
    getsockname(socket, &address, &(socklen_t){sizeof address});
    if (address.sa_family == AF_UNIX && number_in("OMPI_COMM_WORLD_RANK", 0) == 1 &&
        getenv("SLOW_START")) {
        puts("slow to start");
        sleep(3);
    }
    return (int)syscall(SYS_listen, socket, backlog);
}

static void unlike_tags(void)
{
    if (rank == 0)
        MPI_Send(data, COUNT_OF(data), MPI_INT, 1, 41, WORLD);
    else
        MPI_Recv(data, COUNT_OF(data), MPI_INT, 0, 42, WORLD, MPI_STATUS_IGNORE);
}

static void unlike_tags_polled(void)
{
    MPI_Request request;
    if (rank == 0)
        MPI_Issend(data, 1, MPI_INT, 1, 41, WORLD, &request);
    else
        MPI_Irecv(data, 1, MPI_INT, 0, 42, WORLD, &request);
    for (int done = 0; !done; usleep(1000))
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
}

static void ring(void)
{
    MPI_Request request;
    printf("process %d %d\n", rank, getpid());
    fflush(stdout);
    MPI_Irecv(data, 1, MPI_INT, (rank + 1) % ranks, 7, WORLD, &request);
    MPI_Waitall(1, &request, MPI_STATUSES_IGNORE);
}

static void wrong_communicator(void)
{
    MPI_Comm reversed;
    MPI_Comm_split(WORLD, 0, -rank, &reversed);
    MPI_Comm_set_name(reversed, "back\033[2Jwards");
    if (rank == 0) {
        MPI_Send(data, 2, MPI_INT, 1, 7, WORLD);
        MPI_Barrier(WORLD);
    } else {
        MPI_Probe(MPI_ANY_SOURCE, 7, reversed, MPI_STATUS_IGNORE);
    }
}

/* All wait for rank 0, which computes. One has long queues. */
static void absent_root(void)
{
    MPI_Request request;
    for (int i = 0; rank == 1 && i < 1000; i++) {
        MPI_Irecv(data + i, 1, MPI_INT, 0, 100 + i, WORLD, &request);
        MPI_Send(data, 1, MPI_INT, 1, 7, WORLD);
    }
    MPI_Barrier(WORLD);
    if (rank == 0) {
        printf("process 0 %d\n", getpid());
        fflush(stdout);
        sleep(100);
        puts("woke up");
        fflush(stdout);
    }
    MPI_Recv(data, 1, MPI_INT, 0, 7, WORLD, MPI_STATUS_IGNORE);
}

static void late_sender(void)
{
    if (rank == 0) {
        await_file("reported");
        MPI_Send(data, 1, MPI_INT, 1, 7, WORLD);
    } else {
        MPI_Recv(data, 1, MPI_INT, 0, 7, WORLD, MPI_STATUS_IGNORE);
    }
}

/* Rank 1 is in one wait all the time. */
static void slow_but_moving(void)
{
    enum { STEPS = 30 };
    MPI_Request requests[STEPS];
    for (int i = 0, found; i < STEPS; i++) {
        if (rank == 1) {
            MPI_Irecv(data + i, 1, MPI_INT, 0, STEPS - i, WORLD, &requests[i]);
            continue;
        }
        for (int polls = 0; polls < 10; polls++, usleep(10000))
            MPI_Iprobe(1, 0, WORLD, &found, MPI_STATUS_IGNORE);
        MPI_Isend(data, 1, MPI_INT, 1, i + 1, WORLD, &requests[i]);
    }
    MPI_Waitall(STEPS, requests, MPI_STATUSES_IGNORE);
}

static void withheld(void)
{
    if (rank == 1) {
        steer("withhold_for", INT_MAX);
        steer("withhold_tag", 41);
    }
    MPI_Barrier(WORLD);
    for (int tag = 41; rank == 0 && tag < 43; tag++)
        MPI_Send(data, 1, MPI_INT, 1, tag, WORLD);
    MPI_Recv(data, 1, MPI_INT, 1 - rank, 42, WORLD, MPI_STATUS_IGNORE);
}

static void keep_busy(double seconds)
{
    double end = MPI_Wtime() + seconds;
    for (int goes_on = 1; goes_on; usleep(1000)) {
        int own = MPI_Wtime() < end;
        MPI_Sendrecv(&own, 1, MPI_INT, 1 - rank, 0, &goes_on, 1, MPI_INT, 1 - rank, 0, WORLD,
                     MPI_STATUS_IGNORE);
        goes_on &= own;
    }
}

static void busy_for_ever(void)
{
    MPI_Barrier(WORLD);
    printf("process %d %d\n", rank, getpid());
    fflush(stdout);
    keep_busy(1000);
}

static void busy_then_asleep(void)
{
    if (rank == 2)
        MPI_Recv(data, 1, MPI_INT, 0, 7, WORLD, MPI_STATUS_IGNORE);
    keep_busy(5);
    if (rank == 0)
        fputs("the pair is done\n", stderr);
    sleep(100);
}

static MPI_Win named_window(void)
{
    MPI_Win window;
    MPI_Win_create(data, sizeof data, 1, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_set_name(window, "halo");
    return window;
}

/* Rank 1 keeps the lock until it hears from rank 2, which wants that lock first. */
static void lock_held(void)
{
    MPI_Win window = named_window();
    if (rank == 2)
        MPI_Recv(NULL, 0, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
    if (rank > 0) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
        MPI_Put(&rank, 1, MPI_INT, 0, 0, 1, MPI_INT, window);
        MPI_Win_flush(0, window);
    }
    if (rank == 1)
        MPI_Send(NULL, 0, MPI_INT, 2, 0, WORLD);
    MPI_Recv(NULL, 0, MPI_INT, 2, 0, WORLD, MPI_STATUS_IGNORE);
}

static void no_post(void)
{
    MPI_Win window = named_window();
    MPI_Group all, target;
    MPI_Win_get_group(window, &all);
    MPI_Group_incl(all, 1, (int[]){1}, &target);
    if (rank == 0) {
        MPI_Win_start(target, 0, window);
        MPI_Win_complete(window);
    }
    MPI_Win_fence(0, window);
}

/* The others go on to MPI_Finalize. */
static void left_behind(void)
{
    if (rank == 0)
        MPI_Recv(data, 1, MPI_INT, 1, 7, WORLD, MPI_STATUS_IGNORE);
    MPI_Finalize();
    puts("finalized");
    exit(0);
}

static void all_take_any(void)
{
    MPI_Recv(data, 1, MPI_INT, MPI_ANY_SOURCE, 7, WORLD, MPI_STATUS_IGNORE);
}

static void unreceived(void)
{
    for (int i = 0; rank == 0 && i < 3; i++)
        MPI_Send(data, 1, MPI_INT, 1, 41 + i, WORLD);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"unlike_tags", unlike_tags},
                                        {"unlike_tags_polled", unlike_tags_polled},
                                        {"ring", ring},
                                        {"wrong_communicator", wrong_communicator},
                                        {"absent_root", absent_root},
                                        {"late_sender", late_sender},
                                        {"slow_but_moving", slow_but_moving},
                                        {"withheld", withheld},
                                        {"busy_for_ever", busy_for_ever},
                                        {"busy_then_asleep", busy_then_asleep},
                                        {"lock_held", lock_held},
                                        {"no_post", no_post},
                                        {"left_behind", left_behind},
                                        {"all_take_any", all_take_any},
                                        {"unreceived", unreceived},
                                        {0}};
    return run_cases(argc, argv, MPI_THREAD_SINGLE, cases);
}
