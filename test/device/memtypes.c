/* What tern asks the driver about addresses, and what it remembers. */
#include <sys/mman.h>

#include "test/device/buffers.h"

static const int sizes[] = {8, 3001, MIB};

static char *map(void *address, size_t size)
{
    char *memory = mmap(address, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    EXPECT(memory != MAP_FAILED && (!address || memory == address), "a mapping at %p", address);
    return memory;
}

/* Each kind of call that takes a buffer. */
static void exchange_in_every_way(char *from, char *to, int size)
{
    MPI_Request requests[2];
    MPI_Message message;
    pass_filled(0, 1, 1, from, size, size);
    MPI_Sendrecv(from, size, MPI_BYTE, !rank, 1, to, size, MPI_BYTE, !rank, 1, WORLD,
                 MPI_STATUS_IGNORE);
    MPI_Isend(from, size, MPI_BYTE, !rank, 1, WORLD, requests);
    MPI_Mprobe(!rank, 1, WORLD, &message, MPI_STATUS_IGNORE);
    MPI_Mrecv(to, size, MPI_BYTE, &message, MPI_STATUS_IGNORE);
    MPI_Wait(requests, MPI_STATUS_IGNORE);
    MPI_Send_init(from, size, MPI_BYTE, !rank, 1, WORLD, &requests[0]);
    MPI_Recv_init(to, size, MPI_BYTE, !rank, 1, WORLD, &requests[1]);
    MPI_Startall(2, requests);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
    expect_filled(to, size, size);
    if (!getenv("HOST_ASKS_ITSELF"))
        MPI_Allreduce(from, to, 1, MPI_LONG, MPI_BOR, WORLD);
}

static size_t queries_in_later_rounds(void)
{
    char *from = map(NULL, MIB), *to = zeroed(MIB);
    size_t before = 0;
    for (int round = 0; round < 10; round++) {
        before = round == 1 ? tallies().queries : before;
        for (int i = 0; i < COUNT_OF(sizes); i++)
            exchange_in_every_way(from, to, sizes[i]);
    }
    size_t queries = tallies().queries - before;
    munmap(from, MIB);
    free(to);
    return queries;
}

static void host_only(void)
{
    size_t queries = queries_in_later_rounds();
    EXPECT(!queries, "%zu questions about known buffers", queries);
    EXPECT(!tallies().context_calls, "%zu calls that need a context", tallies().context_calls);
}

static void without_cache(void)
{
    EXPECT(queries_in_later_rounds() > 100, "a question in each call");
}

typedef enum { UNMAPPED, REPLACED, MOVED, ENDS } end_t;

/* The large one covers more pages than the cache has slots. */
static void reuse(size_t span, end_t end)
{
    char *host = map(NULL, span), *last = host + span - MIB;
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < COUNT_OF(sizes); i++)
            pass_filled(i % 2, !(i % 2), 1, last, sizes[i], i);
        if (end == UNMAPPED)
            munmap(host, span);
        else if (end == REPLACED)
            EXPECT(mmap(host, span, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) ==
                       host,
                   "a replacement");
        else
            munmap(mremap(host, span, span, MREMAP_MAYMOVE | MREMAP_FIXED, map(NULL, span)), span);
        DRIVER(driver_place_next)(host);
        EXPECT(device_alloc(span) == host, "the same address");
        for (int i = 0; i < COUNT_OF(sizes); i++)
            pass_on_device(last, sizes[i], i % 2, i + 1);
        device_free(host);
        map(host, span);
        counter_t copies = counter_open("pml_tern_device_copies");
        pass_filled(0, 1, 1, last, MIB, round);
        EXPECT(!counter_read(copies), "host memory is not staged");
    }
    munmap(host, span);
}

/* The host asks about the address that it is given, whether or not anything is there. */
static void asked_before_it_was_mapped(void)
{
    static char from[8], to[8];
    char *hole = map(NULL, 2 * (size_t)MIB);
    MPI_Datatype far;
    MPI_Type_create_hindexed_block(1, 8, &(MPI_Aint){from - hole}, MPI_BYTE, &far);
    MPI_Type_commit(&far);
    munmap(hole, MIB);
    MPI_Pack(hole, 1, far, to, sizeof to, &(int){0}, WORLD);
    DRIVER(driver_place_next)(hole);
    pass_on_device(device_alloc(MIB), 8, 0, 1);
    MPI_Type_free(&far);
}

static void same_address(void)
{
    device_use();
    /* Nothing else is to be mapped into the gaps. */
    char *first = device_alloc(MIB);
    pass_on_device(first, MIB, 0, 1);
    pass_on_device(first, MIB, 1, 1);
    asked_before_it_was_mapped();
    for (end_t end = 0; end < ENDS; end++) {
        reuse(2 * (size_t)MIB, end);
        reuse(64 * (size_t)MIB, end);
    }
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"host_only", host_only},
                                        {"without_cache", without_cache},
                                        {"same_address", same_address},
                                        {0}};
    return run_cases(argc, argv, MPI_THREAD_SINGLE, cases);
}
