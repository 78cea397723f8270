/* Traffic that matters to an RDMA device. After each case, every rank prints what the counters in
 * TALLIES have counted during it. */
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "test/support/tallies.h"

#define WORLD MPI_COMM_WORLD

enum { LONG = 256 << 10, STREAM = 2000 };

static void tally(const char *name, void (*traffic)(void))
{
    counter_list_t list = counter_list_open("TALLIES");
    traffic();
    for (int i = 0; i < list.count; i++)
        printf("tally %s %d %s %llu\n", name, rank, list.names[i], counter_read(list.counters[i]));
    fflush(stdout);
    /* Not a message, which the slower rank would count. */
    char file[64];
    snprintf(file, sizeof file, "%s.%s.%d", getenv("PMIX_NAMESPACE"), name, rank);
    make_file(file);
    snprintf(file, sizeof file, "%s.%s.%d", getenv("PMIX_NAMESPACE"), name, 1 - rank);
    for (int found; access(file, F_OK);)
        MPI_Iprobe(0, 0, MPI_COMM_SELF, &found, MPI_STATUS_IGNORE);
    unlink(file);
}

static void move(void *buffer, int size, int seed)
{
    pass_filled(0, 1, 0, buffer, size, seed);
}

static void move_new(int size)
{
    void *buffer = allocate(size);
    move(buffer, size, size);
    free(buffer);
}

static void stream(void)
{
    uint64_t word;
    for (int i = 0; i < STREAM; i++)
        move(&word, sizeof word, i);
}

static void ping_pong(void)
{
    uint64_t word = 0;
    for (int i = 0; i < STREAM; i++)
        MPI_Sendrecv_replace(&word, 1, MPI_UINT64_T, 1 - rank, 0, 1 - rank, 0, WORLD,
                             MPI_STATUS_IGNORE);
}

static void one_long(void)
{
    move_new(1 << 20);
}

static void counted(void)
{
    MPI_Barrier(WORLD);
    tally("stream", stream);
    MPI_Barrier(WORLD);
    tally("long", one_long);
    MPI_Barrier(WORLD);
    tally("ping_pong", ping_pong);
}

