/* Contiguous messages in device memory, and the pool through which they pass. */
#include <malloc.h>
#include <pthread.h>
#include <sys/uio.h>
#include <unistd.h>

#include "test/device/buffers.h"

static void ping_pong(void)
{
    char *memory = device_alloc(SOME_SIZES_MOST);
    for (int i = 0; i < 2 * COUNT_OF(SOME_SIZES); i++)
        pass_on_device(memory, SOME_SIZES[i / 2], i % 2, i + 1);
    device_free(memory);
}

static void memory_is_out_of_reach(void)
{
    char byte, *memory = device_alloc(1);
    int ends[2];
    EXPECT(!pipe(ends) && write(ends[1], memory, 1) < 0, "the CPU cannot read it");
    EXPECT(process_vm_readv(getpid(), &(struct iovec){&byte, 1}, 1, &(struct iovec){memory, 1}, 1,
                            0) < 0,
           "nor can cross-memory attach");
}

static void pipelined(void)
{
    enum { SIZE = 64 * MIB, POOL = 17 * MIB };
    char *memory = device_alloc(SIZE);
    counter_t from = counter_open("pml_tern_staged_from_device_bytes"),
              to = counter_open("pml_tern_staged_to_device_bytes");
    pass_on_device(memory, SIZE, 0, 1);
    pass_on_device(memory, SIZE - 1, 1, 2);
    EXPECT(counter_read(from) == SIZE - (size_t)rank && counter_read(to) == SIZE - (size_t)!rank,
           "%llu and %llu bytes staged", counter_read(from), counter_read(to));
    driver_tallies_t seen = tallies();
    EXPECT(!has_stand_in() || (seen.pinned_bytes && seen.pinned_bytes < POOL), "%zu bytes pinned",
           seen.pinned_bytes);
    EXPECT(!seen.unpinned_copies && seen.copies < 600, "%zu copies, %zu of them not pinned",
           seen.copies, seen.unpinned_copies);
    EXPECT(!has_stand_in() || getenv("SYNCHRONOUS_COPIES") ||
               (seen.most_in_flight > 1 && seen.overtaken),
           "%zu copies at once", seen.most_in_flight);
    device_free(memory);
}

/* Every rank has more messages under way, both ways, than the pool has chunks. */
static void all_at_once(void)
{
    enum { EACH = 6, SIZE = 300001 };
    int count = EACH * ranks;
    char *from = device_filled(SIZE, rank + 1), *to = device_filled((size_t)count * SIZE, 0);
    MPI_Request *requests = zeroed(2 * sizeof(MPI_Request) * count);
    for (int i = 0; i < count; i++) {
        MPI_Irecv(to + (size_t)i * SIZE, SIZE, MPI_BYTE, i % ranks, 1, WORLD, &requests[i]);
        MPI_Isend(from, SIZE, MPI_BYTE, i % ranks, 1, WORLD, &requests[count + i]);
    }
    MPI_Waitall(2 * count, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < count; i++)
        expect_device_filled(to + (size_t)i * SIZE, SIZE, i % ranks + 1);
    free(requests);
    device_free(from);
    device_free(to);
}

