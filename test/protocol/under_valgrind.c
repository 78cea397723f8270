/* Cases for valgrind's tools, which know the functions here by name. */
#include "test/support/tallies.h"

enum { LONGEST = 8 << 20 };
static volatile int sink;

static __attribute__((noipa)) void use_received(const char *bytes, size_t size)
{
    for (size_t i = 0; i < size; i += 997)
        if (bytes[i])
            sink++;
}

static __attribute__((noipa)) void use_unwritten(const char *byte)
{
    if (*byte) // NOLINT(clang-analyzer-core.uninitialized.Branch)
        sink++;
}

static void received_bytes(void)
{
    for (int size = 8; size <= LONGEST; size *= 32) {
        char *bytes = rank ? malloc(size) : allocate(size);
        MPI_Barrier(MPI_COMM_WORLD);
        if (rank == 0)
            MPI_Send(bytes, size, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
        else
            MPI_Recv(bytes, size, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        use_received(bytes, size);
        free(bytes);
    }
    char *bytes = rank ? malloc(LONGEST) : allocate(LONGEST), *volatile unwritten = malloc(1);
    MPI_Win window;
    MPI_Win_create(bytes, LONGEST, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_fence(0, window);
    if (rank == 0)
        MPI_Put(bytes, LONGEST, MPI_BYTE, 1, 0, LONGEST, MPI_BYTE, window);
    MPI_Win_fence(0, window);
    use_received(bytes, LONGEST);
    MPI_Win_free(&window);
    use_unwritten(unwritten);
    free(unwritten);
    free(bytes);
}

static __attribute__((noipa)) void cancel_scattered(MPI_Request *sends, int count)
{
    for (int i = 0, is_cancelled; i < count; i++) {
        MPI_Request *send = &sends[i * 7919L % count];
        MPI_Status status;
        MPI_Cancel(send);
        MPI_Wait(send, &status);
        MPI_Test_cancelled(&status, &is_cancelled);
        EXPECT(is_cancelled, "send %d", i);
    }
}

/* On one rank, so that no instruction is spent on waiting. */
static void cancelled_sends(void)
{
    for (int count = 1000; count <= 8000; count *= 8) {
        MPI_Request *sends = allocate(count * sizeof(MPI_Request));
        for (int i = 0; i < count; i++)
            MPI_Issend(&count, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, &sends[i]);
        MPI_Iprobe(0, 1, MPI_COMM_WORLD, &(int){0}, MPI_STATUS_IGNORE);
        cancel_scattered(sends, count);
        free(sends);
    }
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {
        {"received_bytes", received_bytes}, {"cancelled_sends", cancelled_sends}, {0}};
    return run_cases(argc, argv, MPI_THREAD_SINGLE, cases);
}
