/* For cases with one sender and one receiver. On a single rank, that rank plays both. */
#pragma once

#include "test/support/harness.h"

#define WORLD MPI_COMM_WORLD
#define SENDER 0
#define RECEIVER (ranks - 1)
#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))

typedef enum arrival { EXPECTED, UNEXPECTED, ARRIVALS } arrival_t;

/* Far enough apart to reach every protocol, whatever the thresholds. */
static const int SOME_SIZES[] = {0, 8, 200, 3001, 20001, 100003, 1000003};
enum { SOME_SIZES_MOST = 1000003 };

static inline void *zeroed(size_t size)
{
    void *memory = calloc(size + !size, 1);
    EXPECT(memory, "%zu bytes", size);
    return memory;
}

static inline void *filled(size_t size, uint64_t seed)
{
    void *memory = zeroed(size);
    fill(memory, size, seed);
    return memory;
}

static inline void expect_zeros(const unsigned char *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        EXPECT(!bytes[i], "byte %zu of %zu was written", i, size);
}

static inline void expect_status(const MPI_Status *status, int source, int tag, int size)
{
    int count;
    MPI_Get_count(status, MPI_BYTE, &count);
    EXPECT(status->MPI_SOURCE == source && status->MPI_TAG == tag && count == size,
           "source %d, tag %d, %d bytes instead of %d, %d, %d", status->MPI_SOURCE, status->MPI_TAG,
           count, source, tag, size);
}

static inline int error_class(int code)
{
    int class;
    MPI_Error_class(code, &class);
    return class;
}

typedef struct side {
    void *buffer;
    int count;
    MPI_Datatype type;
} side_t;

/* Moves one message with tag 1. Returns what the receive returned. */
static inline int transfer(side_t from, side_t to, arrival_t arrival, MPI_Status *status)
{
    MPI_Request send = MPI_REQUEST_NULL, receive = MPI_REQUEST_NULL;
    if (rank == RECEIVER && arrival == EXPECTED)
        MPI_Irecv(to.buffer, to.count, to.type, SENDER, 1, WORLD, &receive);
    MPI_Barrier(WORLD);
    if (rank == SENDER)
        MPI_Isend(from.buffer, from.count, from.type, RECEIVER, 1, WORLD, &send);
    int result;
    if (rank == RECEIVER && arrival == UNEXPECTED) {
        MPI_Probe(SENDER, 1, WORLD, MPI_STATUS_IGNORE);
        result = MPI_Recv(to.buffer, to.count, to.type, SENDER, 1, WORLD, status);
    } else {
        result = MPI_Wait(&receive, status);
    }
    EXPECT(MPI_Wait(&send, MPI_STATUS_IGNORE) == MPI_SUCCESS, "the sender completes");
    return result;
}

static inline void transfer_and_check(int size, arrival_t arrival)
{
    static uint64_t seed;
    enum { GUARD = 64 };
    seed++;
    unsigned char *from = filled(rank == SENDER ? size : 0, seed), *to = zeroed(size + GUARD);
    MPI_Status status;
    int result = transfer((side_t){from, size, MPI_BYTE}, (side_t){to, size + GUARD, MPI_BYTE},
                          arrival, &status);
    EXPECT(result == MPI_SUCCESS, "error %d at %d bytes", result, size);
    if (rank == RECEIVER) {
        expect_status(&status, SENDER, 1, size);
        expect_filled(to, size, seed);
        expect_zeros(to + size, GUARD);
    }
    free(from);
    free(to);
}

/* Sends to the next rank of a ring, or to the same rank of the remote group, and checks. */
static inline void exchange_some_sizes(MPI_Comm comm)
{
    int is_inter, me, members;
    MPI_Comm_test_inter(comm, &is_inter);
    MPI_Comm_rank(comm, &me);
    MPI_Comm_size(comm, &members);
    int next = is_inter ? me : (me + 1) % members;
    int previous = is_inter ? me : (me + members - 1) % members;
    static unsigned char from[SOME_SIZES_MOST], to[SOME_SIZES_MOST];
    if (!from[0])
        fill(from, sizeof from, 1);
    MPI_Request sends[COUNT_OF(SOME_SIZES)];
    for (int i = 0; i < COUNT_OF(SOME_SIZES); i++)
        MPI_Isend(from, SOME_SIZES[i], MPI_BYTE, next, i, comm, &sends[i]);
    for (int i = 0; i < COUNT_OF(SOME_SIZES); i++) {
        MPI_Status status;
        memset(to, 0, SOME_SIZES[i]);
        MPI_Recv(to, sizeof to, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &status);
        expect_status(&status, previous, i, SOME_SIZES[i]);
        EXPECT(!memcmp(from, to, SOME_SIZES[i]), "%d bytes", SOME_SIZES[i]);
    }
    MPI_Waitall(COUNT_OF(SOME_SIZES), sends, MPI_STATUSES_IGNORE);
}