/* Rank 1 answers a send and leaves MPI, until rank 2 has received another and has made a file. */
static void absent_receiver(void)
{
    enum { SIZE = 48 * MIB };
    char *memory = device_filled(SIZE, rank ? 0 : 5);
    const char *mark = getenv("MARK");
    MPI_Request request = MPI_REQUEST_NULL;
    EXPECT(mark, "MARK is set");
    if (rank == 0) {
        MPI_Isend(memory, SIZE, MPI_BYTE, 1, 1, WORLD, &request);
        MPI_Recv(NULL, 0, MPI_BYTE, 1, 2, WORLD, MPI_STATUS_IGNORE);
        for (double end = MPI_Wtime() + 0.2; MPI_Wtime() < end;)
            MPI_Test(&request, &(int){0}, MPI_STATUS_IGNORE);
        MPI_Send(memory, MIB, MPI_BYTE, 2, 1, WORLD);
    } else if (rank == 1) {
        MPI_Probe(0, 1, WORLD, MPI_STATUS_IGNORE);
        MPI_Irecv(memory, SIZE, MPI_BYTE, 0, 1, WORLD, &request);
        MPI_Send(NULL, 0, MPI_BYTE, 0, 2, WORLD);
        while (access(mark, F_OK))
            usleep(1000);
    } else {
        MPI_Recv(memory, MIB, MPI_BYTE, 0, 1, WORLD, MPI_STATUS_IGNORE);
        fclose(fopen(mark, "w"));
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    expect_device_filled(memory, rank == 2 ? MIB : SIZE, 5);
}

static size_t heap_in_use(void)
{
#if __GLIBC_PREREQ(2, 33)
    struct mallinfo2 info = mallinfo2();
#else
    struct mallinfo info = mallinfo();
#endif
    return (size_t)info.uordblks + (size_t)info.hblkhd;
}

/* The receiver sleeps until its progress thread has taken some of the messages, and takes no more.
 * The sender's buffer is in host memory, from which it would offer a get. */
static void receiver_away(void)
{
    enum { LONG = 96 * MIB, SHORT = 1000, MOST_KEPT = 32 * MIB };
    char *memory = rank ? device_filled(LONG, 0) : filled(LONG, 9);
    char *other = rank ? device_filled(SHORT, 0) : filled(SHORT, 8);
    MPI_Request requests[2];
    counter_t taken = counter_open("pml_tern_progress_thread_bytes");
    if (rank == 1) {
        MPI_Irecv(other, SHORT, MPI_BYTE, 0, 1, WORLD, &requests[0]);
        MPI_Irecv(memory, LONG, MPI_BYTE, 0, 1, WORLD, &requests[1]);
    }
    MPI_Barrier(WORLD);
    if (rank == 0) {
        usleep(100000);
        MPI_Send(other, SHORT, MPI_BYTE, 1, 1, WORLD);
        MPI_Send(memory, LONG, MPI_BYTE, 1, 1, WORLD);
        return;
    }
    size_t before = heap_in_use();
    while (counter_read(taken) < MIB)
        usleep(10000);
    usleep(500000);
    EXPECT(heap_in_use() < before + MOST_KEPT, "%zu bytes kept", heap_in_use() - before);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    expect_device_filled(other, SHORT, 8);
    expect_device_filled(memory, LONG, 9);
}

/* The receiver's answer comes while only the sender's progress thread is there. */
static void sender_away(void)
{
    char *memory = device_filled(4 * (size_t)MIB, rank ? 0 : 4);
    MPI_Request request;
    if (rank == 0) {
        MPI_Isend(memory, 4 * MIB, MPI_BYTE, 1, 1, WORLD, &request);
        usleep(300000);
    } else {
        MPI_Irecv(memory, 4 * MIB, MPI_BYTE, 0, 1, WORLD, &request);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    expect_device_filled(memory, 4 * (size_t)MIB, 4);
}

static void *wait_for(void *request)
{
    MPI_Wait(request, MPI_STATUS_IGNORE);
    return NULL;
}

static void thread_without_context(void)
{
    char *memory = device_filled(MIB, rank ? 0 : 6);
    MPI_Request request;
    pthread_t thread;
    if (rank == 1)
        MPI_Irecv(memory, MIB, MPI_BYTE, 0, 1, WORLD, &request);
    MPI_Barrier(WORLD);
    if (rank == 0)
        MPI_Isend(memory, MIB, MPI_BYTE, 1, 1, WORLD, &request);
    EXPECT(!pthread_create(&thread, NULL, wait_for, &request), "a thread");
    pthread_join(thread, NULL);
    expect_device_filled(memory, MIB, 6);
}

static void collectives(void)
{
    for (int size = 12; size < MIB; size *= 30) {
        char *own = device_filled(size, rank + 1), *all = device_filled((size_t)size * ranks, 0);
        char *turned = device_filled((size_t)size * ranks, 0);
        MPI_Allgather(own, size, MPI_BYTE, all, size, MPI_BYTE, WORLD);
        MPI_Alltoall(all, size, MPI_BYTE, turned, size, MPI_BYTE, WORLD);
        for (int i = 0; i < ranks; i++) {
            expect_device_filled(all + (size_t)i * size, size, i + 1);
            expect_device_filled(turned + (size_t)i * size, size, rank + 1);
        }
        MPI_Request request;
        MPI_Ibcast(own, size, MPI_BYTE, ranks - 1, WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        expect_device_filled(own, size, ranks);
        MPI_Scatter(all, size, MPI_BYTE, own, size, MPI_BYTE, 0, WORLD);
        expect_device_filled(own, size, rank + 1);
        MPI_Bcast(turned, size * ranks, MPI_BYTE, 0, WORLD);
        expect_device_filled(turned + (size_t)(ranks - 1) * size, size, 1);
        device_free(own), device_free(all), device_free(turned);
    }
}

/* This needs the host's component for reductions on a device. */
static void reductions(void)
{
    enum { COUNT = 100000 };
    static int numbers[COUNT];
    for (int i = 0; i < COUNT; i++)
        numbers[i] = i + rank;
    char *from = device_alloc(sizeof numbers), *to = device_alloc(sizeof numbers);
    device_copy(from, numbers, sizeof numbers);
    MPI_Allreduce(from, to, COUNT, MPI_INT, MPI_SUM, WORLD);
    device_copy(numbers, to, sizeof numbers);
    for (int i = 0; i < COUNT; i++)
        EXPECT(numbers[i] == i * ranks + ranks * (ranks - 1) / 2, "sum %d", i);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"ping_pong", ping_pong},
                                        {"memory_is_out_of_reach", memory_is_out_of_reach},
                                        {"pipelined", pipelined},
                                        {"all_at_once", all_at_once},
                                        {"absent_receiver", absent_receiver},
                                        {"receiver_away", receiver_away},
                                        {"sender_away", sender_away},
                                        {"thread_without_context", thread_without_context},
                                        {"collectives", collectives},
                                        {"reductions", reductions},
                                        {0}};
    /* ob1 makes its streams in MPI_Init. */
    device_use();
    return run_cases(argc, argv, MPI_THREAD_SERIALIZED, cases);
}
