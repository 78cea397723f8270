/* Preloaded into a rank of tern-check, it has the faults that the variable FAULTS names. */
#include <dlfcn.h>
#include <mpi.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "util/base.h"

enum { WRONG_OFFSET = 5 };

static bool has(const char *fault)
{
    const char *faults = getenv("FAULTS");
    return faults && strstr(faults, fault);
}

/* The results go to rank 0 on MPI_COMM_WORLD, and stay whole. */
static const void *spoiled(const void *data, int count, MPI_Datatype type, MPI_Comm comm)
{
    int size;
    PMPI_Type_size(type, &size);
    if (has("calls") && comm != MPI_COMM_WORLD && count * size > WRONG_OFFSET)
        ((uint8_t *)data)[WRONG_OFFSET] ^= 0x10;
    return data;
}

static void *result_or_elsewhere(void *result)
{
    static uint64_t elsewhere;
    return has("lost-results") ? &elsewhere : result;
}

int MPI_Send(const void *data, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm)
{
    return PMPI_Send(spoiled(data, count, type, comm), count, type, to, tag, comm);
}

int MPI_Ssend(const void *data, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm)
{
    return PMPI_Ssend(spoiled(data, count, type, comm), count + has("long-message"), type, to, tag,
                      comm);
}

int MPI_Isend(const void *data, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm,
              MPI_Request *request)
{
    return PMPI_Isend(spoiled(data, count, type, comm), count, type, to, tag, comm, request);
}

int MPI_Put(const void *data, int count, MPI_Datatype type, int to, MPI_Aint place,
            int target_count, MPI_Datatype target_type, MPI_Win window)
{
    int more = has("overrun");
    return PMPI_Put(spoiled(data, count, type, MPI_COMM_NULL), count + more, type, to, place,
                    target_count + more, target_type, window);
}

int MPI_Get(void *data, int count, MPI_Datatype type, int from, MPI_Aint place, int target_count,
            MPI_Datatype target_type, MPI_Win window)
{
    if (has("calls") && count > WRONG_OFFSET)
        count = target_count = WRONG_OFFSET;
    int more = has("overrun");
    return PMPI_Get(data, count + more, type, from, place, target_count + more, target_type,
                    window);
}

int MPI_Accumulate(const void *data, int count, MPI_Datatype type, int to, MPI_Aint place,
                   int target_count, MPI_Datatype target_type, MPI_Op op, MPI_Win window)
{
    return PMPI_Accumulate(spoiled(data, count, type, MPI_COMM_NULL), count, type, to, place,
                           target_count, target_type, op, window);
}

int MPI_Fetch_and_op(const void *data, void *result, MPI_Datatype type, int to, MPI_Aint place,
                     MPI_Op op, MPI_Win window)
{
    return PMPI_Fetch_and_op(spoiled(data, 1, type, MPI_COMM_NULL), result_or_elsewhere(result),
                             type, to, place, op, window);
}

int MPI_Compare_and_swap(const void *data, const void *compared, void *result, MPI_Datatype type,
                         int to, MPI_Aint place, MPI_Win window)
{
    return PMPI_Compare_and_swap(spoiled(data, 1, type, MPI_COMM_NULL), compared,
                                 result_or_elsewhere(result), type, to, place, window);
}

/* Beneath tern, one bit of the first long message that either tcp reads is flipped. */
static ssize_t after_reading(const struct iovec *first, ssize_t size)
{
    static bool has_flipped;
    if (size > 0 && first->iov_len > 256 * TERN_KIB && !has_flipped && has("wire")) {
        *(uint8_t *)first->iov_base ^= 0x10;
        has_flipped = true;
    }
    return size;
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's names are reserved
TERN_EXPORT ssize_t readv(int descriptor, const struct iovec *pieces, int count)
{
    return after_reading(pieces, syscall(SYS_readv, descriptor, pieces, count));
}

/* tern's tcp makes its system calls itself. */
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's names are reserved
TERN_EXPORT long syscall(long number, ...)
{
    static long (*_Atomic next)(long, ...);
    if (!next)
        next = dlsym(RTLD_NEXT, "syscall");
    void *words[6];
    va_list arguments;
    va_start(arguments, number);
    for (size_t i = 0; i < TERN_COUNT_OF(words); i++)
        words[i] = va_arg(arguments, void *);
    va_end(arguments);
    long result = next(number, words[0], words[1], words[2], words[3], words[4], words[5]);
    return number == SYS_recvmsg ? after_reading(((struct msghdr *)words[1])->msg_iov, result)
                                 : result;
}
