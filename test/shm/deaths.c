/* Rank 1 is killed at an awkward moment, while rank 0 waits for it. */
#include <signal.h>
#include <sys/mman.h>

#include "test/support/tallies.h"

enum { LONG = 4 << 20 };

static void await_message(int size)
{
    MPI_Recv(allocate(size), size, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void die(int signal_number)
{
    (void)signal_number;
    raise(SIGKILL);
}

/* So that both have rings. */
static void warm_up(void)
{
    printf("process %d\n", getpid());
    fflush(stdout);
    for (int i = 0; i < 50; i++)
        MPI_Barrier(MPI_COMM_WORLD);
}

static void idle(void)
{
    warm_up();
    if (rank == 1)
        die(0);
    await_message(8);
}

static void in_rendezvous(void)
{
    static char message[LONG];
    MPI_Request request;
    warm_up();
    if (rank == 1)
        MPI_Isend(message, LONG, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &request);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 1)
        die(0);
    usleep(100000);
    await_message(LONG);
}

/* The copy into the slot runs into a page that cannot be read. */
static void in_a_slot(void)
{
    size_t page = (size_t)getpagesize();
    warm_up();
    if (rank == 0)
        await_message(1000);
    char *pages = mmap(NULL, 2 * page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(pages + page, page, PROT_NONE);
    signal(SIGSEGV, die);
    EXPECT(rank == 1, "half a message has arrived");
    MPI_Send(pages + page - 500, 1000, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {
        {"idle", idle}, {"in_rendezvous", in_rendezvous}, {"in_a_slot", in_a_slot}, {0}};
    return run_cases(argc, argv, MPI_THREAD_SINGLE, cases);
}