/* Both ranks ask for the connection before either has polled. */
static void exchange_at_once(void)
{
    int got;
    MPI_Request request;
    MPI_Isend(&rank, 1, MPI_INT, 1 - rank, 0, WORLD, &request);
    MPI_Recv(&got, 1, MPI_INT, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT(got == 1 - rank, "%d", got);
}

static void both_ways(void)
{
    exchange_at_once();
    for (int sender = 0; sender < 2; sender++)
        transfer(sender, (const int[]){8, 5000, 12000, LONG, 0, 70000}, 6, sender);
}

static void mixed(void)
{
    tally("mixed", both_ways);
}

static void above_8_mib(void)
{
    move_new((9 << 20) + 3);
}

static void numbered(void)
{
    int sizes[60];
    for (int i = 0; i < COUNT_OF(sizes); i++)
        sizes[i] = i % 10 ? 4 * i : i % 20 ? LONG + i : 40000 + i;
    transfer(0, sizes, COUNT_OF(sizes), true);
    transfer(1, sizes, COUNT_OF(sizes), false);
}

static char *map(void *place, size_t size)
{
    char *memory = mmap(place, size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | (place ? MAP_FIXED_NOREPLACE : 0), -1, 0);
    EXPECT(memory != MAP_FAILED, "%zu bytes", size);
    return memory;
}

/* Each step leaves other pages at an address that is registered. */
static void remapped(void)
{
    /* Apart, since the host also drops the registrations that border on what is unmapped. */
    char *buffer = map(NULL, 3 * (size_t)LONG), *other = buffer + 2 * (size_t)LONG;
    move(buffer, LONG, 1);
    munmap(buffer, LONG);
    move(map(buffer, LONG), LONG, 2);
    move(other, LONG, 3);
    EXPECT(mremap(other, LONG, LONG, MREMAP_MAYMOVE | MREMAP_FIXED, buffer) == buffer, "mremap");
    move(buffer, LONG, 4);
    move(map(other, LONG), LONG, 5);
    int anew = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
    EXPECT(mmap(buffer, LONG, PROT_READ | PROT_WRITE, anew, -1, 0) == buffer, "mmap");
    move(buffer, LONG, 8);
    madvise(buffer, LONG, MADV_DONTNEED);
    move(buffer, LONG, 6);

    int gate[2], status;
    EXPECT(!pipe(gate), "a pipe");
    pid_t child = fork();
    if (!child)
        _exit(read(gate[0], &status, 1) != 1 || (unsigned char)buffer[9] != pattern_byte(6, 9));
    move(buffer, LONG, 7);
    EXPECT(write(gate[1], "", 1) == 1 && waitpid(child, &status, 0) == child && !status,
           "a child that has kept the old bytes");
}

/* Together they exceed the test's limit on locked memory. */
static void many_buffers(void)
{
    for (int i = 0; i < 16; i++)
        move(map(NULL, LONG), LONG, i);
}

static void too_long_to_lock(void)
{
    move_new(4 << 20);
}

static void under_a_limit(void)
{
    tally("many", many_buffers);
    tally("long", too_long_to_lock);
}

/* The second buffer is longer than the test's limit on locked memory. */
static void unregistrable(void)
{
    char *usual = map(NULL, LONG), *beyond_limit = map(NULL, 16 << 20);
    for (int i = 0; i < 8; i++) {
        move(usual, LONG, i);
        move(beyond_limit, 16 << 20, i);
    }
}

/* Between nodes the lock of the window is made of the device's atomics. All ranks fight for it. */
static void contended(void)
{
    enum { ROUNDS = 10 };
    static int64_t sum;
    MPI_Win window;
    MPI_Win_create(&sum, sizeof sum, 1, MPI_INFO_NULL, WORLD, &window);
    for (int round = 0; round <= ROUNDS; round++) {
        int64_t value;
        if (round == ROUNDS)
            MPI_Barrier(WORLD);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
        MPI_Get(&value, 1, MPI_INT64_T, 0, 0, 1, MPI_INT64_T, window);
        MPI_Win_flush(0, window);
        EXPECT(round < ROUNDS || value == (int64_t)ROUNDS * ranks, "%lld", (long long)value);
        value += round < ROUNDS;
        MPI_Put(&value, 1, MPI_INT64_T, 0, 0, 1, MPI_INT64_T, window);
        MPI_Win_unlock(0, window);
    }
    MPI_Win_free(&window);
}

static void cut(void)
{
    // NOLINTNEXTLINE(cert-env33-c): the test names the command
    EXPECT(rank || system(getenv("CUT")) == 0, "the cut");
    move_new(LONG);
}

static void killed(void)
{
    if (rank == 1)
        raise(SIGKILL);
    sleep(1);
    move_new(LONG);
}

static void busy(void)
{
    if (rank == 1)
        sleep(number_in("BUSY_SECONDS", 12));
    move_new(LONG);
}

/* Rank 0 makes no call until all that it has sent has arrived. */
static void absent_sender(void)
{
    static char buffer[3000];
    for (int i = 0; i < 8; i++)
        move(buffer, sizeof buffer, i);
    if (rank == 0)
        await_file("arrived");
    else
        make_file("arrived");
}

/* These are more datagrams than a rail's queue takes at once. */
static void hundred_words(void)
{
    uint64_t word;
    for (int i = 0; i < 100; i++)
        move(&word, sizeof word, i);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"mixed", mixed},
                                        {"counted", counted},
                                        {"above_8_mib", above_8_mib},
                                        {"numbered", numbered},
                                        {"remapped", remapped},
                                        {"under_a_limit", under_a_limit},
                                        {"contended", contended},
                                        {"cut", cut},
                                        {"killed", killed},
                                        {"busy", busy},
                                        {"hundred_words", hundred_words},
                                        {"absent_sender", absent_sender},
                                        {"unregistrable", unregistrable},
                                        {0}};
    return run_cases(argc, argv, MPI_THREAD_SINGLE, cases);
}
